// Tensor networks: a product of several tensors, summed over some of their axes, in no particular
// order. An einsum equation is one. network.c finds them in the graph, order.c chooses an order for
// one and builds it, and associate.c decides where that pays.
#ifndef PASSES_ASSOCIATE_ASSOCIATE_H
#define PASSES_ASSOCIATE_ASSOCIATE_H

#include "ir/rewrite.h"

enum { MOST_FACTORS = 12, MOST_LABELS = 64, NO_LABEL = -1 };

// Work is counted in multiply-adds of a product's kernel. Reading or writing an element takes as
// long as so many of them.
enum { MOVE_WORK = 8 };

// A bit for each label.
typedef uint64_t LabelSet;

static inline LabelSet label_bit(int label) {
  return label == NO_LABEL ? 0 : (LabelSet)1 << label;
}

// Each axis has a label, like a letter of einsum, unless its length is 1.
typedef struct Labelled {
  Value *value;
  int labels[MAX_RANK];
} Labelled;

// A negation, or a multiplication or division by a scalar. It is applied to the network's result.
typedef struct Scaling {
  const Op *op;
  Value *scalar;
  LabelSet sums; // The labels of the sums within which it was written.
} Scaling;

typedef struct Network {
  Labelled result;
  Labelled factors[MOST_FACTORS]; // One without a value is a vector of ones.
  int factor_count;
  const Dim *lengths[MOST_LABELS];
  int label_count;
  Vector(Scaling) scalings;
  // The order. For each set of factors, a bit for each, the part of it that is multiplied with the
  // rest to make it.
  uint16_t *splits;
} Network;

// network.c: whether the node can be part of a network, and so is linear in its tensor operands.
bool node_is_multilinear(const Node *node);

// network.c: whether it makes more than it reads: a contraction, an outer product or a diagonal
// matrix. A network without any is best as it is.
bool node_expands(const Node *node);

// network.c: the network that gives the value. It takes in the nodes of the values that
// `is_inner` marks, by their ids. Null if it is too large, or must be left as it is written.
Network *network_find(Context *context, Value *result, const bool *is_inner);

// In the next three, `sizes` holds a value for each symbol, under its id.

// order.c: the number of elements.
double shape_count_at(Shape shape, const int64_t *sizes);

// order.c: finds the order of the least work in which no intermediate value has more than
// `largest` elements. False if there is none.
bool network_choose_order(Context *context, Network *network, const int64_t *sizes, double largest);

// order.c: the work in that order.
double network_work(const Network *network, const int64_t *sizes);

// order.c: the result in that order, from the new values of the factors.
Value *network_build(Rewriter *rewriter, const Network *network);

#endif
