// Fused attention and its gradients; see ir/attention.h. They are made after `grad` has been
// expanded, so they have no gradients of their own.
#include "ir/attention.h"

#include <math.h>

#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

// Types and axes

// The operand whose leading axes the results have.
static int leading_operand(const Node *node) {
  return node->op == &op_attention_key_gradient ? OPERAND_KEYS : OPERAND_QUERIES;
}

static const Dim *operand_width(const Node *node, int operand) {
  return attention_width(node->inputs[operand]);
}

static void expect_rows(Module *module, const Node *node, int operand, Shape like,
                        const Dim *width) {
  if (!shape_equal(operand_shape(node, operand), shape_with(like, like.rank - 1, width))) {
    reject(module, node, "operands whose batch, queries, keys and widths agree");
  }
}

static void check_operands(Module *module, const Node *node) {
  DimTable *dims = module->dims;
  int count = attention_tensor_count(node);
  expect_operands(module, node, count, count + MOST_LINES);
  Shape queries = operand_shape(node, OPERAND_QUERIES);
  Shape keys = operand_shape(node, OPERAND_KEYS);
  if (keys.rank < 2 || queries.rank < keys.rank ||
      !shape_equal(attention_shape(node).batch, shape_part(keys, 0, keys.rank - 2))) {
    reject(module, node, "queries and keys of one batch");
  }
  const Dim *width = operand_width(node, OPERAND_VALUES);
  const Dim *widths[] = {operand_width(node, OPERAND_KEYS),
                         operand_width(node, OPERAND_KEYS),
                         width,
                         width,
                         dim_constant(dims, 2),
                         dim_constant(dims, 1)};
  for (int i = 0; i < count; i++) {
    expect_element(module, node, i, TAKES_FLOAT);
    expect_rows(module, node, i, i == OPERAND_KEYS || i == OPERAND_VALUES ? keys : queries,
                widths[i]);
  }
  for (int i = count; i < node->operand_count; i++) {
    if (operand_shape(node, i).rank > 0) {
      expect_rows(module, node, i, queries, keys.dims[keys.rank - 2]);
    }
  }
}

static void infer_attention(Module *module, Node *node, Type *results) {
  check_operands(module, node);
  DimTable *dims = module->dims;
  bool is_forward = node->op == &op_attention;
  const Dim *widths[] = {operand_width(node, is_forward ? OPERAND_VALUES : OPERAND_KEYS),
                         node->op == &op_attention_key_gradient
                             ? operand_width(node, OPERAND_VALUES)
                             : dim_constant(dims, 1 + is_forward)};
  Shape like = operand_shape(node, leading_operand(node));
  for (int i = 0; i < 2; i++) {
    AttentionResult result = node->attributes->attention->results[i];
    Shape shape =
        shape_with(like, like.rank - 1, result.is_wanted ? widths[i] : dim_constant(dims, 0));
    results[i] = (Type){result.element, attention_result_order(dims, result, shape)};
  }
}

// The batch is parallel. So are the rows, except where they are summed for the keys' gradient.
static void axes_attention(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  int batch_rank = attention_shape(node).batch.rank;
  int position = result_shape(node).rank - 2;
  for (int axis = 0; axis < (leading_operand(node) == OPERAND_KEYS ? batch_rank : position + 1);
       axis++) {
    int16_t factor = rule_add(rule, FACTOR_PARALLEL);
    for (int i = 0; i < node->operand_count; i++) {
      bool has_rows = i != OPERAND_KEYS && i != OPERAND_VALUES;
      if (operand_shape(node, i).rank > 0 && (axis < batch_rank || has_rows)) {
        rule->operands[i][axis] = factor;
      }
    }
    for (int i = 0; i < 2; i++) {
      int moved = node->attributes->attention->results[i].position_axis;
      rule->results[i][axis == position ? moved : axis + (axis >= moved)] = factor;
    }
  }
}

// The reference evaluation

typedef struct Attending {
  Evaluation *evaluation;
  const Node *node;
  const Attention *attention;
  int64_t rows; // Of each batch.
  int64_t keys;
  int64_t batches;
  Scalar lines[MOST_LINES];
} Attending;

static Attending attending_new(Evaluation *evaluation, const Node *node) {
  const Tensor *queries = evaluation_operand(evaluation, node, OPERAND_QUERIES);
  const Tensor *keys = evaluation_operand(evaluation, node, OPERAND_KEYS);
  return (Attending){evaluation,
                     node,
                     node->attributes->attention,
                     .rows = tensor_span(queries, keys->rank - 2, queries->rank - 1),
                     .keys = keys->shape[keys->rank - 2],
                     .batches = tensor_span(keys, 0, keys->rank - 2)};
}

