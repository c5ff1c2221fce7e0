// The matrix product in f64. A double takes the place of two floats, so the blocks and microkernels
// of f32 serve, on twice the columns.
#include "runtime/core/kernels/blocks.h"

typedef snug_half_vf64 Doubles; // One register of them.

// Whether GCC fuses a chain of multiply-adds depends on its tuning.
SNUG_INLINE snug_vf32 add_products(snug_vf32 sum, snug_vf32 a, snug_vf32 b) {
#if SNUG_LANES > 4 && !defined(__clang__)
  __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return (snug_vf32)((Doubles)sum + (Doubles)a * (Doubles)b);
#endif
}

#define FACTOR double
#define SPLAT(factor) ((snug_vf32)((factor) - (Doubles){0})) // Subtracting 0 keeps every value.
#define ADD(a, b) ((snug_vf32)((Doubles)(a) + (Doubles)(b)))
#define ADD_PRODUCT add_products
#include "runtime/core/kernels/dense.h"

void snug_gemm_f64(const SnugProduct *product) {
  SnugProduct in_floats = *product;
  in_floats.columns *= FACTOR_FLOATS;
  in_floats.b_depth_stride *= FACTOR_FLOATS;
  in_floats.b_column_stride *= FACTOR_FLOATS;
  in_floats.c_row_stride *= FACTOR_FLOATS;
  multiply_dense(&in_floats);
}
