// Infers bounds by one walk from readers to producers. When it reaches a node, all demands on that
// node are known. It merges those that overlap, so that work which several readers share is done
// once, and passes the merged boxes on through the node's rule.
#include "passes/boxes/rules.h"
#include "support/sizes.h"

// Boxes that lie far apart are not merged, and their number could double with each node.
enum { MOST_PARTS = 16 };

static Demand skipped;

const AxisRule *bounds_axis_rule(Bounds *bounds, const Node *node) {
  const AxisRule *rule = map_get(bounds->rules, node);
  if (!rule) {
    rule = node_axis_rule(bounds->module, node);
    map_put(bounds->module->context, bounds->rules, node, rule);
  }
  return rule;
}

static bool is_indexed(const Node *node, int first_index, int axis) {
  int batch_rank = node->attributes->batch_rank;
  return axis >= batch_rank && axis < batch_rank + node->operand_count - first_index;
}

// The rule for the axis of the value, or null if it has none.
static const BoxRule *rule_for(Bounds *bounds, const Value *value, int axis) {
  const Node *node = value->node;
  const Op *op = node->op;
  if (op == &op_slice || op == &op_gather) {
    return op == &op_slice ? &slice_rule : &gather_rule;
  }
  if (axis == NO_AXIS || op->class == CLASS_SOURCE || op->class == CLASS_IOTA ||
      op == &op_check_index) {
    return NULL;
  }
  const AxisRule *rule = bounds_axis_rule(bounds, node);
  int factor = rule->results[value->index][axis];
  if (factor != NO_FACTOR && rule->kinds[factor] == FACTOR_PARALLEL) {
    return op == &op_reshape ? &reshape_rule : &factor_rule;
  }
  if (op == &op_concat || op == &op_update) {
    return op == &op_concat ? &concat_rule : &update_rule;
  }
  if (op == &op_unfold) {
    return axis == node->attributes->axis ? &unfold_rule : NULL;
  }
  if (op == &op_cumulative) {
    return node_keeps_order(node) ? NULL : &cumulative_rule;
  }
  return op == &op_scatter && is_indexed(node, 2, axis) ? &scatter_rule : NULL;
}

bool bounds_can_cut(Bounds *bounds, const Value *value, int axis) {
  const BoxRule *rule = rule_for(bounds, value, axis);
  const Dim *one = dim_constant(bounds->module->dims, 1);
  return rule && rule->widen(bounds, value, box_range(axis, one, one)).axis != NO_AXIS;
}

int bounds_result_axis(Bounds *bounds, const Node *node, int operand, int axis) {
  const AxisRule *rule = bounds_axis_rule(bounds, node);
  int factor = rule->operands[operand][axis];
  Shape shape = node->results[0]->type.shape;
  if (factor != NO_FACTOR) {
    return factor_axis(rule->results[0], shape.rank, factor);
  }
  if (node->op == &op_gather) {
    int first_pick = node->attributes->batch_rank;
    return first_pick < node->inputs[1]->type.shape.rank ? first_pick : NO_AXIS;
  }
  bool keeps_axes = node->op == &op_slice || node->op == &op_unfold || node->op == &op_concat ||
                    node->op == &op_update || (node->op == &op_scatter && operand == 0);
  return keeps_axes ? axis : NO_AXIS;
}

Box widen_nothing(Bounds *bounds, const Value *value, Box box) {
  (void)bounds;
  (void)value;
  return box;
}

Box widen_to_range(Bounds *bounds, const Value *value, Box box) {
  (void)bounds;
  (void)value;
  return box.picks ? whole_box : box_covering(box);
}

Box widen_to_few(Bounds *bounds, const Value *value, Box box, int64_t times) {
  bool is_few = box.picks && box_share(box, value->type.shape) * (double)times < 1;
  return is_few ? box : widen_to_range(bounds, value, box);
}

Box box_of_picks(Bounds *bounds, int axis, const Dim *length, Picks picks) {
  return (Box){axis, dim_constant(length->table, 0), 1, length,
               COPY_ARRAY(bounds->module->context, Picks, &picks, 1)};
}

void bounds_note_blocks(Bounds *bounds, const Dim *position, const Dim *block) {
  const Dim *stride = bounds->round ? dim_coefficient(position, bounds->round) : NULL;
  if (!stride || dim_is(stride, 0) || dim_exact_divide(stride, block)) {
    return;
  }
  if (!dim_is_constant(block)) {
    bounds->block = block;
  } else if (dim_is_constant(stride)) {
    int64_t times =
        block->constant / size_common_divisor(size_abs(stride->constant), block->constant);
    bounds->grain = size_common_multiple(size_max(bounds->grain, 1), times);
  }
}

// The heap of pending nodes. A node's id is greater than those of the nodes that it reads.

static void push_pending(Bounds *bounds, Node *node) {
  PUSH(bounds->module->context, bounds->pending, node);
  Node **heap = bounds->pending.items;
  int at = bounds->pending.count - 1;
  for (; at > 0 && heap[(at - 1) / 2]->id < node->id; at = (at - 1) / 2) {
    heap[at] = heap[(at - 1) / 2];
  }
  heap[at] = node;
}

static const Node *pop_pending(Bounds *bounds) {
  Node **heap = bounds->pending.items;
  const Node *top = heap[0];
  int count = --bounds->pending.count;
  int at = 0;
  for (int child = 1; child < count; at = child, child = 2 * child + 1) {
    child += child + 1 < count && heap[child + 1]->id > heap[child]->id;
    if (heap[child]->id < heap[count]->id) {
      break;
    }
    heap[at] = heap[child];
  }
  heap[at] = heap[count];
  return top;
}

