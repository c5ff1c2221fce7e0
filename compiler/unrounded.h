// A quantised weight keeps its exact values even where the model declares it as f16 or bf16. Such
// a weight is its decoded values, rounded, but products and casts read past the rounding.
#ifndef COMPILER_UNROUNDED_H
#define COMPILER_UNROUNDED_H

#include "ir/rewrite.h"

// As `rewrite_copy`, but a view, a gather, a cast or a product takes such a weight's exact values.
void rewrite_with_exact_weights(Rewriter *rewriter, const Node *node);

#endif
