// The parts of the pass `sparse`. sparse.c tells how they fit together.
#ifndef PASSES_SPARSE_SPARSE_H
#define PASSES_SPARSE_SPARSE_H

#include "ir/rewrite.h"

// What is known of a value that is zero except where scatters and slices have added to it.
typedef struct Support {
  bool is_known;
  int64_t covered;    // The most elements that may have been added to.
  int64_t width;      // They come in aligned runs of this length. 0 if there are none.
  const Value *start; // If not null, the loop's carried value that stands in place of the zeros.
  int nodes;          // That make it, counted as a tree.
} Support;

// Terms of such a value, which is taken as a table with rows of one width.
typedef struct Patch {
  Value *rows;  // i64[picks], which may repeat.
  Value *terms; // [picks, width]
} Patch;

typedef Vector(Patch) Patches;

// patches.c

// For each value's id.
Support *function_supports(Context *context, const Function *function);

// Adds the patches of an old value to the list. `width` divides that of its support.
void patches_build(Rewriter *rewriter, const Support *supports, const Value *value, int64_t width,
                   Patches *patches);

// sparse.c

// What is known of a value that elementwise nodes compute from values with a small support. Its
// background is what it is outside those supports.
typedef struct Sparse {
  bool is_sparse;
  int depth; // The most nodes between it and a value with a support. 0 if it has one itself.
  // A uniform background is the broadcast of something small, which has this shape.
  bool is_uniform;
  Shape varies;
  bool is_literal; // The background is `literal` everywhere.
  Scalar literal;
  // If not null, the background is this value, so long as the uniform terms that it has been given
  // are all zero.
  const Value *table;
  bool is_finished; // It is the table's next version, which its users take as a dense value.
  struct Family *family;
} Sparse;

typedef struct Sparsifier {
  const Support *supports; // By the value's id, as are the next two.
  Sparse *values;
  const int *use_counts;
} Sparsifier;

// Whether the users of the value take it as sparse.
static inline bool is_sparse_operand(const Sparsifier *sparsifier, const Value *value) {
  return sparsifier->values[value->id].is_sparse && !sparsifier->values[value->id].is_finished;
}

// rows.c

// Sets the new values of sparse old ones, without making any of the values that have a support.
void rows_build_values(Rewriter *rewriter, Values values);

// The same for the sum of all elements of a value whose background is 0.
void rows_build_sum(Rewriter *rewriter, const Node *sum);

#endif
