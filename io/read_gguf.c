// Lists the tensors of a GGUF file, and of the other parts if it is split.
//
// The parts of a split file are NAME-00001-of-00003.gguf and so on. Each is a whole GGUF file with
// some of the tensors, whose metadata gives its place, the number of parts and that of all tensors.
// Nothing else ties them together, so those are what tells a part of another model.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/directory.h"
#include "io/gguf_header.h"
#include "io/gguf_types.h"

enum { DEFAULT_ALIGNMENT = 32, LARGEST_ALIGNMENT = 1 << 30, MOST_PARTS = 99999 };

// What is needed of the metadata. A file that is not split may lack all of it.
typedef struct GgufMetadata {
  int64_t alignment;
  int64_t part; // From 0.
  int64_t part_count;
  int64_t tensor_count; // Of all parts.
} GgufMetadata;

static bool read_entry(SnugGgufHeader *header, GgufMetadata *metadata) {
  const struct {
    const char *key;
    int64_t *value;
  } wanted[] = {
      {"general.alignment", &metadata->alignment},
      {"split.no", &metadata->part},
      {"split.count", &metadata->part_count},
      {"split.tensors.count", &metadata->tensor_count},
  };
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
    if (strcmp(header->name, wanted[i].key) == 0) {
      return snug_gguf_integer_value(header, wanted[i].value);
    }
  }
  return snug_gguf_skip_value(header);
}

static bool read_metadata(SnugGgufHeader *header, GgufMetadata *metadata) {
  *metadata = (GgufMetadata){.alignment = DEFAULT_ALIGNMENT};
  for (int64_t i = 0; i < header->entry_count; i++) {
    if (!snug_gguf_name(header)) {
      return false;
    }
    if (!read_entry(header, metadata)) {
      return snug_io_locate(header->error, "metadata '%.100s'", header->name);
    }
  }
  if (metadata->alignment == 0 || metadata->alignment > LARGEST_ALIGNMENT) {
    return snug_io_fail(header->error, "the GGUF header is corrupt: general.alignment is %" PRId64,
                        metadata->alignment);
  }
  if (metadata->part_count > 1 &&
      (metadata->part_count > MOST_PARTS || metadata->part >= metadata->part_count)) {
    return snug_io_fail(header->error,
                        "the GGUF header is corrupt: split.no is %" PRId64
                        " and split.count is %" PRId64,
                        metadata->part, metadata->part_count);
  }
  return true;
}

// GGUF lists the axis that varies fastest first.
static bool read_shape(SnugGgufHeader *header, SnugStored *stored) {
  int64_t rank = 0;
  if (!snug_gguf_count(header, sizeof(uint32_t), "axes", sizeof(uint64_t), &rank)) {
    return false;
  }
  SnugShape shape = {0};
  for (int64_t axis = rank - 1; axis >= 0; axis--, shape.rank++) {
    uint64_t size = 0;
    if (!snug_gguf_number(header, sizeof size, &size)) {
      return false;
    }
    if (size > INT64_MAX) {
      return snug_io_fail(header->error, "the size of an axis, %" PRIu64 ", overflows", size);
    }
    if (axis < SNUG_MAX_RANK) {
      shape.axes[axis] = (int64_t)size;
    }
  }
  return snug_directory_set_shape(stored, &shape, header->error);
}

// A tensor that is refused keeps an extent of no bytes.
static bool set_type(SnugStored *stored, uint64_t number, SnugIoError *error) {
  const SnugGgufType *type = snug_gguf_type(number);
  if (type == NULL) {
    return snug_directory_refuse(stored, error, "its GGUF type has the unknown number %" PRIu64,
                                 number);
  }
  if (type->bytes == 0) {
    return snug_directory_refuse(stored, error,
                                 "the GGUF type %s is not supported; get a file of the model in "
                                 "another, such as Q4_K_M or Q8_0",
                                 type->name);
  }
  SnugFileTensor *tensor = &stored->tensor;
  if (tensor->unreadable != NULL) {
    return true;
  }
  int block = type->unpack != NULL ? type->format.span : 1;
  int64_t row = tensor->shape.rank > 0 ? tensor->shape.axes[tensor->shape.rank - 1] : 1;
  if (row % block != 0) {
    return snug_io_fail(error,
                        "the header is inconsistent: %s has blocks of %d, which do not fill the "
                        "rows of the shape %s",
                        type->name, block, snug_shape_text(&tensor->shape).text);
  }
  tensor->element = type->element;
  tensor->is_quantized = type->unpack != NULL;
  stored->extent = (SnugExtent){
      .stored_bytes = snug_shape_count(&tensor->shape) / block * type->bytes,
      .bytes = snug_shape_bytes(&tensor->shape, type->element),
      .quantized = tensor->is_quantized ? type : NULL,
  };
  return true;
}

// The offset is left counting from the start of the data, which is not known yet.
static bool read_tensor(SnugGgufHeader *header, SnugStored *stored, int64_t alignment) {
  uint64_t type = 0;
  uint64_t offset = 0;
  if (!read_shape(header, stored) || !snug_gguf_number(header, sizeof(uint32_t), &type) ||
      !snug_gguf_number(header, sizeof offset, &offset) || !set_type(stored, type, header->error)) {
    return false;
  }
  if (offset > INT64_MAX / 2 || offset % (uint64_t)alignment != 0) {
    return snug_io_fail(header->error,
                        "the GGUF header is corrupt: the offset %" PRIu64
                        " is too large, or no multiple of the alignment, %" PRId64,
                        offset, alignment);
  }
  stored->extent.offset = (int64_t)offset;
  return true;
}

