// The views: broadcast, transpose, reshape, slice and unfold. Each result element is an operand
// element, and `source_index` says which.
#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static void infer_broadcast(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Shape from = operand_shape(node, 0);
  Shape to = node->attributes->shape;
  bool fits = from.rank <= to.rank;
  for (int axis = 0; fits && axis < from.rank; axis++) {
    fits = from.dims[axis] == to.dims[to.rank - from.rank + axis] || dim_is(from.dims[axis], 1);
  }
  if (!fits) {
    Context *context = module->context;
    fail_at(context, context->location, "cannot broadcast %s to %s",
            type_text(context, operand_type(node, 0)), shape_text(context, to));
  }
  results[0] = (Type){operand_type(node, 0).element, to};
}

static void axes_broadcast(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  Shape from = operand_shape(node, 0);
  Shape to = result_shape(node);
  for (int axis = 0; axis < to.rank; axis++) {
    int source = axis - (to.rank - from.rank);
    rule->results[0][axis] = rule_add(rule, FACTOR_PARALLEL);
    if (source >= 0 && from.dims[source] == to.dims[axis]) {
      rule->operands[0][source] = rule->results[0][axis];
    }
  }
}

static void evaluate_broadcast(Evaluation *evaluation, const Node *node) {
  TensorWindow dense = window_of(evaluation_operand(evaluation, node, 0));
  Tensor *result = evaluation_result(evaluation, node, 0);
  TensorWindow stretched = {.tensor = *result};
  stretched.tensor.data = dense.tensor.data;
  for (int axis = 0; axis < dense.tensor.rank; axis++) {
    if (dense.tensor.shape[axis] != 1) {
      stretched.strides[result->rank - dense.tensor.rank + axis] = dense.strides[axis];
    }
  }
  window_copy(window_of(result), stretched);
}

static Shape index_broadcast(Module *module, const Node *node, Shape index) {
  Shape from = operand_shape(node, 0);
  const Dim *source[MAX_RANK];
  for (int axis = 0; axis < from.rank; axis++) {
    source[axis] = dim_is(from.dims[axis], 1) ? dim_constant(module->dims, 0)
                                              : index.dims[index.rank - from.rank + axis];
  }
  return shape_new(module->dims, source, from.rank);
}

const Op op_broadcast = {.name = "broadcast",
                         .class = CLASS_VIEW,
                         .infer = infer_broadcast,
                         .axes = axes_broadcast,
                         .gradient = gradient_broadcast,
                         .evaluate = evaluate_broadcast,
                         .source_index = index_broadcast};

static void infer_transpose(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Type type = operand_type(node, 0);
  const Dim *dims[MAX_RANK];
  bool is_taken[MAX_RANK] = {false};
  for (int axis = 0; axis < type.shape.rank; axis++) {
    int source = node->attributes->permutation[axis];
    expect_axis(module, node, source);
    if (is_taken[source]) {
      reject(module, node, "each axis once, not axis %d twice", source);
    }
    is_taken[source] = true;
    dims[axis] = type.shape.dims[source];
  }
  results[0] = (Type){type.element, shape_new(module->dims, dims, type.shape.rank)};
}

static void axes_transpose(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    rule->results[0][axis] = rule_add(rule, FACTOR_PARALLEL);
    rule->operands[0][node->attributes->permutation[axis]] = rule->results[0][axis];
  }
}

static void evaluate_transpose(Evaluation *evaluation, const Node *node) {
  const Tensor *x = evaluation_operand(evaluation, node, 0);
  window_copy(window_of(evaluation_result(evaluation, node, 0)),
              window_transposed(x, node->attributes->permutation));
}

static Shape index_transpose(Module *module, const Node *node, Shape index) {
  const Dim *source[MAX_RANK];
  for (int axis = 0; axis < index.rank; axis++) {
    source[node->attributes->permutation[axis]] = index.dims[axis];
  }
  return shape_new(module->dims, source, index.rank);
}

