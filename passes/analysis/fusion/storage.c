// Decides which values are stored. Any other is inlined: computed where it is read.
//
// A value is stored if something needs its address, if it is costly and would be computed more than
// once, or if inlining it would take a kernel past the fan-in limit, make it too large, or keep it
// from editing a large tensor in place. A large value that is made from small ones, as a mask is
// from two lists of positions, counts as costly only if computing it takes longer than loading it.
#include "ir/attention.h"
#include "ir/rewrite.h"
#include "passes/analysis/epilogue.h"
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/interleaving.h"
#include "passes/analysis/windows.h"
#include "support/sizes.h"

enum {
  MOST_REPEATED_COST = 3, // Work up to this cost is repeated rather than stored.
  LOAD_COST = 2, // Two loads exceed that, so what joins two tensors is stored, and both can die.
  MEMORY_LOAD_COST = 16, // Of a value that no cache holds, with its share of the store.
  SMALL_SHARE = 16,      // An operand is small if it has at most this fraction of the elements.
  MOST_INLINED_OPERATIONS = 192,
  MOST_INLINED_RESHAPES = 4,
  LONGEST_EPILOGUE = 32,        // Nodes that are followed back to a product.
  LONGEST_LINEAR_EPILOGUE = 6,  // Likewise, to a library's.
  FEW_PICKS = 16,               // A gather of less than this fraction of its table picks few.
  CHEAP_COPY_BYTES = 64 * 1024, // Up to this, copying a tensor costs no more than another kernel.
};

static bool is_inlined_padding(const Storage *storage, const Node *node) {
  return node->op == &op_concat && storage->is_inlined_padding[node->results[0]->id];
}

bool storage_can_inline(const Storage *storage, const Node *node) {
  OpClass class = node->op->class;
  return class == CLASS_ELEMENTWISE || class == CLASS_IOTA || class == CLASS_GATHER ||
         class == CLASS_DECODE || class == CLASS_BIND || node_is_view(node) ||
         (class == CLASS_SOURCE && value_is_literal(node->results[0])) ||
         is_inlined_padding(storage, node) ||
         (class == CLASS_CHECK_INDEX && storage->is_inlined_check[node->results[0]->id]);
}

bool storage_fails_alone(const Storage *storage, const Node *node) {
  return node_can_fail(node) &&
         !(node->op == &op_check_index && storage->is_inlined_check[node->results[0]->id]);
}

static bool can_be_stored(const Value *value) {
  return !value_is_view(value) && !value_is_literal(value) && !value_is(value, &op_bind);
}

static void store_under_views(Storage *storage, const Value *value) {
  value = value_under_views(value);
  storage->is_stored[value->id] |= !value_is_literal(value);
}

// Whether a result starts as this operand and is then changed in place, or holds it as a part.
static bool is_base(const Storage *storage, const Node *node, int operand) {
  return operand < node->op->base_count || node->op == &op_loop ||
         (node->op == &op_concat && !is_inlined_padding(storage, node));
}

// On a GPU, a launch for each margin costs more than a clamp and a select for each load.
static void inline_paddings(Storage *storage, const Node *node) {
  bool reads_windows = node->op == &op_unfold || node_is_implicit_product(node);
  for (int i = 0; reads_windows && i < node->operand_count; i++) {
    const Value *value = node->inputs[i];
    for (; value_shown_operand(value); value = value_shown_operand(value)) {
      storage->is_inlined_padding[value->id] |= value_is(value, &op_concat);
    }
  }
}

// Each element under windows is read many times, so it is not computed there.
static void store_under_windows(Storage *storage, const Value *value) {
  value = value_under_windows(value);
  storage->is_stored[value->id] |= can_be_stored(value);
}

static bool is_large_map(const Value *value) {
  return value->node && value->node->op->class == CLASS_ELEMENTWISE &&
         value_bytes(value) > SMALL_PART_BYTES;
}

