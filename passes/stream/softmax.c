// Finds a softmax, and the sums that it weights, from the formula.
//
// A walk forward from a maximum gives each value that depends on it a role. The one fact that
// counts is that exp(score - peak) changes by a factor for each row when the peak does. So does all
// that is linear in those weights, and so do the sums of that over the keys. It does not matter
// which function wrote the formula, nor whether it divides before the sum or after.
#include "passes/stream/softmax.h"

#include <math.h>
#include <string.h>

#include "passes/analysis/inspect.h"

enum { REACH = 1024 }; // The most nodes from a peak to a sum. It keeps the pass near-linear.

typedef enum RoleKind {
  ROLE_NONE,  // It does not depend on the peak.
  ROLE_OTHER, // It does, in a way that needs the final peak.

  // One number for each row.
  ROLE_PEAK,
  ROLE_IS_EMPTY, // peak == -inf
  ROLE_TOTAL,
  ROLE_INVERSE_TOTAL,
  ROLE_LOG_TOTAL,

  // One for each key as well.
  ROLE_SHIFTED,     // score - peak
  ROLE_LOG_SOFTMAX, // score - peak - log(total)
  ROLE_IS_NAN,      // Of what is normalised.
  ROLE_WEIGHT,      // exp(score - peak)
  ROLE_TERM,        // Linear in the weight.
  ROLE_NORMALISED,  // Linear in weight / total.
  ROLE_CLEANED,     // The same with 0 for NaN, as PyTorch's exporter guards against empty rows.
} RoleKind;

typedef struct Role {
  RoleKind kind;
  ScoreAxes axes;
} Role;

typedef struct SoftmaxSearch {
  Softmax softmax;
  const Value *scores;
  Map roles; // From each value that depends on the peak.
} SoftmaxSearch;

static Role role_of(const SoftmaxSearch *search, const Value *value) {
  const Role *role = map_get(&search->roles, value);
  return role ? *role : (Role){.kind = ROLE_NONE};
}

static bool is_linear(RoleKind kind) {
  return kind >= ROLE_WEIGHT;
}

static RoleKind scaled(RoleKind kind) {
  return kind == ROLE_WEIGHT ? ROLE_TERM : (is_linear(kind) ? kind : ROLE_OTHER);
}

static RoleKind normalised(RoleKind kind) {
  return kind == ROLE_WEIGHT || kind == ROLE_TERM ? ROLE_NORMALISED : ROLE_OTHER;
}

static bool is_literal(const Value *value, double number) {
  return value_is_literal(value) && snug_element_is_float(value->type.element) &&
         scalar_load(value->type.element, value->node->attributes->data, 0).real == number;
}

// A guard for empty rows changes no other row. And in an empty row every term is still 0 or NaN,
// whichever tile it is in.
static RoleKind chosen_kind(const Node *node, const RoleKind *kinds) {
  if (kinds[0] == ROLE_IS_EMPTY && kinds[2] < ROLE_SHIFTED) {
    return value_is_literal(node->inputs[1]) && kinds[2] != ROLE_NONE ? kinds[2] : ROLE_OTHER;
  }
  if (kinds[0] == ROLE_IS_NAN) {
    const Node *test = node->inputs[0]->node;
    bool cleans = test->op == &op_not_equal && test->inputs[0] == node->inputs[2];
    return cleans && is_literal(node->inputs[1], 0) ? ROLE_CLEANED : ROLE_OTHER;
  }
  if ((kinds[0] == ROLE_IS_EMPTY || kinds[0] == ROLE_NONE) && is_literal(node->inputs[1], 0)) {
    return scaled(kinds[2]);
  }
  return kinds[0] == ROLE_NONE && is_literal(node->inputs[2], 0) ? scaled(kinds[1]) : ROLE_OTHER;
}

static RoleKind product_kind(RoleKind a, RoleKind b) {
  RoleKind low = a < b ? a : b;
  RoleKind high = a < b ? b : a;
  return low == ROLE_NONE ? scaled(high)
                          : (low == ROLE_INVERSE_TOTAL ? normalised(high) : ROLE_OTHER);
}

