// Reads the header of a GGUF file from front to back, through a buffer:
//
//     "GGUF", version, number of tensors, number of metadata entries
//     for each entry:  key, type, value
//     for each tensor: name, rank, axes, type, offset
//
// Numbers are little-endian, and a string or an array starts with its length. Every count and
// length is checked against what is left of the file before it is used. Messages do not name the
// file.
#ifndef SNUG_IO_GGUF_HEADER_H
#define SNUG_IO_GGUF_HEADER_H

#include <jansson.h>

#include "io/error.h"

enum { SNUG_GGUF_LONGEST_NAME = 65535 };

typedef struct SnugGgufHeader {
  int descriptor;
  int64_t file_bytes;
  SnugIoError *error;
  int64_t tensor_count;
  int64_t entry_count;
  int64_t at;                            // The next byte to be read.
  char name[SNUG_GGUF_LONGEST_NAME + 1]; // The last key or tensor name that was read.
  int64_t json_count;                    // Of the values that have been made JSON.
  int64_t buffer_start;
  int64_t buffer_end;
  uint8_t buffer[16 * 1024];
} SnugGgufHeader;

// Reads up to the first metadata entry. The caller frees the result.
SnugGgufHeader *snug_gguf_header_open(int descriptor, int64_t file_bytes, SnugIoError *error);

// An unsigned number of up to 8 bytes.
bool snug_gguf_number(SnugGgufHeader *header, int bytes, uint64_t *value);

// A number that counts the `things` which follow, each of at least `item_bytes`.
bool snug_gguf_count(SnugGgufHeader *header, int bytes, const char *things, int item_bytes,
                     int64_t *count);

// Reads a key or a tensor's name into `header->name`. It is not empty, and has no zero byte.
bool snug_gguf_name(SnugGgufHeader *header);

// Each of these three reads the type and the value that follow a key.
bool snug_gguf_integer_value(SnugGgufHeader *header, int64_t *value); // Fails if it is negative.
bool snug_gguf_skip_value(SnugGgufHeader *header);
// Null on failure. Strings keep their bytes, UTF-8 or not, and a float that is not finite is null.
json_t *snug_gguf_json_value(SnugGgufHeader *header);

#endif