// Whether the node gathers a few elements from a large table that was just computed. Inlined, it
// would keep the whole table alive until its readers have run.
static bool frees_table(const Storage *storage, const Node *node) {
  const Value *table = node->op == &op_gather ? value_under_views(node->inputs[0]) : NULL;
  return table && table->node && table->node->op->class != CLASS_SOURCE &&
         table->block == node->results[0]->block &&
         value_bytes(table) > storage->target->cache_bytes &&
         value_bytes(table) / FEW_PICKS > value_bytes(node->results[0]);
}

// On a GPU, a slice of a joined product is copied so that the rest can die (layout/siblings.c).
static bool frees_whole(const Storage *storage, const Node *node) {
  return storage->target->kind == TARGET_CUDA && node->op == &op_copy &&
         value_is(node->inputs[0], &op_slice);
}

static void store_block_ends(Storage *storage, const Block *block) {
  FOR_EACH (parameter, block->parameters) {
    storage->is_stored[parameter->id] = true;
  }
  FOR_EACH (result, block->results) {
    store_under_views(storage, result);
  }
}

static void store_what_needs_addresses(Storage *storage, const Node *node, bool inlines) {
  OpClass class = node->op->class;
  bool reads_memory = class == CLASS_CONTRACT || class == CLASS_TOP_K || class == CLASS_BIND ||
                      class == CLASS_BRANCH || class == CLASS_COLLECTIVE;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    // A base that is computed from a dying value can take over that value's buffer.
    // A large part of a concat is written in its place, and can then be a product's epilogue.
    bool is_computed_base = is_base(storage, node, i) && can_be_stored(operand) &&
                            (class != CLASS_CONCAT ||
                             (is_large_map(operand) && !concat_interleaves(storage->target, node)));
    // A copy of a long chain of views is there to break it, and that of a table to reorder it.
    bool breaks_chain =
        (node_is_view(node) || (class == CLASS_GATHER && i == 0)) && value_is(operand, &op_copy);
    if (node_is_implicit_product(node) || is_inlined_padding(storage, node)) {
      store_under_windows(storage, operand);
    } else if ((reads_memory && !is_base(storage, node, i)) || i < attention_tensor_count(node) ||
               is_computed_base || breaks_chain) {
      store_under_views(storage, operand);
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    storage->is_stored[node->results[i]->id] |=
        !storage_can_inline(storage, node) || frees_table(storage, node) ||
        frees_whole(storage, node) || (!inlines && can_be_stored(node->results[i]));
  }
  for (int i = 0; i < node->block_count; i++) {
    store_block_ends(storage, node->blocks[i]);
  }
}

// Whether the node computes each element of the operand more than once.
static bool repeats_operand(const Node *node, int operand) {
  const Value *value = node->inputs[operand];
  if (node->op->class == CLASS_ELEMENTWISE) {
    return value->type.shape.rank < node->results[0]->type.shape.rank;
  }
  if (node->op == &op_broadcast || node->op == &op_unfold) {
    return shape_bound(value->type.shape) < shape_bound(node->results[0]->type.shape);
  }
  return (node->op == &op_gather && operand == 0) ||
         (node->op == &op_reduce && node->attributes->combiner == COMBINE_LOG_SUM_EXP);
}

static bool repeats_earlier_operand(const Node *node, int operand) {
  for (int i = 0; node->op->class == CLASS_ELEMENTWISE && i < operand; i++) {
    if (node->inputs[i] == node->inputs[operand]) {
      return true;
    }
  }
  return false;
}

// Picks of single elements are loaded lane by lane, and so are those from a table that lies
// transposed for a product.
static int gather_cost(const Node *node) {
  Shape shape = node->results[0]->type.shape;
  Shape picked = shape_part(shape, node->inputs[1]->type.shape.rank, shape.rank);
  const Value *table = node->inputs[0];
  bool is_by_lane = shape_bound(picked) <= 1 || (table->node && node_moves_last_axis(table->node));
  return is_by_lane && shape_bound(shape) > 1 ? MOST_REPEATED_COST + 1 : 1;
}