static Scalar rounded(const Attending *run, Element element, Scalar value) {
  Scalar room;
  Tensor tensor = {.element = element, .count = 1, .data = &room};
  evaluation_store(run->evaluation, &tensor, 0, value);
  return scalar_load(element, &room, 0);
}

static int64_t width_of(const Attending *run, int operand) {
  return evaluation_dim(run->evaluation, operand_width(run->node, operand));
}

// Here and below, rows and keys are counted through the whole batch.
static double element_of(const Attending *run, int operand, int64_t row, int64_t column) {
  const Tensor *tensor = evaluation_operand(run->evaluation, run->node, operand);
  Scalar value =
      evaluation_load(run->evaluation, tensor, row * tensor->shape[tensor->rank - 1] + column);
  return operand < OPERAND_STATISTICS ? rounded(run, run->attention->product, value).real
                                      : value.real;
}

static double dot_of(const Attending *run, int left, int64_t row, int right, int64_t other) {
  double sum = 0;
  for (int64_t i = 0, width = width_of(run, left); i < width; i++) {
    sum += element_of(run, left, row, i) * element_of(run, right, other, i);
  }
  return sum;
}

static Scalar line_value(const Attending *run, FormulaLine line, int64_t score) {
  if (!line.op) {
    int operand = attention_tensor_count(run->node) + line.arguments[0];
    const Tensor *term = evaluation_operand(run->evaluation, run->node, operand);
    return evaluation_load(run->evaluation, term, term->rank > 0 ? score : 0);
  }
  Scalar operands[3] = {0};
  Element element = line.element;
  for (int i = 0; i < line.op->arity; i++) {
    operands[i] = run->lines[line.arguments[i]];
    element = run->attention->lines[line.arguments[i]].element;
  }
  return rounded(run, line.element,
                 line.op == &op_cast ? scalar_cast(element, line.element, operands[0])
                                     : line.op->apply(element, operands));
}

static void run_formula(Attending *run, int64_t row, int64_t key, double score_gradient) {
  Scalar product = {.real = dot_of(run, OPERAND_QUERIES, row, OPERAND_KEYS, key)};
  run->lines[LINE_PRODUCT] = rounded(run, SNUG_F32, product);
  run->lines[LINE_SCORE_GRADIENT] = rounded(run, SNUG_F32, (Scalar){.real = score_gradient});
  for (int at = FIRST_OWN_LINE; at < run->attention->line_count; at++) {
    run->lines[at] = line_value(run, run->attention->lines[at], row * run->keys + key % run->keys);
  }
}

// A part that the formula lacks is a factor of 1.
static double part_of(const Attending *run, FormulaPart part) {
  int line = run->attention->parts[part];
  return line == NO_LINE ? 1 : run->lines[line].real;
}

// Takes a probability to its weight, and the weight's gradient to the probability's.
static double weighted(const Attending *run, double x) {
  return (part_of(run, PART_KEPT) != 0 ? x : 0) * part_of(run, PART_FACTOR);
}

static double probability_of(const Attending *run, double peak, double total) {
  double probability = exp(part_of(run, PART_SCORE) - peak) / total;
  EmptyRows rule = run->attention->empty_rows;
  return (rule == EMPTY_IS_ZERO && peak == -INFINITY) || (rule == NAN_IS_ZERO && isnan(probability))
             ? 0
             : probability;
}

static double *new_sums(const Attending *run, const Tensor *result) {
  return heap_allocate(run->evaluation->heap, result->count, sizeof(double));
}

// Adds a multiple of an operand's row to a row of a result's sums.
static void add_row(const Attending *run, const Tensor *result, double *sums, int64_t row,
                    double factor, int operand, int64_t other) {
  int64_t width = result->shape[result->rank - 1];
  for (int64_t i = 0; i < width; i++) {
    sums[row * width + i] += factor * element_of(run, operand, other, i);
  }
}

