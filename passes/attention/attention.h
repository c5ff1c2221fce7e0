// The parts of the pass `attention`. attention.c tells how they fit together.
#ifndef PASSES_ATTENTION_ATTENTION_H
#define PASSES_ATTENTION_ATTENTION_H

#include "ir/attention.h"
#include "ir/rewrite.h"
#include "passes/analysis/masks.h"

// points.c

// Some axes that count as one, such as those of the batch, with a symbolic index into them.
typedef struct AxisGroup {
  Shape shape;
  Shape index;
} AxisGroup;

// One symbolic element of a tensor that is no view. However two formulas transpose, reshape and
// broadcast it, they read the same number if they come to the same point. A point without a value
// stands for a failure, which the functions here pass on.
typedef struct Point {
  Value *value;
  Shape index;
  const struct Route *route; // The views that lead back to where the walk began.
} Point;

// Its symbols have the roles from `role` on.
AxisGroup axis_group_new(DimTable *dims, Shape shape, int role);

// The group's index in another shape of as many elements.
Shape axis_group_index(Module *module, AxisGroup group, Shape shape);

// The three kinds of axes of a matrix with a batch.
typedef struct MatrixAxes {
  AxisGroup batch;
  AxisGroup first;
  AxisGroup second;
} MatrixAxes;

AxisGroup matrix_axes_joined(DimTable *dims, MatrixAxes axes);

// A contraction's operand, seen as such a matrix. Its depth is either the first or the second.
Point point_of_factor(Module *module, const Node *product, int operand, MatrixAxes axes,
                      bool is_depth_first);

// The index of a contraction's result, where the first axes are those of this operand.
Shape product_index(Module *module, const Node *product, int operand, MatrixAxes axes);

// Which operand of a contraction has the first axes, if the point is the element of its result at
// these. Otherwise -1.
int point_first_operand(Module *module, Point point, MatrixAxes axes);

// An operand of the point's operation, if that is the elementwise `op`.
Point point_operand(Module *module, Point point, const Op *op, int operand);

// The term of a reduction over just these axes.
Point point_term(Module *module, Point point, Combiner combiner, AxisGroup axes);

// What lies under any casts among f32 and the 16-bit floats.
Point point_unrounded(Module *module, Point point);

// Whether they are the same but for such casts.
bool points_agree(Module *module, Point a, Point b);

// The value of a constant that is one float, or else NaN.
double point_number(Point point);

// In the new function, the tensor of all such points, with the axes from which the walk began. A
// scalar stays one. Null if the value has not been made yet.
Value *point_tensor(Rewriter *rewriter, Point point);

// readers.c

typedef enum Dependence { ON_NEITHER, ON_PRODUCTS, ON_PEAK } Dependence;

// What is known of a function's values, by their ids.
typedef struct Uses {
  Module *module;
  const int *counts;
  const Node **last_readers; // In the value's own block.
  const bool *is_constant;
  bool *is_result;         // Of a block.
  Dependence *dependences; // For the softmax at hand.
} Uses;

Uses uses_new(Module *module, const Function *function);

// All that is computed from the products of queries and keys, up to the next contractions.
typedef struct Readers {
  const Value *products;
  Values values;
  Nodes sums;           // Those contractions.
  const Node *division; // It divides one of them by what is computed so, or is null.
} Readers;

// Starts from a softmax's peak, and marks the dependences. Returns false if a value that depends on
// the products gets out in any other way.
bool readers_find(const Uses *uses, const Node *peak, Readers *readers);
void readers_forget(const Uses *uses, const Readers *readers);

// match.c

typedef struct Scaling Scaling;
typedef Vector(Scaling) Scalings; // The last one applies first.

// A step that is linear in one operand: a multiplication, a division, a negation or a `where` with
// 0. In a derivative, it may also add or subtract what other steps make of the same start.
struct Scaling {
  const Op *op;
  int operand;
  Point other;     // The factor, the divisor or the condition, if there is one.
  Scalings addend; // Those other steps.
};

typedef enum OutletKind {
  OUTLET_OUTPUT,
  OUTLET_QUERY_GRADIENT,
  OUTLET_KEY_GRADIENT,
  OUTLET_VALUE_GRADIENT,
  OUTLET_COUNT,
} OutletKind;

// A contraction that a fused kernel can replace.
typedef struct Outlet {
  const Node *sum; // Null if there is none.
  int operand;     // The one that has the shape of the scores.
  MatrixAxes axes; // Of its result.
  // The rest is for outlets.c to fill in, except that `last` may start as a division.
  const Node *last; // The node whose result is replaced,
  Nodes views;      // and those on the way there.
  AttentionResult result;
  bool is_in_order; // All those views together move nothing.
} Outlet;

typedef struct Match {
  const Uses *uses;
  Map readers;     // Its keys are the values that depend on the products.
  MatrixAxes axes; // Of the scores: the batch, the rows and the keys.
  AxisGroup key_width;
  AxisGroup value_width;
  Point tensors[OPERAND_STATISTICS]; // By the number of the operand.
  Point product;
  Point score;
  Point probability;
  EmptyRows empty_rows;
  bool divides_late; // The total divides the sum, so no `where` hides a NaN in it.
  bool has_factors;
  Scalings factors;       // From a probability to the weight of its value.
  Point product_gradient; // If it is needed,
  Scalings derivative;    // with the way there from the score's gradient.
  Element element;        // In which the kernels multiply.
  Outlet outlets[OUTLET_COUNT];
} Match;

// Null unless every one of the readers' sums is an outlet.
Match *match_find(const Uses *uses, const Readers *readers);

bool match_has_gradient(const Match *match);

// outlets.c

// Chooses the types of the kernels' operands and results, and the order of the results' axes.
// Returns false if the kernels cannot do the work, or would do it badly.
bool match_fit_to_kernels(Match *match);

// formula.c

// Adds one of the three primitives, on tensors that are followed by its terms. `attention` has all
// but the formula. `masks` may be null. Returns null if the formula is too long, or reads a value
// that has not been made yet.
const Node *build_with_formula(Rewriter *rewriter, const Match *match, MaskAnalysis *masks,
                               const Op *op, Values tensors, Attention *attention);

#endif