const Op op_transpose = {.name = "transpose",
                         .class = CLASS_VIEW,
                         .infer = infer_transpose,
                         .axes = axes_transpose,
                         .gradient = gradient_transpose,
                         .evaluate = evaluate_transpose,
                         .source_index = index_transpose};

// Counts that may be equal are accepted: whoever built the node has required them to be.
static void infer_reshape(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Type type = operand_type(node, 0);
  Shape to = node->attributes->shape;
  const Dim *before = shape_count(module->dims, type.shape);
  const Dim *after = shape_count(module->dims, to);
  const Dim *gap = dim_subtract(after, before);
  if (gap->low > 0 || gap->high < 0) {
    Context *context = module->context;
    fail_at(context, context->location, "cannot reshape %s, of %s elements, to %s, of %s",
            type_text(context, type), dim_text(before), shape_text(context, to), dim_text(after));
  }
  results[0] = (Type){type.element, to};
}

// Pairs the axes of a reshape's operand and result. Two axes are a pair if the axes before them
// hold equally many elements; splitting both into the same number of equal parts then selects the
// same elements. Gives each axis the number of its pair, or leaves it at NO_FACTOR, and returns the
// number of pairs.
static int pair_axes(DimTable *dims, Shape from, int16_t *from_pairs, Shape to, int16_t *to_pairs) {
  const Dim *before[MAX_RANK];
  for (int axis = 0; axis < to.rank; axis++) {
    before[axis] = shape_count(dims, shape_part(to, 0, axis));
  }
  int16_t pairs = 0;
  for (int source = 0; source < from.rank; source++) {
    const Dim *count = shape_count(dims, shape_part(from, 0, source));
    if (dim_is(from.dims[source], 1) || dim_is(count, 0)) {
      continue;
    }
    for (int axis = 0; axis < to.rank; axis++) {
      if (before[axis] == count && !dim_is(to.dims[axis], 1)) {
        from_pairs[source] = to_pairs[axis] = pairs++;
        break;
      }
    }
  }
  return pairs;
}

static void axes_reshape(Module *module, const Node *node, AxisRule *rule) {
  for (int pairs = pair_axes(module->dims, operand_shape(node, 0), rule->operands[0],
                             result_shape(node), rule->results[0]);
       pairs > 0; pairs--) {
    rule_add(rule, FACTOR_PARALLEL);
  }
}

// Where the group of axes that starts at `begin` ends: before its second axis with a factor.
static int group_end(const int16_t *factors, int begin, int rank) {
  int paired = 0;
  for (int axis = begin; axis < rank; axis++) {
    if (factors[axis] != NO_FACTOR && ++paired == 2) {
      return axis;
    }
  }
  return rank;
}

// Paired axes begin groups that hold the same elements on both sides. Mapping each group by itself
// keeps divisions out of the axes that the reshape leaves alone.
Shape shape_reshaped_index(Module *module, Shape from, Shape index, Shape to) {
  int16_t from_pairs[MAX_RANK];
  int16_t to_pairs[MAX_RANK];
  for (int axis = 0; axis < MAX_RANK; axis++) {
    from_pairs[axis] = to_pairs[axis] = NO_FACTOR;
  }
  pair_axes(module->dims, to, to_pairs, from, from_pairs);
  const Dim *moved[MAX_RANK];
  for (int begin = 0, first = 0; begin < to.rank;) {
    int end = group_end(to_pairs, begin, to.rank);
    int last = group_end(from_pairs, first, from.rank);
    const Dim *position =
        shape_position(module->dims, shape_part(from, first, last), shape_part(index, first, last));
    Shape group = shape_index(module->dims, shape_part(to, begin, end), position);
    for (int axis = begin; axis < end; axis++) {
      moved[axis] = group.dims[axis - begin];
    }
    begin = end;
    first = last;
  }
  return shape_new(module->dims, moved, to.rank);
}

static Shape index_reshape(Module *module, const Node *node, Shape index) {
  return shape_reshaped_index(module, result_shape(node), index, operand_shape(node, 0));
}

