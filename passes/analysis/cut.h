// Cuts nodes along a factor of their axis rules: for `stream` into tiles, for `segment` into
// segments, and for `shard` into the ranks' shares.
#ifndef PASSES_ANALYSIS_CUT_H
#define PASSES_ANALYSIS_CUT_H

#include "ir/build.h"

enum { MOST_MEMBER_RESULTS = 32 }; // A loop or a branch with more stays out of regions.

// A node that is computed stretch by stretch.
typedef struct Member {
  const Node *node;
  const AxisRule *rule;
  int factor;
  // In a region of `stream`: whether something outside uses the result. A stored one is then
  // stacked or combined by the loop; an inlined one is computed again outside.
  bool escapes[MOST_MEMBER_RESULTS];
} Member;

// The axis that carries a factor, or -1.
int factor_axis(const int16_t *factors, int rank, int factor);

static inline int member_operand_axis(const Member *member, int operand) {
  return factor_axis(member->rule->operands[operand],
                     member->node->inputs[operand]->type.shape.rank, member->factor);
}

static inline int member_axis_of(const Member *member, int result) {
  return factor_axis(member->rule->results[result], member->node->results[result]->type.shape.rank,
                     member->factor);
}

// Only the results of a loop differ in this.
static inline int member_result_axis(const Member *member) {
  return member_axis_of(member, 0);
}

static inline FactorKind member_kind(const Member *member) {
  return member->rule->kinds[member->factor];
}

// Whether each tile adds to what the last one left, starting from the node's base.
static inline bool member_accumulates(const Member *member) {
  return member_kind(member) == FACTOR_REDUCED && node_base_count(member->node) > 0;
}

// Whether each tile has to go on from the last one's result, rather than give a part to be merged.
static inline bool member_keeps_order(const Member *member) {
  return member_kind(member) >= FACTOR_REDUCED && node_keeps_order(member->node);
}

// Whether each axis that carries the factor, in the operands, captures and results, is a multiple
// of `extent` long.
bool member_is_divisible(const Member *member, const Dim *extent);

// A stretch of a factor. An axis that carries the factor is a multiple of `extent` long.
typedef struct Cut {
  Builder *builder;
  const Dim *extent;
  const Dim *start;
  const Dim *length;
} Cut;

// How many elements of the axis each unit of the factor stands for.
const Dim *cut_scale(const Cut *cut, const Value *whole, int axis);

Value *cut_slice(const Cut *cut, Value *whole, int axis);

// Opens the body of a loop over the stretch in rounds of `step`, and narrows it to one round.
LoopPlan cut_open_loop(Cut *cut, const char *name, int64_t step);

// Adds the member for the stretch. `inputs` has its operands and captures, cut as its rule says.
const Node *cut_member(const Cut *cut, const Member *member, Value **inputs);

#endif
