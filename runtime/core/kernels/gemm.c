// The matrix product in f32.
#define ADD_PRODUCT snug_add_product
#include "runtime/core/kernels/dense.h"

void snug_gemm(const SnugProduct *product) {
  multiply_dense(product);
}

void snug_gemm_staged(const SnugProduct *product, int64_t first, Stager stage, int element_bytes) {
  multiply_with_b_staged(product, first, stage, element_bytes);
}

void snug_gemm_block(const GemmBlock *block) {
  multiply_block(block);
}
