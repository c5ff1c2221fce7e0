// Turns the failures of io into those of the compiler.
#include "compiler/tensor_file.h"

#include "support/text.h"

void fail_with_io(Context *context, const SnugIoError *error) {
  Status status = error->status == SNUG_BAD_USAGE ? STATUS_BAD_USAGE : STATUS_BAD_INPUT;
  fail_with(context, error->status == SNUG_NO_MEMORY ? STATUS_DOES_NOT_FIT : status, "%s",
            error->message);
}

static void close_file(void *file) {
  snug_file_close(file);
}

const SnugFile *tensor_file_open(Cleanups *cleanups, const char *path) {
  SnugIoError error;
  SnugFile *file = snug_file_open(path, &error);
  if (!file) {
    fail_with_io(cleanups->context, &error);
  }
  cleanups_add(cleanups, close_file, file);
  return file;
}

void tensor_file_add_paths(Context *context, const SnugFile *file, Strings *paths) {
  for (int part = 0; part < snug_file_part_count(file); part++) {
    PUSH(context, *paths, string_format(context, "%s", snug_file_part_path(file, part)));
  }
}
