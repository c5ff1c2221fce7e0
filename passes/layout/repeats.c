// Takes repeats of a product's right operand out of its batch, and makes them rows of the left.
//
// Where several heads of queries share one head of keys, a model repeats the keys for each. As a
// batch, every repeat would be copied, packed and read again. As rows, the heads share one reading
// of the keys where they lie. Repeats are found from the index that the views compute, so
// `broadcast_to`, `repeat` and an exporter's expand and reshape are all alike.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

enum { MOST_REPEATS = 64 }; // Of a part of an axis. A whole axis may be any length.

bool value_repeats_in_runs(Module *module, const Value *value, int axis, const Dim *run) {
  Shape shape = value->type.shape;
  const Dim *runs = dim_exact_divide(shape.dims[axis], run);
  if (!runs) {
    return false;
  }
  const Symbol *within = symbol_probe(MAX_RANK, run);
  const Dim *index[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    index[i] = i == axis ? dim_add(dim_multiply(symbol_probe(i, runs)->dim, run), within->dim)
                         : symbol_probe(i, shape.dims[i])->dim;
  }
  Shape source = index_under_views(module, value, (Shape){shape.rank, index});
  for (int i = 0; i < source.rank; i++) {
    if (dim_mentions(source.dims[i], within)) {
      return false;
    }
  }
  return true;
}

// The longest such run, or null.
static const Dim *longest_run(Module *module, const Value *value, int axis) {
  const Dim *length = value->type.shape.dims[axis];
  if (length->low < 1 || length->high < 2 || shape_bound(value->type.shape) == 0 ||
      shape_bound(value_under_views(value)->type.shape) == 0) {
    return NULL;
  }
  if (value_repeats_in_runs(module, value, axis, length)) {
    return length;
  }
  for (int64_t run = MOST_REPEATS; run > 1; run--) {
    if (value_repeats_in_runs(module, value, axis, dim_constant(module->dims, run))) {
      return dim_constant(module->dims, run);
    }
  }
  return NULL;
}

static bool is_broadcast(const Value *value) {
  while (value_is_view(value) && !value_is(value, &op_broadcast)) {
    value = value->node->inputs[0];
  }
  return value_is(value, &op_broadcast);
}

// The first of each run.
static Value *without_repeats(Builder *builder, Value *x, int axis, const Dim *run) {
  Shape shape = x->type.shape;
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    starts[i] = dim_constant(builder->dims, 0);
    steps[i] = i == axis && run != shape.dims[axis] ? run->constant : 1;
  }
  return build_slice(builder, x, shape_with(shape, axis, dim_exact_divide(shape.dims[axis], run)),
                     starts, steps);
}

// [..., runs * run, ..., rows...] as [..., runs, ..., run, rows...].
static Value *with_runs_as_rows(Builder *builder, Value *x, int axis, const Dim *run,
                                int batch_rank) {
  Shape shape = x->type.shape;
  Shape head =
      shape_with(shape_part(shape, 0, axis + 1), axis, dim_exact_divide(shape.dims[axis], run));
  Shape tail = shape_with(shape_part(shape, axis, shape.rank), 0, run);
  x = build_reshape(builder, x, shape_join(builder->dims, head, tail));
  return build_move_axis(builder, x, axis + 1, batch_rank);
}

// Takes the repeats out of the batch axes from `axis` on.
static Value *build_shared(Builder *builder, Value *left, Value *right, const Attributes *with,
                           int axis) {
  int batch_rank = with->batch_rank;
  if (axis == batch_rank) {
    right = build_cast(builder, right, left->type.element); // It may have been taken before one.
    return build_contract(builder, left, right, batch_rank, with->depth_rank);
  }
  int rank = left->type.shape.rank + right->type.shape.rank - batch_rank - 2 * with->depth_rank;
  bool has_room = rank < MAX_RANK && left->type.shape.rank < MAX_RANK;
  const Dim *run = has_room ? longest_run(builder->module, right, axis) : NULL;
  if (!run) {
    return build_shared(builder, left, right, with, axis + 1);
  }
  Value *product = build_shared(builder, with_runs_as_rows(builder, left, axis, run, batch_rank),
                                without_repeats(builder, right, axis, run), with, axis + 1);
  Shape rest = shape_part(product->type.shape, batch_rank + 1, rank + 1);
  Shape shape = shape_join(builder->dims, shape_part(left->type.shape, 0, batch_rank), rest);
  return build_reshape(builder, build_move_axis(builder, product, batch_rank, axis + 1), shape);
}

// The repeats of a narrow operand may lie under its cast.
static void share_node(Rewriter *rewriter, const Node *node) {
  const Value *right = node->op == &op_contract ? node->inputs[1] : NULL;
  bool is_under_cast =
      right && value_is_widened(right) && is_broadcast(value_under_views(right)->node->inputs[0]);
  if (!right || !(is_under_cast || is_broadcast(right))) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  Element element = is_under_cast ? value_source_element(right) : right->type.element;
  rewrite_set(rewriter, node->results[0],
              build_shared(builder, operands[0], value_before_cast(builder, operands[1], element),
                           node->attributes, 0));
}

Function *function_with_repeats_as_rows(Module *module, const Function *function) {
  return rewrite_function(module, function, (Rewriter){.node = share_node});
}
