// One block of a matrix product, on the calling thread.
#ifndef SNUG_CORE_GEMM_H
#define SNUG_CORE_GEMM_H

#include "runtime/core/width.h"

#include <stdbool.h>
#include <stdint.h>

// c[m, n] = sum over k of a[m, k] * b[k, n], or 0 if `depth` is 0. Strides count elements and may
// be zero or negative. Nothing outside `rows` x `columns` of `c` is written. Every element is
// summed in the same order, wherever it lies in the block and whatever the block's size. Past a
// depth of 1,024 that holds only for a packed `b` of f32 and an `a` that is not staged.
typedef struct SnugProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const void *a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const void *b;
  int64_t b_depth_stride;
  int64_t b_column_stride;
  bool is_b_plain; // For `snug_gemm`: `b` is not packed.
  void *c;
  int64_t c_row_stride;
  bool
      rounds_c; // For `snug_gemm_pairs`: `c` is of bf16, and the depth at most SNUG_ROUNDING_DEPTH.
  // For `snug_gemm`, where the rows or the depth of `a` are not evenly spaced, as in a convolution.
  // If these are not null, a[m, k] is at
  //     a_rows[m] + a_runs[k / run_length] + k % run_length * a_depth_stride
  const int64_t *a_rows;
  const int64_t *a_runs;
  int64_t run_length;
  // An operand that the microkernels cannot read well where it lies is staged: copied, block by
  // block, to a workspace that stays in the cache. That is so for a `b` that is not f32, for the
  // end of a plain `b` whose columns are not whole vectors, and on request for a transposed `a`.
  // The end of a plain `b` can do without, more slowly.
  float *workspace;
  bool stages_a;
  // For quantised weights; see block_gemm.h.
  const struct SnugBlockFormat *format;
  const float *a_scales;
  int64_t a_scales_stride; // From row to row.
  // If this is not 0, a `b` whose columns each lie in one piece has that piece cut into panels of
  // the depth, which are so far apart. So lies the transpose of a packed operand.
  int64_t b_panel_stride;
  // Where the caller will write what it makes of `c`, in floats, or null. It is only prefetched, so
  // its rows need not lie quite so evenly.
  const void *destination;
  int64_t destination_row_stride;
} SnugProduct;

enum {
  SNUG_STAGED_B_FLOATS = 6 << 10,
  SNUG_STAGED_A_FLOATS = 48 << 10,
  SNUG_MOST_STAGED_ROWS = 80,
  SNUG_CROWDED_STRIDE = 256, // Elements. Lines at multiples of it crowd into a few sets of a cache.
};

// What the workspace needs for `a`, which is enough for `b` too, and for `b` alone.
static inline int64_t snug_staged_a_floats(int64_t depth) {
  return depth < SNUG_STAGED_A_FLOATS / SNUG_MOST_STAGED_ROWS ? depth * SNUG_MOST_STAGED_ROWS
                                                              : SNUG_STAGED_A_FLOATS;
}

static inline int64_t snug_staged_b_floats(int64_t depth, int panel_columns) {
  return depth < SNUG_STAGED_B_FLOATS / panel_columns ? depth * panel_columns
                                                      : SNUG_STAGED_B_FLOATS;
}

// `b` is packed in panels that are `b_depth_stride` columns wide: whole vectors, at most
// SNUG_PANEL_COLUMNS, and fewer only if one panel holds all columns. Here `b_column_stride` is the
// step from one panel to the next. The last panel can be read to its full width; its padding may
// hold anything. A plain `b` has rows in one piece, at any stride, and nothing beyond them is read.
// Its `b_column_stride` is SNUG_PANEL_COLUMNS.
#define snug_gemm SNUG_FOR_WIDTH(snug_gemm)
void snug_gemm(const SnugProduct *product);

// The same in f64, where a vector and a panel have half as many columns.
#define snug_gemm_f64 SNUG_FOR_WIDTH(snug_gemm_f64)
void snug_gemm_f64(const SnugProduct *product);

// The same in integers, which wrap.
#define snug_gemm_i32 SNUG_FOR_WIDTH(snug_gemm_i32)
#define snug_gemm_i64 SNUG_FOR_WIDTH(snug_gemm_i64)
void snug_gemm_i32(const SnugProduct *product);
void snug_gemm_i64(const SnugProduct *product);

// The f32 product with a narrower `b`, packed or plain, which is widened on the way.
#define snug_gemm_i8 SNUG_FOR_WIDTH(snug_gemm_i8)
#define snug_gemm_bf16 SNUG_FOR_WIDTH(snug_gemm_bf16)
#define snug_gemm_f16 SNUG_FOR_WIDTH(snug_gemm_f16)
void snug_gemm_i8(const SnugProduct *product);
void snug_gemm_bf16(const SnugProduct *product);
void snug_gemm_f16(const SnugProduct *product);

