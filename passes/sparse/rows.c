// Computes sparse values in two parts: their picked rows, and their background.
//
// The patches of each row are added up first, so every element goes through the source's formula
// once, with its whole gradient. That keeps the result of a formula that is not linear, and the one
// rounding of a 16-bit table, when indices repeat. The rows then replace those of the background.
#include "ir/picks.h"
#include "passes/analysis/inspect.h"
#include "passes/sparse/sparse.h"
#include "support/sizes.h"

enum { DEEPEST_DENSE = 8 }; // So many nodes of a dense operand are computed at the picks alone.

typedef struct Picker {
  Rewriter *rewriter;
  Builder *builder;
  const Sparsifier *sparsifier;
  Values leaves; // The old values with a support.
  int64_t width;
  Shape table; // Any of the values, as [rows, width].
  Value *rows; // Those of all patches.
  Value *last; // For each pick, the position of the last one of its row.
  Map picked;  // From an old value to its picked rows.
} Picker;

static const Sparse *sparse_of(const Picker *picker, const Value *value) {
  return &picker->sparsifier->values[value->id];
}

static void find_leaves(Picker *picker, Value *value, Map *seen) {
  if (map_get(seen, value)) {
    return;
  }
  map_put(picker->builder->context, seen, value, value);
  if (sparse_of(picker, value)->depth == 0) {
    PUSH(picker->builder->context, picker->leaves, value);
    picker->width =
        size_common_divisor(picker->width, picker->sparsifier->supports[value->id].width);
    return;
  }
  for (int i = 0; i < value->node->operand_count; i++) {
    if (is_sparse_operand(picker->sparsifier, value->node->inputs[i])) {
      find_leaves(picker, value->node->inputs[i], seen);
    }
  }
}

// Adds up a leaf's patches, whose picks begin at `*start` among all, and moves that on.
static Value *sum_patches(Picker *picker, const Value *leaf, Patches patches, const Dim **start) {
  Builder *builder = picker->builder;
  Shape shape = shape_with(picker->table, 0, picker->rows->type.shape.dims[0]);
  Value *sums = build_filled(builder, (Type){leaf->type.element, shape}, (Scalar){0});
  FOR_EACH (patch, patches) {
    const Dim *count = patch.rows->type.shape.dims[0];
    Value *places = build_slice_axis(builder, picker->last, 0, *start, count);
    sums = build_scatter(builder, sums, patch.terms, &places, 1, 0, COMBINE_SUM);
    *start = dim_add(*start, count);
  }
  return build_gather(builder, sums, &picker->last, 1, 0);
}

// Picks the rows that any of the values' patches name.
static Picker picker_new(Rewriter *rewriter, Values values) {
  Builder *builder = rewriter->builder;
  Context *context = builder->context;
  Picker picker = {rewriter, builder, .sparsifier = rewriter->data};
  Map seen = {0};
  FOR_EACH (value, values) {
    find_leaves(&picker, value, &seen);
  }
  const Dim *sides[] = {
      dim_constant(builder->dims,
                   size_floor_divide(shape_bound(values.items[0]->type.shape), picker.width)),
      dim_constant(builder->dims, picker.width)};
  picker.table = shape_new(builder->dims, sides, 2);
  Patches *patches = NEW_ARRAY(context, Patches, picker.leaves.count);
  Values rows = {0};
  FOR_EACH (leaf, picker.leaves) {
    patches_build(rewriter, picker.sparsifier->supports, leaf, picker.width, &patches[leaf_at]);
    FOR_EACH (patch, patches[leaf_at]) {
      PUSH(context, rows, patch.rows);
    }
  }
  picker.rows = build_concat(builder, rows.items, rows.count, 0);
  picker.last = build_last_picks(builder, shape_part(picker.table, 0, 1), &picker.rows, 0);
  const Dim *start = dim_constant(builder->dims, 0);
  FOR_EACH (leaf, picker.leaves) {
    map_put(context, &picker.picked, leaf, sum_patches(&picker, leaf, patches[leaf_at], &start));
  }
  return picker;
}

// Fusion would store a costly table whole to gather from it, so the gathers go before such work.
static Value *picked_rows(Picker *picker, const Value *value, bool is_sparse, int dense_depth) {
  Builder *builder = picker->builder;
  const Sparsifier *sparsifier = picker->sparsifier;
  Value *rows = value->type.shape.rank == 0 ? rewrite_get(picker->rewriter, value)
                                            : map_get(&picker->picked, value);
  if (rows) {
    return rows;
  }
  const Node *node = value->node;
  bool is_private = node && node->op->class == CLASS_ELEMENTWISE && dense_depth < DEEPEST_DENSE &&
                    sparsifier->use_counts[value->id] == 1 && !sparse_of(picker, value)->is_sparse;
  if (node && (is_sparse || is_private)) {
    Value *operands[3] = {NULL};
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      operands[i] =
          picked_rows(picker, operand, is_sparse && is_sparse_operand(sparsifier, operand),
                      dense_depth + !is_sparse);
    }
    rows = node->op == &op_reshape ? operands[0]
                                   : builder_add_like(builder, node, operands, NULL)->results[0];
  } else {
    Value *table = build_reshape(builder, rewrite_get(picker->rewriter, value), picker->table);
    rows = build_gather(builder, table, &picker->rows, 1, 0);
  }
  map_put(builder->context, &picker->picked, value, rows);
  return rows;
}

