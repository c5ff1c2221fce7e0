// Makes one product of siblings: those that multiply one value by different weights, as queries,
// keys and values do. On a GPU that is one launch, and a larger one.
//
// Constant weights are concatenated along their columns, which `hoist` does at compile time. One
// that is also read in any other way, by any entry, stays apart: it would be stored twice. Adjacent
// slices of one tensor need no copy. Other weights that train, and inputs, are copied side by side
// in each call where that pays (copies.c).
//
// Each reader takes a slice of the result. A bias, a rounding or a transpose that follows every
// sibling moves before the slices, where it can be part of the product.
//
// The words here are for weights on the right. With those on the left, columns are rows.
#include <inttypes.h>
#include <string.h>

#include "ir/rewrite.h"
#include "passes/analysis/adjacent.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

enum {
  COLUMN_UNIT = 8,   // Every slice starts on 16 bytes, which tensor cores need.
  BUDGET_SHARE = 32, // Slices can be neither streamed nor offloaded apart.
};

typedef struct Family {
  const Node *first; // In the function.
  Values products;   // In the order of their columns, as are their weights.
  Values weights;
  const char *signature; // Only for constants. The same in each entry that joins the same ones.
  bool is_copied;
} Family;

// What is known of one function. The arrays are by the value's id.
typedef struct Kinship {
  Compilation *compilation;
  Side side;
  const bool *is_constant;
  const int *use_counts;
  const Node **last_user;
  bool *is_kept; // The backward pass reads it, or a view of it.
  Map loops;     // From a body to its loop.
  Family **families;
  Value **slices; // What replaces an old value.
  Value **copies; // The same elements in a copy, for products to read.
  Map *readings;  // From a weight to the signature of its family, or to "" if it must stay apart.
} Kinship;

static SlicedPart sliced_columns(const Kinship *kinship, const Value *weight) {
  return value_as_sliced_part(weight, side_axis(kinship->side, weight));
}

// The global that is the whole of the operand, or null.
static const Global *global_of(const Value *operand) {
  const Value *value = value_before_rearranging(operand);
  return value_is(value, &op_global) ? value->node->attributes->global : NULL;
}

static bool needs_copy(const Kinship *kinship, const Value *weight) {
  return kinship->compilation->may_spend_memory && !kinship->is_constant[weight->id] &&
         value_is_at_hand(weight);
}

// A result of the block would have to be copied out of its slice. A convolution has a kernel that
// takes any epilogue. Values on the left of one global are its data, whose biases cannot be joined.
static bool may_join(const Kinship *kinship, const Node *node) {
  if (node->op != &op_contract || node->attributes->kernel || node->attributes->batch_rank > 0) {
    return false;
  }
  const Value *product = node->results[0];
  const Value *weight = node->inputs[kinship->side];
  const Value *shared = node->inputs[!kinship->side];
  bool is_left = kinship->side == SIDE_LEFT;
  Shape columns = is_left ? contract_shape(node).rows : contract_shape(node).columns;
  if (columns.rank != 1 || shape_bound(columns) % COLUMN_UNIT != 0 ||
      (is_left && global_of(shared))) {
    return false;
  }
  bool has_weight = sliced_columns(kinship, weight).slice ||
                    (kinship->is_constant[weight->id] && global_of(weight)) ||
                    (needs_copy(kinship, weight) && shape_is_constant(columns));
  return has_weight && snug_element_is_float(product->type.element) &&
         !kinship->is_constant[product->id] && kinship->last_user[product->id] &&
         !value_has_windows(shared);
}

static void insert_by_start(Context *context, const Kinship *kinship, Family *family,
                            const Node *node) {
  Value *weight = node->inputs[kinship->side];
  PUSH(context, family->products, node->results[0]);
  PUSH(context, family->weights, weight);
  int64_t start = sliced_columns(kinship, weight).start;
  int at = family->products.count - 1;
  for (; at > 0 && sliced_columns(kinship, family->weights.items[at - 1]).start > start; at--) {
    family->products.items[at] = family->products.items[at - 1];
    family->weights.items[at] = family->weights.items[at - 1];
  }
  family->products.items[at] = node->results[0];
  family->weights.items[at] = weight;
}

