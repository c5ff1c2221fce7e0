// Recognises the gradients of gathers and slices, which are zeros with a few patches added, and
// builds those patches without the zeros.
//
// A patch starts at a scatter, or at a dense part among zeros. It passes through reshapes,
// transposes, concats and updates, which only move its rows, and out of a loop that adds to a
// carried value, where the rounds' patches are stacked.
#include "ir/picks.h"
#include "passes/analysis/inspect.h"
#include "passes/sparse/sparse.h"
#include "support/sizes.h"

enum {
  MOST_PARTS = 256,  // Of a concat. This keeps the analysis linear,
  MOST_NODES = 1024, // and this bounds the recursion that builds the patches.
};

// The element at `index` of an operand lies at `offset + index * strides` in the node's result.
typedef struct Embedding {
  Shape shape; // Of the operand.
  const Dim *offset;
  const Dim *strides[MAX_RANK];
} Embedding;

static const Dim *stride_of(DimTable *dims, Shape shape, int axis) {
  return shape_count(dims, shape_part(shape, axis + 1, shape.rank));
}

// For a transpose, a concat or an update.
static Embedding embedding_of(DimTable *dims, const Node *node, int operand) {
  const Attributes *with = node->attributes;
  Shape whole = node->results[0]->type.shape;
  Embedding embedding = {node->inputs[operand]->type.shape, .offset = dim_constant(dims, 0)};
  for (int axis = 0; axis < whole.rank; axis++) {
    const Dim *stride = stride_of(dims, whole, axis);
    const Dim *start = with->starts ? with->starts[axis] : dim_constant(dims, 0);
    for (int i = 0; node->op == &op_concat && axis == with->axis && i < operand; i++) {
      start = dim_add(start, node->inputs[i]->type.shape.dims[axis]);
    }
    embedding.offset = dim_add(embedding.offset, dim_multiply(start, stride));
    embedding.strides[with->permutation ? with->permutation[axis] : axis] =
        dim_scale(stride, with->steps ? with->steps[axis] : 1);
  }
  return embedding;
}

// The greatest divisor of `width` that divides the dimension, whatever its symbols are.
static int64_t width_within(int64_t width, const Dim *dim) {
  width = size_common_divisor(width, dim->constant);
  for (int i = 0; i < dim->term_count; i++) {
    width = size_common_divisor(width, dim->terms[i].coefficient);
  }
  return width;
}

// The longest aligned runs of the operand that stay such in the result.
static int64_t embedded_width(DimTable *dims, Embedding embedding, int64_t width) {
  int axis = embedding.shape.rank - 1;
  const Dim *run = dim_constant(dims, 1);
  for (; axis >= 0 && (embedding.strides[axis] == run || dim_is(embedding.shape.dims[axis], 1));
       axis--) {
    run = dim_multiply(run, embedding.shape.dims[axis]);
  }
  width = width_within(width_within(width, run), embedding.offset);
  for (; axis >= 0; axis--) {
    width = width_within(width, embedding.strides[axis]);
  }
  return width;
}

// What an update adds to its base: the part itself if it replaces zeros, or x if the part is the
// base's own slice plus x, which may be a scalar. Otherwise null.
static const Value *added_part(const Node *update) {
  const Value *part = update->inputs[1];
  if (value_is_zeros(update->inputs[0])) {
    return part;
  }
  const Value *old = value_is(part, &op_add) ? part->node->inputs[0] : NULL;
  bool adds = old && value_is(old, &op_slice) && old->node->inputs[0] == update->inputs[0] &&
              type_equal(old->type, part->type);
  for (int axis = 0; adds && axis < part->type.shape.rank; axis++) {
    adds = old->node->attributes->starts[axis] == update->attributes->starts[axis] &&
           old->node->attributes->steps[axis] == update->attributes->steps[axis];
  }
  return adds ? part->node->inputs[1] : NULL;
}

static bool is_among_zeros(const Support *supports, const Value *value) {
  return supports[value->id].is_known && !supports[value->id].start;
}

static Support support_sum(Support a, Support b) {
  return (Support){a.is_known && b.is_known, size_add(a.covered, b.covered),
                   size_common_divisor(a.width, b.width), .start = a.start};
}

// Of what the node places as this operand. Any value that is not sparse is one dense patch.
static Support placed_support(DimTable *dims, const Support *supports, const Node *node,
                              int operand, const Value *part) {
  Support support =
      is_among_zeros(supports, part)
          ? supports[part->id]
          : (Support){true, .covered = shape_bound(node->inputs[operand]->type.shape)};
  if (support.covered > 0) {
    support.width = embedded_width(dims, embedding_of(dims, node, operand), support.width);
  }
  return support;
}

static Shape scattered_window(const Node *scatter) {
  Shape updates = scatter->inputs[1]->type.shape;
  return shape_part(updates, scatter->inputs[2]->type.shape.rank, updates.rank);
}

