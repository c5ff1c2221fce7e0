// One block of a matrix product whose right operand is block-quantised, on the calling thread.
#ifndef SNUG_CORE_BLOCK_GEMM_H
#define SNUG_CORE_BLOCK_GEMM_H

#include "runtime/core/block_format.h"
#include "runtime/core/gemm.h"

enum {
  SNUG_BLOCK_PANEL = 64,
  SNUG_BLOCK_WORKSPACE = 96 << 10, // Bytes.
};

// `b` has the words of each column's blocks, in the product's `format`, packed in panels of
// SNUG_BLOCK_PANEL columns. The last panel can be read to its full width. The depth is whole
// blocks.
#define snug_gemm_blocks SNUG_FOR_WIDTH(snug_gemm_blocks)
void snug_gemm_blocks(const SnugProduct *product);

// The same with an `a` of i8 from -127 to 127, whose rows each lie in one piece, and `a_scales`,
// one for each chunk. The depth and the stride of `a` count chunks. Every element is summed in the
// same order, whatever the block's size.
#define snug_gemm_rounded SNUG_FOR_WIDTH(snug_gemm_rounded)
void snug_gemm_rounded(const SnugProduct *product);

#endif
