// Finds a program's file of weights, checks it and maps it. The check reads only the header, so it
// takes no longer for a large model.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/weights_file.h"

#include "runtime/core/host.h"
#include "runtime/core/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// The header is the program's read-only data, so it tells which file the program is.
SNUG_COLD void snug_weights_locate(const SnugWeightsFile *file,
                                   char path[SNUG_WEIGHTS_PATH_BYTES]) {
  enum { LONGEST_NAME = 256 };
  snug_pages_file((const char *)file->header, sizeof *file->header, path,
                  SNUG_WEIGHTS_PATH_BYTES - LONGEST_NAME);
  snprintf(path + strlen(path), LONGEST_NAME, SNUG_WEIGHTS_EXTENSION);
  struct stat status;
  if (lstat(path, &status) != 0) {
    char *slash = strrchr(path, '/');
    snprintf(slash != NULL ? slash + 1 : path, LONGEST_NAME, "%s", file->name);
  }
}

__attribute__((format(printf, 3, 4))) static SnugStatus
refuse(char error[SNUG_ERROR_BYTES], const char *path, const char *format, ...) {
  int length = snprintf(error, SNUG_ERROR_BYTES, "the weights file '%.300s' ", path);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error + length, (size_t)(SNUG_ERROR_BYTES - length), format, arguments);
  va_end(arguments);
  return SNUG_FILE_ERROR;
}

static SnugStatus check(const SnugWeightsHeader *wanted, int descriptor, const char *path,
                        char error[SNUG_ERROR_BYTES]) {
  SnugWeightsHeader found = *wanted; // What a short file lacks then counts only against its length.
  struct stat status;
  if (fstat(descriptor, &status) != 0 || pread(descriptor, &found, sizeof found, 0) < 0) {
    return refuse(error, path, "cannot be read: %s", strerror(errno));
  }
  if (memcmp(found.magic, wanted->magic, sizeof found.magic) != 0) {
    return refuse(error, path, "is not one that 'snug compile --external-weights' wrote");
  }
  if (found.version != wanted->version) {
    return refuse(error, path, "has format version %" PRId64 ", but this program's has %" PRId64,
                  found.version, wanted->version);
  }
  if (memcmp(&found, wanted, sizeof found) != 0) {
    return refuse(error, path,
                  "belongs to another program; only the one that was compiled with this will do");
  }
  if (status.st_size != wanted->file_bytes) {
    return refuse(error, path, "is %s: it has %" PRId64 " bytes, not %" PRId64,
                  status.st_size < wanted->file_bytes ? "truncated" : "too long",
                  (int64_t)status.st_size, wanted->file_bytes);
  }
  return SNUG_OK;
}

static SnugStatus map(SnugWeightsFile *file, char error[SNUG_ERROR_BYTES]) {
  char path[SNUG_WEIGHTS_PATH_BYTES];
  snug_weights_locate(file, path);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    return refuse(error, path, "cannot be opened: %s%s", strerror(errno),
                  errno == ENOENT ? "; it must lie beside the program" : "");
  }
  SnugStatus status = check(file->header, descriptor, path, error);
  if (status == SNUG_OK) {
    file->pages =
        mmap(NULL, (size_t)file->header->file_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
  }
  if (status == SNUG_OK && file->pages == MAP_FAILED) {
    status = errno == ENOMEM ? SNUG_NO_MEMORY : SNUG_FILE_ERROR;
    refuse(error, path, "cannot be mapped: %s", strerror(errno));
  }
  close(descriptor);
  return status;
}

SNUG_COLD SnugStatus snug_weights_open(SnugWeightsFile *file, const char **constants,
                                       char error[SNUG_ERROR_BYTES]) {
  pthread_mutex_lock(&file->lock);
  SnugStatus status = file->users > 0 ? SNUG_OK : map(file, error);
  if (status == SNUG_OK) {
    file->users++;
    *constants = file->pages + file->header->start;
  }
  pthread_mutex_unlock(&file->lock);
  return status;
}

SNUG_COLD void snug_weights_close(SnugWeightsFile *file) {
  pthread_mutex_lock(&file->lock);
  if (--file->users == 0) {
    munmap(file->pages, (size_t)file->header->file_bytes);
  }
  pthread_mutex_unlock(&file->lock);
}
