// The trees of a node of ai.onnx.ml, whichever of the two forms its attributes have. All places,
// leaves and targets are in range, and there is at least one tree. There may still be cycles.
#ifndef FRONTEND_ONNX_ENSEMBLE_H
#define FRONTEND_ONNX_ENSEMBLE_H

#include "frontend/onnx/model.h"

// In the order of TreeEnsemble's codes.
typedef enum BranchTest {
  TEST_AT_MOST,
  TEST_LESS,
  TEST_AT_LEAST,
  TEST_GREATER,
  TEST_EQUAL,
  TEST_UNEQUAL,
  TEST_MEMBER,
} BranchTest;

// A place is the number of a branch, or the complement of that of a leaf.
typedef struct Branch {
  BranchTest test;
  int32_t feature;
  bool passes_nan;
  double threshold;
  Vector(double) members;
  int32_t failed; // The places that it leads to.
  int32_t passed;
} Branch;

typedef struct Vote {
  int32_t leaf;
  int32_t target;
  double weight;
} Vote;

typedef struct Ensemble {
  OnnxModel *model;
  OnnxNode *node;
  Context *context;
  Element real; // Holds the thresholds and the weights exactly.
  Vector(Branch) branches;
  Vector(int32_t) roots;
  Vector(Vote) votes;
  int32_t leaf_count;
  int64_t target_count;
  int extreme; // 1 if the largest vote counts, -1 if the least does, and 0 if they are added.
} Ensemble;

// Takes the attributes that describe the trees from the node. The result lies in `context`.
Ensemble ensemble_read(OnnxModel *model, OnnxNode *node, Context *context);

// The complaint follows the node's name.
_Noreturn void ensemble_fail(const Ensemble *ensemble, const char *complaint);

#endif
