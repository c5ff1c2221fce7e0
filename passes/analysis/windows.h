// Windows and padding, as a GPU's kernels read them in place.
//
// A *padding* is a concat of one tensor, its interior, with literals. A kernel reads it by clamping
// the index to the interior and selecting the fill where that changed the index, so no load needs a
// branch. Only an interior that may be empty, and so have nothing to clamp to, guards its load.
#ifndef PASSES_ANALYSIS_WINDOWS_H
#define PASSES_ANALYSIS_WINDOWS_H

#include "ir/build.h"

// The interior, if the value is a padding. Otherwise null.
Value *padding_interior(const Value *value);

// Where the interior starts along the padded axis.
const Dim *padding_start(const Value *padding);

// The operand of a view or of a widening cast, or the interior of a padding. Otherwise null.
Value *value_shown_operand(const Value *value);

// Whether the value is windows or a padding, under any views and widening casts.
bool value_has_windows(const Value *value);

// Whether it is the elementwise product of such a value and another.
bool value_multiplies_windows(const Value *value);

// What lies under all views, paddings and widening casts.
Value *value_under_windows(const Value *value);

// The last axis of those that is longer than 1, or -1.
int shape_last_long_axis(Shape shape, uint32_t axes);

// How far apart in that source the neighbours along the last long one of the axes are, at most.
// INT64_MAX if there is no such axis, or no fixed distance.
int64_t windows_stride(Module *module, const Value *value, uint32_t axes);

// The same on a CPU, which stores a padding.
int64_t windows_stored_stride(Module *module, const Value *value, uint32_t axes);

// The same windows, of a copy that lies in the order in which they see the image.
Value *build_windows_of_copy(Builder *builder, Value *value);

// Whether the node is a product whose kernel computes the address of each vector that it loads.
static inline bool node_is_implicit_product(const Node *node) {
  return node->op == &op_contract && node->attributes->kernel &&
         node->attributes->kernel->is_implicit;
}

#endif