// The format has no checksum. Damage to a type, a shape or an offset often shows as an overlap.
static bool place_tensors(SnugFile *file, int64_t first, int64_t data_start, int64_t file_bytes,
                          SnugIoError *error) {
  for (int64_t i = first; i < file->count; i++) {
    SnugExtent *extent = &file->stored[i].extent;
    extent->offset += data_start;
    if (extent->stored_bytes > 0 && extent->stored_bytes > file_bytes - extent->offset) {
      return snug_io_fail(error,
                          "the file is truncated: it has %" PRId64
                          " bytes, and tensor '%s' takes %" PRId64 " from byte %" PRId64,
                          file_bytes, file->stored[i].tensor.name, extent->stored_bytes,
                          extent->offset);
    }
  }
  const SnugStored **order = snug_directory_by_offset(file, first, error);
  bool ok = order != NULL;
  for (int64_t i = 0; ok && order[i] != NULL && order[i + 1] != NULL; i++) {
    ok = order[i]->extent.offset + order[i]->extent.stored_bytes <= order[i + 1]->extent.offset ||
         snug_io_fail(error, "the header is inconsistent: tensor '%s' overlaps '%s'",
                      order[i]->tensor.name, order[i + 1]->tensor.name);
  }
  free(order);
  return ok;
}

static bool read_tensors(SnugFile *file, const SnugFile *part, SnugGgufHeader *header,
                         int64_t alignment) {
  int64_t first = file->count;
  for (int64_t i = 0; i < header->tensor_count; i++) {
    SnugStored *stored =
        snug_gguf_name(header)
            ? snug_directory_add(file, header->name, strlen(header->name), header->error)
            : NULL;
    if (stored == NULL) {
      return false;
    }
    stored->part = part;
    if (!read_tensor(header, stored, alignment)) {
      return snug_io_locate(header->error, "tensor '%.100s'", header->name);
    }
  }
  int64_t data_start = (header->at + alignment - 1) / alignment * alignment;
  return place_tensors(file, first, data_start, part->bytes, header->error);
}

// Adds the tensors of a part, which may be the file itself.
static bool read_part(SnugFile *file, const SnugFile *part, GgufMetadata *metadata,
                      SnugIoError *error) {
  SnugGgufHeader *header = snug_gguf_header_open(part->descriptor, part->bytes, error);
  bool ok = header != NULL && read_metadata(header, metadata) &&
            read_tensors(file, part, header, metadata->alignment);
  free(header);
  return ok;
}

// How the name of a part ends.
static SnugShortText part_ending(const GgufMetadata *metadata) {
  return snug_short_text("-%05" PRId64 "-of-%05" PRId64 ".gguf", metadata->part + 1,
                         metadata->part_count);
}

static bool add_part(SnugFile *file, const char *path, const GgufMetadata *expected,
                     SnugIoError *error) {
  if (access(path, F_OK) != 0 && errno == ENOENT) {
    return snug_io_fail(error, "its part '%s' is missing; download it into the same folder", path);
  }
  const SnugFile *part = snug_file_add_part(file, path, error);
  GgufMetadata found = {0};
  if (part == NULL || !read_part(file, part, &found, error)) {
    return snug_io_locate(error, "its part '%s'", path);
  }
  if (found.part_count <= 1) {
    return snug_io_fail(error, "'%s' is not a part of a split file, but a whole one", path);
  }
  if (found.part != expected->part || found.part_count != expected->part_count ||
      found.tensor_count != expected->tensor_count) {
    return snug_io_fail(error,
                        "'%s' should be part %" PRId64 " of %" PRId64 " with %" PRId64
                        " tensors in all, but is part %" PRId64 " of %" PRId64 " with %" PRId64
                        "; are both from the same model?",
                        path, expected->part + 1, expected->part_count, expected->tensor_count,
                        found.part + 1, found.part_count, found.tensor_count);
  }
  return true;
}

static bool add_other_parts(SnugFile *file, const GgufMetadata *own, SnugIoError *error) {
  SnugShortText ending = part_ending(own);
  size_t length = strlen(file->path);
  size_t ending_length = strlen(ending.text);
  if (length < ending_length || strcmp(file->path + length - ending_length, ending.text) != 0) {
    return snug_io_fail(error,
                        "it is part %" PRId64 " of %" PRId64
                        " of a split file, and the others are found only if its name ends in '%s'",
                        own->part + 1, own->part_count, ending.text);
  }
  char *path = strdup(file->path);
  if (path == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok = true;
  GgufMetadata other = *own;
  for (other.part = 0; ok && other.part < own->part_count; other.part++) {
    memcpy(path + length - ending_length, part_ending(&other).text, ending_length);
    ok = other.part == own->part || add_part(file, path, &other, error);
  }
  free(path);
  return ok && (file->count == own->tensor_count ||
                snug_io_fail(error,
                             "its parts should hold %" PRId64 " tensors, but hold %" PRId64
                             "; are all from the same model?",
                             own->tensor_count, file->count));
}

bool snug_gguf_read_directory(SnugFile *file, SnugIoError *error) {
  GgufMetadata metadata = {0};
  return read_part(file, file, &metadata, error) &&
         (metadata.part_count <= 1 || add_other_parts(file, &metadata, error));
}