static RoleKind quotient_kind(const Node *node, RoleKind a, RoleKind b) {
  if (b != ROLE_TOTAL) {
    return b == ROLE_NONE ? scaled(a) : ROLE_OTHER;
  }
  return is_literal(node->inputs[0], 1) ? ROLE_INVERSE_TOTAL : normalised(a);
}

static bool has_same_key(Context *context, const Node *a, const Node *b) {
  Text first = text_new(context);
  Text second = text_new(context);
  node_append_key(&first, a);
  node_append_key(&second, b);
  return first.length == second.length && memcmp(first.bytes, second.bytes, first.length) == 0;
}

// Tiling gives each reader of a whole value a slice of its own.
static bool is_scores(const SoftmaxSearch *search, const Value *value) {
  const Value *scores = search->scores;
  while (value != scores && value_is(value, &op_slice) && value_is(scores, &op_slice) &&
         has_same_key(search->softmax.info->context, value->node, scores->node)) {
    value = value->node->inputs[0];
    scores = scores->node->inputs[0];
  }
  return value == scores;
}

static RoleKind difference_kind(const SoftmaxSearch *search, const Node *node, RoleKind a,
                                RoleKind b) {
  if (b == ROLE_PEAK && is_scores(search, node->inputs[0])) {
    return ROLE_SHIFTED;
  }
  return a == ROLE_SHIFTED && b == ROLE_LOG_TOTAL ? ROLE_LOG_SOFTMAX : ROLE_OTHER;
}

static RoleKind unary_kind(const Node *node, RoleKind kind) {
  const Op *op = node->op;
  if (op == &op_exp) {
    return kind == ROLE_SHIFTED ? ROLE_WEIGHT
                                : (kind == ROLE_LOG_SOFTMAX ? ROLE_NORMALISED : ROLE_OTHER);
  }
  if (op == &op_log) {
    return kind == ROLE_TOTAL ? ROLE_LOG_TOTAL : ROLE_OTHER;
  }
  if (op == &op_cast) {
    // The total of rounded weights is as good as any. A rounded peak would not cancel.
    bool is_float = snug_element_is_float(node->results[0]->type.element);
    return is_float && is_linear(kind) ? kind : ROLE_OTHER;
  }
  bool only_moves = op == &op_broadcast || op == &op_transpose || op == &op_copy ||
                    op == &op_pack || op == &op_require || op == &op_reshape;
  return only_moves ? kind : (op == &op_negative ? scaled(kind) : ROLE_OTHER);
}

static RoleKind kind_of(const SoftmaxSearch *search, const Node *node) {
  RoleKind kinds[3] = {ROLE_NONE};
  for (int i = 0; i < node->operand_count && i < COUNT_OF(kinds); i++) {
    kinds[i] = role_of(search, node->inputs[i]).kind;
  }
  const Op *op = node->op;
  if (op == &op_where) {
    return chosen_kind(node, kinds);
  }
  if (op == &op_multiply || op == &op_divide) {
    return op == &op_divide ? quotient_kind(node, kinds[0], kinds[1])
                            : product_kind(kinds[0], kinds[1]);
  }
  if (op == &op_subtract) {
    return difference_kind(search, node, kinds[0], kinds[1]);
  }
  if (op == &op_not_equal) {
    bool tests = kinds[0] == ROLE_NORMALISED && node->inputs[0] == node->inputs[1];
    return tests ? ROLE_IS_NAN : ROLE_OTHER;
  }
  if (op == &op_equal) {
    int peak = kinds[1] == ROLE_PEAK;
    bool tests = kinds[peak] == ROLE_PEAK && is_literal(node->inputs[!peak], -INFINITY);
    return tests ? ROLE_IS_EMPTY : ROLE_OTHER;
  }
  return node->operand_count == 1 && node->block_count == 0 ? unary_kind(node, kinds[0])
                                                            : ROLE_OTHER;
}