static void add_to_family(Context *context, Kinship *kinship, Map *by_key, const Node *node) {
  Value *product = node->results[0];
  const Value *weight = node->inputs[kinship->side];
  const Node *slice = sliced_columns(kinship, weight).slice;
  Element stored = value_source_element(weight);
  bool is_copied = needs_copy(kinship, weight);
  const int64_t key[] = {node->inputs[!kinship->side]->id,  (intptr_t)product->block,
                         node->attributes->depth_rank,      stored,
                         slice ? slice->inputs[0]->id : -1, is_copied};
  Family *family = map_get_bytes(by_key, key, sizeof key);
  if (!family) {
    family = NEW(context, Family);
    family->first = node;
    family->is_copied = is_copied;
    family->signature = slice || is_copied
                            ? NULL
                            : string_format(context, "%s %" PRId64, snug_element_name(stored),
                                            shape_bound(contract_shape(node).depth));
    map_put_bytes(context, by_key, COPY_ARRAY(context, int64_t, key, COUNT_OF(key)), sizeof key,
                  family);
  }
  if (family->signature) {
    family->signature = string_format(context, "%s %s", family->signature, global_of(weight)->name);
  }
  insert_by_start(context, kinship, family, node);
  kinship->families[product->id] = family;
}

static bool burdens_budget(const Kinship *kinship, const Family *family) {
  const PipelineOptions *options = kinship->compilation->options;
  int64_t bytes = 0;
  FOR_EACH (product, family->products) {
    bytes = size_add(
        bytes, size_max(value_bytes(product), value_bytes(family->weights.items[product_at])));
  }
  return options->has_budget && bytes > options->budget_bytes / BUDGET_SHARE;
}

static bool is_worth_joining(const Kinship *kinship, const Family *family) {
  return family->products.count > 1 &&
         (kinship->compilation->may_spend_memory || !burdens_budget(kinship, family));
}

static void note_reading(Context *context, Map *readings, const Global *weight,
                         const char *signature) {
  const char *known = map_get(readings, weight);
  map_put(context, readings, weight, !known || strcmp(known, signature) == 0 ? signature : "");
}

// Notes that weights under the values are read by something other than a family.
static void note_others(Context *context, Map *readings, Value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (global_of(values[i])) {
      note_reading(context, readings, global_of(values[i]), "");
    }
  }
}

static void note_readings(Context *context, Kinship *kinship, const Node *node) {
  const Family *family = node->op == &op_contract ? kinship->families[node->results[0]->id] : NULL;
  if (family && family->signature && is_worth_joining(kinship, family)) {
    note_reading(context, kinship->readings, global_of(node->inputs[kinship->side]),
                 family->signature);
    note_others(context, kinship->readings, &node->inputs[!kinship->side], 1);
  } else if (node->result_count == 0 || !value_only_rearranges(node->results[0])) {
    note_others(context, kinship->readings, node->inputs, node->operand_count);
  }
  for (int i = 0; i < node->block_count; i++) {
    note_others(context, kinship->readings, node->blocks[i]->results.items,
                node->blocks[i]->results.count);
  }
}

static void note_uses(Context *context, Kinship *kinship, const Node *node) {
  bool is_backward = node->result_count > 0 && !node->results[0]->is_differentiated &&
                     !node_is_view(node) && node->op != &op_cast;
  for (int i = 0; i < node->operand_count; i++) {
    kinship->last_user[node->inputs[i]->id] = node;
    for (const Value *value = node->inputs[i]; is_backward && value;
         value = value_is_view(value) || value_is_widened(value) ? value->node->inputs[0] : NULL) {
      kinship->is_kept[value->id] |= value->is_differentiated;
    }
  }
  if (node->op == &op_loop) {
    map_put(context, &kinship->loops, node->blocks[0], node);
  }
}

