// The matrix product of two bf16 operands, by AVX-512 BF16, which takes two steps of the depth in
// one instruction. A pair of neighbours along the depth is as large as a float, so the usual
// microkernels serve, once the rows of `b` are interleaved two by two.
#include "runtime/core/kernels/blocks.h"

#if SNUG_LANES == 16 && defined(__AVX512BF16__)

SNUG_INLINE snug_vf32 add_pair_products(snug_vf32 sum, snug_vf32 a, snug_vf32 b) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

#define ADD_PRODUCT add_pair_products
#include "runtime/core/kernels/tiles.h"

SNUG_INLINE snug_vu32 load_halves(const snug_bf16 *from) {
  return (snug_vu32)snug_cast_vu16_vi32(snug_load_vu16(from, SNUG_LANES));
}

static void interleave(float *to, const snug_bf16 *from, int64_t width, int64_t pairs) {
  for (int64_t pair = 0; pair < pairs; pair++, to += SNUG_PANEL_COLUMNS, from += 2 * width) {
    SNUG_UNROLLED for (int i = 0; i < SNUG_PANEL_COLUMNS; i += SNUG_LANES) {
      if (i < width) {
        snug_vu32 both = load_halves(from + i) | load_halves(from + width + i) << 16;
        snug_store_vf32(to + i, (snug_vf32)both, SNUG_LANES);
      }
    }
  }
}

void snug_gemm_pairs(const SnugProduct *given) {
  SnugProduct product = *given;
  if (!start_product(&product)) {
    return;
  }
  float *staged = product.workspace;
  int64_t width = product.b_depth_stride;
  for (int64_t column = 0; column < product.columns; column += SNUG_PANEL_COLUMNS) {
    for (int64_t k = 0; k < product.depth; k += STAGED_DEPTH) {
      const snug_bf16 *b = (const snug_bf16 *)product.b + panel_offset(&product, column, 2 * k);
      int64_t depth = snug_size_min(product.depth - k, STAGED_DEPTH);
      interleave(staged, b, width, depth);
      multiply_block(&(GemmBlock){.product = &product,
                                  .column = column,
                                  .k = k,
                                  .depth = depth,
                                  .continues = k > 0,
                                  .b = staged,
                                  .b_stride = SNUG_PANEL_COLUMNS,
                                  .next = b + 2 * depth * width,
                                  .next_row_bytes = width * (int64_t)sizeof(float)});
    }
  }
}

#endif
