// NumPy's arrays, through the part of its C ABI that versions 1 and 2 share, and the memory of
// those that a model gives. All of it needs the GIL.
#ifndef PYTHON_NATIVE_ARRAYS_H
#define PYTHON_NATIVE_ARRAYS_H

#include "python/native/native.h"

// NumPy's PyArrayObject.
typedef struct NumpyArray {
  PyObject base;
  char *data;
  int rank;
  int64_t *axes;
  int64_t *strides;
  PyObject *viewed;
  PyObject *dtype;
  int flags;
  PyObject *weak_references;
  void *buffer_info;
  PyObject *allocator; // The capsule whose functions free and resize the data.
} NumpyArray;

enum { NUMPY_DENSE = 0x1, NUMPY_OWNS_DATA = 0x4, NUMPY_ALIGNED = 0x100, NUMPY_WRITABLE = 0x400 };

bool arrays_import(void);

// Keeps up to so many bytes of freed outputs for the next call. It lives until it is closed and its
// last array has gone.
OutputPool *output_pool_new(int64_t most_spare_bytes);
void output_pool_close(OutputPool *pool);

// A block that starts a cache line, or null. One that is given back may be null too.
void *output_pool_take(OutputPool *pool, int64_t bytes);
void output_pool_give_back(OutputPool *pool, void *block);

// An array of what a block starts with. It takes the block over, even if it fails.
PyObject *output_pool_array(OutputPool *pool, void *block, const SnugTensorInfo *tensor,
                            const int64_t *axes);

#endif
