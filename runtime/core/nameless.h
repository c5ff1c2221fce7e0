// Files without a name, which go when they are closed, however the process ends.
#ifndef SNUG_CORE_NAMELESS_H
#define SNUG_CORE_NAMELESS_H

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Fails with -1. Where a file system lacks such files, the name goes before the file has any space.
static inline int snug_open_nameless(const char *folder) {
  int file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (file >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) {
    return file;
  }
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/snug-XXXXXX", folder);
  file = mkostemp(path, O_CLOEXEC);
  if (file >= 0) {
    unlink(path);
  }
  return file;
}

#endif
