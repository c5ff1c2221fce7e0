// The facts of the formats that their readers and writers share.
#ifndef SNUG_IO_FORMATS_H
#define SNUG_IO_FORMATS_H

#include <stddef.h>

#include "runtime/core/element.h"

#define SNUG_TENSOR_FILE "a .npy, .npz, .safetensors or .gguf file"
// The member of a .npz file that holds metadata which is too long for the archive's comment.
#define SNUG_NPZ_METADATA "snug-metadata.json"

#define SNUG_NPY_MAGIC "\x93NUMPY"
#define SNUG_GGUF_MAGIC "GGUF"
#define SNUG_SAFETENSORS_METADATA "__metadata__"

// Of a .safetensors or a GGUF file.
enum { SNUG_LONGEST_HEADER = 100000000 };

// The signatures of a zip archive's records.
enum {
  SNUG_ZIP_LOCAL = 0x04034B50,
  SNUG_ZIP_CENTRAL = 0x02014B50,
  SNUG_ZIP_END = 0x06054B50,
  SNUG_ZIP64_END = 0x06064B50,
  SNUG_ZIP64_LOCATOR = 0x07064B50,
};

// Their sizes, without the names, extra fields and comments that follow some of them.
enum {
  SNUG_ZIP_LOCAL_BYTES = 30,
  SNUG_ZIP_CENTRAL_BYTES = 46,
  SNUG_ZIP_END_BYTES = 22,
  SNUG_ZIP64_END_BYTES = 56,
  SNUG_ZIP64_LOCATOR_BYTES = 20,
};

enum { SNUG_ZIP64_EXTRA = 1, SNUG_ZIP_STORED = 0, SNUG_ZIP_DEFLATED = 8 };

// Without the mark of byte order. NumPy has no bf16, which gives null.
static inline const char *snug_numpy_type(SnugElement element) {
  static const char *const types[SNUG_ELEMENT_COUNT] = {"f4", "f8", "f2", NULL, "i1", "i2", "i4",
                                                        "i8", "u1", "u2", "u4", "u8", "b1"};
  return types[element];
}

static inline const char *snug_safetensors_type(SnugElement element) {
  static const char *const types[SNUG_ELEMENT_COUNT] = {
      "F32", "F64", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};
  return types[element];
}

#endif