Demand *bounds_demand(Bounds *bounds, const Value *value, Box box) {
  Context *context = bounds->module->context;
  Demand *demand = NEW(context, Demand);
  *demand = (Demand){.value = value, .box = box};
  if (!value->node || box_is_whole(box, value->type.shape)) {
    PUSH(context, bounds->leaves, demand);
    if (!value->node) {
      return demand;
    }
  }
  Demands *waiting = map_get(&bounds->waiting, value->node);
  if (!waiting) {
    waiting = NEW(context, Demands);
    map_put(context, &bounds->waiting, value->node, waiting);
    push_pending(bounds, value->node);
  }
  PUSH(context, *waiting, demand);
  return demand;
}

void part_demand(Bounds *bounds, Part *part, int operand, Box box) {
  part->operands[operand] = bounds_demand(bounds, part->node->inputs[operand], box);
}

void part_skip(Part *part, int operand) {
  part->operands[operand] = &skipped;
}

TiledNode part_factor(Bounds *bounds, const Part *part) {
  const AxisRule *rule = bounds_axis_rule(bounds, part->node);
  return (TiledNode){.node = part->node,
                     .rule = rule,
                     .factor = rule->results[part->value->index][part->box.axis]};
}

void part_demand_factor(Bounds *bounds, Part *part, const TiledNode *tiled) {
  for (int i = 0; i < node_tensor_count(part->node); i++) {
    int axis = tiled_operand_axis(tiled, i);
    if (axis != NO_AXIS && !part->operands[i]) {
      part_demand(bounds, part, i, box_on_axis(part->box, axis));
    }
  }
}

static Part *part_new(Bounds *bounds, const Value *value, Box box, const BoxRule *rule) {
  Context *context = bounds->module->context;
  Part *part = NEW(context, Part);
  *part = (Part){value->node, value, box, rule,
                 .operands = NEW_ARRAY(context, Demand *, value->node->input_count)};
  return part;
}

// The inputs after the tensors are the binders of sizes. They are demanded too, so that the leaves
// are all that the parts depend on.
static Part *complete_part(Bounds *bounds, Part *part) {
  for (int i = 0; i < part->node->input_count; i++) {
    if (!part->operands[i]) {
      part_demand(bounds, part, i, whole_box);
    }
    part->operands[i] = part->operands[i] == &skipped ? NULL : part->operands[i];
  }
  PUSH(bounds->module->context, bounds->parts, part);
  return part;
}

Part *bounds_add_reader(Bounds *bounds, const Node *reader) {
  Part *part = part_new(bounds, reader->results[0], whole_box,
                        reader->op == &op_slice ? &slice_rule : &gather_rule);
  part->rule->demand(bounds, part);
  return complete_part(bounds, part);
}

Part *bounds_add_partial(Bounds *bounds, const TiledNode *reduction, Box range) {
  Part *part = part_new(bounds, reduction->node->results[0], box_on_axis(range, NO_AXIS), NULL);
  if (tiled_accumulates(reduction)) {
    part_skip(part, 0);
  }
  part_demand_factor(bounds, part, reduction);
  return complete_part(bounds, part);
}

// Finds the demand a part among the node's, or adds one. The results of one node share its parts.
static void assign_part(Bounds *bounds, Demand *demand, Parts *parts) {
  const Value *value = demand->value;
  const BoxRule *rule = rule_for(bounds, value, demand->box.axis);
  if (!rule) {
    return;
  }
  Box box = rule->widen(bounds, value, demand->box);
  if (box_is_whole(box, value->type.shape) ||
      box_factors(box, value->type.shape.dims[box.axis]) > MOST_BOX_FACTORS) {
    return;
  }
  FOR_EACH (part, *parts) {
    Box along = box;
    if (part->value != value) {
      TiledNode tiled = part_factor(bounds, part);
      bool is_same = tiled_result_axis(&tiled, value->index) == box.axis;
      along.axis = is_same ? part->box.axis : NO_AXIS;
    }
    if (box_merge(&part->box, along)) {
      demand->part = part;
      return;
    }
  }
  if (parts->count < MOST_PARTS) {
    demand->part = part_new(bounds, value, box, rule);
    PUSH(bounds->module->context, *parts, demand->part);
  }
}

static void visit(Bounds *bounds, const Node *node) {
  const Demands *demands = map_get(&bounds->waiting, node);
  Parts parts = {0};
  int whole_demands = 0;
  FOR_EACH (demand, *demands) {
    if (!box_is_whole(demand->box, demand->value->type.shape)) {
      assign_part(bounds, demand, &parts);
    }
    whole_demands += !demand->part;
  }
  bool is_computed = bounds->computes(bounds, node, parts, whole_demands);
  FOR_EACH (demand, *demands) {
    demand->part = is_computed ? demand->part : NULL;
    if (!demand->part && !box_is_whole(demand->box, demand->value->type.shape)) {
      PUSH(bounds->module->context, bounds->leaves, demand);
    }
  }
  for (int i = 0; is_computed && i < parts.count; i++) {
    Part *part = parts.items[i];
    part->box = part->rule->widen(bounds, part->value, part->box);
    part->rule->demand(bounds, part);
    complete_part(bounds, part);
  }
}

void bounds_infer(Bounds *bounds) {
  while (bounds->pending.count > 0) {
    visit(bounds, pop_pending(bounds));
  }
}