static bool is_bound_inside(const Dim *dim) {
  return dim_mentions_kind(dim, SYMBOL_ROUND) || dim_mentions_kind(dim, SYMBOL_DERIVED);
}

// A loop can stack a patch only if its size is known outside.
static Support scatter_support(DimTable *dims, const Support *supports, const Node *node) {
  Support base = supports[node->inputs[0]->id];
  Shape updates = node->inputs[1]->type.shape;
  bool is_local = is_bound_inside(shape_count(dims, updates)) ||
                  is_bound_inside(shape_count(dims, node->results[0]->type.shape));
  bool is_known = node->attributes->combiner == COMBINE_SUM && shape_bound(updates) > 0 &&
                  shape_is_constant(scattered_window(node)) && !(base.start && is_local);
  return support_sum(base, (Support){is_known, shape_bound(updates),
                                     .width = shape_bound(scattered_window(node))});
}

static Support loop_support(const Support *supports, const Value *result) {
  const Node *loop = result->node;
  const Block *body = loop->blocks[0];
  Support round = supports[body->results.items[result->index]->id];
  const Dim *count = loop->attributes->dim;
  if (result->index >= loop->operand_count || loop->attributes->has_condition ||
      round.start != body->parameters.items[result->index] || is_bound_inside(count)) {
    return (Support){0};
  }
  round.covered = size_multiply(round.covered, count->high);
  return support_sum(supports[loop->inputs[result->index]->id], round);
}

static Support node_support(DimTable *dims, const Support *supports, const Value *result) {
  const Node *node = result->node;
  Support support = {.is_known = true};
  if (value_is_zeros(result)) {
    return support;
  }
  if (node->op == &op_scatter) {
    return scatter_support(dims, supports, node);
  }
  if (node->op == &op_loop) {
    return loop_support(supports, result);
  }
  for (int i = 0; node->op == &op_concat && i < node->operand_count; i++) {
    support = support_sum(support, placed_support(dims, supports, node, i, node->inputs[i]));
  }
  if (node->op == &op_concat) {
    return support;
  }
  if (node->operand_count == 0 || !is_among_zeros(supports, node->inputs[0])) {
    return (Support){0};
  }
  support = supports[node->inputs[0]->id];
  if (node->op == &op_update && added_part(node)) {
    return support_sum(support, placed_support(dims, supports, node, 1, added_part(node)));
  }
  if (node->op == &op_transpose) {
    return placed_support(dims, supports, node, 0, node->inputs[0]);
  }
  return node->op == &op_reshape ? support : (Support){0};
}

// A concat of dense parts is dense.
static Support value_support(const Support *supports, const Value *value) {
  const Node *node = value->node;
  Shape shape = value->type.shape;
  if (shape.rank == 0 || (node->op == &op_concat && node->operand_count > MOST_PARTS)) {
    return (Support){0};
  }
  DimTable *dims = shape.dims[0]->table;
  Support support = node_support(dims, supports, value);
  if (!support.is_known || (node->op == &op_concat && support.covered >= shape_bound(shape))) {
    return (Support){0};
  }
  support.width = support.covered > 0 ? width_within(support.width, shape_count(dims, shape)) : 0;
  support.nodes = 1;
  for (int i = 0; i < node->operand_count; i++) {
    support.nodes += supports[node->inputs[i]->id].nodes;
  }
  return support.nodes <= MOST_NODES ? support : (Support){0};
}

static void find_supports(Support *supports, const Block *block) {
  FOR_EACH (parameter, block->parameters) {
    supports[parameter->id] = (Support){block->parent != NULL, .start = parameter};
  }
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->block_count; i++) {
      find_supports(supports, node->blocks[i]);
    }
    for (int i = 0; i < node->result_count; i++) {
      supports[node->results[i]->id] = value_support(supports, node->results[i]);
    }
  }
}

Support *function_supports(Context *context, const Function *function) {
  Support *supports = NEW_ARRAY(context, Support, function->value_count);
  find_supports(supports, function->body);
  return supports;
}

// Building.

typedef struct Patcher {
  Rewriter *rewriter;
  Builder *builder;
  const Support *supports;
  const Dim *width;
  Patches *patches;
} Patcher;

static Value *with_number(const Patcher *patcher, const Op *op, Value *x, const Dim *number) {
  return build_binary(patcher->builder, op, x,
                      build_iota(patcher->builder, (Type){.element = SNUG_I64}, number));
}