// Such a node is part of the load: its operand is the same numbers in fewer bytes.
static bool widens_float(const Node *node) {
  if (node->op != &op_cast) {
    return node->op == &op_dequantize;
  }
  Element from = node->inputs[0]->type.element;
  Element to = node->results[0]->type.element;
  return snug_element_is_float(from) && snug_element_is_float(to) &&
         snug_element_bytes(from) < snug_element_bytes(to);
}

static int own_cost(const Node *node) {
  if (node->op == &op_gather) {
    return gather_cost(node);
  }
  return widens_float(node) ? 0 : node->op->cost;
}

static bool is_used_once(Storage *storage, const Value *value) {
  if (!storage->use_counts) {
    storage->use_counts = function_use_counts(storage->function->arena, storage->function);
  }
  return storage->use_counts[value->id] == 1;
}

// A CPU's scatter of single elements takes every index once and in order, on one thread, so it can
// check those that lie in memory and spare their copy. A bad one stands for 0 until the call fails,
// which no state may see.
static void inline_checks(Storage *storage, const Node *node) {
  if (node->op != &op_scatter || storage->function->writes.count > 0 ||
      node->attributes->batch_rank > 0 ||
      node->inputs[1]->type.shape.rank > node->inputs[2]->type.shape.rank) {
    return;
  }
  for (int i = 2; i < node->operand_count; i++) {
    const Value *check = node->inputs[i];
    if (value_is(check, &op_check_index) && check->block == node->results[0]->block &&
        check->node->attributes->dim->low > 0 && is_used_once(storage, check)) {
      const Node *source = value_under_views(check->node->inputs[0])->node;
      storage->is_inlined_check[check->id] = !source || !storage_can_inline(storage, source);
    }
  }
}

// What the value is rounded from, if nothing else reads that. Otherwise null.
static const Value *replaced_wide_value(Storage *storage, const Value *value) {
  if (!value->node || !node_narrows_float(value->node)) {
    return NULL;
  }
  const Value *wide = value->node->inputs[0];
  return wide->node && is_used_once(storage, wide) ? wide : NULL;
}

// Whether the value rounds a product that nothing else reads. Stored as that product's epilogue, it
// takes less memory than the product would, and no time.
static bool rounds_product(Storage *storage, const Value *value) {
  const Value *wide = replaced_wide_value(storage, value);
  const ProductKernel *kernel =
      wide && node_is_product(wide->node) ? wide->node->attributes->kernel : NULL;
  return kernel && (kernel->epilogue == EPILOGUE_ANY ||
                    (kernel->epilogue == EPILOGUE_LINEAR && kernel->left == value->type.element));
}

// Whether it rounds what a gradient may keep. If it is read twice it is stored, even by a kernel of
// its own, so that the wide value can die.
static bool rounds_activation(Storage *storage, const Value *value) {
  const Value *wide = replaced_wide_value(storage, value);
  return wide && wide->is_differentiated && !value_is_view(wide) &&
         wide->node->op->class != CLASS_SOURCE;
}

// The cost of each value if it were inlined, saturating just above MOST_REPEATED_COST.
static int *find_costs(Storage *storage, const Function *function, Nodes nodes) {
  int *costs = NEW_ARRAY(storage->function->arena, int, function->value_count);
  FOR_EACH (node, nodes) {
    if (!storage_can_inline(storage, node)) {
      continue;
    }
    int cost = own_cost(node);
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      int load = shape_bound(operand->type.shape) > 1 ? LOAD_COST : 0;
      if (!repeats_operand(node, i) && !repeats_earlier_operand(node, i)) {
        bool is_loaded = storage->is_stored[operand->id] || rounds_activation(storage, operand);
        cost += is_loaded ? load : costs[operand->id];
      }
    }
    costs[node->results[0]->id] = cost > MOST_REPEATED_COST ? MOST_REPEATED_COST + 1 : cost;
  }
  return costs;
}

