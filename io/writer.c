// The part of writing that all formats share: checking the names, and committing or discarding the
// file.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/writer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/encoders.h"
#include "io/json.h"

SnugFormat snug_format_of_path(const char *path, SnugFormat otherwise) {
  static const char *const extensions[] = {
      [SNUG_NPY] = ".npy", [SNUG_NPZ] = ".npz", [SNUG_SAFETENSORS] = ".safetensors"};
  const char *extension = strrchr(path, '.');
  for (size_t i = 0; extension != NULL && i < sizeof extensions / sizeof *extensions; i++) {
    if (strcasecmp(extension, extensions[i]) == 0) {
      return (SnugFormat)i;
    }
  }
  return otherwise;
}

bool snug_encode_data(const SnugContents *contents, const SnugTensor *tensor, SnugEncode encode,
                      void *encoder, SnugIoError *error) {
  int64_t total = snug_shape_bytes(&tensor->shape, tensor->element);
  if (contents->fetch == NULL) {
    encode(encoder, tensor->data, total);
    return true;
  }
  for (int64_t done = 0; done < total; done += SNUG_PIECE_BYTES) {
    int64_t bytes = total - done < SNUG_PIECE_BYTES ? total - done : SNUG_PIECE_BYTES;
    const void *piece = contents->fetch(contents->owner, tensor, done, bytes, error);
    if (piece == NULL) {
      return false;
    }
    encode(encoder, piece, bytes);
  }
  return true;
}

void snug_print_metadata(FILE *stream, const SnugContents *contents) {
  SnugJson json = {stream, .is_compact = true};
  snug_json_open(&json, NULL, "{");
  for (int64_t i = 0; i < contents->metadata_count; i++) {
    snug_json_string(&json, contents->metadata[i].key, contents->metadata[i].value);
  }
  snug_json_close(&json, "}");
}

char *snug_capture(void (*print)(FILE *stream, const SnugContents *contents),
                   const SnugContents *contents, size_t *length) {
  char *text = NULL;
  FILE *stream = open_memstream(&text, length);
  if (stream == NULL) {
    return NULL;
  }
  print(stream, contents);
  bool failed = ferror(stream) != 0;
  if (fclose(stream) != 0 || failed) {
    free(text);
    return NULL;
  }
  return text;
}

static int compare_strings(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool check_distinct(const SnugContents *contents, SnugIoError *error) {
  const char **names = calloc((size_t)contents->tensor_count + 1, sizeof *names);
  if (names == NULL) {
    return snug_io_no_memory(error);
  }
  for (int64_t i = 0; i < contents->tensor_count; i++) {
    names[i] = contents->tensors[i].name;
  }
  qsort(names, (size_t)contents->tensor_count, sizeof *names, compare_strings);
  bool ok = true;
  for (int64_t i = 1; ok && i < contents->tensor_count; i++) {
    ok = compare_strings(&names[i - 1], &names[i]) != 0 ||
         snug_io_fail(error, "the name '%s' is duplicated", names[i]);
  }
  free(names);
  return ok;
}

static bool check_text(const char *text, SnugIoError *error) {
  return snug_is_utf8(text) ||
         snug_io_fail(error, "'%s' is not UTF-8, which names in this format must be", text);
}

static bool check_names(const SnugContents *contents, SnugIoError *error) {
  for (int64_t i = 0; i < contents->tensor_count; i++) {
    if (!check_text(contents->tensors[i].name, error)) {
      return false;
    }
  }
  for (int64_t i = 0; i < contents->metadata_count; i++) {
    const SnugMetadata *item = &contents->metadata[i];
    if (!check_text(item->key, error) || !check_text(item->value, error)) {
      return false;
    }
  }
  return check_distinct(contents, error);
}

static bool encode(SnugSink *sink, SnugFormat format, const SnugContents *contents,
                   SnugIoError *error) {
  switch (format) {
  case SNUG_NPY:
    return snug_npy_write(sink, contents, error);
  case SNUG_NPZ:
    return check_names(contents, error) && snug_npz_write(sink, contents, error);
  case SNUG_SAFETENSORS:
    return check_names(contents, error) && snug_safetensors_write(sink, contents, error);
  }
  return snug_io_misuse(error, "there is no format %d", (int)format);
}

bool snug_file_write(const char *path, SnugFormat format, const SnugContents *contents,
                     SnugIoError *error) {
  SnugSink *sink = snug_sink_open(path, error);
  if (sink == NULL) {
    return false;
  }
  if (!encode(sink, format, contents, error)) {
    snug_sink_discard(sink);
    return snug_io_locate(error, "%s", path);
  }
  return snug_sink_commit(sink, error);
}
