// Opens a tensor file: tells its format from its first bytes, and has that format's reader list its
// tensors. Files that people often take for tensor files get a message that says what they are.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/io/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/io/directory.h"
#include "runtime/io/formats.h"
#include "runtime/io/sink.h"

enum { SIGNATURE_BYTES = 32 };

static bool starts_with(const char *start, const char *prefix) {
  return strncmp(start, prefix, strlen(prefix)) == 0;
}

static bool refuse_format(const char *start, int64_t bytes, SnugIoError *error) {
  static const char *const lookalikes[][2] = {
      {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
      {"\x80\x02", "a Python pickle"},
      {"\x80\x03", "a Python pickle"},
      {"\x80\x04", "a Python pickle"},
      {"\x80\x05", "a Python pickle"},
      {"\x1f\x8b", "compressed with gzip"},
      {"\x89HDF", "an HDF5 file"},
      {"GGUF", "a GGUF file"},
  };
  const char *expected = "a .npy, .npz or .safetensors file";
  for (size_t i = 0; i < sizeof lookalikes / sizeof *lookalikes; i++) {
    if (starts_with(start, lookalikes[i][0])) {
      return snug_io_fail(error, "not %s: it is %s", expected, lookalikes[i][1]);
    }
  }
  if (bytes == 0) {
    return snug_io_fail(error, "the file is empty");
  }
  return snug_io_fail(error, "%snot %s", bytes <= 8 ? "truncated, or " : "", expected);
}

static bool read_directory(SnugFile *file, SnugIoError *error) {
  char start[SIGNATURE_BYTES + 1] = {0};
  int64_t bytes = file->bytes < SIGNATURE_BYTES ? file->bytes : SIGNATURE_BYTES;
  if (!snug_read_at(file->descriptor, 0, start, bytes, error)) {
    return false;
  }
  if (starts_with(start, SNUG_NPY_MAGIC)) {
    return snug_npy_read_directory(file, error);
  }
  uint64_t signature = snug_little_endian((const uint8_t *)start, 4);
  if (signature == SNUG_ZIP_LOCAL || signature == SNUG_ZIP_END) {
    return snug_npz_read_directory(file, error);
  }
  // A .safetensors file has no signature, only a length and then a JSON object.
  if (start[8] == '{' && memchr(start, '\0', 8) != NULL) {
    return snug_safetensors_read_directory(file, error);
  }
  return refuse_format(start, bytes, error);
}

static bool copy_to_end(int from, int to, int64_t *bytes) {
  char buffer[32 * 1024];
  for (;;) {
    ssize_t count = read(from, buffer, sizeof buffer);
    if (count == 0) {
      return true;
    }
    if (count < 0 ? errno != EINTR : !snug_write_all(to, buffer, count)) {
      return false;
    }
    *bytes += count > 0 ? count : 0;
  }
}

// Directories and tensors are read out of order, so a pipe is first copied to a nameless file.
static bool replace_pipe(SnugFile *file, SnugIoError *error) {
  const char *folder = getenv("TMPDIR");
  char *path = NULL;
  folder = folder != NULL && *folder != '\0' ? folder : "/tmp";
  if (asprintf(&path, "%s/snug-XXXXXX", folder) < 0) {
    return snug_io_no_memory(error);
  }
  int source = file->descriptor;
  file->descriptor = mkostemp(path, O_CLOEXEC);
  bool copied = (file->descriptor >= 0 && unlink(path) == 0 &&
                 copy_to_end(source, file->descriptor, &file->bytes)) ||
                snug_io_fail(error, "cannot copy the pipe to %s: %s", folder, strerror(errno));
  close(source);
  free(path);
  return copied;
}

static bool open_descriptor(SnugFile *file, SnugIoError *error) {
  struct stat status;
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) {
    return snug_io_fail(error, "cannot open: %s", strerror(errno));
  }
  if (S_ISFIFO(status.st_mode)) {
    return replace_pipe(file, error);
  }
  if (!S_ISREG(status.st_mode)) {
    return snug_io_fail(error, "is a %s, not a tensor file",
                        S_ISDIR(status.st_mode) ? "directory" : "device");
  }
  file->bytes = status.st_size;
  return true;
}

SnugFile *snug_file_open(const char *path, SnugIoError *error) {
  SnugFile *file = calloc(1, sizeof *file);
  char *copy = strdup(path);
  if (file == NULL || copy == NULL) {
    free(file);
    free(copy);
    snug_io_no_memory(error);
    return NULL;
  }
  file->path = copy;
  if (open_descriptor(file, error) && read_directory(file, error) &&
      snug_directory_index(file, error)) {
    return file;
  }
  snug_io_locate(error, "%s", path);
  snug_file_close(file);
  return NULL;
}

void snug_file_close(SnugFile *file) {
  if (file == NULL) {
    return;
  }
  if (file->descriptor >= 0) {
    close(file->descriptor);
  }
  for (int64_t i = 0; i < file->count; i++) {
    free((char *)file->stored[i].tensor.name);
    free((char *)file->stored[i].tensor.unreadable);
  }
  json_decref(file->metadata);
  free(file->by_name);
  free(file->stored);
  free(file->path);
  free(file);
}
