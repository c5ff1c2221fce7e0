// Simplify: constant folding, common-subexpression elimination, loop-invariant code motion and
// dead-code elimination.
//
// One walk is enough, since a node's operands have been simplified before the node is reached. No
// rule changes the bits of a result. Broadcasts are moved toward their uses, so that operations run
// on the small tensors.
#include <float.h>
#include <math.h>

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

typedef struct Simplifier {
  Builder *builder;
  Context *scratch;
  Map known; // From a node's key to the node that computes it.
  Text key;
  const Node *owners[MAX_BLOCK_DEPTH + 2]; // The old loop or branch around the block at each depth.
} Simplifier;

static void simplify_last_node(Simplifier *simplifier, Value **results);

// Adds a node with one result on behalf of a rule, simplifies it in turn, and returns its value.
static Value *add(Simplifier *simplifier, const Op *op, Value **operands, int count,
                  Attributes attributes) {
  builder_add(simplifier->builder, op, operands, count, &attributes);
  Value *result = NULL;
  simplify_last_node(simplifier, &result);
  return result;
}

static Value *add_scalar(Simplifier *simplifier, Element element, Scalar scalar) {
  void *data = NEW(simplifier->builder->context, Scalar);
  scalar_store(element, data, 0, scalar);
  return add(simplifier, &op_constant, NULL, 0, (Attributes){.element = element, .data = data});
}

static Value *add_broadcast(Simplifier *simplifier, Value *x, Shape shape) {
  return add(simplifier, &op_broadcast, &x, 1, (Attributes){.shape = shape});
}

static Scalar literal_value(const Value *literal) {
  return scalar_load(literal->type.element, literal->node->attributes->data, 0);
}

// Subnormals are never folded, because the target decides whether they are flushed.
static bool is_tiny(Element element, Scalar value) {
  return snug_element_is_float(element) && value.real != 0 && fabs(value.real) < FLT_MIN;
}

static Value *fold_literals(Simplifier *simplifier, const Node *node) {
  Scalar operands[3];
  Element element = SNUG_F32;
  for (int i = 0; i < node->operand_count; i++) {
    if (!value_is_literal(node->inputs[i])) {
      return NULL;
    }
    element = node->inputs[i]->type.element;
    operands[i] = literal_value(node->inputs[i]);
    if (is_tiny(element, operands[i])) {
      return NULL;
    }
  }
  Element result = node->results[0]->type.element;
  Scalar value = node->op == &op_cast ? scalar_cast(element, result, operands[0])
                                      : node->op->apply(element, operands);
  return is_tiny(result, value) ? NULL : add_scalar(simplifier, result, value);
}

// Rewrites op(broadcast(a), broadcast(b)) as broadcast(op(a, b)) if a and b have one shape or are
// scalars. Otherwise it only drops the broadcasts of scalars.
static Value *sink_broadcasts(Simplifier *simplifier, const Node *node) {
  Value *small[3];
  Value *scalars[3];
  Shape shape = {0};
  bool agree = true;
  bool has_scalar = false;
  for (int i = 0; i < node->operand_count; i++) {
    small[i] = value_under(node->inputs[i], &op_broadcast);
    Shape own = small[i]->type.shape;
    scalars[i] = own.rank == 0 ? small[i] : node->inputs[i];
    has_scalar |= scalars[i] != node->inputs[i];
    agree &= own.rank == 0 || shape.rank == 0 || shape_equal(own, shape);
    shape = own.rank > 0 ? own : shape;
  }
  Shape whole = node->results[0]->type.shape;
  if (agree && !shape_equal(shape, whole)) {
    Value *result = add(simplifier, node->op, small, node->operand_count, *node->attributes);
    return add_broadcast(simplifier, result, whole);
  }
  return has_scalar ? add(simplifier, node->op, scalars, node->operand_count, *node->attributes)
                    : NULL;
}

