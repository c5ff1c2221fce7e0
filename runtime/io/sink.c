// Writes a file beside its destination and renames it into place. A symbolic link stays a link, and
// the file that it names is replaced, keeping its permissions.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/io/writer.h"

enum { BUFFER_BYTES = 64 * 1024, MOST_LINKS = 40, MOST_ATTEMPTS = 1000 };

// Where a path leads.
typedef struct Target {
  char path[PATH_MAX];
  bool exists;
  bool in_place; // It is not a file that can be replaced.
  mode_t mode;
} Target;

struct SnugSink {
  const char *path;
  Target target;
  char temporary[PATH_MAX]; // Empty if there is none to remove.
  int descriptor;
  int failure; // An `errno`.
  int64_t offset;
  int64_t buffered;
  char buffer[BUFFER_BYTES];
};

static bool cannot_write(const char *path, int reason, SnugIoError *error) {
  return snug_io_fail(error, "%s: cannot write: %s", path, strerror(reason));
}

// Replaces the last part of a path, or all of it if the new name is absolute. Like the other
// functions here that return an int, it returns 0 or an `errno`.
static int replace_name(char path[PATH_MAX], const char *name) {
  const char *slash = strrchr(path, '/');
  size_t kept = slash == NULL || name[0] == '/' ? 0 : (size_t)(slash + 1 - path);
  if (kept + strlen(name) >= PATH_MAX) {
    return ENAMETOOLONG;
  }
  memcpy(path + kept, name, strlen(name) + 1);
  return 0;
}

// A link in /proc, where /dev/stdout leads, stands for an open file, whatever name it shows.
static bool is_descriptor_link(const struct stat *link) {
  struct stat proc;
  return stat("/proc/self", &proc) == 0 && link->st_dev == proc.st_dev;
}

static int find_target(const char *path, Target *target) {
  *target = (Target){0};
  int failure = path[0] == '\0' ? ENOENT : replace_name(target->path, path);
  for (int links = 0; failure == 0; links++) {
    struct stat status;
    if (lstat(target->path, &status) != 0) {
      return errno == ENOENT ? 0 : errno;
    }
    if (S_ISDIR(status.st_mode)) {
      return EISDIR;
    }
    if (!S_ISLNK(status.st_mode) || is_descriptor_link(&status)) {
      target->exists = true;
      target->in_place = !S_ISREG(status.st_mode);
      target->mode = status.st_mode;
      return access(target->path, W_OK) == 0 ? 0 : errno;
    }
    char name[PATH_MAX] = {0};
    if (readlink(target->path, name, sizeof name - 1) < 0) {
      return errno;
    }
    failure = links == MOST_LINKS ? ELOOP : replace_name(target->path, name);
  }
  return failure;
}

bool snug_file_check_writable(const char *path, SnugIoError *error) {
  Target target;
  int failure = find_target(path, &target);
  if (failure == 0 && !target.in_place) {
    failure = replace_name(target.path, ".");
    if (failure == 0 && access(target.path, W_OK | X_OK) != 0) {
      failure = errno;
    }
  }
  return failure == 0 || cannot_write(path, failure, error);
}

static int open_temporary(SnugSink *sink) {
  int failure = EEXIST;
  for (int attempt = 0; failure == EEXIST && attempt < MOST_ATTEMPTS; attempt++) {
    char name[64];
    snprintf(name, sizeof name, ".snug-%ld-%d.tmp", (long)getpid(), attempt);
    memcpy(sink->temporary, sink->target.path, sizeof sink->temporary);
    failure = replace_name(sink->temporary, name);
    if (failure == 0) {
      sink->descriptor = open(sink->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      failure = sink->descriptor < 0 ? errno : 0;
    }
  }
  if (failure == 0 && sink->target.exists) {
    // Some file systems have no permissions to keep, which is no reason to give up.
    (void)fchmod(sink->descriptor, sink->target.mode & 0777);
  }
  return failure;
}

// Appending keeps what a file that the shell opened with >> already holds.
static int open_in_place(SnugSink *sink) {
  sink->descriptor = open(sink->target.path, O_WRONLY | O_APPEND | O_CLOEXEC);
  return sink->descriptor < 0 ? errno : 0;
}

SnugSink *snug_sink_open(const char *path, SnugIoError *error) {
  SnugSink *sink = calloc(1, sizeof *sink);
  if (sink == NULL) {
    snug_io_no_memory(error);
    return NULL;
  }
  sink->path = path;
  int failure = find_target(path, &sink->target);
  if (failure == 0) {
    failure = sink->target.in_place ? open_in_place(sink) : open_temporary(sink);
  }
  if (failure != 0) {
    free(sink);
    cannot_write(path, failure, error);
    return NULL;
  }
  return sink;
}

bool snug_write_all(int descriptor, const void *data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t count = write(descriptor, (const char *)data + done, (size_t)(bytes - done));
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

static void write_through(SnugSink *sink, const void *data, int64_t bytes) {
  if (sink->failure == 0 && !snug_write_all(sink->descriptor, data, bytes)) {
    sink->failure = errno;
  }
}

static void flush(SnugSink *sink) {
  write_through(sink, sink->buffer, sink->buffered);
  sink->buffered = 0;
}

void snug_sink_write(SnugSink *sink, const void *data, int64_t bytes) {
  sink->offset += bytes;
  if (sink->buffered + bytes > BUFFER_BYTES) {
    flush(sink);
  }
  if (bytes > BUFFER_BYTES) {
    write_through(sink, data, bytes);
  } else if (bytes > 0) {
    memcpy(sink->buffer + sink->buffered, data, (size_t)bytes);
    sink->buffered += bytes;
  }
}

void snug_sink_number(SnugSink *sink, uint64_t number, int bytes) {
  for (int i = 0; i < bytes; i++) {
    snug_sink_write(sink, &(uint8_t){(uint8_t)(number >> (8 * i))}, 1);
  }
}

int64_t snug_sink_offset(const SnugSink *sink) {
  return sink->offset;
}

// The data reaches the disk before the name does, so that a crash leaves one whole file or the
// other. Some file systems also report a full disk only here.
static int finish(SnugSink *sink) {
  flush(sink);
  if (sink->failure != 0 || sink->target.in_place) {
    return sink->failure;
  }
  if ((fsync(sink->descriptor) != 0 && errno != EINVAL) ||
      rename(sink->temporary, sink->target.path) != 0) {
    return errno;
  }
  sink->temporary[0] = '\0';
  return 0;
}

bool snug_sink_commit(SnugSink *sink, SnugIoError *error) {
  int failure = finish(sink);
  bool ok = failure == 0 || cannot_write(sink->path, failure, error);
  snug_sink_discard(sink);
  return ok;
}

void snug_sink_discard(SnugSink *sink) {
  close(sink->descriptor);
  if (sink->temporary[0] != '\0') {
    unlink(sink->temporary);
  }
  free(sink);
}
