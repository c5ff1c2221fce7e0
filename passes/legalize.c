// Legalize: gives sums the accumulators that they need, which must be settled before they are
// tiled.
//
// Whatever adds up many 16-bit floats does so in f32 and rounds once, unless it is a product whose
// kernel does that by itself. A scatter adds its terms one by one, so a long one of f32 takes f64.
#include "ir/picks.h"
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

enum {
  // All picks may name one row. That is likely where there are many for each row, and the wide
  // table is then small beside them. Past the second count it is too harmful to chance.
  MANY_PICKS = 1 << 10,
  PICKS_PER_ROW = 16,
  TOO_MANY_PICKS = 1 << 20,
};

// The axes of the table that the indices name, and those of the indices. Both follow the batch.
static int64_t row_count(const Node *scatter) {
  int first = scatter->attributes->batch_rank;
  return shape_bound(
      shape_part(scatter->inputs[0]->type.shape, first, first + scatter->operand_count - 2));
}

static int64_t pick_count(const Node *scatter) {
  Shape picks = scatter->inputs[2]->type.shape;
  return shape_bound(shape_part(picks, scatter->attributes->batch_rank, picks.rank));
}

static Element accumulator_of(const Node *scatter) {
  Element element = scatter->results[0]->type.element;
  int64_t picks = pick_count(scatter);
  if (scatter->attributes->combiner != COMBINE_SUM || !snug_element_is_float(element) ||
      picks <= 1) {
    return element;
  }
  bool is_long =
      picks > TOO_MANY_PICKS || (picks > MANY_PICKS && picks / PICKS_PER_ROW >= row_count(scatter));
  return is_long || element == SNUG_F64 ? SNUG_F64 : SNUG_F32;
}

// Adds up the updates of each row in the place of the last of them, so that only the rows that are
// picked are ever wide, and the table is still changed in place.
static Value *scatter_by_picks(Builder *builder, const Node *node, Value **operands, Element wide) {
  Value *base = operands[0];
  Value **indices = operands + 2;
  int count = node->operand_count - 2;
  int batch_rank = node->attributes->batch_rank;
  Shape picks = indices[0]->type.shape;
  Shape shape = operands[1]->type.shape;
  const Dim *places = shape_count(builder->dims, picks);
  shape = shape_join(builder->dims, (Shape){1, &places}, shape_part(shape, picks.rank, shape.rank));
  Value *last = build_last_picks(builder, shape_part(base->type.shape, 0, batch_rank + count),
                                 indices, batch_rank);
  Value *sums = build_scatter(builder, build_filled(builder, (Type){wide, shape}, (Scalar){0}),
                              build_cast(builder, operands[1], wide), &last, 1, 0, COMBINE_SUM);
  Value *old = build_cast(builder, build_gather(builder, base, indices, count, batch_rank), wide);
  Value *rows = build_binary(builder, &op_add, old, build_gather(builder, sums, &last, 1, 0));
  return build_scatter(builder, base, build_cast(builder, rows, base->type.element), indices, count,
                       batch_rank, COMBINE_NONE);
}

// Whichever way takes less memory.
static Value *scatter_widely(Builder *builder, const Node *node, Value **operands, Element wide) {
  Shape table = operands[0]->type.shape;
  Shape rows = shape_part(table, 0, node->attributes->batch_rank + node->operand_count - 2);
  double bytes = (double)snug_element_bytes(wide);
  if (last_picks_bytes(shape_bound(rows), shape_bound(operands[2]->type.shape)) +
          2 * bytes * (double)shape_bound(operands[1]->type.shape) <
      bytes * (double)shape_bound(table)) {
    return scatter_by_picks(builder, node, operands, wide);
  }
  operands[0] = build_cast(builder, operands[0], wide);
  operands[1] = build_cast(builder, operands[1], wide);
  return build_cast(builder, builder_add_like(builder, node, operands, NULL)->results[0],
                    node->results[0]->type.element);
}

static void legalize_node(Rewriter *rewriter, const Node *node) {
  OpClass class = node->op->class;
  if (class == CLASS_SCATTER && accumulator_of(node) != node->results[0]->type.element) {
    rewrite_set(rewriter, node->results[0],
                scatter_widely(rewriter->builder, node, rewrite_operands(rewriter, node),
                               accumulator_of(node)));
    return;
  }
  Element element = node->result_count ? node->results[0]->type.element : SNUG_F32;
  bool adds_up = class == CLASS_REDUCE || class == CLASS_CUMULATIVE ||
                 (node->op == &op_contract && !target_plain_kernel(rewriter->data, element));
  if (!adds_up || !snug_element_is_half(element)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = build_widened(builder, operands[i]);
  }
  Value *result =
      node->op == &op_contract
          ? build_contract(builder, operands[0], operands[1], with->batch_rank, with->depth_rank)
          : builder_add_like(builder, node, operands, NULL)->results[0];
  rewrite_set(rewriter, node->results[0], build_cast(builder, result, element));
}

void pass_legalize(Compilation *compilation) {
  Module *module = compilation->module;
  Rewriter hooks = {.data = (void *)&compilation->options->target, .node = legalize_node};
  for (int i = 0; i < module->functions.count; i++) {
    module->functions.items[i] = rewrite_function(module, module->functions.items[i], hooks);
  }
}
