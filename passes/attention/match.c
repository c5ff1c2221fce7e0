// Recognises the formula of attention, and that of its gradient, one symbolic element at a time:
//
//   p  = exp(score - peak) / total       score is any function of q . k
//   y  = the sum of f(p) * v             f is linear: it multiplies, divides and selects
//   dp = f(g . v)
//   ds = d(p * (dp - the sum of dp * p)) d is linear too, may add, and may depend on q . k
//   dq = the sum of ds * k,   dk = the sum of ds * q,   dv = the sum of f(p) * g
//
// Casts among floats do not count. `d` is taken as it is written, so it need not be checked against
// the score. But `f` must be the same everywhere, since a formula has only one factor.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/attention/attention.h"

enum { MOST_SCALINGS = 12 };
enum { ROLE_KEY = MAX_RANK, ROLE_KEY_WIDTH, ROLE_VALUE_WIDTH }; // After the batch and the rows.

static Point operand_of(const Match *match, Point point, const Op *op, int operand) {
  Module *module = match->uses->module;
  return point_operand(module, point_unrounded(module, point), op, operand);
}

static Point term_of(const Match *match, Point point, Combiner combiner) {
  return point_term(match->uses->module, point, combiner, match->axes.second);
}

static bool agree(const Match *match, Point a, Point b) {
  return points_agree(match->uses->module, a, b);
}

static bool is_number(const Match *match, Point point, double number) {
  return point_number(point_unrounded(match->uses->module, point)) == number;
}

static Dependence dependence_of(const Match *match, Point point) {
  return point.value ? match->uses->dependences[point.value->id] : ON_NEITHER;
}

// Gives a point of the match its value, or else checks that it has that one.
static bool settle(const Match *match, Point *known, Point point) {
  if (!known->value) {
    *known = point;
  }
  return agree(match, *known, point);
}

// Linear steps

// Whether the point is linear in this operand, and how.
static bool find_scaling(const Match *match, Point point, int operand, Scaling *scaling) {
  const Node *node = point.value ? point.value->node : NULL;
  if (!node || operand >= node->operand_count) {
    return false;
  }
  const Op *op = node->op;
  bool is_linear = op == &op_multiply || (op == &op_divide && operand == 0) ||
                   (op == &op_where && operand > 0 &&
                    is_number(match, operand_of(match, point, op, 3 - operand), 0));
  if (is_linear) {
    *scaling =
        (Scaling){op, operand, .other = operand_of(match, point, op, op != &op_where && !operand)};
  }
  return is_linear;
}

// Takes off up to `most` steps that are linear in what depends on the peak.
static Point without_scalings(const Match *match, Point point, Scalings *scalings, int most) {
  Context *context = match->uses->module->context;
  point = point_unrounded(match->uses->module, point);
  if (most == 0 || dependence_of(match, point) != ON_PEAK) {
    return point;
  }
  const Op *op = point.value->node->op;
  Scaling step = {.op = op};
  bool is_step = op == &op_negative || op == &op_add || op == &op_subtract;
  for (int operand = 0; !is_step && operand < 3; operand++) {
    is_step =
        find_scaling(match, point, operand, &step) && dependence_of(match, step.other) != ON_PEAK;
  }
  if (!is_step) {
    return point;
  }
  int at = scalings->count;
  PUSH(context, *scalings, step);
  Point core =
      without_scalings(match, operand_of(match, point, op, step.operand), scalings, most - 1);
  if ((op == &op_add || op == &op_subtract) &&
      !agree(match, core,
             without_scalings(match, operand_of(match, point, op, 1), &scalings->items[at].addend,
                              most - 1))) {
    scalings->count = at;
    return point;
  }
  return core;
}

// The same for steps that lead down to a contraction with the axes of the scores.
static Point product_under_scalings(const Match *match, Point point, Scalings *scalings) {
  point = point_unrounded(match->uses->module, point);
  if (point_first_operand(match->uses->module, point, match->axes) >= 0) {
    return point;
  }
  for (int operand = 0; operand < 3 && scalings->count < MOST_SCALINGS; operand++) {
    Scaling scaling;
    if (find_scaling(match, point, operand, &scaling)) {
      PUSH(match->uses->module->context, *scalings, scaling);
      Point product =
          product_under_scalings(match, operand_of(match, point, scaling.op, operand), scalings);
      if (product.value) {
        return product;
      }
      scalings->count--;
    }
  }
  return (Point){0};
}