static Kinship find_kinship(Compilation *compilation, Side side, const Function *function,
                            Map *readings) {
  Context *context = compilation->module->context;
  Kinship kinship = {compilation,
                     side,
                     function_constants(context, function),
                     function_use_counts(context, function),
                     NEW_ARRAY(context, const Node *, function->value_count),
                     NEW_ARRAY(context, bool, function->value_count),
                     {0},
                     NEW_ARRAY(context, Family *, function->value_count),
                     NEW_ARRAY(context, Value *, function->value_count),
                     NEW_ARRAY(context, Value *, function->value_count),
                     readings};
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    note_uses(context, &kinship, node);
  }
  Map by_key = {0};
  FOR_EACH (node, nodes) {
    if (may_join(&kinship, node)) {
      add_to_family(context, &kinship, &by_key, node);
    }
  }
  FOR_EACH (node, nodes) {
    note_readings(context, &kinship, node);
  }
  note_others(context, readings, function->body->results.items, function->body->results.count);
  return kinship;
}

// Joins old constants, each in the shape `head` and one more axis. Narrow ones are joined before
// they are widened, so that they are stored narrow.
static Value *build_constants(Builder *builder, Values parts, int rank, int axis) {
  Value **imports = NEW_ARRAY(builder->context, Value *, parts.count);
  FOR_EACH (part, parts) {
    Shape shape = part->type.shape;
    imports[part_at] = build_reshape(builder, builder_import(builder, part),
                                     shape_part(shape, shape.rank - rank, shape.rank));
  }
  return build_narrow_concat(builder, imports, parts.count, axis);
}

// The last axes of the old values side by side, or null if that takes a copy that may not or cannot
// be made.
static Value *build_joined(Rewriter *rewriter, Values parts, int rank, bool may_copy) {
  Builder *builder = rewriter->builder;
  const Kinship *kinship = rewriter->data;
  int axis = kinship->side == SIDE_RIGHT ? rank - 1 : 0;
  bool have_rank = true;
  bool are_at_hand = may_copy;
  bool are_constant = true;
  FOR_EACH (part, parts) {
    have_rank &= part->type.shape.rank == rank;
    are_at_hand &= value_is_at_hand(part);
    are_constant &= kinship->is_constant[part->id];
  }
  if (have_rank && values_are_adjacent(parts.items, parts.count, axis)) {
    const Value *tensor = sliced_columns(kinship, parts.items[0]).slice->inputs[0];
    Value *whole = value_is(tensor, &op_global) ? builder_import(builder, tensor)
                                                : rewrite_get(rewriter, tensor);
    return whole ? build_adjacent(builder, parts.items, parts.count, axis, whole) : NULL;
  }
  if (are_constant) {
    return build_constants(builder, parts, rank, axis);
  }
  return have_rank && are_at_hand ? build_copy_of(rewriter, parts.items, parts.count, axis, NULL)
                                  : NULL;
}

// The row that the sum adds to each of the value's, or null.
static Value *bias_of(const Node *sum, const Value *value) {
  Value *bias = value_under(sum->inputs[sum->inputs[0] == value], &op_broadcast);
  Shape shape = bias->type.shape;
  const Dim *columns = value->type.shape.dims[value->type.shape.rank - 1];
  bool is_row = shape.rank > 0 && shape.dims[shape.rank - 1] == columns &&
                shape_count(columns->table, shape) == columns;
  return is_row ? bias : NULL;
}