// The same for the values that are made from small ones alone, saturating just above
// MEMORY_LOAD_COST. Any other has that highest cost.
static int *find_costs_from_small(const Storage *storage, const Function *function, Nodes nodes) {
  int *costs = NEW_ARRAY(storage->function->arena, int, function->value_count);
  FOR_EACH (node, nodes) {
    if (!storage_can_inline(storage, node)) {
      continue;
    }
    int64_t small = size_max(shape_bound(node->results[0]->type.shape) / SMALL_SHARE, 1);
    int cost = own_cost(node);
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      if (shape_bound(operand->type.shape) > small && !repeats_earlier_operand(node, i)) {
        cost += storage->is_stored[operand->id] ? MEMORY_LOAD_COST + 1 : costs[operand->id];
      }
    }
    costs[node->results[0]->id] = (int)size_min(cost, MEMORY_LOAD_COST + 1);
  }
  return costs;
}

// The narrowest value on the way from a product to this one, which is the product itself unless it
// is rounded. Null if this value could not be part of a product's epilogue.
static const Value *narrowest_after_product(const Storage *storage, const Value *value) {
  const Value *narrowest = value;
  for (int i = 0; i < LONGEST_EPILOGUE && value->node && !storage->is_stored[value->id]; i++) {
    const Node *node = value->node;
    if (node->op->class != CLASS_ELEMENTWISE && node->op != &op_reshape) {
      return NULL;
    }
    const Value *first = node->inputs[0];
    bool is_small = first->type.shape.rank == 0 || value_is(first, &op_broadcast);
    value = is_small ? node->inputs[node->operand_count - 1] : first;
    narrowest = value_bytes(value) <= value_bytes(narrowest) ? value : narrowest;
  }
  const ProductKernel *kernel =
      value_is(value, &op_contract) ? value->node->attributes->kernel : NULL;
  return kernel && kernel->epilogue == EPILOGUE_ANY ? narrowest : NULL;
}

// A reduction is no epilogue, and where two products meet only one can have the rest for its own.
// Such a product is stored where it has been quantised, and not as its sums.
static void store_quantized_products(Storage *storage, const Node *node) {
  bool is_join = node->op->class == CLASS_ELEMENTWISE && node->operand_count == 2 &&
                 node->inputs[0] != node->inputs[1];
  const Value *ends[2] = {NULL};
  for (int i = 0; (is_join || node->op == &op_reduce) && i < node->operand_count; i++) {
    ends[i] = narrowest_after_product(storage, node->inputs[i]);
  }
  for (int i = 1; i >= 0 && (!is_join || (ends[0] && ends[1] && ends[0] != ends[1])); i--) {
    if (ends[i] && (ends[i]->type.element == SNUG_I8 || ends[i]->type.element == SNUG_U8)) {
      store_under_views(storage, ends[i]);
      return;
    }
  }
}

// Whether a library could give `result` in place of a product beneath `value`.
static bool ends_epilogue(Storage *storage, const Value *result, const Value *value, int depth) {
  const Node *node = value->node;
  if (node && node_is_product(node)) {
    return node->attributes->kernel && node->attributes->kernel->epilogue == EPILOGUE_LINEAR &&
           epilogue_find(storage->module, storage->target, storage->is_stored, value, result,
                         &(LinearEpilogue){0});
  }
  bool is_inlined = node && !storage->is_stored[value->id] && depth < LONGEST_LINEAR_EPILOGUE &&
                    (node->op->class == CLASS_ELEMENTWISE || node->op == &op_reshape);
  for (int i = 0; is_inlined && i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    if (operand->block == result->block && is_used_once(storage, operand) &&
        ends_epilogue(storage, result, operand, depth + 1)) {
      return true;
    }
  }
  return false;
}

