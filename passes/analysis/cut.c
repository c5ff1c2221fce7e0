// Builds a node for one stretch of a factor.
//
// Most nodes only get shorter operands. A loop or a branch is copied with its blocks: along the
// rounds it becomes a shorter loop whose nodes see the old round, so that no random draw changes,
// and along any other factor each node inside it is cut in turn.
#include "passes/analysis/cut.h"

#include "ir/ops/control_axes.h"
#include "passes/analysis/inspect.h"

// Copies the blocks of one loop or branch.
typedef struct Copier {
  const Cut *cut;
  Builder *builder;
  Map values;  // From an old value to its copy.
  Map factors; // From an old node that is cut to its NodeFactor.
  // Along the rounds: the old symbol, the new one, and the axis of each capture that is cut.
  const Symbol *old_round;
  const Symbol *new_round;
  Map row_axes;
} Copier;

int factor_axis(const int16_t *factors, int rank, int factor) {
  for (int axis = 0; axis < rank; axis++) {
    if (factors[axis] == factor) {
      return axis;
    }
  }
  return -1;
}

static bool is_divisible(const Value *value, int axis, const Dim *extent) {
  return axis < 0 || dim_exact_divide(value->type.shape.dims[axis], extent);
}

bool member_is_divisible(const Member *member, const Dim *extent) {
  const Node *node = member->node;
  bool divides = true;
  for (int i = 0; divides && i < node_tensor_count(node); i++) {
    divides = is_divisible(node->inputs[i], member_operand_axis(member, i), extent);
  }
  for (int i = 0; divides && i < node->result_count; i++) {
    divides = is_divisible(node->results[i], member_axis_of(member, i), extent);
  }
  return divides;
}

const Dim *cut_scale(const Cut *cut, const Value *whole, int axis) {
  return dim_exact_divide(whole->type.shape.dims[axis], cut->extent);
}

Value *cut_slice(const Cut *cut, Value *whole, int axis) {
  const Dim *scale = cut_scale(cut, whole, axis);
  return build_slice_axis(cut->builder, whole, axis, dim_multiply(cut->start, scale),
                          dim_multiply(cut->length, scale));
}

LoopPlan cut_open_loop(Cut *cut, const char *name, int64_t step) {
  const Dim *count = dim_ceil_divide(cut->length, step);
  name = string_format(cut->builder->context, "%s%d", name, cut->builder->block->depth);
  Symbol *round = symbol_below(SYMBOL_ROUND, name, count);
  const Dim *done = dim_scale(round->dim, step);
  cut->start = dim_add(cut->start, done);
  cut->length = dim_min(dim_constant(done->table, step), dim_subtract(cut->length, done));
  round->tile = cut->length;
  builder_open(cut->builder);
  return (LoopPlan){.round = round, .count = count};
}

// Only starts and the first value of an iota can mention the round: no shape does.
static const Attributes *with_new_round(const Copier *copier, const Node *node) {
  if (!copier->old_round || !node_mentions(node, copier->old_round)) {
    return node->attributes;
  }
  Context *context = copier->builder->context;
  const Dim *inner = copier->new_round->dim;
  const Dim *round = dim_add(copier->cut->start, inner);
  Attributes *with = COPY_ARRAY(context, Attributes, node->attributes, 1);
  with->dim = with->dim ? dim_substitute(with->dim, copier->old_round, round) : NULL;
  if (with->starts) {
    const int *row_axis =
        node->op == &op_slice ? map_get(&copier->row_axes, node->inputs[0]) : NULL;
    int count = node_axis_count(node);
    const Dim **starts = NEW_ARRAY(context, const Dim *, count);
    for (int i = 0; i < count; i++) {
      starts[i] = dim_substitute(with->starts[i], copier->old_round,
                                 row_axis && *row_axis == i ? inner : round);
    }
    with->starts = starts;
  }
  return with;
}

static Value **copies_of(const Copier *copier, Value *const *values, int count) {
  Value **copies = NEW_ARRAY(copier->builder->context, Value *, count);
  for (int i = 0; i < count; i++) {
    copies[i] = map_get(&copier->values, values[i]);
  }
  return copies;
}

