// The numbers, strings and arrays of a GGUF header. A tokenizer puts hundreds of thousands of
// strings there, so what nobody asks for is passed over and never stored.
#include "io/gguf_header.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats.h"
#include "io/stream.h"

enum { LENGTH_BYTES = 8, TYPE_BYTES = 4, OFFSET_BYTES = 8, DEEPEST_ARRAY = 32 };
enum { MOST_JSON_VALUES = 1 << 22 }; // The largest tokenizers have a third of that.

// With a name and a value of one byte, and no axes.
enum {
  SHORTEST_ENTRY = LENGTH_BYTES + 1 + TYPE_BYTES + 1,
  SHORTEST_TENSOR = LENGTH_BYTES + 1 + 2 * TYPE_BYTES + OFFSET_BYTES,
};

typedef enum ValueKind { UNSIGNED, SIGNED, REAL, BOOLEAN, STRING, ARRAY } ValueKind;

typedef struct ValueType {
  ValueKind kind;
  int bytes; // Of a string or an array, when it is empty.
} ValueType;

// By their numbers in the file.
static const ValueType value_types[] = {
    {UNSIGNED, 1},
    {SIGNED, 1},
    {UNSIGNED, 2},
    {SIGNED, 2},
    {UNSIGNED, 4},
    {SIGNED, 4},
    {REAL, 4},
    {BOOLEAN, 1},
    {STRING, LENGTH_BYTES},
    {ARRAY, TYPE_BYTES + LENGTH_BYTES},
    {UNSIGNED, 8},
    {SIGNED, 8},
    {REAL, 8},
};

static bool corrupt(const SnugGgufHeader *header, const char *how) {
  return snug_io_fail(header->error, "the GGUF header is corrupt before its byte %" PRId64 ": %s",
                      header->at, how);
}

static bool advance(SnugGgufHeader *header, int64_t bytes) {
  if (bytes > header->file_bytes - header->at) {
    return snug_io_fail(header->error, "the file is truncated: it ends within its header");
  }
  header->at += bytes;
  return header->at <= SNUG_LONGEST_HEADER ||
         snug_io_fail(header->error,
                      "the GGUF header is corrupt or too long: it may have at most %d bytes",
                      SNUG_LONGEST_HEADER);
}

static bool take(SnugGgufHeader *header, void *destination, int64_t bytes) {
  int64_t start = header->at;
  int64_t room = sizeof header->buffer;
  if (!advance(header, bytes)) {
    return false;
  }
  if (bytes > room) {
    return snug_read_at(header->descriptor, start, destination, bytes, header->error);
  }
  if (header->at > header->buffer_end) {
    int64_t left = header->file_bytes - start;
    header->buffer_start = start;
    header->buffer_end = start + (left < room ? left : room);
    if (!snug_read_at(header->descriptor, start, header->buffer, header->buffer_end - start,
                      header->error)) {
      return false;
    }
  }
  memcpy(destination, header->buffer + (start - header->buffer_start), (size_t)bytes);
  return true;
}

bool snug_gguf_number(SnugGgufHeader *header, int bytes, uint64_t *value) {
  uint8_t stored[sizeof *value] = {0};
  bool ok = take(header, stored, bytes);
  *value = snug_little_endian(stored, bytes);
  return ok;
}

bool snug_gguf_count(SnugGgufHeader *header, int bytes, const char *things, int item_bytes,
                     int64_t *count) {
  uint64_t claimed = 0;
  if (!snug_gguf_number(header, bytes, &claimed)) {
    return false;
  }
  int64_t left = header->file_bytes - header->at;
  if (claimed > (uint64_t)(left / item_bytes)) {
    return snug_io_fail(header->error,
                        "the file is truncated or corrupt: at byte %" PRId64
                        " its header claims %" PRIu64 " %s, and only %" PRId64 " bytes follow",
                        header->at - bytes, claimed, things, left);
  }
  *count = (int64_t)claimed;
  return true;
}

bool snug_gguf_name(SnugGgufHeader *header) {
  int64_t length = 0;
  if (!snug_gguf_count(header, LENGTH_BYTES, "bytes for a name", 1, &length)) {
    return false;
  }
  if (length == 0 || length > SNUG_GGUF_LONGEST_NAME) {
    return corrupt(header, length == 0 ? "a name is empty" : "a name has over 65,535 bytes");
  }
  header->name[length] = '\0';
  return take(header, header->name, length) &&
         ((int64_t)strlen(header->name) == length || corrupt(header, "a name has a zero byte"));
}

static bool read_type(SnugGgufHeader *header, ValueType *type) {
  uint64_t number = 0;
  if (!snug_gguf_number(header, TYPE_BYTES, &number)) {
    return false;
  }
  if (number >= sizeof value_types / sizeof *value_types) {
    corrupt(header, "a value has the unknown type");
    return snug_io_append(header->error, " %" PRIu64, number);
  }
  *type = value_types[number];
  return true;
}

bool snug_gguf_integer_value(SnugGgufHeader *header, int64_t *value) {
  ValueType type = {UNSIGNED, 1};
  uint64_t bits = 0;
  if (!read_type(header, &type)) {
    return false;
  }
  if (type.kind != UNSIGNED && type.kind != SIGNED) {
    return corrupt(header, "expected an integer");
  }
  if (!snug_gguf_number(header, type.bytes, &bits)) {
    return false;
  }
  if (bits >> (type.kind == SIGNED ? 8 * type.bytes - 1 : 63) != 0) {
    return corrupt(header, "the value is negative or too large");
  }
  *value = (int64_t)bits;
  return true;
}