// Such a value costs nothing to store. A product in the loop can then add slices of it where they
// lie, which it could not if they were still to be computed.
static void store_captured_epilogues(Storage *storage, const Node *node) {
  for (int i = node->operand_count; node->op == &op_loop && i < node->input_count; i++) {
    const Value *value = value_under_views(node->inputs[i]);
    storage->is_stored[value->id] |=
        !storage->is_stored[value->id] && ends_epilogue(storage, value, value, 0);
  }
}

// Stores each costly value that would be computed more than once. A walk backward finds each
// value's site: the one stored node or view for whose elements it is computed, or `many` if there
// are several.
static void store_what_repeats(Storage *storage, const Function *function, Nodes nodes) {
  const Node many = {0};
  const Node **sites = NEW_ARRAY(storage->function->arena, const Node *, function->value_count);
  const int *costs = find_costs(storage, function, nodes);
  const int *costs_from_small = find_costs_from_small(storage, function, nodes);
  int64_t large = size_min(storage->target->large_bytes, storage->target->last_cache_bytes);
  for (int at = nodes.count - 1; at >= 0; at--) {
    const Node *node = nodes.items[at];
    const Node *site = node;
    if (storage_can_inline(storage, node)) {
      const Value *value = node->results[0];
      bool repeats = sites[value->id] == &many;
      bool is_cheap =
          costs[value->id] <= MOST_REPEATED_COST || widens_float(node) ||
          (costs_from_small[value->id] <= MEMORY_LOAD_COST && value_bytes(value) >= large);
      storage->is_stored[value->id] |=
          repeats &&
          (!is_cheap || rounds_product(storage, value) || rounds_activation(storage, value)) &&
          can_be_stored(value);
      if (!storage->is_stored[value->id] && (repeats || !node_is_view(node))) {
        site = sites[value->id];
      }
    }
    for (int i = 0; site && i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      bool is_once = !repeats_operand(node, i) && node->result_count > 0 &&
                     operand->block == node->results[0]->block &&
                     (!sites[operand->id] || sites[operand->id] == site);
      sites[operand->id] = is_once ? site : &many;
    }
  }
}

Access access_merge(Access a, Access b) {
  return a == b && a != ACCESS_BASE ? a : ACCESS_ANY;
}

void reads_add(Context *context, Reads *reads, Read read) {
  for (Read *known = reads->items; known && known < reads->items + reads->count; known++) {
    if (known->value == read.value) {
      known->access = access_merge(known->access, read.access);
      return;
    }
  }
  PUSH(context, *reads, read);
}

static bool stretches_only_trailing_axes(Shape from, Shape to) {
  bool is_stretching = false;
  for (int i = 0; i < to.rank; i++) {
    const Dim *old = i >= to.rank - from.rank ? from.dims[i - (to.rank - from.rank)] : NULL;
    if (old && !dim_is(old, 1) && is_stretching) {
      return false;
    }
    is_stretching |= old != to.dims[i] && !dim_is(to.dims[i], 1);
  }
  return true;
}

// How the node's kernel walks an operand. A reduction is taken to walk as its operand does.
static Access operand_access(const Node *node, int operand) {
  Shape shape = node->inputs[operand]->type.shape;
  if (node->op->class == CLASS_ELEMENTWISE) {
    return shape.rank < node->results[0]->type.shape.rank ? ACCESS_ROW : ACCESS_SAME;
  }
  if (node->op == &op_broadcast) {
    return stretches_only_trailing_axes(shape, node->attributes->shape) ? ACCESS_ROW : ACCESS_ANY;
  }
  bool keeps_order = node->op == &op_reshape || node->op == &op_require || node->op == &op_reduce;
  return keeps_order ? ACCESS_SAME : ACCESS_ANY;
}

