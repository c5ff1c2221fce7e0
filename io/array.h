// Reads any part of a tensor in a file, in any order, through a buffer of a few kilobytes.
//
// Opening one reads it through once, to take its digest and check an archive's CRC. A tensor that
// is compressed, quantised or column-major is then read from a plain copy in a scratch file. So is
// one in another part of a split file, since only the file itself is watched for changes.
#ifndef SNUG_IO_ARRAY_H
#define SNUG_IO_ARRAY_H

#include "io/reader.h"

typedef struct SnugArray SnugArray;

// The array gives elements of that type, converted as by `snug_file_read`. The file must outlive
// it. The tensor's digest is added to `*digest`.
SnugArray *snug_array_open(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                           uint32_t *digest, SnugIoError *error);
void snug_array_close(SnugArray *array); // Takes null too.

// Reads it through again, and tells whether it still has its digest. Takes null too.
bool snug_array_is_intact(const SnugArray *array);

// Reads `count` elements from a row-major offset on. They lie within the tensor.
bool snug_array_read(SnugArray *array, int64_t first, int64_t count, void *destination,
                     SnugIoError *error);

#endif
