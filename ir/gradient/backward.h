// The state of the backward pass through one block, which the primitives' gradient rules and the
// files of this folder share. A forward value is called a primal, and a value is active if it
// depends on a leaf of the differentiation.
//
// A rule is given a node of the forward computation. It asks for the gradient of a result and for
// the forward values that it needs, and adds a term to the gradient of each operand that is wanted.
#ifndef IR_GRADIENT_BACKWARD_H
#define IR_GRADIENT_BACKWARD_H

#include "ir/copy.h"
#include "ir/gradient.h"
#include "ir/ops/rules.h"

typedef struct Round Round;

struct Backward {
  Builder *builder;
  Block *block;    // Where its nodes go.
  Backward *outer; // Of the block around a loop's body.
  Round *round;    // Null unless the block is a loop's body.
  Map *active;     // The values that change with a leaf.
  Map sums;        // From a value to the terms of its gradient.
  Values summed;   // Those values, in order.
  Map copies;      // From a forward value that this block cannot see to its copy here.
};

// The gradient of a slice of a tensor, with the slice's starts and steps.
typedef struct SliceGradient {
  const Dim *const *starts;
  const int64_t *steps;
  Value *gradient;
} SliceGradient;

// The rows of a tensor that were gathered, and their gradient.
typedef struct GatherGradient {
  Values indices;
  int batch_rank;
  Value *gradient;
} GatherGradient;

// The terms of one value's gradient. Those that cover only a part of the tensor are held back until
// all are known, so that they can be concatenated or added in place.
typedef struct GradientSum {
  Value *whole;
  Vector(SliceGradient) patches;
  Vector(GatherGradient) picks;
} GradientSum;

// sums.c

bool backward_wants(const Backward *backward, const Value *value);

// Each does nothing if the value's gradient is not wanted.
void backward_add(Backward *backward, Value *value, Value *gradient);
void backward_add_patch(Backward *backward, Value *value, SliceGradient patch);
void backward_add_picks(Backward *backward, Value *value, GatherGradient picks);

// The sum of the value's terms so far. If there are none, the first gives null and the second
// zeros.
Value *backward_gradient(Backward *backward, const Value *value);
Value *backward_gradient_or_zeros(Backward *backward, const Value *value);

// That sum before it is rounded: for a 16-bit value it may be an f32, as may any whole term.
Value *backward_total(Backward *backward, const Value *value);

// A number of the value's element type: as a scalar, and in its shape.
Value *number_like(Builder *builder, const Value *value, double number);
Value *filled_like(Builder *builder, const Value *value, double number);

// sweep.c

// Adds to `active` the float results of the nodes that depend on what is in it.
void mark_active(Context *context, Map *active, Nodes nodes);

// Runs the rule of each node that has a gradient, from the last to the first.
void backward_sweep(Backward *backward, Nodes nodes);

// primals.c

// Gives a forward value in a form that the block of `backward` can use: itself, or a saved or
// recomputed copy.
Value *backward_primal(Backward *backward, Value *value);

// Copies forward nodes into the current block. An operand that has no copy is taken as a primal.
NodeCopier backward_copier(Backward *backward);

// loop.c

// Whether a value lies in the body of the round's loop, and may differ from round to round.
bool round_owns(const Round *round, const Value *value);

// The value as the forward loop saved it for this round, or null if it is better to recompute it.
Value *round_saved_value(Backward *backward, Value *value);

// Leaves a contraction's gradient for an operand that no round changes until after the loop, where
// it is one product over all rounds. Returns false if that does not apply.
bool round_defer_product(Backward *backward, const Node *node, int operand, Value *gradient);

// cumulative.c: x reversed along an axis; and x shifted one place along it, with `first` in front.
Value *flipped(Builder *builder, Value *x, int axis);
Value *delayed(Builder *builder, Value *x, int axis, Scalar first);

// reductions.c: the gradient of a contraction for one operand, given the other.
Value *contract_gradient(Builder *builder, int operand, Value *other, Value *gradient,
                         int batch_rank, int depth_rank);

// elementwise.c: an elementwise operation at one point, and the gradient of its result.
struct ElementwisePoint {
  Builder *builder;
  Backward *backward; // Fetches each forward value when it is first used. Null if they are at hand.
  Value *operands[3];
  Value *result;
  Value *gradient;
};

#endif