// Rewrites op(flatten(a), flatten(b)) as flatten(op(a, b)), which keeps the axes that tiles need.
static Value *sink_flattens(Simplifier *simplifier, const Node *node) {
  Value *sources[3];
  Shape shape = {0};
  Shape flat = node->results[0]->type.shape;
  for (int i = 0; i < node->operand_count; i++) {
    Value *operand = node->inputs[i];
    sources[i] = operand->type.shape.rank == 0 ? operand : value_under(operand, &op_reshape);
    Shape own = sources[i]->type.shape;
    if (operand->type.shape.rank > 0 && (flat.rank != 1 || shapes_differ_only_by_ones(own, flat) ||
                                         (shape.rank > 0 && !shape_equal(own, shape)))) {
      return NULL;
    }
    shape = operand->type.shape.rank > 0 ? own : shape;
  }
  if (shape.rank == 0) {
    return NULL;
  }
  Value *result = add(simplifier, node->op, sources, node->operand_count, *node->attributes);
  return add(simplifier, &op_reshape, &result, 1, (Attributes){.shape = flat});
}

// Dividing by a power of two is exactly multiplying by its reciprocal.
static Value *multiply_for_divide(Simplifier *simplifier, const Node *node) {
  enum { MOST_EXPONENT = 12 }; // The reciprocal is normal in every float type.
  if (node->op != &op_divide || !value_is_literal(node->inputs[1])) {
    return NULL;
  }
  int exponent = 0;
  double divisor = literal_value(node->inputs[1]).real;
  if (frexp(divisor, &exponent) != 0.5 || exponent < -MOST_EXPONENT || exponent > MOST_EXPONENT) {
    return NULL;
  }
  Scalar reciprocal = {.real = 1 / divisor};
  Value *operands[] = {node->inputs[0],
                       add_scalar(simplifier, node->inputs[1]->type.element, reciprocal)};
  return add(simplifier, &op_multiply, operands, 2, (Attributes){0});
}

// The C compiler also turns a division by any power of two into a multiplication. The reciprocal of
// the largest power is subnormal and would be flushed to 0, so both operands are halved first. That
// changes no quotient except those that round to 0 anyway.
static Value *halve_largest_divisor(Simplifier *simplifier, const Node *node) {
  if (node->op != &op_divide || !value_is_literal(node->inputs[1])) {
    return NULL;
  }
  Element element = node->inputs[1]->type.element;
  double divisor = literal_value(node->inputs[1]).real;
  if (fabs(divisor) != (element == SNUG_F64 ? 0x1p1023 : 0x1p127)) {
    return NULL;
  }
  Value *factors[] = {node->inputs[0], add_scalar(simplifier, element, (Scalar){.real = 0.5})};
  Value *halves[] = {add(simplifier, &op_multiply, factors, 2, (Attributes){0}),
                     add_scalar(simplifier, element, (Scalar){.real = divisor / 2})};
  return add(simplifier, &op_divide, halves, 2, (Attributes){0});
}

// Casting a 16-bit float to f32 and back changes nothing.
static Value *cancel_casts(const Node *node) {
  const Value *wide = node->inputs[0];
  Element element = node->results[0]->type.element;
  bool cancels = node->op == &op_cast && snug_element_is_half(element) &&
                 wide->type.element == SNUG_F32 && value_is(wide, &op_cast) &&
                 wide->node->inputs[0]->type.element == element;
  return cancels ? wide->node->inputs[0] : NULL;
}

static Value *simplify_elementwise(Simplifier *simplifier, const Node *node) {
  Value *result = fold_literals(simplifier, node);
  result = result ? result : cancel_casts(node);
  result = result ? result : sink_broadcasts(simplifier, node);
  result = result ? result : sink_flattens(simplifier, node);
  result = result ? result : multiply_for_divide(simplifier, node);
  return result ? result : halve_largest_divisor(simplifier, node);
}