static int count_alike(const Match *match, Scalings scalings, Scaling model) {
  int count = 0;
  FOR_EACH (scaling, scalings) {
    count += scaling.op == model.op && agree(match, scaling.other, model.other) &&
             (scaling.op == &op_multiply || scaling.operand == model.operand);
  }
  return count;
}

// Gives the match its factors, or else checks that it has these, in any order.
static bool settle_factors(Match *match, Scalings factors) {
  match->factors = match->has_factors ? match->factors : factors;
  match->has_factors = true;
  bool are_same = factors.count == match->factors.count;
  FOR_EACH (factor, factors) {
    are_same &= factor.other.value && dependence_of(match, factor.other) == ON_NEITHER &&
                count_alike(match, factors, factor) == count_alike(match, match->factors, factor);
  }
  return are_same;
}

// The softmax

static bool is_peak(const Match *match, Point point, Point score) {
  return agree(match, term_of(match, point, COMBINE_MAX), score);
}

// What stands for x in where(peak == -inf, number, x). Any other point is returned as it is.
static Point without_guard(const Match *match, Point point, Point score, double number,
                           bool *is_guarded) {
  Point test = operand_of(match, point, &op_where, 0);
  *is_guarded = false;
  for (int i = 0; i < 2; i++) {
    *is_guarded |= is_peak(match, operand_of(match, test, &op_equal, i), score) &&
                   is_number(match, operand_of(match, test, &op_equal, !i), -INFINITY) &&
                   is_number(match, operand_of(match, point, &op_where, 1), number);
  }
  return *is_guarded ? operand_of(match, point, &op_where, 2) : point;
}

// Whether the two are score - peak and the sum of its exp, which then divides that.
static bool match_shifted(Match *match, Point shifted, Point total) {
  Point score = operand_of(match, shifted, &op_subtract, 0);
  bool is_guarded[2];
  Point peak =
      without_guard(match, operand_of(match, shifted, &op_subtract, 1), score, 0, &is_guarded[0]);
  total = without_guard(match, total, score, 1, &is_guarded[1]);
  Point weight = term_of(match, total, COMBINE_SUM);
  if (!is_peak(match, peak, score) ||
      !agree(match, operand_of(match, weight, &op_exp, 0), shifted)) {
    return false;
  }
  match->score = score;
  match->empty_rows = is_guarded[0] && is_guarded[1] ? EMPTY_IS_ZERO : EMPTY_IS_NAN;
  return true;
}

static bool match_weight(Match *match, Point weight, Point total) {
  return match_shifted(match, operand_of(match, weight, &op_exp, 0), total);
}

// What the point divides this operand by, in either of two ways.
static Point divisor_of(const Match *match, Point point, int operand) {
  Point inverse = operand_of(match, point, &op_multiply, !operand);
  if (is_number(match, operand_of(match, inverse, &op_divide, 0), 1)) {
    return operand_of(match, inverse, &op_divide, 1);
  }
  return operand == 0 ? operand_of(match, point, &op_divide, 1) : (Point){0};
}

static bool match_quotient(Match *match, Point point) {
  point = point_unrounded(match->uses->module, point);
  for (int i = 0; i < 2; i++) {
    Point total = divisor_of(match, point, i);
    if (total.value &&
        match_weight(match, operand_of(match, point, point.value->node->op, i), total)) {
      return true;
    }
  }
  Point logarithm = operand_of(match, point, &op_exp, 0);
  Point score = operand_of(match, logarithm, &op_subtract, 0);
  Point shift = operand_of(match, logarithm, &op_subtract, 1);
  if (match_shifted(match, score, operand_of(match, shift, &op_log, 0))) { // From `log_softmax`.
    return true;
  }
  match->score = score;
  match->empty_rows = EMPTY_IS_NAN;
  return agree(match, term_of(match, shift, COMBINE_LOG_SUM_EXP), score);
}

// PyTorch's exporter guards against empty rows by where(isnan(p), 0, p).
static bool match_probability(Match *match, Point point) {
  if (match->probability.value) {
    return agree(match, match->probability, point);
  }
  Point test = operand_of(match, point, &op_where, 0);
  Point raw = operand_of(match, point, &op_where, 2);
  bool is_cleaned = agree(match, operand_of(match, test, &op_not_equal, 0), raw) &&
                    agree(match, operand_of(match, test, &op_not_equal, 1), raw) &&
                    is_number(match, operand_of(match, point, &op_where, 1), 0);
  if (!match_quotient(match, is_cleaned ? raw : point)) {
    return false;
  }
  match->empty_rows = is_cleaned ? NAN_IS_ZERO : match->empty_rows;
  match->probability = point;
  return true;
}

// Products