// All but the key axis count the rows, in their order.
static ScoreAxes plain_axes(Shape shape, int key) {
  ScoreAxes axes = {.key = key};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axis != key && !dim_is(shape.dims[axis], 1)) {
      axes.rows[axes.row_rank++] = axis;
    }
  }
  return axes;
}

static bool has_same_rows(ScoreAxes a, ScoreAxes b) {
  return a.row_rank == b.row_rank && memcmp(a.rows, b.rows, sizeof a.rows) == 0;
}

static int result_axis(const AxisRule *rule, const Node *node, int operand, int axis) {
  int factor = axis == NO_AXIS ? NO_FACTOR : rule->operands[operand][axis];
  return factor == NO_FACTOR
             ? NO_AXIS
             : factor_axis(rule->results[0], node->results[0]->type.shape.rank, factor);
}

// Takes the scores' axes from an operand to the result, and returns false if a row is lost. A
// reshape may regroup the rows, as it does the heads that share their keys.
static bool follow_axes(const SoftmaxSearch *search, const Node *node, int operand,
                        ScoreAxes *axes) {
  const AxisRule *rule = info_rule(search->softmax.info, node);
  ScoreAxes from = *axes;
  axes->key = result_axis(rule, node, operand, from.key);
  if (node_regroups(node)) {
    Shape before = node->inputs[0]->type.shape;
    Shape after = node->results[0]->type.shape;
    *axes = plain_axes(after, axes->key);
    return has_same_rows(from, plain_axes(before, from.key)) &&
           (from.key == NO_AXIS ||
            (axes->key != NO_AXIS && after.dims[axes->key] == before.dims[from.key]));
  }
  bool has_rows = true;
  for (int i = 0; i < from.row_rank; i++) {
    axes->rows[i] = result_axis(rule, node, operand, from.rows[i]);
    has_rows &= axes->rows[i] != NO_AXIS;
  }
  return has_rows;
}

static ScoreAxes own_axes(const SoftmaxSearch *search) {
  return plain_axes(search->scores->type.shape, search->softmax.key_axis);
}

// A product whose kernel takes its depth in groups is tiled in whole groups. But partial sums of
// 16-bit floats would each be rounded.
static bool adds_up(const Node *node) {
  bool is_sum = node->op == &op_contract ||
                (node->op == &op_reduce && node->attributes->combiner == COMBINE_SUM);
  return is_sum && !snug_element_is_half(node->results[0]->type.element);
}

// Takes the node as a weighted sum if it is one, and gives the role of its result.
static Role take_sum(SoftmaxSearch *search, const Node *node) {
  Softmax *softmax = &search->softmax;
  int operand = !is_linear(role_of(search, node->inputs[0]).kind) && node->operand_count > 1;
  Role terms = role_of(search, node->inputs[operand]);
  Role sum = {ROLE_OTHER, terms.axes};
  if (!is_linear(terms.kind) ||
      (node->operand_count > 1 && role_of(search, node->inputs[!operand]).kind != ROLE_NONE) ||
      !follow_axes(search, node, operand, &sum.axes) || sum.axes.key != NO_AXIS) {
    return sum;
  }
  const AxisRule *rule = info_rule(softmax->info, node);
  TiledNode tiled = {node, rule, rule->operands[operand][terms.axes.key], .escapes = {false}};
  PUSH(softmax->info->context, softmax->sums,
       (WeightedSum){tiled, sum.axes, terms.kind >= ROLE_NORMALISED, terms.kind == ROLE_CLEANED});
  if (!softmax->total && node->op == &op_reduce && terms.kind == ROLE_WEIGHT &&
      has_same_rows(terms.axes, plain_axes(node->inputs[0]->type.shape, terms.axes.key))) {
    softmax->total = node;
    sum.kind = ROLE_TOTAL;
  }
  return sum;
}

