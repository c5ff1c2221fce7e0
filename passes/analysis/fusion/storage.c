// Decides which values are stored. Any other is inlined: computed where it is read.
//
// This file stores what needs an address, and what costs nothing or frees memory when it is stored.
// Then repeats.c and limits.c add theirs, in turn, until nothing changes.
#include "passes/analysis/fusion/storage.h"

#include "ir/attention.h"
#include "ir/rewrite.h"
#include "passes/analysis/epilogue.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/interleaving.h"
#include "passes/analysis/windows.h"

enum {
  LONGEST_EPILOGUE = 32,       // Nodes that are followed back to a product.
  LONGEST_LINEAR_EPILOGUE = 6, // Likewise, to a library's.
};

bool storage_is_inlined_padding(const Storage *storage, const Node *node) {
  return node->op == &op_concat && storage->is_inlined_padding[node->results[0]->id];
}

bool storage_can_inline(const Storage *storage, const Node *node) {
  OpClass class = node->op->class;
  return class == CLASS_ELEMENTWISE || class == CLASS_IOTA || class == CLASS_GATHER ||
         class == CLASS_DECODE || class == CLASS_BIND || node_is_view(node) ||
         (class == CLASS_SOURCE && value_is_literal(node->results[0])) ||
         storage_is_inlined_padding(storage, node) ||
         (class == CLASS_CHECK_INDEX && storage->is_inlined_check[node->results[0]->id]);
}

bool storage_fails_alone(const Storage *storage, const Node *node) {
  return node_can_fail(node) &&
         !(node->op == &op_check_index && storage->is_inlined_check[node->results[0]->id]);
}

bool value_can_be_stored(const Value *value) {
  return !value_is_view(value) && !value_is_literal(value) && !value_is(value, &op_bind);
}

static void store_under_views(Storage *storage, const Value *value) {
  value = value_under_views(value);
  storage->is_stored[value->id] |= !value_is_literal(value);
}

bool storage_is_base(const Storage *storage, const Node *node, int operand) {
  return operand < node->op->base_count || node->op == &op_loop ||
         (node->op == &op_concat && !storage_is_inlined_padding(storage, node));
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
  storage->is_stored[value->id] |= value_can_be_stored(value);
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
    bool is_computed_base = storage_is_base(storage, node, i) && value_can_be_stored(operand) &&
                            (class != CLASS_CONCAT ||
                             (is_large_map(operand) && !concat_interleaves(storage->target, node)));
    // A copy of a long chain of views is there to break it, and that of a table to reorder it.
    bool breaks_chain =
        (node_is_view(node) || (class == CLASS_GATHER && i == 0)) && value_is(operand, &op_copy);
    if (node_is_implicit_product(node) || storage_is_inlined_padding(storage, node)) {
      store_under_windows(storage, operand);
    } else if ((reads_memory && !storage_is_base(storage, node, i)) ||
               i < attention_tensor_count(node) || is_computed_base || breaks_chain) {
      store_under_views(storage, operand);
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    storage->is_stored[node->results[i]->id] |=
        !storage_can_inline(storage, node) || frees_table(storage, node) ||
        frees_whole(storage, node) || (!inlines && value_can_be_stored(node->results[i]));
  }
  for (int i = 0; i < node->block_count; i++) {
    store_block_ends(storage, node->blocks[i]);
  }
}

bool storage_is_used_once(Storage *storage, const Value *value) {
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
        check->node->attributes->dim->low > 0 && storage_is_used_once(storage, check)) {
      const Node *source = value_under_views(check->node->inputs[0])->node;
      storage->is_inlined_check[check->id] = !source || !storage_can_inline(storage, source);
    }
  }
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
    if (operand->block == result->block && storage_is_used_once(storage, operand) &&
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
    storage_store_repeated(&storage, nodes);
  } while (storage_meet_limits(&storage, nodes));
  function_form_groups(&storage, function, mode == FUSE_ALL);
  return COPY_ARRAY(function->arena, Storage, &storage, 1);
}