static MatrixAxes axes_with(const Match *match, bool has_keys, AxisGroup width) {
  return (MatrixAxes){match->axes.batch, has_keys ? match->axes.second : match->axes.first, width};
}

// Settles one of the four tensors as an operand of a contraction.
static bool settle_tensor(Match *match, int tensor, const Node *product, int operand,
                          bool sums_width) {
  Module *module = match->uses->module;
  bool is_scored = tensor == OPERAND_QUERIES || tensor == OPERAND_KEYS;
  AxisGroup *width = is_scored ? &match->key_width : &match->value_width;
  if (width->shape.rank == 0) {
    ContractShape shape = contract_shape(product);
    const Dim *count = shape_count(
        module->dims, sums_width ? shape.depth : (operand == 0 ? shape.rows : shape.columns));
    *width = axis_group_new(module->dims, shape_new(module->dims, &count, 1),
                            is_scored ? ROLE_KEY_WIDTH : ROLE_VALUE_WIDTH);
  }
  MatrixAxes axes = axes_with(match, tensor == OPERAND_KEYS || tensor == OPERAND_VALUES, *width);
  Point point = point_of_factor(module, product, operand, axes, !sums_width);
  return dependence_of(match, point) == ON_NEITHER && settle(match, &match->tensors[tensor], point);
}

// Settles the two tensors of which the point is the product.
static bool settle_pair(Match *match, Point product, int of_rows, int of_keys) {
  int first = point_first_operand(match->uses->module, product, match->axes);
  return first >= 0 && settle_tensor(match, of_rows, product.value->node, first, true) &&
         settle_tensor(match, of_keys, product.value->node, !first, true);
}

// Whether the point is made from the product of its own query and key by maps alone.
static bool is_map_of_product(Match *match, const Value *products, Point point, Map *seen) {
  if (dependence_of(match, point) == ON_NEITHER) {
    return true;
  }
  if (point.value == products) {
    return settle(match, &match->product, point);
  }
  Module *module = match->uses->module;
  const Shape *index = map_get(seen, point.value);
  if (index) {
    return shape_equal(*index, point.index);
  }
  map_put(module->context, seen, point.value, COPY_ARRAY(module->context, Shape, &point.index, 1));
  const Node *node = point.value->node;
  bool is = node->op->class == CLASS_ELEMENTWISE;
  for (int i = 0; is && i < node->operand_count; i++) {
    is = is_map_of_product(match, products, point_operand(module, point, node->op, i), seen);
  }
  return is;
}

static bool are_maps_of_product(Match *match, const Value *products, Scalings scalings, Map *seen) {
  bool are = true;
  FOR_EACH (scaling, scalings) {
    are &= is_map_of_product(match, products, scaling.other, seen) &&
           are_maps_of_product(match, products, scaling.addend, seen);
  }
  return are;
}

static bool match_scores(Match *match, const Value *products) {
  Map seen = {0};
  return is_map_of_product(match, products, match->score, &seen) &&
         are_maps_of_product(match, products, match->derivative, &seen) &&
         settle_pair(match, match->product, OPERAND_QUERIES, OPERAND_KEYS);
}

// The gradient

// What the point multiplies by `factor`.
static Point cofactor_of(const Match *match, Point point, Point factor) {
  for (int i = 0; i < 2; i++) {
    if (agree(match, operand_of(match, point, &op_multiply, i), factor)) {
      return operand_of(match, point, &op_multiply, !i);
    }
  }
  return (Point){0};
}

// The dp of p * (dp - dot), or of p * dp - p * dot, as the gradient of `log_softmax` has it.
static Point probability_gradient(const Match *match, Point point, Point probability) {
  Point difference = cofactor_of(match, point, probability);
  Point sides[2];
  for (int i = 0; i < 2; i++) {
    sides[i] = difference.value
                   ? operand_of(match, difference, &op_subtract, i)
                   : cofactor_of(match, operand_of(match, point, &op_subtract, i), probability);
  }
  Point along = cofactor_of(match, term_of(match, sides[1], COMBINE_SUM), probability);
  return agree(match, along, sides[0]) ? sides[0] : (Point){0};
}

static bool match_score_gradient(Match *match, Point point) {
  Point minuend = operand_of(match, point, &op_subtract, 0);
  for (int i = 0; i < 2; i++) {
    Point probability = operand_of(match, minuend.value ? minuend : point, &op_multiply, i);
    Point along = probability_gradient(match, point, probability);
    if (along.value) {
      Scalings factors = {0};
      Point product = product_under_scalings(match, along, &factors);
      return match_probability(match, probability) && settle_factors(match, factors) &&
             settle_pair(match, product, OPERAND_OUTPUT_GRADIENT, OPERAND_VALUES);
    }
  }
  return false;
}

