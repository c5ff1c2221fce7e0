// The matrix product in f64. A double takes the place of two floats, so the blocks and microkernels
// of f32 serve, on twice the columns.
#include "runtime/core/small_gemm.h"

#define FACTOR double
#define SPLAT snug_splat_double
#define ADD snug_add_doubles
#define ADD_PRODUCT snug_add_product_of_doubles
#include "runtime/core/kernels/dense.h"

void snug_gemm_f64(const SnugProduct *product) {
  SnugProduct in_floats = snug_product_in_floats(*product, FACTOR_FLOATS);
  multiply_dense(&in_floats);
}
