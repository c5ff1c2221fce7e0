// Writes .npy, .npz and .safetensors files straight from the tensors' memory.
//
// A regular file gets its name only once it is complete, so a failure leaves what was there
// before. Anything else, such as a pipe or /dev/stdout, is written in place.
#ifndef SNUG_IO_WRITER_H
#define SNUG_IO_WRITER_H

#include "io/error.h"
#include "io/tensor.h"

typedef enum SnugFormat { SNUG_NPY, SNUG_NPZ, SNUG_SAFETENSORS } SnugFormat;

typedef struct SnugMetadata {
  const char *key;
  const char *value;
} SnugMetadata;

// A .npy file takes exactly one tensor, and neither its name nor metadata. NumPy has no bf16, so
// .npy and .npz files get it as f32.
typedef struct SnugContents {
  const SnugTensor *tensors;
  int64_t tensor_count;
  const SnugMetadata *metadata;
  int64_t metadata_count;
  // If not null, this stands in for the tensors' `data`. It gives a piece of one, which lasts until
  // its next call, or null for a failure.
  const void *(*fetch)(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                       SnugIoError *error);
  void *owner;
} SnugContents;

// The format that a path's extension names, or `otherwise`.
SnugFormat snug_format_of_path(const char *path, SnugFormat otherwise);

// Finds out early, and without changing anything, whether the path is likely to be writable.
bool snug_file_check_writable(const char *path, SnugIoError *error);

// Names must be distinct and UTF-8.
bool snug_file_write(const char *path, SnugFormat format, const SnugContents *contents,
                     SnugIoError *error);

// The contents are one tensor of floats from -1 to 1, of which at most one axis may be other
// than 1.
bool snug_wav_write(const char *path, const SnugContents *contents, uint64_t rate,
                    SnugIoError *error);

#endif
