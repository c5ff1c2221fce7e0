// The three primitives of fused attention, which only the pass `attention` makes.
//
// The queries are [batch..., group..., queries, width], and the keys and the values are
// [batch..., keys, width]. A row is one query of one member of the group. For each row and key, a
// formula gives a score from their product, a factor, such as dropout's, and whether it is kept:
//
//   probability = exp(score - peak) / total, where these are the row's maximum and sum
//   output      = the sum over the keys of where(kept, probability, 0) * factor * value
//
//   attention                 (q, k, v, terms...)                    -> output, [peak, total]
//   attention_query_gradient  (q, k, v, g, [peak, total], terms...) -> q's gradient, [dot]
//   attention_key_gradient    (q, k, v, g, [peak, total], [dot], terms...) -> k's and v's
//
// Here g is the output's gradient, and `dot` its product with the output. The terms are what else
// the formula reads: scalars, or tensors of the scores' shape. They are mostly broadcasts, which
// fusion inlines as it does any operand.
#ifndef IR_ATTENTION_H
#define IR_ATTENTION_H

#include "ir/ops/op.h"

enum {
  OPERAND_QUERIES,
  OPERAND_KEYS,
  OPERAND_VALUES,
  OPERAND_OUTPUT_GRADIENT,
  OPERAND_STATISTICS,
  OPERAND_DOTS,
  MOST_ATTENTION_TENSORS,
};

// The first two lines of a formula are its arguments, in f32.
enum { LINE_PRODUCT, LINE_SCORE_GRADIENT, FIRST_OWN_LINE, MOST_LINES = 160, NO_LINE = -1 };

// An elementwise operation on earlier lines. Without one, it is the term `arguments[0]`.
typedef struct FormulaLine {
  const Op *op;
  Element element;
  int arguments[3];
} FormulaLine;

typedef enum FormulaPart {
  PART_SCORE,
  PART_FACTOR,
  PART_KEPT, // 0 where a `where` drops the probability, which a factor cannot do to a NaN.
  PART_PRODUCT_GRADIENT, // From the score's.
  // The first key that a query may see, and the one after the last. Neither falls from one query to
  // the next. They change no result, since all other scores are minus infinity.
  PART_START,
  PART_END,
  PART_COUNT,
} FormulaPart;

// What the probabilities are in a row whose scores are all minus infinity.
typedef enum EmptyRows {
  EMPTY_IS_NAN,
  EMPTY_IS_ZERO,
  NAN_IS_ZERO, // They are 0 in every row where they would be NaN.
} EmptyRows;

typedef struct AttentionResult {
  Element element;
  // The axis of the queries or the keys is moved there, so that heads can be stored side by side.
  int position_axis;
  bool is_wanted; // Otherwise its width is 0.
} AttentionResult;

typedef struct Attention {
  Element product;       // The queries, keys, values and g are rounded to it.
  bool splits_gradients; // Tensor cores take a gradient's weights as two numbers of 16 bits each.
  EmptyRows empty_rows;
  AttentionResult results[2];
  int parts[PART_COUNT]; // The line of each, or NO_LINE. There is always a score.
  int line_count;
  FormulaLine lines[MOST_LINES];
} Attention;

// The operands before the terms, which are read from memory. 0 for any other primitive.
static inline int attention_tensor_count(const Node *node) {
  if (node->op->class != CLASS_ATTENTION) {
    return 0;
  }
  return node->op == &op_attention
             ? OPERAND_OUTPUT_GRADIENT
             : (node->op == &op_attention_query_gradient ? OPERAND_DOTS : MOST_ATTENTION_TENSORS);
}

// The axes of the scores, by their kind. The last two have one axis each.
typedef struct AttentionShape {
  Shape batch;
  Shape group;
  Shape queries;
  Shape keys;
} AttentionShape;

AttentionShape attention_shape(const Node *node);

// A shape or an index [..., position, width], in the order in which the result has those axes.
Shape attention_result_order(DimTable *dims, AttentionResult result, Shape shape);

// The last axis of an operand or a result.
static inline const Dim *attention_width(const Value *value) {
  return value->type.shape.dims[value->type.shape.rank - 1];
}

// The multiply-adds for each score.
int64_t attention_depth(const Node *node);

const char *formula_part_name(FormulaPart part);

// The formula as a function in the language's notation. `terms` has their names, or is null.
const char *formula_text(Context *context, const Attention *attention, const char *const *terms);

#endif
