// Makes the arrays that a model gives. Their memory comes from an allocator of Snug's, for two
// reasons. NumPy's own aligns to 16 bytes, so every store of a wide vector would straddle two cache
// lines. And it returns large blocks to the system, whose fresh pages can cost more than the call
// that fills them. A pool keeps freed blocks instead, within the room that the plan has for
// outputs.
#include "python/native/arrays.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALLOCATOR_NAME "mem_handler"

enum { CACHE_LINE = 64, MOST_SPARES = 64, HUGE_PAGES_FROM = 4 << 20 };

// Places in NumPy's table of functions, and the newest ABI that is known to have them there.
enum { ABI_VERSION = 0, NEW_FROM_DESCR = 94, NEWEST_ABI = 0x02000000 };

static PyObject *(*new_array)(PyObject *type, PyObject *dtype, int rank, const int64_t *axes,
                              const int64_t *strides, void *data, int flags, PyObject *parent);

// NumPy's PyDataMem_Handler.
typedef struct NumpyAllocator {
  char name[127];
  uint8_t version;
  void *owner;
  void *(*allocate)(void *owner, size_t bytes);
  void *(*allocate_zeros)(void *owner, size_t count, size_t width);
  void *(*resize)(void *owner, void *block, size_t bytes);
  void (*release)(void *owner, void *block, size_t bytes);
} NumpyAllocator;

struct OutputPool {
  NumpyAllocator allocator;
  PyObject *capsule; // Owns the pool. The context and each array hold a reference.
  int64_t room;      // For more spare bytes.
  int spare_count;
  void *spares[MOST_SPARES];
};

// Lies just before a block.
typedef struct BlockHeader {
  void *allocation;
  int64_t bytes;
} BlockHeader;

bool arrays_import(void) {
  PyObject *core = PyImport_ImportModule("numpy._core._multiarray_umath");
  PyObject *capsule = core ? PyObject_GetAttrString(core, "_ARRAY_API") : NULL;
  void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  Py_XDECREF(capsule);
  Py_XDECREF(core);
  if (table && ((unsigned (*)(void))table[ABI_VERSION])() > NEWEST_ABI) {
    PyErr_SetString(PyExc_ImportError, "this build of Snug needs NumPy 1 or 2");
    return false;
  }
  new_array = table ? (__typeof__(new_array))table[NEW_FROM_DESCR] : NULL;
  return table != NULL;
}

static BlockHeader *header_of(void *block) {
  return (BlockHeader *)block - 1;
}

static bool suits(void *block, int64_t bytes) {
  int64_t unused = header_of(block)->bytes - bytes;
  return unused >= 0 && unused <= bytes + CACHE_LINE;
}

static void *new_block(int64_t bytes) {
  char *allocation = PyMem_Malloc((size_t)bytes + sizeof(BlockHeader) + CACHE_LINE);
  if (!allocation) {
    return NULL;
  }
  char *block = allocation + sizeof(BlockHeader);
  block += -(uintptr_t)block % CACHE_LINE;
  *header_of(block) = (BlockHeader){allocation, bytes};
  if (bytes >= HUGE_PAGES_FROM) {
    size_t skipped = -(uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
    madvise(block + skipped, (size_t)bytes - skipped, MADV_HUGEPAGE);
  }
  return block;
}

static void *remove_spare(OutputPool *pool, int place) {
  void *block = pool->spares[place];
  pool->spares[place] = pool->spares[--pool->spare_count];
  pool->room += header_of(block)->bytes;
  return block;
}

static void free_spares(OutputPool *pool) {
  while (pool->spare_count > 0) {
    PyMem_Free(header_of(remove_spare(pool, 0))->allocation);
  }
}

// Spares go before any new memory is taken, so they never raise the peak.
void *output_pool_take(OutputPool *pool, int64_t bytes) {
  for (int place = pool->spare_count - 1; place >= 0; place--) {
    if (suits(pool->spares[place], bytes)) {
      return remove_spare(pool, place);
    }
  }
  free_spares(pool);
  return new_block(bytes);
}

void output_pool_give_back(OutputPool *pool, void *block) {
  if (block && pool->spare_count < MOST_SPARES && header_of(block)->bytes <= pool->room) {
    pool->room -= header_of(block)->bytes;
    pool->spares[pool->spare_count++] = block;
  } else if (block) {
    PyMem_Free(header_of(block)->allocation);
  }
}

static void *allocate(void *pool, size_t bytes) {
  return output_pool_take(pool, (int64_t)bytes);
}

static void *allocate_zeros(void *pool, size_t count, size_t width) {
  size_t bytes = 0;
  void *block = __builtin_mul_overflow(count, width, &bytes) ? NULL : allocate(pool, bytes);
  return block ? memset(block, 0, bytes) : NULL;
}

static void release(void *pool, void *block, size_t bytes) {
  (void)bytes;
  output_pool_give_back(pool, block);
}

static void *resize(void *pool, void *block, size_t bytes) {
  if (block && suits(block, (int64_t)bytes)) {
    return block;
  }
  void *moved = allocate(pool, bytes);
  if (block && moved) {
    size_t held = (size_t)header_of(block)->bytes;
    memcpy(moved, block, held < bytes ? held : bytes);
    output_pool_give_back(pool, block);
  }
  return moved;
}

static void delete_pool(PyObject *capsule) {
  PyMem_Free(PyCapsule_GetPointer(capsule, ALLOCATOR_NAME));
}

OutputPool *output_pool_new(int64_t most_spare_bytes) {
  OutputPool *pool = PyMem_Malloc(sizeof *pool);
  PyObject *capsule = pool ? PyCapsule_New(pool, ALLOCATOR_NAME, delete_pool) : NULL;
  if (!capsule) {
    PyErr_NoMemory();
    PyMem_Free(pool);
    return NULL;
  }
  *pool = (OutputPool){.allocator = {"snug", 1, pool, allocate, allocate_zeros, resize, release},
                       .capsule = capsule,
                       .room = most_spare_bytes};
  return pool;
}

void output_pool_close(OutputPool *pool) {
  if (pool) {
    free_spares(pool);
    pool->room = -1;
    Py_DECREF(pool->capsule);
  }
}

PyObject *output_pool_array(OutputPool *pool, void *block, const SnugTensorInfo *tensor,
                            const int64_t *axes) {
  int64_t bytes = snug_element_bytes(tensor->element);
  for (int axis = 0; axis < tensor->rank; axis++) {
    bytes *= axes[axis];
  }
  void *data = resize(pool, block, (size_t)bytes);
  if (!data) {
    output_pool_give_back(pool, block);
    return PyErr_NoMemory();
  }
  NumpyArray *array = (NumpyArray *)new_array(
      imports.array_type, Py_NewRef(imports.elements[tensor->element].dtype), tensor->rank, axes,
      NULL, data, NUMPY_DENSE | NUMPY_ALIGNED | NUMPY_WRITABLE, NULL);
  if (!array) {
    output_pool_give_back(pool, data);
    return NULL;
  }
  array->flags |= NUMPY_OWNS_DATA;
  array->allocator = Py_NewRef(pool->capsule);
  return &array->base;
}