// Outlets

static int scored_operand(const Uses *uses, const Node *sum) {
  return uses->dependences[sum->inputs[0]->id] == ON_NEITHER;
}

// The formula may divide by the total after the sum. Without keys that gives NaN, not 0.
static bool match_late_division(Match *match, const Readers *readers, Point weight,
                                MatrixAxes axes) {
  const Node *sum = readers->sums.items[0];
  Shape index = product_index(match->uses->module, sum, scored_operand(match->uses, sum), axes);
  Point quotient = {readers->division->results[0], index, NULL};
  return readers->sums.count == 1 && match->uses->counts[sum->results[0]->id] == 1 &&
         match_weight(match, weight, divisor_of(match, quotient, 0)) &&
         (match->empty_rows == EMPTY_IS_ZERO || match->axes.second.shape.dims[0]->low > 0);
}

static bool match_outlet(Match *match, const Readers *readers, const Node *sum, bool sums_rows) {
  static const int tensors[] = {[OUTLET_OUTPUT] = OPERAND_VALUES,
                                [OUTLET_QUERY_GRADIENT] = OPERAND_KEYS,
                                [OUTLET_KEY_GRADIENT] = OPERAND_QUERIES,
                                [OUTLET_VALUE_GRADIENT] = OPERAND_OUTPUT_GRADIENT};
  int operand = scored_operand(match->uses, sum);
  Point point = point_of_factor(match->uses->module, sum, operand, match->axes, sums_rows);
  Scalings scalings = {0};
  Point core = without_scalings(match, point, &scalings, MOST_SCALINGS);
  bool is_weight = readers->division || match_probability(match, core);
  if (!point.value || !(is_weight ? settle_factors(match, scalings)
                                  : match_score_gradient(match, core) &&
                                        settle(match, &match->product_gradient, point))) {
    return false;
  }
  match->derivative = is_weight ? match->derivative : scalings;
  OutletKind kind = is_weight ? (sums_rows ? OUTLET_VALUE_GRADIENT : OUTLET_OUTPUT)
                              : (sums_rows ? OUTLET_KEY_GRADIENT : OUTLET_QUERY_GRADIENT);
  if (match->outlets[kind].sum || !settle_tensor(match, tensors[kind], sum, !operand, false)) {
    return false;
  }
  MatrixAxes axes = axes_with(match, sums_rows, is_weight ? match->value_width : match->key_width);
  match->outlets[kind] = (Outlet){sum, operand, axes, .last = readers->division};
  return !readers->division || match_late_division(match, readers, core, axes);
}

// The axes of the scores, if the sum runs over the keys. There is at least one axis of rows.
static bool find_axes(Match *match, const Node *sum) {
  DimTable *dims = match->uses->module->dims;
  ContractShape shape = contract_shape(sum);
  Shape rows = scored_operand(match->uses, sum) == 0 ? shape.rows : shape.columns;
  rows = rows.rank > 0 ? rows : shape_with_rank(dims, rows, 1);
  const Dim *keys = shape_count(dims, shape.depth);
  match->axes = (MatrixAxes){axis_group_new(dims, shape.batch, 0),
                             axis_group_new(dims, rows, shape.batch.rank),
                             axis_group_new(dims, shape_new(dims, &keys, 1), ROLE_KEY)};
  return shape.batch.rank + rows.rank < MAX_RANK;
}

// Where queries and keys are equally many, only a trial tells which of them a sum runs over.
static bool match_outlets(Match *match, const Readers *readers, const Node *first) {
  if (!find_axes(match, first) || !match_outlet(match, readers, first, false)) {
    return false;
  }
  FOR_EACH (sum, readers->sums) {
    Match trial = *match;
    if (sum != first && match_outlet(&trial, readers, sum, true)) {
      *match = trial;
    } else if (sum != first && !match_outlet(match, readers, sum, false)) {
      return false;
    }
  }
  return true;
}

Match *match_find(const Uses *uses, const Readers *readers) {
  FOR_EACH (first, readers->sums) {
    Match match = {.uses = uses, .divides_late = readers->division != NULL};
    if (match_outlets(&match, readers, first) && match_scores(&match, readers->products)) {
      return COPY_ARRAY(uses->module->context, Match, &match, 1);
    }
  }
  return NULL;
}

bool match_has_gradient(const Match *match) {
  return match->tensors[OPERAND_OUTPUT_GRADIENT].value != NULL;
}
