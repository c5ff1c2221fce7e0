// Digests of tensors and metadata, in memory or in a file, with CRC-32.
#include "io/digest.h"

#include <string.h>

#include "io/crc.h"
#include "io/directory.h"
#include "io/encoders.h"
#include "io/scratch.h"

static void add_bytes(void *crc, const void *data, int64_t bytes) {
  *(uint32_t *)crc = snug_crc(*(uint32_t *)crc, data, bytes);
}

static uint32_t crc_of_texts(const char *const *texts) {
  uint32_t crc = 0;
  for (; *texts != NULL; texts++) {
    add_bytes(&crc, *texts, (int64_t)strlen(*texts));
  }
  return crc;
}

static uint32_t crc_of_metadata(const char *key, const char *value) {
  return crc_of_texts((const char *[]){key, "=", value, NULL});
}

static uint32_t crc_of_heading(const char *name, SnugElement element, const SnugShape *shape) {
  SnugShortText axes = snug_shape_text(shape);
  return crc_of_texts((const char *[]){name, ":", snug_element_name(element), axes.text, NULL});
}

bool snug_digest_contents(const SnugContents *contents, uint32_t *digest, SnugIoError *error) {
  *digest = 0;
  for (int64_t i = 0; i < contents->metadata_count; i++) {
    *digest += crc_of_metadata(contents->metadata[i].key, contents->metadata[i].value);
  }
  for (int64_t i = 0; i < contents->tensor_count; i++) {
    const SnugTensor *tensor = &contents->tensors[i];
    uint32_t crc = crc_of_heading(tensor->name, tensor->element, &tensor->shape);
    if (!snug_encode_data(contents, tensor, add_bytes, &crc, error)) {
      return false;
    }
    *digest += crc;
  }
  return true;
}

bool snug_digest_stored(const SnugFile *file, const SnugFileTensor *tensor, int copy,
                        uint32_t *digest, SnugIoError *error) {
  const SnugStored *stored = &file->stored[tensor->index];
  SnugStream *stream = snug_stream_open(stored->part->descriptor, stored->extent, error);
  if (stream == NULL) {
    return false;
  }
  char piece[64 * 1024];
  uint32_t crc = crc_of_heading(tensor->name, tensor->element, &tensor->shape);
  bool ok = snug_stream_skip(stream, stored->header_bytes, error);
  for (int64_t left = stored->extent.bytes - stored->header_bytes; ok && left > 0;) {
    int64_t bytes = left < (int64_t)sizeof piece ? left : (int64_t)sizeof piece;
    ok = snug_stream_read(stream, piece, bytes, error) &&
         (copy < 0 || snug_scratch_append(copy, piece, bytes, error));
    add_bytes(&crc, piece, ok ? bytes : 0);
    left -= bytes;
  }
  snug_stream_close(stream);
  *digest += crc;
  return ok;
}

bool snug_digest_file(const SnugFile *file, const char *except, uint32_t *digest,
                      SnugIoError *error) {
  *digest = 0;
  json_t *metadata = file->metadata;
  for (void *at = json_object_iter(metadata); at != NULL;
       at = json_object_iter_next(metadata, at)) {
    const char *key = json_object_iter_key(at);
    if (strcmp(key, except) != 0) {
      *digest += crc_of_metadata(key, json_string_value(json_object_iter_value(at)));
    }
  }
  for (int64_t i = 0; i < file->count; i++) {
    const SnugFileTensor *tensor = &file->stored[i].tensor;
    if (tensor->unreadable == NULL && !snug_digest_stored(file, tensor, -1, digest, error)) {
      return snug_locate_tensor(file, tensor, error);
    }
  }
  return true;
}
