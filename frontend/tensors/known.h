// The elements of small tensors, as far as they can be known at compile time. This is how the
// tensor arithmetic with which a model computes its shapes becomes dimensions. Nothing is added to
// the graph, so what only a shape needed is dead code.
#ifndef FRONTEND_TENSORS_KNOWN_H
#define FRONTEND_TENSORS_KNOWN_H

#include "frontend/eval/evaluator.h"

enum { MAX_KNOWN_ELEMENTS = 4096 };

// known.c

// The elements in row-major order, as booleans, integers, floats and dimensions, or none unless
// all are known. Each value is looked at once, and the walk does not recurse.
Object known_elements(Evaluator *evaluator, Value *value);

// The values that keep this one from being known: if they were, it would be too.
Values unknown_sources(Evaluator *evaluator, const Value *value);

// facts.c

typedef enum FactKind { FACT_UNKNOWN, FACT_NUMBER, FACT_SIZE } FactKind;

// What is known of one element.
typedef struct Fact {
  FactKind kind;
  Scalar number;
  // A size is `dim` / `divisor`. Only a float has a divisor other than 1.
  const Dim *dim;
  int64_t divisor;
} Fact;

// Of the element at this index. It is in known.c.
Fact known_fact(Evaluator *evaluator, Value *value, Shape index);

Fact fact_of_number(Scalar number);

// An i64, cast to the type.
Fact fact_of_dim(const Dim *dim, Element element);

Fact fact_cast(Fact fact, Element from, Element to);

// Any elementwise operation but `cast`. `element` is the type of its last operand.
Fact fact_apply(Evaluator *evaluator, const Op *op, Element element, const Fact *operands);

// None if no object stands for it.
Object fact_object(Fact fact, Element element);

#endif