// If the only reader of each end adds a bias or casts it, does the same to the whole and moves the
// ends on. Otherwise null.
static Value *build_common_step(Rewriter *rewriter, Values ends, Value *whole, bool may_copy) {
  Builder *builder = rewriter->builder;
  const Kinship *kinship = rewriter->data;
  const Node *first = kinship->last_user[ends.items[0]->id];
  Value **biases = NEW_ARRAY(builder->context, Value *, ends.count);
  FOR_EACH (end, ends) {
    const Node *user = kinship->last_user[end->id];
    if (!user || kinship->use_counts[end->id] > 1 || user->op != first->op) {
      return NULL;
    }
    biases[end_at] = user->op == &op_add && kinship->side == SIDE_RIGHT ? bias_of(user, end) : NULL;
    if (!biases[end_at] && (user->op != &op_cast ||
                            user->results[0]->type.element != first->results[0]->type.element)) {
      return NULL;
    }
  }
  Value *bias = first->op == &op_add
                    ? build_joined(rewriter, (Values){biases, ends.count, ends.count}, 1, may_copy)
                    : NULL;
  if (first->op == &op_add && !bias) {
    return NULL;
  }
  FOR_EACH (end, ends) {
    ends.items[end_at] = kinship->last_user[end->id]->results[0];
  }
  return bias ? build_binary(builder, &op_add, whole,
                             build_broadcast(builder, bias, whole->type.shape))
              : build_cast(builder, whole, first->results[0]->type.element);
}

// If each end is a matrix whose only reader transposes it, moves the ends on.
static bool take_transposes(const Kinship *kinship, Values ends) {
  FOR_EACH (end, ends) {
    const Node *user = kinship->last_user[end->id];
    if (!user || kinship->use_counts[end->id] > 1 || end->type.shape.rank != 2 ||
        !node_moves_last_axis(user)) {
      return false;
    }
  }
  FOR_EACH (end, ends) {
    ends.items[end_at] = kinship->last_user[end->id]->results[0];
  }
  return true;
}

static Value *build_weights(Rewriter *rewriter, const Family *family) {
  const Kinship *kinship = rewriter->data;
  Values weights = family->weights;
  if (!family->is_copied) {
    return build_joined(rewriter, weights, weights.items[0]->type.shape.rank, false);
  }
  return build_copy_of(rewriter, weights.items, weights.count,
                       side_axis(kinship->side, weights.items[0]), kinship->copies);
}

// A slice that the gradient keeps would keep all of the whole, so it is copied out unless all are.
static void build_slices(Builder *builder, const Kinship *kinship, Values ends, Value *whole,
                         int axis) {
  bool are_all_kept = true;
  FOR_EACH (end, ends) {
    are_all_kept &= kinship->is_kept[end->id];
  }
  const Dim *start = dim_constant(builder->dims, 0);
  FOR_EACH (end, ends) {
    const Dim *width = end->type.shape.dims[axis];
    Value *slice = build_slice_axis(builder, whole, axis, start, width);
    bool is_copied = kinship->is_kept[end->id] && !are_all_kept;
    kinship->slices[end->id] = is_copied ? build_unary(builder, &op_copy, slice) : slice;
    start = dim_add(start, width);
  }
}

static void build_family(Rewriter *rewriter, const Family *family) {
  Builder *builder = rewriter->builder;
  const Kinship *kinship = rewriter->data;
  const Node *first = family->first;
  Values ends = family->products;
  ends.items = COPY_ARRAY(builder->context, Value *, ends.items, ends.count);
  Value *operands[2];
  operands[kinship->side] = build_weights(rewriter, family);
  operands[!kinship->side] = rewrite_get(rewriter, first->inputs[!kinship->side]);
  Value *whole =
      build_contract(builder, operands[0], operands[1], 0, first->attributes->depth_rank);
  int axis = side_axis(kinship->side, whole);
  for (Value *next; (next = build_common_step(rewriter, ends, whole, family->is_copied));) {
    whole = next;
  }
  if (take_transposes(kinship, ends)) {
    whole = build_move_axis(builder, whole, 1, 0);
    axis = !axis;
  }
  build_slices(builder, kinship, ends, whole, axis);
}

