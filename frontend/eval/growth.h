// Tensors that a loop carries and whose lengths change from round to round; see ragged.h.
//
// A round of the body shows which axes change. The next is evaluated with a symbol for each of
// those lengths, which gives their next values as formulas, and from these the room that they need.
#ifndef FRONTEND_EVAL_GROWTH_H
#define FRONTEND_EVAL_GROWTH_H

#include "frontend/eval/evaluator.h"

typedef struct CarriedLength CarriedLength;

// All changing lengths of one loop.
typedef struct Growth {
  Evaluator *evaluator;
  const Dim *most_rounds;
  int64_t fewest_rounds;
  Vector(CarriedLength *) lengths;
  bool is_unsettled; // Their room is not known yet.
} Growth;

// In the graph it is a buffer, followed by a scalar for each length that changes.
typedef struct CarriedTensor {
  Type type;                        // Before the first round.
  CarriedLength *lengths[MAX_RANK]; // Null for an axis that stays as it is.
  Value *buffer;                    // These two are of the latest round.
  Value *value;
} CarriedTensor;

// Takes note of what a round has made of the tensor. Returns whether another axis changes. `name`
// is null if the variable is the library's.
bool growth_observe(Growth *growth, CarriedTensor *tensor, const Value *after, const char *name);

// Finds the room of every length, after a round in which no other axis was found to change.
void growth_settle(Growth *growth, const ControlRegion *region);

// Adds the tensor's parameters to the round's block, or its initial values to the list.
void carried_declare(Growth *growth, const CarriedTensor *tensor, Values *parameters);
void carried_start(Growth *growth, const CarriedTensor *tensor, Value *initial, Values *values);

// The tensor that the next of these parameters or results stand for. Advances `*values`.
Value *carried_take(Growth *growth, CarriedTensor *tensor, Value *const **values);

// Adds the results of a round that leaves this in the tensor's variable.
void carried_give(Growth *growth, const CarriedTensor *tensor, Object after, const char *path,
                  Values *results);

#endif
