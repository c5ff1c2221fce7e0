// The inside of an open tensor file, which each format's reader fills in. Their messages do not
// name the file; reader.c adds that.
#ifndef SNUG_IO_DIRECTORY_H
#define SNUG_IO_DIRECTORY_H

#include <jansson.h>

#include "io/reader.h"
#include "io/stream.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors in memory are little-endian");

typedef struct SnugStored {
  SnugFileTensor tensor;
  const SnugFile *part; // The file that has the extent: its own, or another part of that.
  SnugExtent extent;
  int64_t header_bytes; // The elements fill the rest of the extent.
  bool column_major;
  bool big_endian;
} SnugStored;

struct SnugFile {
  char *path;
  int descriptor;
  bool is_copy; // The descriptor is that of a scratch file, which holds what a pipe gave.
  int64_t bytes;
  SnugStored *stored;
  int64_t count;
  int64_t capacity;
  const SnugStored **by_name;
  json_t *metadata;  // An object, or null.
  SnugFile **others; // The other parts of a split file, whose tensors are listed here.
  int other_count;
};

// Opens another part, which is closed with the file. Nothing of it is read yet.
const SnugFile *snug_file_add_part(SnugFile *file, const char *path, SnugIoError *error);

// Adds a zeroed tensor with a copy of the name. The pointer is good until the next one is added.
SnugStored *snug_directory_add(SnugFile *file, const char *name, size_t length, SnugIoError *error);

// Records why the tensor cannot be read. Fails only for lack of memory.
bool snug_directory_refuse(SnugStored *stored, SnugIoError *error, const char *format, ...)
    SNUG_PRINTF_LIKE(3);

// Takes a shape whose `rank` may exceed the axes that it has room for, and checks its size.
bool snug_directory_set_shape(SnugStored *stored, const SnugShape *shape, SnugIoError *error);

// The tensors from `first` on, in the order of their extents and followed by null. The caller frees
// the list.
const SnugStored **snug_directory_by_offset(const SnugFile *file, int64_t first,
                                            SnugIoError *error);

// Prepares for lookup by name once all tensors are added, and refuses duplicates.
bool snug_directory_index(SnugFile *file, SnugIoError *error);

// Puts the file and the tensor before the message. Returns false.
bool snug_locate_tensor(const SnugFile *file, const SnugFileTensor *tensor, SnugIoError *error);

// Says that the tensor's value at a row-major offset is beyond the element type. Returns false.
bool snug_fail_to_fit(const SnugFileTensor *tensor, int64_t offset, const void *value,
                      SnugElement element, SnugIoError *error);

// Changes the byte order of elements of that width.
void snug_reverse_bytes(void *data, int64_t width, int64_t count);

// Describes the array that `stored->extent` holds in NumPy's format.
bool snug_npy_read_header(const SnugFile *file, SnugStored *stored, SnugIoError *error);

bool snug_gguf_read_directory(SnugFile *file, SnugIoError *error);
bool snug_npy_read_directory(SnugFile *file, SnugIoError *error);
bool snug_npz_read_directory(SnugFile *file, SnugIoError *error);
bool snug_safetensors_read_directory(SnugFile *file, SnugIoError *error);

#endif
