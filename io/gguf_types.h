// The types of a GGUF file's tensors, and how its quantised blocks become Snug's.
#ifndef SNUG_IO_GGUF_TYPES_H
#define SNUG_IO_GGUF_TYPES_H

#include "runtime/core/block_codec.h"
#include "runtime/core/element.h"

typedef struct SnugGgufType {
  const char *name;
  SnugElement element; // f32 for a quantised type.
  int bytes;           // Of an element, or of a quantised block. It is 0 if the type is not read.
  // Null unless the type is quantised. A block of the file is one span of the format, and this
  // puts it among the fields at that span's place, where the codes are zero so far.
  void (*unpack)(const uint8_t *block, int span, SnugBlockFields *fields);
  SnugBlockFormat format; // Without a length, which depends on the tensor.
} SnugGgufType;

// The type that has this number in a file, or null if none is known.
const SnugGgufType *snug_gguf_type(uint64_t number);

// Makes one block of `format`, which is the type's with a length, from as many of the file's as
// that takes.
void snug_gguf_convert(const SnugGgufType *type, const SnugBlockFormat *format,
                       const uint8_t *blocks, uint32_t *words);

// Writes up to SNUG_LONGEST_BLOCK values from the first of `count` blocks of the file. Returns how
// many blocks it took.
int snug_gguf_decode(const SnugGgufType *type, const uint8_t *blocks, int64_t count, float *values);

#endif