const Op op_reshape = {.name = "reshape",
                       .class = CLASS_VIEW,
                       .infer = infer_reshape,
                       .axes = axes_reshape,
                       .gradient = gradient_copy,
                       .evaluate = evaluate_copy,
                       .source_index = index_reshape};

static void infer_slice(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Shape shape = node->attributes->shape;
  if (shape.rank != operand_shape(node, 0).rank) {
    reject(module, node, "a tensor with as many axes as %s", shape_text(module->context, shape));
  }
  results[0] = (Type){operand_type(node, 0).element, shape};
}

static void axes_slice(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    if (takes_whole_axis(node, result_shape(node), axis)) {
      rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
    }
  }
}

static void evaluate_slice(Evaluation *evaluation, const Node *node) {
  const Tensor *x = evaluation_operand(evaluation, node, 0);
  Tensor *result = evaluation_result(evaluation, node, 0);
  window_copy(window_of(result), window_at_starts(evaluation, node, x, result));
}

static Shape index_slice(Module *module, const Node *node, Shape index) {
  const Dim *source[MAX_RANK];
  for (int axis = 0; axis < index.rank; axis++) {
    source[axis] = dim_add(node->attributes->starts[axis],
                           dim_scale(index.dims[axis], node->attributes->steps[axis]));
  }
  return shape_new(module->dims, source, index.rank);
}

const Op op_slice = {.name = "slice",
                     .class = CLASS_VIEW,
                     .infer = infer_slice,
                     .axes = axes_slice,
                     .gradient = gradient_slice,
                     .evaluate = evaluate_slice,
                     .source_index = index_slice};

static void infer_unfold(Module *module, Node *node, Type *results) {
  const Attributes *with = node->attributes;
  expect_operands(module, node, 1, 1);
  expect_axis(module, node, with->axis);
  if (with->dim->low < 1 || with->stride < 1 || with->dilation < 1) {
    reject(module, node, "a size, a step and a dilation of at least 1");
  }
  Type type = operand_type(node, 0);
  const Dim *reach = dim_offset(dim_scale(dim_offset(with->dim, -1), with->dilation), 1);
  const Dim *room = dim_offset(dim_subtract(type.shape.dims[with->axis], reach), with->stride);
  const Dim *count = dim_floor_divide(room, dim_constant(module->dims, with->stride));
  Shape outer = shape_with(type.shape, with->axis, dim_max(count, dim_constant(module->dims, 0)));
  results[0] = (Type){type.element, shape_join(module->dims, outer, (Shape){1, &with->dim})};
}

static void axes_unfold(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < operand_shape(node, 0).rank; axis++) {
    if (axis != node->attributes->axis) {
      rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
    }
  }
}

// A stride is only multiplied where it is used, so one that is far beyond the axis cannot overflow.
static void evaluate_unfold(Evaluation *evaluation, const Node *node) {
  const Attributes *with = node->attributes;
  TensorWindow source = window_of(evaluation_operand(evaluation, node, 0));
  Tensor *result = evaluation_result(evaluation, node, 0);
  int last = result->rank - 1;
  int64_t unit = source.strides[with->axis];
  source.strides[with->axis] = result->shape[with->axis] > 1 ? unit * with->stride : 0;
  source.strides[last] = result->count > 0 && result->shape[last] > 1 ? unit * with->dilation : 0;
  void *data = source.tensor.data;
  source.tensor = *result;
  source.tensor.data = data;
  window_copy(window_of(result), source);
}

static Shape index_unfold(Module *module, const Node *node, Shape index) {
  (void)module;
  const Attributes *with = node->attributes;
  const Dim *position = dim_add(dim_scale(index.dims[with->axis], with->stride),
                                dim_scale(index.dims[index.rank - 1], with->dilation));
  return shape_with(shape_part(index, 0, index.rank - 1), with->axis, position);
}

const Op op_unfold = {.name = "unfold",
                      .class = CLASS_VIEW,
                      .infer = infer_unfold,
                      .axes = axes_unfold,
                      .gradient = gradient_unfold,
                      .evaluate = evaluate_unfold,
                      .source_index = index_unfold};
