// Lists the tensors of a .safetensors file: a length of 8 bytes, a JSON object that long, and data.
//
// Jansson parses the object's keys and values one at a time. Its tree of a whole header would take
// a kilobyte for each tensor, which a model of many tensors has no room for in its memory contract.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/directory.h"
#include "io/formats.h"

enum { LENGTH_BYTES = 8 };

typedef struct SafetensorsHeader {
  SnugFile *file;
  const char *text; // A zero byte follows it.
  size_t length;
  size_t at;
} SafetensorsHeader;

static int64_t data_offset(const SafetensorsHeader *header) {
  return LENGTH_BYTES + (int64_t)header->length;
}

static bool accept(SafetensorsHeader *header, char token) {
  header->at += strspn(header->text + header->at, " \t\r\n");
  if (header->at == header->length || header->text[header->at] != token) {
    return false;
  }
  header->at++;
  return true;
}

static bool corrupt(const SafetensorsHeader *header, const char *how, SnugIoError *error) {
  return snug_io_fail(error, "the .safetensors header is corrupt at its byte %zu: %s", header->at,
                      how);
}

static json_t *parse_value(SafetensorsHeader *header, SnugIoError *error) {
  json_error_t problem;
  json_t *value =
      json_loadb(header->text + header->at, header->length - header->at,
                 JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);
  header->at += (size_t)problem.position;
  if (value == NULL) {
    corrupt(header, problem.text, error);
  }
  return value;
}

static bool is_list_of_sizes(const json_t *list) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    const json_t *item = json_array_get(list, i);
    if (!json_is_integer(item) || json_integer_value(item) < 0) {
      return false;
    }
  }
  return json_is_array(list);
}

static bool set_type(SnugStored *stored, const char *type, SnugIoError *error) {
  for (int element = 0; element < SNUG_ELEMENT_COUNT; element++) {
    if (strcmp(type, snug_safetensors_type((SnugElement)element)) == 0) {
      stored->tensor.element = (SnugElement)element;
      return true;
    }
  }
  return snug_directory_refuse(stored, error, "the dtype '%s' is not supported", type);
}

static bool set_shape(SnugStored *stored, const json_t *axes, SnugIoError *error) {
  SnugShape shape = {.rank = (int)json_array_size(axes)};
  for (int axis = 0; axis < shape.rank && axis < SNUG_MAX_RANK; axis++) {
    shape.axes[axis] = json_integer_value(json_array_get(axes, (size_t)axis));
  }
  return snug_directory_set_shape(stored, &shape, error);
}

static bool set_extent(const SafetensorsHeader *header, SnugStored *stored, const json_t *offsets,
                       SnugIoError *error) {
  const SnugFileTensor *tensor = &stored->tensor;
  int64_t begin = json_integer_value(json_array_get(offsets, 0));
  int64_t end = json_integer_value(json_array_get(offsets, 1));
  int64_t needed = snug_shape_bytes(&tensor->shape, tensor->element);
  int64_t present = header->file->bytes - data_offset(header);
  if (end < begin || (tensor->unreadable == NULL && end - begin != needed)) {
    return snug_io_fail(error,
                        "the header is inconsistent: %s%s takes %" PRId64
                        " bytes, but its offsets span %" PRId64,
                        snug_element_name(tensor->element), snug_shape_text(&tensor->shape).text,
                        needed, end - begin);
  }
  if (end > present) {
    return snug_io_fail(
        error, "the file is truncated: it has %" PRId64 " of at least %" PRId64 " bytes of data",
        present, end);
  }
  stored->extent = (SnugExtent){
      .offset = data_offset(header) + begin, .stored_bytes = end - begin, .bytes = end - begin};
  return true;
}

static bool describe(const SafetensorsHeader *header, SnugStored *stored, const json_t *record,
                     SnugIoError *error) {
  const char *type = json_string_value(json_object_get(record, "dtype"));
  const json_t *axes = json_object_get(record, "shape");
  const json_t *offsets = json_object_get(record, "data_offsets");
  if (type == NULL || !is_list_of_sizes(axes) || !is_list_of_sizes(offsets) ||
      json_array_size(offsets) != 2) {
    return snug_io_fail(error, "the header is corrupt: a tensor needs a dtype, a shape and two "
                               "data_offsets, none of them negative");
  }
  return set_type(stored, type, error) && set_shape(stored, axes, error) &&
         set_extent(header, stored, offsets, error);
}

