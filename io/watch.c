// Detects changes to an open file by its inode's change time, which no program can set back.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/watch.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "io/directory.h"

// A write through a memory mapping updates the times only if its page was clean, so the file is
// synced first to clean all pages.
SnugWatch snug_watch(const SnugFile *file) {
  SnugWatch watch = {.file = file};
  struct statfs system;
  if (!file->is_copy) {
    (void)fdatasync(file->descriptor);
    watch.is_in_memory = fstatfs(file->descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC;
  }
  (void)fstat(file->descriptor, &watch.seen);
  return watch;
}

// A file that was only moved or removed can still be read, and is what it was.
static bool is_replaced(const SnugFile *file, const struct stat *own) {
  struct stat named;
  return stat(file->path, &named) == 0 &&
         (named.st_dev != own->st_dev || named.st_ino != own->st_ino);
}

SnugChange snug_watch_look(SnugWatch *watch, bool is_thorough) {
  const SnugFile *file = watch->file;
  if (file->is_copy) {
    return SNUG_UNCHANGED;
  }
  struct timespec before = watch->seen.st_ctim;
  if (fstat(file->descriptor, &watch->seen) != 0 || watch->seen.st_size != file->bytes) {
    return SNUG_CHANGED;
  }
  struct timespec now = watch->seen.st_ctim;
  bool is_touched = now.tv_sec != before.tv_sec || now.tv_nsec != before.tv_nsec;
  if ((is_touched || is_thorough) && is_replaced(file, &watch->seen)) {
    return SNUG_CHANGED;
  }
  return is_touched || (is_thorough && watch->is_in_memory) ? SNUG_MAYBE_CHANGED : SNUG_UNCHANGED;
}
