// Tight bounds for sizes that a program computes from its dimensions in floats, as letterboxing
// does. Plain intervals give `height * (320 / max(height, width))` 320 times the bound of `height`,
// since they take each occurrence of it by itself.
#ifndef FRONTEND_TENSORS_SIZE_FORMULA_H
#define FRONTEND_TENSORS_SIZE_FORMULA_H

#include "frontend/tensors/intervals.h"

// A scalar as a tree of elementwise operations. A leaf is a dimension, or else an interval.
typedef struct SizeFormula {
  const Node *node; // Null for a leaf.
  const struct SizeFormula *operands[3];
  const Dim *dim;
  ValueInterval interval;
} SizeFormula;

// No finite value of the formula is higher.
double size_formula_highest(Evaluator *evaluator, const SizeFormula *formula);

#endif