// The value with zeros in place of its leaves. If `is_small` it is not broadcast.
static Value *background(const Picker *picker, const Value *value, bool is_small, Map *known) {
  Builder *builder = picker->builder;
  const Sparse *sparse = sparse_of(picker, value);
  const Node *node = value->node;
  Value *result = map_get(known, value);
  if (result) {
    return result;
  }
  Type type = {value->type.element, is_small ? sparse->varies : value->type.shape};
  if (sparse->is_literal) {
    return build_filled(builder, type, sparse->literal);
  }
  Value *operands[3] = {NULL};
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    operands[i] = is_sparse_operand(picker->sparsifier, operand)
                      ? background(picker, operand, is_small, known)
                      : rewrite_get(picker->rewriter,
                                    is_small ? value_under(operand, &op_broadcast) : operand);
  }
  result = is_small && node->op == &op_reshape
               ? operands[0]
               : builder_add_like(builder, node, operands, NULL)->results[0];
  map_put(builder->context, known, value, result);
  return result;
}

// Adds to `condition`, which may be null, that all uniform terms on the way to the table are zero.
// A rate of infinity or NaN makes its term NaN, which the plain formula adds to every row.
static Value *terms_vanish(const Picker *picker, const Value *value, Value *condition, Map *known) {
  Builder *builder = picker->builder;
  for (int i = 0; i < value->node->operand_count; i++) {
    const Value *operand = value->node->inputs[i];
    const Sparse *sparse = sparse_of(picker, operand);
    if (!is_sparse_operand(picker->sparsifier, operand) || sparse->is_literal) {
      continue;
    }
    if (sparse->table) {
      condition = terms_vanish(picker, operand, condition, known);
      continue;
    }
    Value *term = background(picker, operand, true, known);
    Value *is_zero = build_binary(builder, &op_equal, term,
                                  build_scalar(builder, term->type.element, (Scalar){0}));
    int rank = term->type.shape.rank;
    is_zero = rank ? build_reduce(builder, is_zero, axes_from(0, rank), COMBINE_MIN) : is_zero;
    condition = condition ? build_binary(builder, &op_and, condition, is_zero) : is_zero;
  }
  return condition;
}

// The background of a table's next version, which takes no work unless a term is not zero.
static Value *table_background(const Picker *picker, const Value *value) {
  Builder *builder = picker->builder;
  Value *table = build_reshape(
      builder, rewrite_get(picker->rewriter, sparse_of(picker, value)->table), value->type.shape);
  Value *is_unchanged = terms_vanish(picker, value, NULL, &(Map){0});
  if (!is_unchanged) {
    return table;
  }
  builder_open(builder);
  Block *unchanged = builder_close(builder, &table, 1);
  builder_open(builder);
  Value *dense = background(picker, value, false, &(Map){0});
  return build_branch(builder, is_unchanged, unchanged, builder_close(builder, &dense, 1))
      ->results[0];
}

// All rows come before all backgrounds, so that these can share a kernel and work in place.
void rows_build_values(Rewriter *rewriter, Values values) {
  Builder *builder = rewriter->builder;
  builder->context->location = value_location(values.items[0]);
  Picker picker = picker_new(rewriter, values);
  Value **rows = NEW_ARRAY(builder->context, Value *, values.count);
  Value **bases = NEW_ARRAY(builder->context, Value *, values.count);
  Map known = {0};
  FOR_EACH (value, values) {
    rows[value_at] = picked_rows(&picker, value, true, 0);
  }
  FOR_EACH (value, values) {
    bases[value_at] = sparse_of(&picker, value)->is_finished
                          ? table_background(&picker, value)
                          : background(&picker, value, false, &known);
  }
  FOR_EACH (value, values) {
    Value *base = build_reshape(builder, bases[value_at], picker.table);
    Value *whole = build_scatter(builder, base, rows[value_at], &picker.rows, 1, 0, COMBINE_NONE);
    rewrite_set(rewriter, value, build_reshape(builder, whole, value->type.shape));
  }
}

// A row that is picked several times counts once.
void rows_build_sum(Rewriter *rewriter, const Node *sum) {
  Builder *builder = rewriter->builder;
  Picker picker = picker_new(rewriter, (Values){sum->inputs, 1, 1});
  Value *rows = picked_rows(&picker, sum->inputs[0], true, 0);
  Value *is_last = build_binary(builder, &op_equal, picker.last,
                                build_positions(builder, picker.last->type.shape));
  rows = build_where(builder, build_spread(builder, is_last, rows->type.shape, 2), rows,
                     build_scalar(builder, rows->type.element, (Scalar){0}));
  Value *total = build_reduce(builder, rows, axes_from(0, 2), COMBINE_SUM);
  rewrite_set(rewriter, sum->results[0],
              build_reshape(builder, total, sum->results[0]->type.shape));
}
