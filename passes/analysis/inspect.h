// Questions about nodes and values that several passes ask.
#ifndef PASSES_ANALYSIS_INSPECT_H
#define PASSES_ANALYSIS_INSPECT_H

#include "ir/build.h"

// A view moves no data. A `require` is one too, since it only passes its operand on.
static inline bool node_is_view(const Node *node) {
  return node->op->class == CLASS_VIEW || node->op->class == CLASS_REQUIRE;
}

static inline bool value_is_view(const Value *value) {
  return value->node && node_is_view(value->node);
}

// The bits of so many axes in a row.
static inline uint32_t axes_from(int first, int count) {
  return ((1U << count) - 1) << first;
}

bool shapes_differ_only_by_ones(Shape a, Shape b);

// Whether the node is a reshape that does more than add or drop axes of length 1.
bool node_regroups(const Node *node);

// Whether it is a transpose after which another axis is the last.
bool node_moves_last_axis(const Node *node);

// Whether one of the views that make the value is such a transpose.
bool value_is_walked_across(const Value *value);

// Rows that lie across a table are loaded lane by lane. Where a gather takes much of such a table,
// it is quicker to store that in its order first. A weight is left to products that may share it.
bool gather_needs_copy(const Node *gather, const Value *table);

// Whether the node, or one in its blocks, can fail the call.
bool node_can_fail(const Node *node);

// Whether it can fail the call by more than such binds.
bool node_checks(const Node *node);

// What lies under any number of views, or of nodes of one operation.
Value *value_under_views(const Value *value);
Value *value_under(const Value *value, const Op *op);

// The index that an index of the value stands for in what lies under its views.
Shape index_under_views(Module *module, const Value *value, Shape index);

// Whether the node replaces part of a loop's carried value or of a state, perhaps after others
// have. That tensor has its place anyway, so only an edit in place is free of copies of all of it.
bool node_edits_resident(const Node *node);

// The type before the cast, if the value is a cast or a view of one. Otherwise its own.
Element value_source_element(const Value *value);

// Whether that type is narrower than its own.
bool value_is_widened(const Value *value);

// Whether it is block-quantised weights, under any views, casts and gathers.
bool value_is_decoded(const Value *value);

// Whether, under any views and casts, it is several rows of a table, as embedded tokens are.
bool value_is_looked_up(const Value *value);

// Whether the node casts a float to one of fewer bytes.
bool node_narrows_float(const Node *node);

// Whether it is a literal 0, or the broadcast of one.
bool value_is_zeros(const Value *value);

int64_t value_bytes(const Value *value);

// Most functions have nothing to stream, which this sees without the cost of analysing them.
bool function_has_value_above(Context *context, const Function *function, int64_t bytes);

// An entry's batch: the first axis of its first input that has one. Null if that is at most 1 long.
const Dim *function_batch(const Function *function);

// The bound on the number of elements.
int64_t shape_bound(Shape shape);

// A new state that a check depends on is written before that check, to save a copy. A single
// number, such as a length, is cheap to copy afterwards.
static inline bool write_may_precede_checks(const Value *state) {
  return shape_bound(state->type.shape) > 1;
}

// The fewest leading axes whose lengths multiply to `count`, or -1.
int shape_leading_rank(Shape shape, const Dim *count);

// The three groups of axes of a contraction, with their batch.
typedef struct ContractShape {
  Shape batch;
  Shape rows;
  Shape depth;
  Shape columns;
} ContractShape;

ContractShape contract_shape(const Node *node);

uint32_t product_depth_axes(const Node *node, int operand);

// For each value's id, its uses as an operand or as a block's result.
int *function_use_counts(Context *context, const Function *function);

// For each result of a block, the value that it succeeds, or null: a loop's carried value, or what
// a global was when the call began.
Value **block_old_values(Context *context, const Block *block);

// The outer value that an arm of a branch only passes on as this result, or null.
Value *branch_passed_value(const Value *result, int arm);

// For each value's id, whether it depends only on globals that never change and on literals.
bool *function_constants(Context *context, const Function *function);

// The type in which a cumulative node keeps its total. One of f32 would drift, and in the end
// stall.
Element running_element(const Node *node);

#endif