Expression storage_operand(const Storage *storage, Value *value) {
  if (!storage->is_stored[value->id]) {
    return storage->expression[value->id];
  }
  Expression load = {.size = 1};
  Access access = value_layout(value).width > 0 ? ACCESS_ANY : ACCESS_SAME;
  PUSH(storage->function->arena, load.reads, (Read){value, access});
  return load;
}

static void add_operand(const Storage *storage, Expression *sum, const Node *node, int operand) {
  Context *context = storage->function->arena;
  Value *root = value_under(node->inputs[operand], &op_reshape);
  Expression part = storage_operand(storage, node->inputs[operand]);
  Access outer = operand_access(node, operand);
  FOR_EACH (read, part.reads) {
    bool is_whole =
        is_base(storage, node, operand) && read.value == root && read.access == ACCESS_SAME;
    read.access = is_whole ? ACCESS_BASE : (read.access > outer ? read.access : outer);
    // A node with bases may have thousands of operands; its group merges the repeats.
    if (is_base(storage, node, operand)) {
      PUSH(context, sum->reads, read);
    } else {
      reads_add(context, &sum->reads, read);
    }
  }
  sum->size += part.size;
  sum->reshapes = part.reshapes > sum->reshapes ? part.reshapes : sum->reshapes;
  sum->is_transposed |= part.is_transposed;
}

Expression storage_node(const Storage *storage, const Node *node) {
  Expression sum = {.size = !node_is_view(node), .is_transposed = node_moves_last_axis(node)};
  for (int i = 0; i < node->operand_count; i++) {
    if (!repeats_earlier_operand(node, i)) {
      add_operand(storage, &sum, node, i);
    }
  }
  for (int i = node->operand_count; i < node->input_count; i++) {
    if (value_is(node->inputs[i], &op_bind)) {
      reads_add(storage->function->arena, &sum.reads, (Read){node->inputs[i], ACCESS_ANY});
    }
  }
  sum.reshapes += node_regroups(node);
  return sum;
}

// Stores the operand that takes the most off the kernel. Returns false if none is left to store.
static bool store_an_operand(Storage *storage, const Node *node) {
  const Value *best = NULL;
  int most = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *root = value_under_views(node->inputs[i]);
    Expression part = storage->expression[root->id];
    int weight = MOST_INLINED_OPERATIONS * (part.reads.count + part.reshapes) + part.size;
    if (!storage->is_stored[root->id] && can_be_stored(root) && weight > most) {
      best = root;
      most = weight;
    }
  }
  if (best) {
    storage->is_stored[best->id] = true;
  }
  return best != NULL;
}

// Works out what reading an inlinable node's result takes. A check's result counts as a read too.
static void update_expression(Storage *storage, const Node *node) {
  Value *value = node->results[0];
  Expression expression =
      node->op == &op_bind ? (Expression){.size = 1} : storage_node(storage, node);
  if (storage_fails_alone(storage, node)) {
    reads_add(storage->function->arena, &expression.reads, (Read){value, ACCESS_ANY});
  }
  storage->expression[value->id] = expression;
}

static void update_views(Storage *storage, const Value *value) {
  if (value_is_view(value)) {
    update_views(storage, value->node->inputs[0]);
    update_expression(storage, value->node);
  }
}

// Those that it reads, and the one for its result.
static int buffer_count(const Storage *storage, Expression expression) {
  int buffers = 1;
  FOR_EACH (read, expression.reads) {
    buffers += storage->is_stored[read.value->id];
  }
  return buffers;
}

static bool is_too_large(const Storage *storage, const Node *node) {
  if ((node->op == &op_concat && !is_inlined_padding(storage, node)) || node->op == &op_loop) {
    return false; // Each operand can have a kernel of its own.
  }
  Expression expression = storage_node(storage, node);
  return buffer_count(storage, expression) > storage->target->max_fan_in ||
         expression.size > MOST_INLINED_OPERATIONS || expression.reads.count > 2 * MAX_FAN_IN ||
         expression.reshapes > MOST_INLINED_RESHAPES;
}

