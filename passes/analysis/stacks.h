// Stacks of matrices, such as a mixture's experts or the layers that a `scan` goes through.
#ifndef PASSES_ANALYSIS_STACKS_H
#define PASSES_ANALYSIS_STACKS_H

#include "ir/build.h"

// A matrix of fewer elements is copied out of its stack sooner than a product is set up for it.
enum { FEWEST_PICKED_WEIGHTS = 4096 };

// Whether the node picks one whole matrix from a stack, as stack[i] does. A lookup of rows in an
// embedding does not count.
bool node_picks_matrix(const Node *node);

// Whether the result is still the weight in operand 0: a view of it, one matrix of a stack, or a
// cast between floats.
bool node_passes_weight_on(const Node *node);
const Value *value_weight_under(const Value *value);

// The axes of length 1.
uint32_t shape_unit_axes(Shape shape);

// Whether `build_view_of_each` takes the node.
bool node_views_each(const Node *node);

// Applies a view to each item of `items`, which is [leading axes..., the axes of the view's operand
// that are not in `before`]. Gives [leading axes..., those of its result that are not in `after`].
// The axes in those sets are of length 1, or are the same on both sides and the view leaves them
// be.
Value *build_view_of_each(Builder *builder, const Node *view, Value *items, uint32_t before,
                          uint32_t after);

// The item at an index of the stack's leading axes, as a view.
Value *build_item(Builder *builder, Value *stack, Shape index);

#endif
