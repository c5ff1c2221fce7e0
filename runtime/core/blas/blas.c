// Matrix products by OpenBLAS. Only a model that asks for it links this file.
#include "runtime/core/gemm.h"

#include "runtime/core/scalar.h"
#include "runtime/core/storage.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

// From cblas.h, whose place differs between systems.
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };
void cblas_sgemm(int order, int a_form, int b_form, int rows, int columns, int depth, float alpha,
                 const float *a, int a_step, const float *b, int b_step, float beta, float *c,
                 int c_step);
int openblas_get_num_threads(void);
void openblas_set_num_threads(int threads);

// Runs a job on so many of OpenBLAS's threads. Only a build that starts its own has it.
int gotoblas_pthread(int threads, void (*job)(void *), void *argument, int stride)
    __attribute__((weak));

// OpenBLAS's pool of packing buffers, which grows on demand and never shrinks.
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

// The pool may have as few as 50 places, and OpenBLAS ends a process that overfills it. So
// contexts, of which most may be idle, together reserve no more than this.
enum { MOST_SHARED_BUFFERS = 32 };

static int form_of(SnugStorage storage) {
  return storage.is_transposed ? TRANSPOSED : AS_STORED;
}

// For an empty sum, and for a vector that is broadcast or reversed.
static void multiply_plainly(const SnugProduct *product) {
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      float sum = 0;
      for (int64_t k = 0; k < product->depth; k++) {
        sum +=
            ((const float *)product->a)[row * product->a_row_stride + k * product->a_depth_stride] *
            ((const float *)
                 product->b)[k * product->b_depth_stride + column * product->b_column_stride];
      }
      product->c[row * product->c_row_stride + column] = sum;
    }
  }
}

void snug_blas_gemm(const SnugProduct *product) {
  SnugStorage a = snug_storage_of(product->rows, product->a_row_stride, product->depth,
                                  product->a_depth_stride);
  SnugStorage b = snug_storage_of(product->depth, product->b_depth_stride, product->columns,
                                  product->b_column_stride);
  SnugStorage c = snug_storage_of(product->rows, product->c_row_stride, product->columns, 1);
  bool is_empty = product->rows == 0 || product->columns == 0 || product->depth == 0;
  if (is_empty || a.step == 0 || b.step == 0 || c.step == 0 || c.is_transposed) {
    multiply_plainly(product);
    return;
  }
  cblas_sgemm(ROW_MAJOR, form_of(a), form_of(b), (int)product->rows, (int)product->columns,
              (int)product->depth, 1, product->a, (int)a.step, product->b, (int)b.step, 0,
              product->c, (int)c.step);
}

// Holding a buffer for each thread at once makes the pool as large as any call will need it.
static void reserve_buffers(int count) {
  if (count > 0) {
    void *buffer = blas_memory_alloc(0);
    reserve_buffers(count - 1);
    blas_memory_free(buffer);
  }
}

// Keeps its thread, for a second at most, so that each job lands on another.
static void await_the_others(void *argument) {
  atomic_int *absent = argument;
  --*absent;
  for (int tries = 0; *absent > 0 && tries < 10000; tries++) {
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
  }
}

// Each thread that OpenBLAS starts as it is loaded takes a buffer from the pool when it first runs.
// On a busy machine that could be one which was reserved for a call.
static void await_own_threads(void) {
  int threads = openblas_get_num_threads();
  atomic_int absent = threads;
  if (threads > 1 && gotoblas_pthread != NULL) {
    gotoblas_pthread(threads, await_the_others, &absent, 0);
  }
}

void snug_blas_count_callers(int change) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int64_t callers; // In all contexts, as they share the pool.
  static int64_t reserved;
  pthread_mutex_lock(&lock);
  callers += change;
  if (change > 0) {
    await_own_threads();
    openblas_set_num_threads(1);
  }
  int64_t wanted = snug_size_max(snug_size_min(callers, MOST_SHARED_BUFFERS), change);
  if (wanted > reserved) {
    reserve_buffers((int)wanted);
    reserved = wanted;
  }
  pthread_mutex_unlock(&lock);
}
