// Opens and flushes files, and turns their failures into errors.
#include "cli/dataset/streams.h"

#include "codegen/toolchain/files.h"

static void close_stream(void *stream) {
  fclose(stream);
}

FILE *stream_open(Cleanups *cleanups, const char *path, const char *mode) {
  FILE *stream = fopen(path, mode);
  if (!stream) {
    fail_on_file(cleanups->context, *mode == 'r' ? "read" : "write", path);
  }
  cleanups_add(cleanups, close_stream, stream);
  return stream;
}

FILE *stream_open_scratch(Cleanups *cleanups, const Output *output) {
  const char *path = path_join(cleanups->context, output->temporary_folder, "scratch");
  FILE *stream = stream_open(cleanups, path, "w+b");
  if (remove(path) != 0) {
    fail_on_file(cleanups->context, "write", output->path);
  }
  return stream;
}

void stream_flush(Context *context, FILE *stream, const char *path) {
  if (fflush(stream) != 0 || ferror(stream)) {
    fail_on_file(context, "write", path);
  }
}