static const Node *copy_with_blocks(Copier *copier, const Node *model, Value **inputs);

static void copy_node(Copier *copier, const Node *node) {
  Value **inputs = copies_of(copier, node->inputs, node->input_count);
  const NodeFactor *own = map_get(&copier->factors, node);
  Node model = *node;
  model.attributes = with_new_round(copier, node);
  const Node *copy =
      own ? cut_member(copier->cut,
                       &(Member){.node = node, .rule = own->rule, .factor = own->factor}, inputs)
          : copy_with_blocks(copier, &model, inputs);
  for (int i = 0; i < node->result_count; i++) {
    map_put(copier->builder->context, &copier->values, node->results[i], copy->results[i]);
  }
}

static const Node *copy_with_blocks(Copier *copier, const Node *model, Value **inputs) {
  Builder *builder = copier->builder;
  Block *blocks[2] = {NULL};
  for (int i = 0; i < model->block_count; i++) {
    const Block *old = model->blocks[i];
    builder_open(builder);
    FOR_EACH (parameter, old->parameters) {
      map_put(builder->context, &copier->values, parameter,
              builder_parameter(builder, inputs[parameter_at]->type, parameter->name));
    }
    FOR_EACH (node, old->nodes) {
      copy_node(copier, node);
    }
    blocks[i] = builder_close(builder, copies_of(copier, old->results.items, old->results.count),
                              old->results.count);
  }
  return builder_add_like(builder, model, inputs, blocks);
}

// Gives the attributes of the shorter loop.
static const Attributes *start_rounds(Copier *copier, const Member *member) {
  Context *context = copier->builder->context;
  const Node *loop = member->node;
  Attributes *with = COPY_ARRAY(context, Attributes, loop->attributes, 1);
  with->dim = copier->cut->length;
  copier->old_round = with->symbol;
  copier->new_round = with->symbol = symbol_below(SYMBOL_ROUND, with->symbol->name, with->dim);
  Stack *stacks = NEW_ARRAY(context, Stack, loop->result_count - loop->operand_count);
  for (int i = 0; i < loop->result_count - loop->operand_count; i++) {
    stacks[i] = with->stacks[i];
    stacks[i].extent = dim_multiply(with->dim, stacks[i].step);
  }
  with->stacks = stacks;
  for (int i = loop->operand_count; i < loop->input_count; i++) {
    int axis = member_operand_axis(member, i);
    map_put(context, &copier->row_axes, loop->inputs[i], COPY_ARRAY(context, int, &axis, 1));
  }
  return with;
}

static const Node *cut_control(const Cut *cut, const Member *member, Value **inputs) {
  Copier copier = {.cut = cut, .builder = cut->builder};
  Node model = *member->node;
  for (int i = model.operand_count; i < model.input_count; i++) {
    map_put(cut->builder->context, &copier.values, model.inputs[i], inputs[i]);
  }
  if (member_kind(member) == FACTOR_SEQUENTIAL) {
    model.attributes = start_rounds(&copier, member);
  } else {
    copier.factors = control_inner_factors(cut->builder->module, member->node, member->factor);
  }
  return copy_with_blocks(&copier, &model, inputs);
}

const Node *cut_member(const Cut *cut, const Member *member, Value **inputs) {
  if (member->node->block_count > 0) {
    return cut_control(cut, member, inputs);
  }
  Node model = *member->node;
  if (model.attributes->shape.rank > 0) {
    Attributes *with = COPY_ARRAY(cut->builder->context, Attributes, model.attributes, 1);
    int axis = member_result_axis(member);
    const Dim *scale = cut_scale(cut, model.results[0], axis);
    with->shape = shape_with(with->shape, axis, dim_multiply(cut->length, scale));
    if (model.op->class == CLASS_IOTA) {
      with->dim = dim_add(with->dim, dim_multiply(cut->start, scale));
    }
    model.attributes = with;
  }
  return builder_add_like(cut->builder, &model, inputs, NULL);
}
