// Reads ONNX external data: tensors whose elements are in files beside the model. A model may be
// untrusted, and the bytes that it names end up in an executable, so it may name no file outside
// its own folder.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontend/onnx/model.h"
#include "io/literal.h"
#include "io/stream.h"

static const char *setting(const OnnxValue *value, const char *key) {
  const TensorProto *proto = value->constant->proto;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    if (strcmp(proto->external_data[i]->key, key) == 0) {
      return proto->external_data[i]->value;
    }
  }
  return NULL;
}

static int64_t number_setting(const OnnxModel *model, const OnnxValue *value, const char *key,
                              int64_t otherwise) {
  const char *text = setting(value, key);
  uint64_t number = (uint64_t)otherwise;
  if (text && (!snug_parse_unsigned(text, &number) || number > INT64_MAX)) {
    onnx_fail(model, "the external data of %s has the %s %s",
              onnx_quote(model->context, value->name), key, onnx_quote(model->context, text));
  }
  return (int64_t)number;
}

// With its final slash.
static const char *folder_of(Context *context, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? string_format(context, "%.*s", (int)(slash + 1 - path), path) : "./";
}

static bool lies_in(const char *path, const char *folder) {
  size_t length = strlen(folder);
  length -= folder[length - 1] == '/';
  return strncmp(path, folder, length) == 0 && path[length] == '/';
}

// In a Hugging Face cache the model and its data are both links into one folder of blobs, so the
// folder that the model really is in counts as well.
static bool is_near_model(const OnnxModel *model, const char *resolved) {
  char found[PATH_MAX];
  return (realpath(folder_of(model->context, model->path), found) && lies_in(resolved, found)) ||
         (realpath(model->path, found) && lies_in(resolved, folder_of(model->context, found)));
}

static _Noreturn void fail_outside(const OnnxModel *model, const OnnxValue *value) {
  Context *context = model->context;
  fail_with(context, STATUS_BAD_INPUT,
            "'%s' keeps the tensor %s in %s, which is outside the model's folder and is not read; "
            "save the model with its data beside it",
            model->path, onnx_quote(context, value->name),
            onnx_quote(context, setting(value, "location")));
}

static _Noreturn void fail_unreadable(const OnnxModel *model, const OnnxValue *value,
                                      const char *reason) {
  Context *context = model->context;
  fail_with(context, STATUS_BAD_INPUT,
            "'%s' keeps the tensor %s in %s, which cannot be read: %s; put the whole file beside "
            "the model",
            model->path, onnx_quote(context, value->name),
            onnx_quote(context, setting(value, "location")), reason);
}

static const char *resolve_location(const OnnxModel *model, const OnnxValue *value) {
  Context *context = model->context;
  const char *location = setting(value, "location");
  if (!location || !*location) {
    onnx_fail(model, "the external data of %s has no location", onnx_quote(context, value->name));
  }
  if (location[0] == '/' || strstr(string_format(context, "/%s/", location), "/../")) {
    fail_outside(model, value);
  }
  char path[PATH_MAX];
  if (!realpath(string_format(context, "%s%s", folder_of(context, model->path), location), path)) {
    fail_unreadable(model, value, strerror(errno));
  }
  if (!is_near_model(model, path)) {
    fail_outside(model, value);
  }
  return string_format(context, "%s", path);
}

// Whether the file is a pointer to its data, as Git LFS leaves, and not the data. Raw elements
// could match a short signature by chance, so only that long one is tested.
static bool is_pointer(int file, SnugIoError *error) {
  static const char signature[] = "version https://git-lfs";
  char start[sizeof signature - 1];
  return snug_read_at(file, 0, start, sizeof start, error) &&
         memcmp(start, signature, sizeof start) == 0;
}

static bool read_extent(int file, int64_t offset, int64_t bytes, void *destination,
                        SnugIoError *error) {
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) {
    return snug_io_fail(error, "%s", strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    return snug_io_fail(error, "it is not a regular file");
  }
  if (is_pointer(file, error)) {
    return snug_io_fail(error, "it is a Git LFS pointer, and `git lfs pull` fetches the real file");
  }
  if (offset > status.st_size - bytes) {
    return snug_io_fail(error,
                        "it has %" PRId64 " bytes, too few for %" PRId64 " at offset %" PRId64,
                        (int64_t)status.st_size, bytes, offset);
  }
  return !destination || snug_read_at(file, offset, destination, bytes, error);
}

void onnx_read_external(const OnnxModel *model, const OnnxValue *value, void *destination) {
  int64_t bytes = onnx_file_bytes(value->constant);
  int64_t offset = number_setting(model, value, "offset", 0);
  int64_t length = number_setting(model, value, "length", bytes);
  if (length != bytes) {
    onnx_fail(model, "the tensor %s takes %" PRId64 " bytes, but its external data has %" PRId64,
              onnx_quote(model->context, value->name), bytes, length);
  }
  const char *path = resolve_location(model, value);
  SnugIoError error;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool is_read = read_extent(file, offset, bytes, destination, &error);
  if (file >= 0) {
    close(file);
  }
  if (!is_read) {
    fail_unreadable(model, value, error.message);
  }
  OnnxExternalFiles *files = model->external_files;
  if (!map_get_string(&files->listed, path)) {
    map_put_string(model->context, &files->listed, path, path);
    PUSH(model->context, files->paths, path);
  }
}

OnnxPaths onnx_external_files(const OnnxModel *model) {
  return model->external_files->paths;
}

OnnxPaths onnx_data_files(const OnnxModel *model) {
  Context *context = model->context;
  OnnxPaths paths = {0};
  FOR_EACH (path, model->external_files->paths) {
    PUSH(context, paths, path);
  }
  Map listed = {0};
  FOR_EACH (weight, model->weights) {
    const OnnxValue *value = map_get_string(&model->weight_values, weight.name);
    const char *location = value->constant->proto ? setting(value, "location") : NULL;
    if (location && !map_get_string(&listed, location)) {
      map_put_string(context, &listed, location, location);
      PUSH(context, paths,
           string_format(context, "%s%s", folder_of(context, model->path), location));
    }
  }
  return paths;
}
