// Rewrites operations that the target has no kernel for.
#ifndef PASSES_LEGALIZE_H
#define PASSES_LEGALIZE_H

#include "ir/build.h"

// 16-bit floats as f32, in which they are added up. Any other value stays as it is.
Value *build_widened(Builder *builder, Value *x);

// A contraction as a broadcast multiply and a sum, which fuse into one reduction kernel.
Value *build_contract_as_sum(Builder *builder, Value *left, Value *right, int batch_rank,
                             int depth_rank);

#endif