// Whether the node replaces rows of a table, which may have been computed in place of this value.
static bool replaces_rows_after(const Node *node, const Value *value) {
  return node->op == &op_scatter && node->attributes->combiner == COMBINE_NONE &&
         value_bytes(node->inputs[1]) <= value_bytes(node->inputs[0]) / FEW_PICKS &&
         shape_bound(value->type.shape) == shape_bound(node->inputs[0]->type.shape);
}

// An update cannot write in place while it computes its new part from the same tensor. Storing the
// part first spares two copies of the whole. Returns whether that has changed anything.
static bool store_part_from_base(Storage *storage, const Node *node) {
  if (node->op != &op_update && node->op != &op_scatter) {
    return false;
  }
  const Value *base = value_under(node->inputs[0], &op_reshape);
  const Value *part = value_under_views(node->inputs[1]);
  if (storage->is_stored[part->id] || !can_be_stored(part) ||
      value_bytes(base) <= CHEAP_COPY_BYTES || value_bytes(part) > value_bytes(base)) {
    return false;
  }
  FOR_EACH (read, storage->expression[part->id].reads) {
    storage->is_stored[part->id] |=
        (read.value == base && node_edits_resident(node)) || replaces_rows_after(node, read.value);
  }
  return storage->is_stored[part->id];
}

// An operation that passes the limit by itself needs a kernel of its own, even as a concat's part.
// Returns whether that has changed anything.
static bool store_if_over_fan_in(Storage *storage, const Value *value) {
  bool stores = !storage->is_stored[value->id] && can_be_stored(value) &&
                buffer_count(storage, storage->expression[value->id]) > storage->target->max_fan_in;
  storage->is_stored[value->id] |= stores;
  return stores;
}

// Storing a value changes what its earlier users read, so this is repeated until it stores nothing.
static bool store_within_limits(Storage *storage, Nodes nodes) {
  bool has_changed = false;
  FOR_EACH (node, nodes) {
    while (store_part_from_base(storage, node) ||
           (is_too_large(storage, node) && store_an_operand(storage, node))) {
      has_changed = true;
      for (int i = 0; i < node->operand_count; i++) {
        update_views(storage, node->inputs[i]);
      }
    }
    if (storage_can_inline(storage, node)) {
      update_expression(storage, node);
      has_changed |= store_if_over_fan_in(storage, node->results[0]);
    }
  }
  return has_changed;
}

const Storage *fusion_analyze(Module *module, const Target *target, const Function *old,
                              FusionMode mode) {
  Function *function = function_with_addresses(module, target, old);
  Storage storage = {module,
                     target,
                     function,
                     NEW_ARRAY(function->arena, bool, function->value_count),
                     NEW_ARRAY(function->arena, bool, function->value_count),
                     NEW_ARRAY(function->arena, bool, function->value_count),
                     .expression = NEW_ARRAY(function->arena, Expression, function->value_count)};
  Nodes nodes = function_nodes(function->arena, function);
  for (int i = 0; mode != FUSE_NOTHING && i < nodes.count; i++) {
    (target->kind == TARGET_CUDA ? inline_paddings : inline_checks)(&storage, nodes.items[i]);
  }
  store_block_ends(&storage, function->body);
  FOR_EACH (node, nodes) {
    store_what_needs_addresses(&storage, node, mode != FUSE_NOTHING);
  }
  FOR_EACH (node, nodes) {
    store_quantized_products(&storage, node);
    store_captured_epilogues(&storage, node);
  }
  // Storing a value to meet a limit splits a kernel in two, and both may now compute some other
  // value.
  do {
    store_what_repeats(&storage, function, nodes);
  } while (store_within_limits(&storage, nodes));
  function_form_groups(&storage, function, mode == FUSE_ALL);
  return COPY_ARRAY(function->arena, Storage, &storage, 1);
}
