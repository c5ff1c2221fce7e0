// A strided matrix as a row-major BLAS wants it described.
#ifndef SNUG_CORE_STORAGE_H
#define SNUG_CORE_STORAGE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct SnugStorage {
  bool is_transposed;
  int64_t step; // The leading dimension, or 0 if there is none.
} SnugStorage;

// The stride of an axis with one element means nothing, but BLAS checks it.
static inline SnugStorage snug_storage_of(int64_t rows, int64_t row_stride, int64_t columns,
                                          int64_t column_stride) {
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return (SnugStorage){false, rows == 1 ? columns : row_stride};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return (SnugStorage){true, columns == 1 ? rows : column_stride};
  }
  return (SnugStorage){false, 0};
}

#endif
