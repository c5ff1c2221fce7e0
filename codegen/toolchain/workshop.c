// A workshop's lock file holds the name of the running kernel. A free lock proves that its owner is
// gone only under that kernel, since a shared file system need not share locks between machines.
#include "codegen/toolchain/workshop.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/toolchain/files.h"
#include "support/text.h"

enum {
  LONGEST_WORK_SECONDS = 24 * 60 * 60,
  KERNEL_NAME_BYTES = 64,
};

// They have a folder of their own, so that finding them takes no listing of the entries.
static const char *yard_of(Context *context, const char *cache_folder) {
  return string_format(context, "%s/snug-drafts-%u", cache_folder, (unsigned)geteuid());
}

static const char *kernel_name(Context *context) {
  return file_read_start(context, "/proc/sys/kernel/random/boot_id", KERNEL_NAME_BYTES);
}

static void unlock(void *lock) {
  close(*(const int *)lock);
}

const char *workshop_open(Cleanups *cleanups, const char *cache_folder) {
  Context *context = cleanups->context;
  const char *yard = yard_of(context, cache_folder);
  bool can_store = access(cache_folder, W_OK) == 0 && folder_make(context, yard);
  const char *workshop = can_store ? temporary_folder(cleanups, yard) : NULL;
  if (!workshop) {
    return NULL;
  }
  int *lock = NEW(context, int);
  *lock = open(path_join(context, workshop, "lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (*lock < 0) {
    return NULL;
  }
  cleanups_add(cleanups, unlock, lock);
  if (flock(*lock, LOCK_EX) == 0) {
    dprintf(*lock, "%s", kernel_name(context));
  }
  return workshop;
}

// The name is read first: once it is there, the owner has taken the lock.
static bool has_lost_its_owner(Context *context, const char *lock_path) {
  const char *kernel = file_read_start(context, lock_path, KERNEL_NAME_BYTES);
  if (!*kernel || strcmp(kernel, kernel_name(context)) != 0) {
    return false;
  }
  int lock = open(lock_path, O_RDONLY | O_CLOEXEC);
  if (lock < 0) {
    return false;
  }
  bool is_free = flock(lock, LOCK_SH | LOCK_NB) == 0;
  close(lock);
  return is_free;
}

time_t workshops_sweep(Context *context, const char *cache_folder) {
  const char *yard = yard_of(context, cache_folder);
  time_t now = time(NULL);
  time_t oldest = now;
  DIR *listing = opendir(yard);
  if (!listing) {
    return oldest;
  }
  for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
    const char *workshop = path_join(context, yard, item->d_name);
    const char *lock = path_join(context, workshop, "lock");
    struct stat status;
    if (!string_starts_with(item->d_name, TEMPORARY_PREFIX) ||
        (stat(lock, &status) != 0 && lstat(workshop, &status) != 0)) {
      continue;
    }
    if (status.st_mtime < now - LONGEST_WORK_SECONDS || has_lost_its_owner(context, lock)) {
      folder_remove(workshop);
    } else if (status.st_mtime < oldest) {
      oldest = status.st_mtime;
    }
  }
  closedir(listing);
  return oldest;
}
