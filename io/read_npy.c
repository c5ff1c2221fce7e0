// Reads the header of an array in NumPy's format, versions 1 to 3. After a signature and a length
// it is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/directory.h"
#include "io/formats.h"

enum { LONGEST_HEADER = 1 << 20, LONGEST_STRING = 63 };

typedef struct NpyHeader {
  char type[LONGEST_STRING + 1];
  bool structured;
  bool column_major;
  SnugShape shape;
  bool overflows;
} NpyHeader;

static bool accept(const char **at, const char *token) {
  *at += strspn(*at, " \t\r\n");
  size_t length = strlen(token);
  if (strncmp(*at, token, length) != 0) {
    return false;
  }
  *at += length;
  return true;
}

// Keeps as much of the string as fits.
static bool parse_string(const char **at, char string[LONGEST_STRING + 1]) {
  if (!accept(at, "'") && !accept(at, "\"")) {
    return false;
  }
  char quote = (*at)[-1];
  size_t length = 0;
  for (; **at != quote; ++*at) {
    *at += **at == '\\';
    if (**at == '\0') {
      return false;
    }
    if (length < LONGEST_STRING) {
      string[length++] = **at;
    }
  }
  string[length] = '\0';
  ++*at;
  return true;
}

// A structured type is a list of fields, which is only skipped.
static bool parse_type(const char **at, NpyHeader *header) {
  header->structured = accept(at, "[");
  if (!header->structured) {
    return parse_string(at, header->type);
  }
  for (int depth = 1; depth > 0;) {
    if (**at == '\0') {
      return false;
    }
    if (**at != '\'' && **at != '"') {
      depth += (**at == '[') - (**at == ']');
      ++*at;
    } else if (!parse_string(at, header->type)) {
      return false;
    }
  }
  return true;
}

static bool parse_order(const char **at, NpyHeader *header) {
  header->column_major = accept(at, "True");
  return header->column_major || accept(at, "False");
}

static bool parse_shape(const char **at, NpyHeader *header) {
  if (!accept(at, "(")) {
    return false;
  }
  while (!accept(at, ")")) {
    if (!isdigit((unsigned char)**at)) {
      return false;
    }
    char *end = NULL;
    errno = 0;
    int64_t length = strtoll(*at, &end, 10);
    header->overflows = header->overflows || errno == ERANGE;
    if (header->shape.rank < SNUG_MAX_RANK) {
      header->shape.axes[header->shape.rank] = length;
    }
    header->shape.rank++;
    *at = end + (*end == 'L'); // Python 2 marked long integers.
    if (!accept(at, ",")) {
      return accept(at, ")");
    }
  }
  return true;
}

