// The way back through a block, as the primitives' gradient rules see it, and as its parts share
// it.
//
// A rule is given a node of the forward computation. It asks for the gradient of a result and for
// the forward values that it needs, and adds a term to the gradient of each operand that is wanted.
#ifndef IR_GRADIENT_BACKWARD_H
#define IR_GRADIENT_BACKWARD_H

#include "ir/gradient.h"
#include "ir/ops/rules.h"

typedef struct Round Round;

struct Backward {
  Builder *builder;
  Block *block;    // Where its nodes go.
  Backward *outer; // Of the block around a loop's body.
  Round *round;    // If it goes back through a loop's body.
  Map *active;     // The values that change with a leaf.
  Map sums;        // From a value to the terms of its gradient.
  Values summed;   // Those values, in order.
  Map copies;      // From a forward value that this block cannot see to what stands for it.
};

// The part of a tensor at these starts and steps, and its gradient.
typedef struct Patch {
  const Dim *const *starts;
  const int64_t *steps;
  Value *gradient;
} Patch;

// The rows of a tensor that were gathered, and their gradient.
typedef struct Picks {
  Values indices;
  int batch_rank;
  Value *gradient;
} Picks;

// Terms that touch only a part of the tensor wait until all are known, to be joined or added in
// place.
typedef struct Sum {
  Value *whole;
  Vector(Patch) patches;
  Vector(Picks) picks;
} Sum;

// sums.c

bool backward_wants(const Backward *backward, const Value *value);

// Each does nothing if the value's gradient is not wanted.
void backward_add(Backward *backward, Value *value, Value *gradient);
void backward_add_patch(Backward *backward, Value *value, Patch patch);
void backward_add_picks(Backward *backward, Value *value, Picks picks);

// The sum of the terms so far, or null if there are none; and the same with zeros for that.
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

// A forward value, as the block of `backward` can use it.
Value *backward_primal(Backward *backward, Value *value);

// Copies nodes into the current block, and adds their results to `copies`. An operand that is not
// there yet is a primal.
void backward_copy_nodes(Backward *backward, Nodes nodes, Map *copies);
Value *backward_copy_of(Backward *backward, const Map *copies, Value *value);

// loop.c

// Whether a value lies in the body of the round's loop, and may differ from round to round.
bool round_owns(const Round *round, const Value *value);

// The value as the forward loop kept it, or null if it is better computed again.
Value *round_recall(Backward *backward, Value *value);

// Leaves a contraction's gradient for an operand that no round changes until after the loop, where
// it is one product over all rounds. Returns false if that does not apply.
bool round_defer_product(Backward *backward, const Node *node, int operand, Value *gradient);

// cumulative.c: the elements along an axis in reverse, and each a place later, behind `first`.
Value *flipped(Builder *builder, Value *x, int axis);
Value *delayed(Builder *builder, Value *x, int axis, Scalar first);

// reductions.c: the gradient of a contraction for one operand, given the other.
Value *contract_gradient(Builder *builder, int operand, Value *other, Value *gradient,
                         int batch_rank, int depth_rank);

// elementwise.c: an elementwise operation at one point, and the gradient of its result.
struct Slope {
  Builder *builder;
  Backward *backward; // Fetches each forward value when it is first used. Null if they are at hand.
  Value *operands[3];
  Value *result;
  Value *gradient;
};

#endif
