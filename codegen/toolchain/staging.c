// Creates and locks staging folders, and removes abandoned ones.
//
// A lock file holds the boot id of its owner's machine. A free lock proves that the owner is gone
// only if that id is ours, since a shared file system need not share locks between machines.
#include "codegen/toolchain/staging.h"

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
  BOOT_ID_BYTES = 64,
};

// Staging folders have a parent of their own, so that finding them does not list the whole cache.
static const char *staging_parent(Context *context, const char *cache_folder) {
  return string_format(context, "%s/snug-drafts-%u", cache_folder, (unsigned)geteuid());
}

static const char *boot_id(Context *context) {
  return file_read_start(context, "/proc/sys/kernel/random/boot_id", BOOT_ID_BYTES);
}

static void unlock(void *lock) {
  close(*(const int *)lock);
}

const char *staging_open(Cleanups *cleanups, const char *cache_folder) {
  Context *context = cleanups->context;
  const char *parent = staging_parent(context, cache_folder);
  bool can_store = access(cache_folder, W_OK) == 0 && folder_make(context, parent);
  const char *staging = can_store ? temporary_folder(cleanups, parent) : NULL;
  if (!staging) {
    return NULL;
  }
  int *lock = NEW(context, int);
  *lock = open(path_join(context, staging, "lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (*lock < 0) {
    return NULL;
  }
  cleanups_add(cleanups, unlock, lock);
  if (flock(*lock, LOCK_EX) == 0) {
    dprintf(*lock, "%s", boot_id(context));
  }
  return staging;
}

// The boot id is read first, because the owner writes it only after taking the lock.
static bool is_abandoned(Context *context, const char *lock_path) {
  const char *owner_id = file_read_start(context, lock_path, BOOT_ID_BYTES);
  if (!*owner_id || strcmp(owner_id, boot_id(context)) != 0) {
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

time_t staging_sweep(Context *context, const char *cache_folder) {
  const char *parent = staging_parent(context, cache_folder);
  time_t now = time(NULL);
  time_t oldest = now;
  DIR *listing = opendir(parent);
  if (!listing) {
    return oldest;
  }
  for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
    const char *staging = path_join(context, parent, item->d_name);
    const char *lock = path_join(context, staging, "lock");
    struct stat status;
    if (!string_starts_with(item->d_name, TEMPORARY_PREFIX) ||
        (stat(lock, &status) != 0 && lstat(staging, &status) != 0)) {
      continue;
    }
    if (status.st_mtime < now - LONGEST_WORK_SECONDS || is_abandoned(context, lock)) {
      folder_remove(staging);
    } else if (status.st_mtime < oldest) {
      oldest = status.st_mtime;
    }
  }
  closedir(listing);
  return oldest;
}
