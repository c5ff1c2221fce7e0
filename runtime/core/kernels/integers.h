// The matrix product of integers, which wraps. The blocks and microkernels of f32 serve, since they
// only move `b` and `c`. A file that includes this first defines the unsigned type FACTOR and
// INTEGERS, one register of it, and gets `multiply_integers`.
#ifndef SNUG_CORE_KERNELS_INTEGERS_H
#define SNUG_CORE_KERNELS_INTEGERS_H

#include "runtime/core/small_gemm.h"

#define SPLAT(factor) ((snug_vf32)((factor) + (INTEGERS){0}))
#define ADD(a, b) ((snug_vf32)((INTEGERS)(a) + (INTEGERS)(b)))
#define ADD_PRODUCT(sum, a, b) ADD(sum, (INTEGERS)(a) * (INTEGERS)(b))
#include "runtime/core/kernels/dense.h"

static void multiply_integers(const SnugProduct *product) {
  SnugProduct in_floats = snug_product_in_floats(*product, FACTOR_FLOATS);
  multiply_dense(&in_floats);
}

#endif
