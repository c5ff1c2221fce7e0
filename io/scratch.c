// Opens temporary files that have no name.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/scratch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/sink.h"
#include "runtime/core/nameless.h"

static const char *scratch_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder != NULL && *folder != '\0' ? folder : "/tmp";
}

bool snug_scratch_failed(SnugIoError *error) {
  return snug_io_fail(error, "cannot write a temporary file in %s ($TMPDIR): %s", scratch_folder(),
                      strerror(errno));
}

int snug_scratch_open(SnugIoError *error) {
  int descriptor = snug_open_nameless(scratch_folder());
  if (descriptor < 0) {
    snug_scratch_failed(error);
  }
  return descriptor;
}

bool snug_scratch_append(int descriptor, const void *data, int64_t bytes, SnugIoError *error) {
  return snug_write_all(descriptor, data, bytes) || snug_scratch_failed(error);
}

FILE *snug_scratch_stream(SnugIoError *error) {
  int descriptor = snug_scratch_open(error);
  FILE *stream = descriptor >= 0 ? fdopen(descriptor, "w+b") : NULL;
  if (descriptor >= 0 && stream == NULL) {
    snug_scratch_failed(error);
    close(descriptor);
  }
  return stream;
}
