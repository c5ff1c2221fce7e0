// What the forms of the matrix product share: each cuts its work into blocks for the microkernels.
#ifndef SNUG_CORE_KERNELS_BLOCKS_H
#define SNUG_CORE_KERNELS_BLOCKS_H

#include "runtime/core/gemm.h"
#include "runtime/core/vector.h"

// The type in which `b` lies, and how so many lanes of it become floats. A file may define others.
#ifndef WEIGHT
#define WEIGHT float
#define LOAD_WEIGHTS snug_load_vf32
#endif

enum {
  PANEL_VECTORS = SNUG_PANEL_COLUMNS / SNUG_LANES,
  CACHE_LINE = 64,
  TO_SECOND_LEVEL = 2, // The cache that a prefetch fills.
  STREAM_AHEAD_BYTES = sizeof(WEIGHT) < 4 ? 8192 : 4096,
  // So few rows use each weight so little that only the speed of memory counts. Their tiles span
  // several panels, for more streams from memory and enough independent sums to hide latency.
  THIN_ROWS = 2,
  THIN_VECTORS = 8,
  // Up to this depth a sum is one chain of multiply-adds, so every form of the product gives the
  // same bits. A longer chain would drift, so there each stretch is summed by itself.
  LONGEST_CHAIN = 1024,
  STAGED_DEPTH = SNUG_STAGED_B_FLOATS / SNUG_PANEL_COLUMNS,
};

// All rows of a product, by a stretch of the depth of one panel.
typedef struct GemmBlock {
  const SnugProduct *product; // It has rows, and `a_runs`.
  int64_t column;
  int64_t k; // Where the stretch starts in `a`.
  int64_t depth;
  bool continues;         // `c` holds the sums of the stretches before.
  bool ends_in_half_step; // After `depth` whole ones. Then `a` has no runs.
  const void *b;
  int64_t b_stride;
  const float *addend;    // A panel's row that is added to each row of the sums, or null.
  const void *next;       // What of the right operand will be read next,
  int64_t next_row_bytes; // and how much of it to fetch for each step of the depth.
} GemmBlock;

// Copies `depth` rows of a panel, as floats, to rows that are SNUG_PANEL_COLUMNS apart.
typedef void (*Stager)(float *to, const void *from, const SnugProduct *product, int64_t depth,
                       int columns);

// The columns from `first` on, with the right operand staged.
#define snug_gemm_staged SNUG_FOR_WIDTH(snug_gemm_staged)
void snug_gemm_staged(const SnugProduct *product, int64_t first, Stager stage, int element_bytes);

// Hides where a pointer came from. GCC would otherwise work out the addresses of a whole tile in
// advance, and then have nowhere to keep them.
SNUG_INLINE void *opaque(const void *pointer) {
  __asm__ volatile("" : "+r"(pointer));
  return (void *)pointer;
}

// One block, whose right operand the caller has staged.
#define snug_gemm_block SNUG_FOR_WIDTH(snug_gemm_block)
void snug_gemm_block(const GemmBlock *block);

// From the start of a column that lies in one piece, or in one for each panel of the depth.
SNUG_INLINE int64_t place_in_column(int64_t panel_stride, uint64_t k) {
  return panel_stride ? (int64_t)(k / SNUG_PANEL_COLUMNS * panel_stride + k % SNUG_PANEL_COLUMNS)
                      : (int64_t)k;
}

// In elements from the start of `b`.
static inline int64_t panel_offset(const SnugProduct *product, int64_t column, int64_t k) {
  return column / SNUG_PANEL_COLUMNS * product->b_column_stride +
         place_in_column(product->b_panel_stride, k) * product->b_depth_stride;
}

// Makes the depth one run if it has no others. Returns false if that leaves nothing to do.
static inline bool start_product(SnugProduct *product) {
  static const int64_t one_run = 0;
  if (!product->a_runs) {
    product->a_runs = &one_run;
    product->run_length = product->depth;
  }
  for (int64_t row = 0; product->depth == 0 && row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      ((float *)product->c)[row * product->c_row_stride + column] = 0;
    }
  }
  return product->rows > 0 && product->depth > 0;
}

#endif