// The f32 product with a `b` whose columns each lie in one piece, at any stride. Its
// `b_depth_stride` is 1, and `b_column_stride` spans SNUG_PANEL_COLUMNS. Up to SNUG_DOT_ROWS rows
// that lie in one piece too are summed lane by lane, and so in an order of their own. So are
// any rows with half a vector of columns, from a depth of SNUG_LONG_DOT.
enum { SNUG_DOT_ROWS = 12, SNUG_LONG_DOT = 256 };
#define snug_gemm_transposed SNUG_FOR_WIDTH(snug_gemm_transposed)
#define snug_gemm_transposed_i8 SNUG_FOR_WIDTH(snug_gemm_transposed_i8)
#define snug_gemm_transposed_bf16 SNUG_FOR_WIDTH(snug_gemm_transposed_bf16)
#define snug_gemm_transposed_f16 SNUG_FOR_WIDTH(snug_gemm_transposed_f16)
void snug_gemm_transposed(const SnugProduct *product);
void snug_gemm_transposed_i8(const SnugProduct *product);
void snug_gemm_transposed_bf16(const SnugProduct *product);
void snug_gemm_transposed_f16(const SnugProduct *product);

// The exact products of bytes, named for the types of `a` and `b`. `c` is i32, and wraps. There are
// at most SNUG_MOST_BYTE_ROWS rows. A packed `b` has SNUG_BYTE_GROUP steps of the depth side by
// side, and its last group is whole. One that is not lies as for `snug_gemm` or
// `snug_gemm_transposed`.
#define snug_gemm_u8_i8 SNUG_FOR_WIDTH(snug_gemm_u8_i8)
#define snug_gemm_i8_i8 SNUG_FOR_WIDTH(snug_gemm_i8_i8)
#define snug_gemm_u8_u8 SNUG_FOR_WIDTH(snug_gemm_u8_u8)
#define snug_gemm_i8_u8 SNUG_FOR_WIDTH(snug_gemm_i8_u8)
void snug_gemm_u8_i8(const SnugProduct *product);
void snug_gemm_i8_i8(const SnugProduct *product);
void snug_gemm_u8_u8(const SnugProduct *product);
void snug_gemm_i8_u8(const SnugProduct *product);

enum {
  SNUG_BYTE_GROUP = 4,
  SNUG_MOST_BYTE_ROWS = 512,
  SNUG_STAGED_BYTES = 128 << 10,
  SNUG_STAGED_ROW_BYTES = 288 << 10,
};

// So many lines of 16 bits, in whole pairs of cache lines, up to a limit.
static inline int64_t snug_line_bytes(int64_t lines, int64_t depth, int64_t most) {
  int64_t line = depth < most ? (depth + 63) / 64 * 128 : most;
  return lines * line < most ? lines * line : most;
}

static inline int64_t snug_staged_bytes(int64_t lines, int64_t depth) {
  return snug_line_bytes(lines, depth, SNUG_STAGED_BYTES);
}

// The workspace of a product of bytes, where the columns are whole panels. It needs none if a dot
// product takes the types, `b` is packed, and `a` lies in whole groups.
static inline int64_t snug_byte_workspace(int64_t rows, int64_t columns, int64_t depth) {
  return snug_line_bytes(rows, depth, SNUG_STAGED_ROW_BYTES) + snug_staged_bytes(columns, depth);
}

// The product with both in bf16, on a CPU with AVX-512 BF16. `b` lies as for `snug_gemm` or
// `snug_gemm_transposed`, and there are at most SNUG_MOST_BYTE_ROWS rows.
void snug_gemm_pairs(const SnugProduct *given);

// What its workspace needs for `b`. Unless `a` lies in whole pairs of steps of the depth, it also
// needs `snug_staged_bytes` for SNUG_SPARE_PAIR_ROWS more rows than there are.
enum { SNUG_SPARE_PAIR_ROWS = 32, SNUG_ROUNDING_DEPTH = 128 };
static inline int64_t snug_staged_pairs_bytes(int64_t columns, int64_t depth, bool is_packed) {
  return is_packed ? snug_staged_b_floats((depth + 1) / 2, 64) * (int64_t)sizeof(float)
                   : snug_staged_bytes((columns + 63) / 64 * 64, depth);
}

// The f32 product by OpenBLAS. In each of `a` and `b`, one stride is 1 and the other is at least
// the extent of the first, where those extents exceed 1. All fit in 32 bits. The workspace holds
// the packed rows and the packed columns.
void snug_blas_gemm(const SnugProduct *product);

// What so many rows or columns take. OpenBLAS is given a part of the depth at a time, and its
// kernels work on whole panels and load a little ahead.
enum { SNUG_BLAS_DEPTH = 256, SNUG_BLAS_PANEL = 32, SNUG_BLAS_AHEAD = 256 };
static inline int64_t snug_blas_packed_floats(int64_t lines, int64_t depth) {
  int64_t panels = (lines + SNUG_BLAS_PANEL - 1) / SNUG_BLAS_PANEL;
  return panels * SNUG_BLAS_PANEL * (depth < SNUG_BLAS_DEPTH ? depth : SNUG_BLAS_DEPTH) +
         SNUG_BLAS_AHEAD;
}

#endif