// The operands have to agree on the axes. They do not if a peak is subtracted along the wrong one.
static Role follow_node(const SoftmaxSearch *search, const Node *node) {
  Role role = {.kind = kind_of(search, node)};
  bool is_first = true;
  for (int i = 0; role.kind != ROLE_OTHER && i < node->operand_count; i++) {
    Role operand = role_of(search, node->inputs[i]);
    if (operand.kind == ROLE_NONE && role.kind != ROLE_SHIFTED) {
      continue;
    }
    ScoreAxes axes = operand.kind == ROLE_NONE ? own_axes(search) : operand.axes;
    bool agrees =
        follow_axes(search, node, i, &axes) && (is_first || has_same_rows(axes, role.axes));
    role.kind = agrees ? role.kind : ROLE_OTHER;
    role.axes = is_first || axes.key != NO_AXIS ? axes : role.axes;
    is_first = false;
  }
  return role;
}

static void set_role(SoftmaxSearch *search, const Value *value, Role role) {
  Context *context = search->softmax.info->context;
  map_put(context, &search->roles, value, COPY_ARRAY(context, Role, &role, 1));
}

// Returns false if a second pass could not take the node's operands in tiles.
static bool visit(SoftmaxSearch *search, const Node *node) {
  bool depends = false;
  bool reads_weights = false;
  for (int i = 0; i < node->input_count; i++) {
    RoleKind kind = role_of(search, node->inputs[i]).kind;
    depends |= kind != ROLE_NONE;
    reads_weights |= kind >= ROLE_SHIFTED;
  }
  if (!depends) {
    return true;
  }
  int sum_count = search->softmax.sums.count;
  Role role = adds_up(node) ? take_sum(search, node) : follow_node(search, node);
  for (int i = 0; i < node->result_count; i++) {
    set_role(search, node->results[i], role);
  }
  if (role.kind >= ROLE_SHIFTED && !search->softmax.stored &&
      search->softmax.info->is_stored[node->results[0]->id]) {
    search->softmax.stored = node->results[0];
  }
  bool is_other = role.kind == ROLE_OTHER && sum_count == search->softmax.sums.count;
  search->softmax.is_read_again |= is_other && reads_weights;
  search->softmax.is_reduced_again |=
      is_other && node->op == &op_reduce &&
      node->attributes->axes == search->softmax.peak->attributes->axes &&
      shape_equal(node->inputs[0]->type.shape, search->scores->type.shape);
  return !(reads_weights && node->block_count > 0);
}

Softmax *softmax_find(const StreamInfo *info, const Node *node) {
  const Attributes *with = node->attributes;
  if (node->op != &op_reduce || __builtin_popcount(with->axes) != 1 ||
      (with->combiner != COMBINE_MAX && with->combiner != COMBINE_LOG_SUM_EXP) ||
      !snug_element_is_float(node->results[0]->type.element)) {
    return NULL;
  }
  SoftmaxSearch search = {{info, node, .key_axis = __builtin_ctz(with->axes)},
                          .scores = node->inputs[0]};
  Role peak = {ROLE_PEAK, own_axes(&search)};
  Shape shape = search.scores->type.shape;
  bool is_sound = shape.dims[search.softmax.key_axis]->high > 1 && shape_bound(shape) > 0 &&
                  follow_axes(&search, node, 0, &peak.axes);
  set_role(&search, node->results[0], peak);
  const Block *block = node->results[0]->block;
  int start = info->position[node->id];
  for (int at = start + 1; is_sound && at < block->nodes.count && at < start + REACH; at++) {
    is_sound = visit(&search, block->nodes.items[at]);
  }
  FOR_EACH (result, block->results) {
    is_sound &= role_of(&search, result).kind < ROLE_SHIFTED;
  }
  search.softmax.roles = search.roles;
  if (search.scores->node && search.scores->block == block && info->is_stored[search.scores->id]) {
    search.softmax.stored = search.scores;
  }
  is_sound &= search.softmax.stored && search.softmax.sums.count > (search.softmax.total != NULL);
  return is_sound ? COPY_ARRAY(info->context, Softmax, &search.softmax, 1) : NULL;
}