static bool skip(SnugGgufHeader *header, ValueType type, int depth) {
  int64_t count = 0;
  if (type.kind == STRING) {
    return snug_gguf_count(header, LENGTH_BYTES, "bytes for a string", 1, &count) &&
           advance(header, count);
  }
  if (type.kind != ARRAY) {
    return advance(header, type.bytes);
  }
  if (depth == DEEPEST_ARRAY) {
    return corrupt(header, "arrays are nested too deeply");
  }
  ValueType item = {UNSIGNED, 1};
  bool ok = read_type(header, &item) &&
            snug_gguf_count(header, LENGTH_BYTES, "items for an array", item.bytes, &count);
  if (item.kind != STRING && item.kind != ARRAY) {
    return ok && advance(header, count * item.bytes);
  }
  for (int64_t i = 0; ok && i < count; i++) {
    ok = skip(header, item, depth + 1);
  }
  return ok;
}

bool snug_gguf_skip_value(SnugGgufHeader *header) {
  ValueType type = {UNSIGNED, 1};
  return read_type(header, &type) && skip(header, type, 0);
}

static json_t *number_json(ValueType type, uint64_t bits) {
  if (type.kind == REAL) {
    union {
      uint64_t bits;
      float single;
      double real;
    } stored = {bits};
    double real = type.bytes == sizeof(float) ? stored.single : stored.real;
    return isfinite(real) ? json_real(real) : json_null();
  }
  uint64_t sign = type.kind == SIGNED ? (uint64_t)1 << (8 * type.bytes - 1) : 0;
  return type.kind == BOOLEAN ? json_boolean(bits)
                              : json_integer((json_int_t)((bits ^ sign) - sign));
}

static json_t *string_json(SnugGgufHeader *header) {
  int64_t length = 0;
  if (!snug_gguf_count(header, LENGTH_BYTES, "bytes for a string", 1, &length)) {
    return NULL;
  }
  char *bytes = malloc((size_t)(length < SNUG_LONGEST_HEADER ? length : SNUG_LONGEST_HEADER) + 1);
  bool ok = bytes != NULL ? take(header, bytes, length) : snug_io_no_memory(header->error);
  json_t *string = ok ? json_stringn_nocheck(bytes, (size_t)length) : NULL;
  free(bytes);
  return string;
}

static json_t *read_json(SnugGgufHeader *header, ValueType type, int depth) {
  uint64_t bits = 0;
  if (++header->json_count > MOST_JSON_VALUES || depth == DEEPEST_ARRAY) {
    corrupt(header, "its arrays are too long, or nested too deeply");
    return NULL;
  }
  if (type.kind == STRING) {
    return string_json(header);
  }
  if (type.kind != ARRAY) {
    return snug_gguf_number(header, type.bytes, &bits) ? number_json(type, bits) : NULL;
  }
  int64_t count = 0;
  bool ok = read_type(header, &type) &&
            snug_gguf_count(header, LENGTH_BYTES, "items for an array", type.bytes, &count);
  json_t *array = json_array();
  for (int64_t i = 0; ok && i < count; i++) {
    ok = json_array_append_new(array, read_json(header, type, depth + 1)) == 0;
  }
  if (!ok) {
    json_decref(array);
  }
  return ok ? array : NULL;
}

json_t *snug_gguf_json_value(SnugGgufHeader *header) {
  ValueType type = {UNSIGNED, 1};
  snug_io_no_memory(header->error); // The cause, unless another is found.
  return read_type(header, &type) ? read_json(header, type, 0) : NULL;
}

// Only its version tells that a file is big-endian. Version 1 had counts of 32 bits.
static bool check_version(SnugGgufHeader *header) {
  uint64_t version = 0;
  if (!snug_gguf_number(header, 4, &version)) {
    return false;
  }
  if (version != 0 && version % (1 << 24) == 0) {
    return snug_io_fail(header->error,
                        "it is a big-endian GGUF file; get the model's little-endian one");
  }
  return version == 2 || version == 3 ||
         snug_io_fail(header->error, "it has GGUF version %" PRIu64 ", and only 2 and 3 are read",
                      version);
}

static bool check_magic(SnugGgufHeader *header) {
  char magic[sizeof SNUG_GGUF_MAGIC] = {0};
  return take(header, magic, sizeof magic - 1) &&
         (strcmp(magic, SNUG_GGUF_MAGIC) == 0 || snug_io_fail(header->error, "not a GGUF file"));
}

SnugGgufHeader *snug_gguf_header_open(int descriptor, int64_t file_bytes, SnugIoError *error) {
  SnugGgufHeader *header = calloc(1, sizeof *header);
  if (header == NULL) {
    snug_io_no_memory(error);
    return NULL;
  }
  header->descriptor = descriptor;
  header->file_bytes = file_bytes;
  header->error = error;
  if (check_magic(header) && check_version(header) &&
      snug_gguf_count(header, LENGTH_BYTES, "tensors", SHORTEST_TENSOR, &header->tensor_count) &&
      snug_gguf_count(header, LENGTH_BYTES, "metadata entries", SHORTEST_ENTRY,
                      &header->entry_count)) {
    return header;
  }
  free(header);
  return NULL;
}