static bool add_member(SafetensorsHeader *header, const char *name, json_t *value,
                       SnugIoError *error) {
  SnugFile *file = header->file;
  if (strcmp(name, SNUG_SAFETENSORS_METADATA) == 0) {
    if (file->metadata != NULL) {
      return snug_io_fail(error, "the name '%s' is duplicated", name);
    }
    file->metadata = json_incref(value);
    return true;
  }
  SnugStored *stored = snug_directory_add(file, name, strlen(name), error);
  return stored != NULL &&
         (describe(header, stored, value, error) || snug_io_locate(error, "tensor '%s'", name));
}

static bool parse_member(SafetensorsHeader *header, SnugIoError *error) {
  json_t *key = parse_value(header, error);
  if (key == NULL) {
    return false;
  }
  json_t *value = NULL;
  if (json_is_string(key) && accept(header, ':')) {
    value = parse_value(header, error);
  } else {
    corrupt(header, "expected a name and a colon", error);
  }
  bool ok = value != NULL && add_member(header, json_string_value(key), value, error);
  json_decref(key);
  json_decref(value);
  return ok;
}

static bool parse_header(SafetensorsHeader *header, SnugIoError *error) {
  if (!accept(header, '{')) {
    return corrupt(header, "expected an object", error);
  }
  for (bool first = true; !accept(header, '}'); first = false) {
    if (!first && !accept(header, ',')) {
      return corrupt(header, "expected a comma or a closing brace", error);
    }
    if (!parse_member(header, error)) {
      return false;
    }
  }
  header->at += strspn(header->text + header->at, " \t\r\n");
  return header->at == header->length || corrupt(header, "something follows the object", error);
}

// The format has no checksum, but it does require the tensors to fill the data exactly.
static bool check_tiling(const SnugFile *file, int64_t offset, SnugIoError *error) {
  const SnugStored **order = snug_directory_by_offset(file, 0, error);
  if (order == NULL) {
    return false;
  }
  int64_t tiled = 0;
  while (tiled < file->count && order[tiled]->extent.offset == offset) {
    offset += order[tiled++]->extent.bytes;
  }
  const SnugStored *misplaced = order[tiled];
  free(order);
  if (misplaced != NULL) {
    return snug_io_fail(error, "the header is inconsistent: tensor '%s' %s", misplaced->tensor.name,
                        misplaced->extent.offset < offset ? "overlaps another" : "follows a gap");
  }
  if (offset != file->bytes) {
    return snug_io_fail(error, "the file is inconsistent: %" PRId64 " bytes follow the last tensor",
                        file->bytes - offset);
  }
  return true;
}

bool snug_safetensors_read_directory(SnugFile *file, SnugIoError *error) {
  uint8_t start[LENGTH_BYTES];
  if (!snug_read_at(file->descriptor, 0, start, sizeof start, error)) {
    return false;
  }
  uint64_t length = snug_little_endian(start, LENGTH_BYTES);
  if (length > SNUG_LONGEST_HEADER) {
    return snug_io_fail(error,
                        "the .safetensors header is corrupt or too long: it claims %" PRIu64
                        " bytes, and may have at most %d",
                        length, SNUG_LONGEST_HEADER);
  }
  if ((int64_t)length > file->bytes - LENGTH_BYTES) {
    return snug_io_fail(
        error, "the file is truncated: it ends within its header of %" PRIu64 " bytes", length);
  }
  char *text = calloc(length + 1, 1);
  if (text == NULL) {
    return snug_io_no_memory(error);
  }
  SafetensorsHeader header = {.file = file, .text = text, .length = length};
  bool ok = snug_read_at(file->descriptor, LENGTH_BYTES, text, (int64_t)length, error) &&
            parse_header(&header, error) && check_tiling(file, data_offset(&header), error);
  free(text);
  return ok;
}