// Each of the three keys must appear once, in any order.
static bool parse_dictionary(const char **at, NpyHeader *header) {
  static const struct {
    const char *key;
    bool (*parse)(const char **at, NpyHeader *header);
  } fields[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
  enum { FIELD_COUNT = sizeof fields / sizeof *fields };
  bool seen[FIELD_COUNT] = {false};
  for (int i = 0; i < FIELD_COUNT; i++) {
    char key[LONGEST_STRING + 1];
    if (!accept(at, i == 0 ? "{" : ",") || !parse_string(at, key) || !accept(at, ":")) {
      return false;
    }
    int field = 0;
    while (field < FIELD_COUNT && strcmp(key, fields[field].key) != 0) {
      field++;
    }
    if (field == FIELD_COUNT || seen[field] || !fields[field].parse(at, header)) {
      return false;
    }
    seen[field] = true;
  }
  accept(at, ",");
  return accept(at, "}");
}

static const char *describe_kind(char kind) {
  switch (kind) {
  case 'O':
    return "pickled Python objects";
  case 'c':
    return "complex numbers";
  case 'S':
  case 'U':
    return "strings";
  case 'M':
  case 'm':
    return "dates or durations";
  case 'V':
    return "raw bytes; save bfloat16 in a .safetensors file, or as float32";
  default:
    return "not a float of 2, 4 or 8 bytes, an integer or a boolean";
  }
}

static bool set_type(SnugStored *stored, const NpyHeader *header, SnugIoError *error) {
  if (header->structured) {
    return snug_directory_refuse(stored, error, "structured arrays are not supported");
  }
  const char *type = header->type + (strspn(header->type, "<>|=") > 0);
  for (int element = 0; element < SNUG_ELEMENT_COUNT; element++) {
    const char *known = snug_numpy_type((SnugElement)element);
    if (known != NULL && strcmp(type, known) == 0) {
      stored->tensor.element = (SnugElement)element;
      stored->big_endian = header->type[0] == '>';
      return true;
    }
  }
  return snug_directory_refuse(stored, error, "the dtype '%s' is not supported (%s)", header->type,
                               describe_kind(type[0]));
}

static bool check_data_size(const SnugStored *stored, SnugIoError *error) {
  const SnugFileTensor *tensor = &stored->tensor;
  int64_t needed = snug_shape_bytes(&tensor->shape, tensor->element);
  int64_t present = stored->extent.bytes - stored->header_bytes;
  if (tensor->unreadable != NULL || needed == present) {
    return true;
  }
  return snug_io_fail(
      error, "the file is %s: %s%s takes %" PRId64 " bytes, but %" PRId64 " follow the header",
      present < needed ? "truncated" : "inconsistent", snug_element_name(tensor->element),
      snug_shape_text(&tensor->shape).text, needed, present);
}

static bool interpret(SnugStored *stored, const char *text, SnugIoError *error) {
  NpyHeader header = {0};
  const char *at = text;
  if (!parse_dictionary(&at, &header)) {
    return snug_io_fail(error, "the .npy header is corrupt at its byte %td, \"%.20s\"", at - text,
                        at);
  }
  if (header.overflows) {
    return snug_io_fail(error, "the length of an axis overflows");
  }
  stored->column_major = header.column_major && header.shape.rank > 1;
  return set_type(stored, &header, error) &&
         snug_directory_set_shape(stored, &header.shape, error) && check_data_size(stored, error);
}

static bool read_header(SnugStream *stream, SnugStored *stored, SnugIoError *error) {
  uint8_t start[12];
  if (!snug_stream_read(stream, start, 8, error)) {
    return false;
  }
  if (memcmp(start, SNUG_NPY_MAGIC, strlen(SNUG_NPY_MAGIC)) != 0) {
    return snug_io_fail(error, "corrupt, or not an array in NumPy's format");
  }
  if (start[6] < 1 || start[6] > 3 || start[7] != 0) {
    return snug_io_fail(error, "version %d.%d of the .npy format is not supported", start[6],
                        start[7]);
  }
  int length_bytes = start[6] == 1 ? 2 : 4;
  if (!snug_stream_read(stream, start + 8, length_bytes, error)) {
    return false;
  }
  int64_t length = (int64_t)snug_little_endian(start + 8, length_bytes);
  if (length > LONGEST_HEADER) {
    return snug_io_fail(error,
                        "the .npy header is corrupt or too long: it claims %" PRId64
                        " bytes, and may have at most %d",
                        length, LONGEST_HEADER);
  }
  stored->header_bytes = 8 + length_bytes + length;
  char *text = calloc((size_t)length + 1, 1);
  if (text == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok = snug_stream_read(stream, text, length, error) && interpret(stored, text, error);
  free(text);
  return ok;
}

bool snug_npy_read_header(const SnugFile *file, SnugStored *stored, SnugIoError *error) {
  SnugStream *stream = snug_stream_open(file->descriptor, stored->extent, error);
  if (stream == NULL) {
    return false;
  }
  bool ok = read_header(stream, stored, error);
  snug_stream_close(stream);
  return ok;
}

bool snug_npy_read_directory(SnugFile *file, SnugIoError *error) {
  SnugStored *stored = snug_directory_add(file, "", 0, error);
  if (stored == NULL) {
    return false;
  }
  stored->extent = (SnugExtent){.stored_bytes = file->bytes, .bytes = file->bytes};
  return snug_npy_read_header(file, stored, error);
}