static bool view_changes_nothing(const Node *node) {
  const Attributes *with = node->attributes;
  Shape shape = node->inputs[0]->type.shape;
  bool is_same = shape_equal(shape, node->results[0]->type.shape);
  for (int i = 0; is_same && i < shape.rank; i++) {
    is_same = (!with->permutation || with->permutation[i] == i) &&
              (!with->starts || dim_is(with->starts[i], 0)) &&
              (!with->steps || with->steps[i] == 1);
  }
  return is_same;
}

// Composes two views of the same kind, such as two transposes, into one.
static Value *join_views(Simplifier *simplifier, const Node *outer, const Node *inner) {
  Context *context = simplifier->builder->context;
  const Attributes *first = inner->attributes;
  const Attributes *second = outer->attributes;
  int rank = outer->inputs[0]->type.shape.rank;
  Attributes joined = *second;
  if (outer->op == &op_transpose) {
    int *permutation = NEW_ARRAY(context, int, rank);
    for (int i = 0; i < rank; i++) {
      permutation[i] = first->permutation[second->permutation[i]];
    }
    joined.permutation = permutation;
  } else if (outer->op == &op_slice) {
    const Dim **starts = NEW_ARRAY(context, const Dim *, rank);
    int64_t *steps = NEW_ARRAY(context, int64_t, rank);
    for (int i = 0; i < rank; i++) {
      if (__builtin_mul_overflow(first->steps[i], second->steps[i], &steps[i])) {
        return NULL;
      }
      starts[i] = dim_add(first->starts[i], dim_scale(second->starts[i], first->steps[i]));
    }
    joined.starts = starts;
    joined.steps = steps;
  }
  return add(simplifier, outer->op, inner->inputs, 1, joined);
}

static Value *simplify_view(Simplifier *simplifier, const Node *node) {
  Value *source = node->inputs[0];
  if (view_changes_nothing(node)) {
    return source;
  }
  if (value_is(source, node->op) && node->op != &op_unfold) {
    return join_views(simplifier, node, source->node);
  }
  Value *small = value_under(source, &op_broadcast);
  if (small->type.shape.rank == 0 && node->op != &op_broadcast) {
    return add_broadcast(simplifier, small, node->results[0]->type.shape);
  }
  return NULL;
}

static Value *simplify_concat(Simplifier *simplifier, const Node *node) {
  Values parts = {0};
  for (int i = 0; i < node->operand_count; i++) {
    if (!dim_is(node->inputs[i]->type.shape.dims[node->attributes->axis], 0)) {
      PUSH(simplifier->builder->context, parts, node->inputs[i]);
    }
  }
  if (parts.count <= 1) {
    return parts.count ? parts.items[0] : node->inputs[0];
  }
  return parts.count < node->operand_count
             ? add(simplifier, node->op, parts.items, parts.count, *node->attributes)
             : NULL;
}

// Picks from a narrow table, and widens only what was picked.
static Value *gather_before_widening(Simplifier *simplifier, const Node *node) {
  const Value *table = node->inputs[0];
  if (!value_is(table, &op_cast) || !value_is_widened(table)) {
    return NULL;
  }
  Value **operands = COPY_ARRAY(simplifier->scratch, Value *, node->inputs, node->operand_count);
  operands[0] = table->node->inputs[0];
  Value *picked = add(simplifier, node->op, operands, node->operand_count, *node->attributes);
  return add(simplifier, &op_cast, &picked, 1, *table->node->attributes);
}

// The indices that a top-k gives lie within its axis.
static Value *drop_needless_check(const Node *node) {
  const Value *indices = value_under_views(node->inputs[0]);
  if (!value_is(indices, &op_topk) || indices->index != 1) {
    return NULL;
  }
  Shape ranked = indices->node->inputs[0]->type.shape;
  return dim_at_most(ranked.dims[ranked.rank - 1], node->attributes->dim) ? node->inputs[0] : NULL;
}

