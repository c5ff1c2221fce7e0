// One block of a matrix product whose right operand is block-quantised, on the calling thread.
#ifndef SNUG_CORE_BLOCK_GEMM_H
#define SNUG_CORE_BLOCK_GEMM_H

#include "runtime/core/block_format.h"
#include "runtime/core/gemm.h"

enum {
  SNUG_BLOCK_PANEL = 64,
  SNUG_BLOCK_WORKSPACE = 96 << 10, // Bytes.
  // With more rows than this, `snug_gemm_across` stages so many steps of the depth together.
  SNUG_ACROSS_ROWS = 24,
  SNUG_ACROSS_DEPTH = 4 * SNUG_BLOCK_PANEL,
};

// `b` has the words of each column's blocks, in the product's `format`, packed in panels of
// SNUG_BLOCK_PANEL columns. The last panel can be read to its full width. The depth is whole
// blocks.
#define snug_gemm_blocks SNUG_FOR_WIDTH(snug_gemm_blocks)
void snug_gemm_blocks(const SnugProduct *given);

// The same with an `a` of i8 from -127 to 127, whose rows each lie in one piece, and `a_scales`,
// one for each chunk. The depth and the stride of `a` count chunks. Every element is summed in the
// same order, whatever the block's size.
#define snug_gemm_rounded SNUG_FOR_WIDTH(snug_gemm_rounded)
void snug_gemm_rounded(const SnugProduct *given);

// The product of f32 with the same `b`, transposed: its panels are the depth, `b_panel_stride`
// apart, and the columns are whole blocks.
#define snug_gemm_across SNUG_FOR_WIDTH(snug_gemm_across)
void snug_gemm_across(const SnugProduct *given);

static inline int64_t snug_across_workspace(int64_t rows, int64_t columns) {
  int64_t band = columns < SNUG_LONGEST_BLOCK ? (columns + 63) / 64 * 64 : SNUG_LONGEST_BLOCK;
  return SNUG_BLOCK_WORKSPACE +
         (rows > SNUG_ACROSS_ROWS ? band * SNUG_ACROSS_DEPTH * (int64_t)sizeof(float) : 0);
}

#endif
