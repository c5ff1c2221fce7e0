// Writes a .safetensors file. The header is padded to 8 bytes and wider elements come first, so
// that every tensor is aligned for readers that map the file.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/encoders.h"
#include "io/formats.h"
#include "io/json.h"

enum { WIDEST_ELEMENT = 8 };

static void print_tensor(SnugJson *json, const SnugTensor *tensor, int64_t begin, int64_t end) {
  snug_json_open(json, tensor->name, "{");
  snug_json_string(json, "dtype", snug_safetensors_type(tensor->element));
  fputs(snug_shape_text(&tensor->shape).text, snug_json_value(json, "shape"));
  fprintf(snug_json_value(json, "data_offsets"), "[%" PRId64 ",%" PRId64 "]", begin, end);
  snug_json_close(json, "}");
}

static void print_header(FILE *stream, const SnugContents *contents) {
  SnugJson json = {stream, .is_compact = true};
  snug_json_open(&json, NULL, "{");
  if (contents->metadata_count > 0) {
    snug_print_metadata(snug_json_value(&json, SNUG_SAFETENSORS_METADATA), contents);
  }
  int64_t offset = 0;
  for (int64_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
    for (int64_t i = 0; i < contents->tensor_count; i++) {
      const SnugTensor *tensor = &contents->tensors[i];
      if (snug_element_bytes(tensor->element) == width) {
        int64_t end = offset + snug_shape_bytes(&tensor->shape, tensor->element);
        print_tensor(&json, tensor, offset, end);
        offset = end;
      }
    }
  }
  snug_json_close(&json, "}");
  fprintf(stream, "%*s", (int)(-ftell(stream) & (WIDEST_ELEMENT - 1)), "");
}

static void write_bytes(void *sink, const void *data, int64_t bytes) {
  snug_sink_write(sink, data, bytes);
}

static bool write_data(SnugSink *sink, const SnugContents *contents, SnugIoError *error) {
  for (int64_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
    for (int64_t i = 0; i < contents->tensor_count; i++) {
      const SnugTensor *tensor = &contents->tensors[i];
      if (snug_element_bytes(tensor->element) == width &&
          !snug_encode_data(contents, tensor, write_bytes, sink, error)) {
        return false;
      }
    }
  }
  return true;
}

bool snug_safetensors_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error) {
  for (int64_t i = 0; i < contents->tensor_count; i++) {
    if (strcmp(contents->tensors[i].name, SNUG_SAFETENSORS_METADATA) == 0) {
      return snug_io_fail(error, "the name '%s' is reserved in a .safetensors file; use .npz",
                          SNUG_SAFETENSORS_METADATA);
    }
  }
  size_t length = 0;
  char *header = snug_capture(print_header, contents, &length);
  if (header == NULL) {
    return snug_io_no_memory(error);
  }
  bool fits = length <= SNUG_LONGEST_HEADER;
  if (fits) {
    snug_sink_number(sink, length, 8);
    snug_sink_write(sink, header, (int64_t)length);
  }
  free(header);
  return fits ? write_data(sink, contents, error)
              : snug_io_fail(error, "the header is too long for a .safetensors file; use .npz");
}