// Cuts `terms`, whose parts go to the rows `numbers` of a table with wider rows, into a patch.
static void add_patch(const Patcher *patcher, Value *numbers, Value *terms, const Dim *row_width) {
  Builder *builder = patcher->builder;
  const Dim *runs = dim_exact_divide(row_width, patcher->width);
  Shape cut = shape_new(builder->dims,
                        (const Dim *[]){shape_count(builder->dims, numbers->type.shape), runs}, 2);
  Value *firsts = build_reshape(builder, with_number(patcher, &op_multiply, numbers, runs),
                                shape_part(cut, 0, 1));
  Value *rows =
      build_binary(builder, &op_add, build_spread(builder, firsts, cut, 2),
                   build_broadcast(builder, build_positions(builder, shape_part(cut, 1, 2)), cut));
  Shape shape =
      shape_new(builder->dims, (const Dim *[]){shape_count(builder->dims, cut), patcher->width}, 2);
  PUSH(builder->context, *patcher->patches,
       (Patch){build_reshape(builder, rows, shape_part(shape, 0, 1)),
               build_reshape(builder, terms, shape)});
}

static void add_scattered(const Patcher *patcher, const Node *node) {
  Value **operands = rewrite_operands(patcher->rewriter, node);
  int batch_rank = node->attributes->batch_rank;
  Shape rows = shape_part(operands[0]->type.shape, 0, batch_rank + node->operand_count - 2);
  add_patch(patcher, build_row_numbers(patcher->builder, rows, operands + 2, batch_rank),
            operands[1], shape_count(patcher->builder->dims, scattered_window(node)));
}

static Value *embedded_rows(const Patcher *patcher, Value *rows, Embedding embedding) {
  Builder *builder = patcher->builder;
  Value *rest = with_number(patcher, &op_multiply, rows, patcher->width);
  Value *position = build_iota(builder, (Type){.element = SNUG_I64}, embedding.offset);
  for (int axis = embedding.shape.rank - 1; axis >= 0; axis--) {
    Value *index = with_number(patcher, &op_modulo, rest, embedding.shape.dims[axis]);
    position = build_binary(builder, &op_add, position,
                            with_number(patcher, &op_multiply, index, embedding.strides[axis]));
    rest = with_number(patcher, &op_floor_divide, rest, embedding.shape.dims[axis]);
  }
  return with_number(patcher, &op_floor_divide, position, patcher->width);
}

static void add_patches(const Patcher *patcher, const Value *value);

static void add_placed(const Patcher *patcher, const Node *node, int operand, const Value *part) {
  Builder *builder = patcher->builder;
  Shape shape = node->inputs[operand]->type.shape;
  int first = patcher->patches->count;
  if (is_among_zeros(patcher->supports, part)) {
    add_patches(patcher, part);
  } else if (shape_bound(shape) > 0) {
    add_patch(patcher, build_scalar(builder, SNUG_I64, (Scalar){0}),
              build_broadcast(builder, rewrite_get(patcher->rewriter, part), shape),
              shape_count(builder->dims, shape));
  }
  for (int i = first; i < patcher->patches->count; i++) {
    Patch *patch = &patcher->patches->items[i];
    patch->rows = embedded_rows(patcher, patch->rows, embedding_of(builder->dims, node, operand));
  }
}

static Value *stacked(Builder *builder, Node *loop, Value *part) {
  const Dim *step = part->type.shape.dims[0];
  return builder_stack_more(builder, loop, part,
                            (Stack){0, step, dim_multiply(step, loop->attributes->dim)});
}

// The patches of a round are built in the body of the loop's copy.
static void add_rounds(const Patcher *patcher, const Value *result) {
  Builder *builder = patcher->builder;
  Node *loop = rewrite_get(patcher->rewriter, result)->node;
  int first = patcher->patches->count;
  Block *block = builder->block;
  builder->block = loop->blocks[0];
  add_patches(patcher, result->node->blocks[0]->results.items[result->index]);
  builder->block = block;
  for (int i = first; i < patcher->patches->count; i++) {
    Patch *patch = &patcher->patches->items[i];
    patch->rows = stacked(builder, loop, patch->rows);
    patch->terms = stacked(builder, loop, patch->terms);
  }
}

static void add_patches(const Patcher *patcher, const Value *value) {
  const Node *node = value->node;
  if (patcher->supports[value->id].covered == 0) {
    return;
  }
  if (node->op == &op_concat || node->op == &op_transpose) {
    for (int i = 0; i < node->operand_count; i++) {
      add_placed(patcher, node, i, node->inputs[i]);
    }
    return;
  }
  add_patches(patcher, node->inputs[value->index]);
  if (node->op == &op_scatter) {
    add_scattered(patcher, node);
  } else if (node->op == &op_update) {
    add_placed(patcher, node, 1, added_part(node));
  } else if (node->op == &op_loop) {
    add_rounds(patcher, value);
  }
}

void patches_build(Rewriter *rewriter, const Support *supports, const Value *value, int64_t width,
                   Patches *patches) {
  Builder *builder = rewriter->builder;
  add_patches(&(Patcher){rewriter, builder, supports, dim_constant(builder->dims, width), patches},
              value);
}
