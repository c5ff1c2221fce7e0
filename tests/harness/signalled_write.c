// Preloaded into an executable, this sends it the signal $SIGNAL as it completes a file: in the
// call $SIGNAL_AT, `fsync` or `rename`. With $NO_TMPFILE, the file system lacks nameless files.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int open_or_refuse(const char *path, int flags, ...) __asm__("open");
int signal_and_sync(int descriptor) __asm__("fsync");
int signal_and_rename(const char *from, const char *to) __asm__("rename");

static void signal_at(const char *call) {
  const char *chosen = getenv("SIGNAL_AT");
  const char *number = getenv("SIGNAL");
  if (chosen != NULL && number != NULL && strcmp(chosen, call) == 0) {
    raise((int)strtol(number, NULL, 10));
  }
}

int open_or_refuse(const char *path, int flags, ...) {
  bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_nameless && getenv("NO_TMPFILE") != NULL) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list arguments;
  va_start(arguments, flags);
  mode_t mode = is_nameless || (flags & O_CREAT) != 0 ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return openat(AT_FDCWD, path, flags, mode);
}

int signal_and_sync(int descriptor) {
  signal_at("fsync");
  return fdatasync(descriptor);
}

int signal_and_rename(const char *from, const char *to) {
  signal_at("rename");
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