static bool is_joined(const Kinship *kinship, const Family *family) {
  if (family->is_copied) {
    bool is_in_loop = map_get(&kinship->loops, family->products.items[0]->block) != NULL;
    return products_repay_copy(&kinship->compilation->options->target, family->products,
                               kinship->side, is_in_loop);
  }
  if (!family->signature) {
    return is_worth_joining(kinship, family) &&
           values_are_adjacent(family->weights.items, family->weights.count,
                               side_axis(kinship->side, family->weights.items[0]));
  }
  FOR_EACH (weight, family->weights) {
    if (strcmp(map_get(kinship->readings, global_of(weight)), family->signature) != 0) {
      return false;
    }
  }
  return true;
}

// Slices of a joined product that are put side by side again, as gradients are, stay one part.
static Value *build_merged_concat(Rewriter *rewriter, const Node *node) {
  Value **parts = rewrite_operands(rewriter, node);
  const Kinship *kinship = rewriter->data;
  int axis = node->attributes->axis;
  int count = 0;
  for (int first = 0, end = 1; first < node->operand_count; first = end++) {
    while (end < node->operand_count && kinship->slices[node->inputs[end]->id] &&
           values_are_adjacent(parts + end - 1, 2, axis)) {
      end++;
    }
    const Node *slice = value_as_sliced_part(parts[first], axis).slice;
    parts[count++] = end - first > 1 ? build_adjacent(rewriter->builder, parts + first, end - first,
                                                      axis, slice->inputs[0])
                                     : parts[first];
  }
  if (count == node->operand_count) {
    return NULL;
  }
  return count > 1 ? build_concat(rewriter->builder, parts, count, axis) : parts[0];
}

// The node's result, or null if it stays as it is.
static Value *build_replacement(Rewriter *rewriter, const Node *node) {
  const Kinship *kinship = rewriter->data;
  if (kinship->slices[node->results[0]->id]) {
    return kinship->slices[node->results[0]->id];
  }
  if (node->op == &op_concat) {
    return build_merged_concat(rewriter, node);
  }
  const Value *weight = node->op == &op_contract ? node->inputs[kinship->side] : NULL;
  Value *copy = weight ? kinship->copies[value_under_views(weight)->id] : NULL;
  if (!copy) {
    return NULL;
  }
  Value **operands = rewrite_operands(rewriter, node);
  operands[kinship->side] = value_with_root(rewriter->builder, operands[kinship->side], copy);
  return builder_add_copy(rewriter->builder, node, operands)->results[0];
}

static void join_node(Rewriter *rewriter, const Node *node) {
  const Kinship *kinship = rewriter->data;
  const Value *result = node->result_count == 1 ? node->results[0] : NULL;
  const Family *family = result ? kinship->families[result->id] : NULL;
  if (family && family->first == node && is_joined(kinship, family)) {
    kinship->compilation->effects.has_joined_operands |=
        family->is_copied || burdens_budget(kinship, family);
    build_family(rewriter, family);
  }
  Value *replacement = result ? build_replacement(rewriter, node) : NULL;
  if (replacement) {
    rewrite_set(rewriter, result, replacement);
  } else {
    rewrite_copy(rewriter, node);
  }
}

void module_join_siblings(Compilation *compilation, Side side) {
  Module *module = compilation->module;
  Map readings = {0};
  Kinship *kinships = NEW_ARRAY(module->context, Kinship, module->functions.count);
  FOR_EACH (function, module->functions) {
    kinships[function_at] = find_kinship(compilation, side, function, &readings);
  }
  FOR_EACH (function, module->functions) {
    Rewriter hooks = {.data = &kinships[function_at], .node = join_node};
    module->functions.items[function_at] =
        function_without_dead_code(module, rewrite_function(module, function, hooks));
  }
}
