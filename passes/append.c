// Append: a tensor that grows from the leading part of a buffer, and is then stored there again,
// grows in the buffer.
//
//   longer = concat(buffer[:n], x)                   buffer = update(buffer, x, n)
//   ... longer ...                          becomes  ... buffer[:n + m] ...
//   buffer = update(buffer, longer, 0)
//
// That is how a program without state, such as an exported decoder, says that it adds to a cache.
// Between the two ends, updates and scatters may edit the tensor too. The buffer is then written
// before the program would have checked that there is room, so the checks move up.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

typedef struct Chain {
  const Value *buffer; // Of the old function.
  Nodes checks;
  const Node *first_edit;
  Value *current; // The buffer in the new function, after the edits so far.
} Chain;

static bool is_at_origin(const Node *node) {
  for (int axis = 0; axis < node->results[0]->type.shape.rank; axis++) {
    if (!dim_is(node->attributes->starts[axis], 0) || node->attributes->steps[axis] != 1) {
      return false;
    }
  }
  return true;
}

static bool is_leading_part(const Node *node) {
  return node->op == &op_slice && is_at_origin(node);
}

// A scatter has no offsets, so the axes that it does not index must be whole.
static bool edits_first_operand(const Node *node, const Value *buffer) {
  Shape shape = node->results[0]->type.shape;
  if (node->op != &op_scatter) {
    return node->op == &op_concat || node->op == &op_update;
  }
  int rest = node->attributes->batch_rank + node->operand_count - 2;
  return shape_equal(shape_part(shape, rest, shape.rank),
                     shape_part(buffer->type.shape, rest, shape.rank));
}

static bool precedes(const Value *value, const Node *node) {
  return !value->node || value->node->id < node->id;
}

static bool can_check_early(const Chain *chain) {
  FOR_EACH (check, chain->checks) {
    for (int i = check->operand_count; i < check->input_count; i++) {
      if (!precedes(check->inputs[i], chain->first_edit)) {
        return false;
      }
    }
  }
  return true;
}

// Whether the stored shape is the edited one, or the checks say so. After a real slice, the checks
// would not show that the longer tensor fits.
static bool keeps_shape(const Chain *chain, const Node *slice) {
  Shape shape = slice->results[0]->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Dim *whole = slice->inputs[0]->type.shape.dims[axis];
    bool is_same = dim_at_most(whole, shape.dims[axis]);
    FOR_EACH (check, chain->checks) {
      const Dim *const *sides = check->attributes->starts;
      is_same |= sides[0] == whole && sides[1] == shape.dims[axis];
    }
    if (!is_same) {
      return false;
    }
  }
  return true;
}

// Follows the stored tensor back to the buffer. If it gets there, maps the store and the edits to
// their chain.
static void find_chain(Context *context, Map *chains, const Node *store) {
  Chain *chain = NEW(context, Chain);
  chain->buffer = store->inputs[0];
  Nodes edits = {0};
  Nodes slices = {0};
  for (const Value *value = store->inputs[1]; value != chain->buffer;
       value = value->node->inputs[0]) {
    Node *node = value->node;
    if (!node || map_get(chains, node)) {
      return;
    }
    if (node->op == &op_require) {
      PUSH(context, chain->checks, node);
    } else if (is_leading_part(node)) {
      PUSH(context, slices, node);
    } else if (edits_first_operand(node, chain->buffer) &&
               value->block == store->results[0]->block) {
      PUSH(context, edits, node);
    } else {
      return;
    }
  }
  chain->first_edit = edits.count > 0 ? LAST(edits) : NULL;
  bool suits = chain->first_edit && can_check_early(chain);
  FOR_EACH (slice, slices) {
    suits = suits && (slice->id < chain->first_edit->id || keeps_shape(chain, slice));
  }
  for (int i = 0; suits && i <= edits.count; i++) {
    map_put(context, chains, i < edits.count ? edits.items[i] : store, chain);
  }
}

static Shape origin_of(Builder *builder, Shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    shape = shape_with(shape, axis, dim_constant(builder->dims, 0));
  }
  return shape;
}

static Value *append_parts(Builder *builder, const Node *concat, Value **parts, Value *buffer) {
  int axis = concat->attributes->axis;
  Shape starts = origin_of(builder, buffer->type.shape);
  for (int i = 1; i < concat->operand_count; i++) {
    starts =
        shape_with(starts, axis, dim_add(starts.dims[axis], parts[i - 1]->type.shape.dims[axis]));
    buffer = build_update(builder, buffer, parts[i], starts.dims, NULL);
  }
  return buffer;
}

// The batch may be a part of the buffer's, so its axes become indexed ones.
static Value *scatter_into(Builder *builder, const Node *scatter, Value **operands, Value *buffer) {
  int batch_rank = scatter->attributes->batch_rank;
  Shape picks = operands[2]->type.shape;
  Values indices = {0};
  for (int axis = 0; axis < batch_rank; axis++) {
    Value *own = build_iota(builder, (Type){SNUG_I64, shape_part(picks, axis, axis + 1)},
                            dim_constant(builder->dims, 0));
    PUSH(builder->context, indices,
         build_spread(builder, own, picks, axes_from(0, picks.rank) & ~(1U << axis)));
  }
  for (int i = 2; i < scatter->operand_count; i++) {
    PUSH(builder->context, indices, operands[i]);
  }
  return build_scatter(builder, buffer, operands[1], indices.items, indices.count, 0,
                       scatter->attributes->combiner);
}

static void edit_buffer(Rewriter *rewriter, Chain *chain, const Node *edit) {
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, edit);
  if (!chain->current) {
    chain->current = rewrite_get(rewriter, chain->buffer);
    for (int i = chain->checks.count - 1; i >= 0; i--) {
      operands[1] = build_require_like(builder, operands[1], chain->checks.items[i]);
    }
  }
  const Attributes *with = edit->attributes;
  chain->current = edit->op == &op_concat    ? append_parts(builder, edit, operands, chain->current)
                   : edit->op == &op_scatter ? scatter_into(builder, edit, operands, chain->current)
                                             : build_update(builder, chain->current, operands[1],
                                                            with->starts, with->steps);
}

static void append_node(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  Chain *chain = map_get(rewriter->data, node);
  if (!chain) {
    rewrite_copy(rewriter, node);
    return;
  }
  bool is_store = chain->current && node->inputs[0] == chain->buffer;
  if (!is_store) {
    edit_buffer(rewriter, chain, node);
  }
  Shape shape = node->results[0]->type.shape;
  rewrite_set(rewriter, node->results[0],
              build_slice(builder, chain->current, shape, origin_of(builder, shape).dims, NULL));
}

void pass_append(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    Map chains = {0};
    Nodes nodes = function_nodes(module->context, function);
    FOR_EACH (node, nodes) {
      if (node->op == &op_update && is_at_origin(node)) {
        find_chain(module->context, &chains, node);
      }
    }
    if (chains.count > 0) {
      Rewriter hooks = {.data = &chains, .node = append_node};
      module->functions.items[function_at] =
          function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
  }
}
