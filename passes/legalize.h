// Rewrites operations that the target has no kernel for.
#ifndef PASSES_LEGALIZE_H
#define PASSES_LEGALIZE_H

#include "ir/build.h"

// A contraction as a broadcast multiply and a sum, which fuse into one reduction kernel.
Value *build_contract_as_sum(Builder *builder, Value *left, Value *right, int batch_rank,
                             int depth_rank);

#endif
