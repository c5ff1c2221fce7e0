// Names, locks and prunes the files of a folder of checkpoints. It touches no other file.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/driver/train/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/io/saved.h"
#include "runtime/io/sink.h"

#define BEST "best.safetensors"
#define NEW_LINK ".snug-link.tmp"

typedef struct Name {
  char text[48];
} Name;

static Name name_of(uint64_t step) {
  Name name;
  snprintf(name.text, sizeof name.text, "step-%09" PRIu64 ".safetensors", step);
  return name;
}

// 0 for a file that is not a checkpoint.
static uint64_t step_of(const char *name) {
  const char *dash = strchr(name, '-');
  uint64_t step = dash != NULL ? strtoull(dash + 1, NULL, 10) : 0;
  return strcmp(name, name_of(step).text) == 0 ? step : 0;
}

SnugPath snug_folder_file(const SnugFolder *folder, uint64_t step) {
  SnugPath path;
  snprintf(path.text, sizeof path.text, "%s/%s", folder->path, name_of(step).text);
  return path;
}

static const char *next_name(const SnugFolder *folder) {
  const struct dirent *entry = readdir(folder->listing);
  if (entry == NULL) {
    rewinddir(folder->listing);
  }
  return entry != NULL ? entry->d_name : NULL;
}

// The latest checkpoint up to a step, or 0, and how many there are.
static uint64_t latest_up_to(const SnugFolder *folder, uint64_t limit, uint64_t *count) {
  uint64_t latest = 0;
  *count = 0;
  for (const char *name = next_name(folder); name != NULL; name = next_name(folder)) {
    uint64_t step = step_of(name);
    if (step > 0 && step <= limit) {
      latest = step > latest ? step : latest;
      ++*count;
    }
  }
  return latest;
}

static bool has_file(const SnugFolder *folder, const char *name) {
  return faccessat(dirfd(folder->listing), name, F_OK, 0) == 0;
}

static bool cannot(const SnugFolder *folder, const char *verb, SnugIoError *error) {
  return snug_io_fail(error, "%s: cannot %s the folder: %s", folder->path, verb, strerror(errno));
}

static bool make_folders(const char *path) {
  SnugPath part;
  for (size_t end = 1; end <= strlen(path); end++) {
    if (path[end] == '/' || path[end] == '\0') {
      snprintf(part.text, sizeof part.text, "%.*s", (int)end, path);
      if (access(part.text, F_OK) != 0 && mkdir(part.text, 0777) != 0 && errno != EEXIST) {
        return false;
      }
    }
  }
  return true;
}

bool snug_folder_open(SnugFolder *folder, const char *path, SnugIoError *error) {
  *folder = (SnugFolder){.path = path};
  if (strlen(path) + sizeof(Name) >= PATH_MAX) {
    return snug_io_misuse(error, "the path of the folder for checkpoints is too long");
  }
  if (!make_folders(path)) {
    return cannot(folder, "make", error);
  }
  folder->listing = opendir(path);
  if (folder->listing == NULL || access(path, W_OK) != 0) {
    return cannot(folder, "use", error);
  }
  // The lock ends with the process, however that ends. A file system without locks is no reason to
  // give up.
  if (flock(dirfd(folder->listing), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return snug_io_fail(error, "%s: another run is using this folder", path);
  }
  uint64_t count = 0;
  folder->last = latest_up_to(folder, UINT64_MAX, &count);
  return count > 0 || !(has_file(folder, SNUG_LAST_CHECKPOINT) || has_file(folder, BEST)) ||
         snug_io_fail(error,
                      "%s: there is no step-N.safetensors to resume from, and a new run would "
                      "replace " SNUG_LAST_CHECKPOINT " or " BEST,
                      path);
}

void snug_folder_close(SnugFolder *folder) {
  if (folder->listing != NULL) {
    closedir(folder->listing);
  }
}

// Links are a convenience, which a file system that has none goes without.
static bool point(const SnugFolder *folder, const char *link, uint64_t step) {
  int descriptor = dirfd(folder->listing);
  Name target = name_of(step);
  if (!has_file(folder, target.text)) {
    return true;
  }
  unlinkat(descriptor, NEW_LINK, 0);
  if (symlinkat(target.text, descriptor, NEW_LINK) != 0) {
    return errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
  }
  return renameat(descriptor, NEW_LINK, descriptor, link) == 0;
}

// The latest checkpoint that `keep` others follow, or 0.
static uint64_t latest_surplus(const SnugFolder *folder, uint64_t keep) {
  uint64_t count = 0;
  uint64_t step = latest_up_to(folder, UINT64_MAX, &count);
  if (count <= keep) {
    return 0;
  }
  for (uint64_t kept = 0; kept < keep; kept++) {
    step = latest_up_to(folder, step - 1, &count);
  }
  return step;
}

bool snug_folder_tidy(SnugFolder *folder, uint64_t best, uint64_t keep, SnugIoError *error) {
  int descriptor = dirfd(folder->listing);
  // The new names reach the disk before an old file goes.
  if (!point(folder, SNUG_LAST_CHECKPOINT, folder->last) || !point(folder, BEST, best) ||
      (fsync(descriptor) != 0 && errno != EINVAL)) {
    return cannot(folder, "write to", error);
  }
  rewinddir(folder->listing);
  uint64_t surplus = latest_surplus(folder, keep);
  for (const char *name = next_name(folder); name != NULL; name = next_name(folder)) {
    uint64_t step = step_of(name);
    if ((step > 0 && step <= surplus && step != best) || fnmatch(SNUG_SINK_DRAFTS, name, 0) == 0) {
      unlinkat(descriptor, name, 0);
    }
  }
  return true;
}