static Value *apply_rules(Simplifier *simplifier, const Node *node) {
  if (node->op->class == CLASS_ELEMENTWISE) {
    return simplify_elementwise(simplifier, node);
  }
  if (node->op->class == CLASS_VIEW) {
    return simplify_view(simplifier, node);
  }
  if (node->op == &op_check_index) {
    return drop_needless_check(node);
  }
  if (node->op == &op_gather) {
    return gather_before_widening(simplifier, node);
  }
  return node->op->class == CLASS_CONCAT ? simplify_concat(simplifier, node) : NULL;
}

// The outermost block to which the node can be hoisted. Any invariant node leaves a loop, but only
// one that costs nothing leaves a branch. A node that can fail stays, since the loop may have no
// rounds.
static Block *outermost_block_for(const Simplifier *simplifier, const Node *node) {
  Block *block = simplifier->builder->block;
  int lowest = 0;
  for (int i = 0; i < node->input_count; i++) {
    lowest = node->inputs[i]->block->depth > lowest ? node->inputs[i]->block->depth : lowest;
  }
  bool is_free = node->op->class == CLASS_VIEW || node->op->class == CLASS_SOURCE;
  for (; block->depth > lowest && !node_can_fail(node); block = block->parent) {
    const Symbol *round = simplifier->owners[block->depth]->attributes->symbol;
    if (round ? node_mentions(node, round) : !is_free) {
      break;
    }
  }
  return block;
}

// Adds the node, or finds an equal one that is in scope.
static Node *add_shared(Simplifier *simplifier, Node *node) {
  Builder *builder = simplifier->builder;
  Text *key = &simplifier->key;
  key->length = 0;
  node_append_key(key, node);
  text_append_bytes(key, node->inputs, (size_t)node->input_count * sizeof(Value *));
  Node *known = map_get_bytes(&simplifier->known, key->bytes, key->length);
  if (known && block_encloses(known->results[0]->block, builder->block)) {
    return known;
  }
  Block *block = outermost_block_for(simplifier, node);
  PUSH(builder->function->arena, block->nodes, node);
  for (int i = 0; i < node->result_count; i++) {
    node->results[i]->block = block;
  }
  map_put_bytes(simplifier->scratch, &simplifier->known, key->bytes, key->length, node);
  return node;
}

// Removes the node that the builder has just added and typed, and gives the values that replace it:
// those of a rule, of an equal node, or of the node itself in its outermost block.
static void simplify_last_node(Simplifier *simplifier, Value **results) {
  Nodes *nodes = &simplifier->builder->block->nodes;
  Node *node = nodes->items[--nodes->count];
  results[0] = apply_rules(simplifier, node);
  if (!results[0]) {
    node = add_shared(simplifier, node);
    for (int i = 0; i < node->result_count; i++) {
      results[i] = node->results[i];
    }
  }
}

static void simplify_node(Rewriter *rewriter, const Node *old) {
  Simplifier *simplifier = rewriter->data;
  Builder *builder = simplifier->builder = rewriter->builder;
  simplifier->owners[builder->block->depth + 1] = old;
  rewrite_copy(rewriter, old);
  if (old->block_count > 0 || old->op == &op_bind || old->op == &op_global) {
    return;
  }
  Value *results[2] = {NULL};
  simplify_last_node(simplifier, results);
  for (int i = 0; i < old->result_count; i++) {
    rewrite_set(rewriter, old->results[i], results[i]);
  }
}

Function *function_simplified(Module *module, const Function *function) {
  Context *scratch = context_child(module->context);
  Simplifier simplifier = {.scratch = scratch, .key = text_new(scratch)};
  Rewriter hooks = {.data = &simplifier, .node = simplify_node};
  Function *simplified = rewrite_function(module, function, hooks);
  context_release(scratch);
  return function_without_dead_code(module, simplified);
}

void pass_simplify(Compilation *compilation) {
  Module *module = compilation->module;
  for (int i = 0; i < module->functions.count; i++) {
    module->functions.items[i] = function_simplified(module, module->functions.items[i]);
  }
}