// The sums have the positions just before the width.
static void store_sums(const Attending *run, int number, Tensor *result, double *sums) {
  int permutation[MAX_RANK];
  int moved = run->attention->results[number].position_axis;
  int position = result->rank - 2;
  for (int axis = 0; axis < result->rank; axis++) {
    permutation[axis] = axis == position ? moved : axis + (axis >= moved && axis < position);
  }
  TensorWindow window = window_transposed(result, permutation);
  for (int64_t at = 0; at < result->count; at++, window_advance(&window)) {
    evaluation_store(run->evaluation, result, window.position, (Scalar){.real = sums[at]});
  }
  heap_free(sums);
}

// Gives the peak and the total.
static void find_statistics(Attending *run, int64_t row, double *statistics) {
  int64_t first = row / run->rows * run->keys;
  double peak = -INFINITY;
  double total = 0;
  for (int64_t key = first; key < first + run->keys; key++) {
    run_formula(run, row, key, 0);
    double score = part_of(run, PART_SCORE);
    if (score > peak) {
      total *= exp(peak - score);
      peak = score;
    }
    total += score == -INFINITY ? 0 : exp(score - peak);
  }
  statistics[0] = isnan(total) ? NAN : peak;
  statistics[1] = total;
}

static void add_output(Attending *run, int64_t row, Tensor *const *results, double *const *sums) {
  double statistics[2];
  find_statistics(run, row, statistics);
  for (int64_t i = 0; results[1]->count > 0 && i < 2; i++) {
    sums[1][2 * row + i] = statistics[i];
  }
  for (int64_t i = 0, key = row / run->rows * run->keys; i < run->keys; i++, key++) {
    run_formula(run, row, key, 0);
    double weight = weighted(run, probability_of(run, statistics[0], statistics[1]));
    add_row(run, results[0], sums[0], row, weight, OPERAND_VALUES, key);
  }
}

static void add_gradients(Attending *run, int64_t row, Tensor *const *results,
                          double *const *sums) {
  bool is_for_keys = run->node->op == &op_attention_key_gradient;
  double dot = is_for_keys ? element_of(run, OPERAND_DOTS, row, 0) : 0;
  for (int64_t i = 0, key = row / run->rows * run->keys; !is_for_keys && i < run->keys;
       i++, key++) {
    run_formula(run, row, key, 0);
    dot += probability_of(run, element_of(run, OPERAND_STATISTICS, row, 0),
                          element_of(run, OPERAND_STATISTICS, row, 1)) *
           weighted(run, dot_of(run, OPERAND_OUTPUT_GRADIENT, row, OPERAND_VALUES, key));
  }
  if (!is_for_keys && results[1]->count > 0) {
    sums[1][row] = dot;
  }
  for (int64_t i = 0, key = row / run->rows * run->keys; i < run->keys; i++, key++) {
    run_formula(run, row, key, 0);
    double probability = probability_of(run, element_of(run, OPERAND_STATISTICS, row, 0),
                                        element_of(run, OPERAND_STATISTICS, row, 1));
    double weight = weighted(run, probability);
    double along = dot_of(run, OPERAND_OUTPUT_GRADIENT, row, OPERAND_VALUES, key);
    run_formula(run, row, key, probability * (weighted(run, along) - dot));
    double gradient = part_of(run, PART_PRODUCT_GRADIENT);
    if (is_for_keys) {
      add_row(run, results[0], sums[0], key, gradient, OPERAND_QUERIES, row);
      add_row(run, results[1], sums[1], key, weight, OPERAND_OUTPUT_GRADIENT, row);
    } else {
      add_row(run, results[0], sums[0], row, gradient, OPERAND_KEYS, key);
    }
  }
}

static void evaluate_attention(Evaluation *evaluation, const Node *node) {
  Attending run = attending_new(evaluation, node);
  Tensor *results[] = {evaluation_result(evaluation, node, 0),
                       evaluation_result(evaluation, node, 1)};
  double *sums[] = {new_sums(&run, results[0]), new_sums(&run, results[1])};
  for (int64_t row = 0; row < run.batches * run.rows; row++) {
    (node->op == &op_attention ? add_output : add_gradients)(&run, row, results, sums);
  }
  for (int i = 0; i < 2; i++) {
    store_sums(&run, i, results[i], sums[i]);
  }
}

#define ATTENTION_OP(name_)                                                                        \
  const Op op_##name_ = {.name = #name_,                                                           \
                         .class = CLASS_ATTENTION,                                                 \
                         .infer = infer_attention,                                                 \
                         .axes = axes_attention,                                                   \
                         .evaluate = evaluate_attention}

ATTENTION_OP(attention);
ATTENTION_OP(attention_query_gradient);
ATTENTION_OP(attention_key_gradient);
