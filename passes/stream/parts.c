// Splits a large value that is only ever read in slices, as after a `split`.
//
// A region cannot grow through a slice along its own axis. So the value's producers are copied for
// each slice, which costs nothing when the slices do not overlap, and the slices disappear. A
// region can then grow from the readers of each part into that part's producers.
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"

enum { MOST_SLICES = 8 };

// The slices of one value along one axis.
typedef struct ValueSlices {
  int count;
  int axis;
  const Dim *length;          // Of all slices together.
  const StreamRegion *region; // The producers to copy, or null if the value stays whole.
} ValueSlices;

// If the node takes a contiguous range of one axis from a value of its own block, that axis.
static int sliced_axis(const Node *node) {
  if (node->op != &op_slice) {
    return NO_AXIS;
  }
  Shape whole = node->inputs[0]->type.shape;
  int axis = NO_AXIS;
  for (int i = 0; i < whole.rank; i++) {
    bool is_sliced = node->attributes->shape.dims[i] != whole.dims[i];
    if (node->attributes->steps[i] != 1 || (is_sliced && axis >= 0) ||
        (!is_sliced && !dim_is(node->attributes->starts[i], 0))) {
      return NO_AXIS;
    }
    axis = is_sliced ? i : axis;
  }
  return node->inputs[0]->block == node->results[0]->block ? axis : NO_AXIS;
}

// A product is not split along its columns, since a part could end inside a packed panel.
static bool is_worth_splitting(const StreamRegion *region) {
  bool removes_large = false;
  FOR_EACH (member, region->members) {
    const Node *node = member.node;
    if (tiled_kind(&member) != FACTOR_PARALLEL || node->block_count > 0 ||
        (tiled_result_axis(&member, 0) >= 0 &&
         node->results[0]->type.shape.dims[tiled_result_axis(&member, 0)] != region->extent) ||
        (node_is_product(node) && tiled_operand_axis(&member, 0) < 0)) {
      return false;
    }
    removes_large |= policy_is_large(region->policy, region->info, node->results[0]);
  }
  return removes_large;
}

// The region of producers to copy for each slice, or null if that would not pay.
static const StreamRegion *plan_parts(const StreamInfo *info, const StreamPolicy *policy,
                                      const Value *value, const ValueSlices *slices) {
  const Dim *extent = value->type.shape.dims[slices->axis];
  if (!value->node || value->node->result_count > 1 || slices->count < 2 ||
      slices->count > MOST_SLICES || value_bytes(value) <= policy->large_bytes ||
      !dim_at_most(slices->length, extent)) {
    return NULL;
  }
  Seed seed = {value->node, info_rule(info, value->node)->results[0][slices->axis], extent};
  StreamRegion region = region_grow(info, policy, seed, false);
  return is_worth_splitting(&region) ? COPY_ARRAY(info->context, StreamRegion, &region, 1) : NULL;
}

static void rewrite_part(Rewriter *rewriter, const Node *node) {
  const ValueSlices *slices =
      node->op == &op_slice ? (ValueSlices *)rewriter->data + node->inputs[0]->id : NULL;
  if (!slices || !slices->region) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *part = region_build_part(rewriter, slices->region, node->attributes->starts[slices->axis],
                                  node->attributes->shape.dims[slices->axis]);
  part->name = NULL;
  rewrite_set(rewriter, node->results[0], part);
}

Function *function_with_parts_apart(const StreamInfo *info, const StreamPolicy *policy) {
  const Function *function = info->function;
  ValueSlices *all = NEW_ARRAY(info->context, ValueSlices, function->value_count);
  bool has_any = false;
  Nodes nodes = function_nodes(info->context, function);
  FOR_EACH (node, nodes) {
    int axis = sliced_axis(node);
    ValueSlices *slices = axis == NO_AXIS ? NULL : &all[node->inputs[0]->id];
    if (!slices || (slices->count > 0 && slices->axis != axis)) {
      continue;
    }
    const Dim *length = node->attributes->shape.dims[axis];
    slices->length = slices->count > 0 ? dim_add(slices->length, length) : length;
    slices->axis = axis;
    if (++slices->count == info->use_count[node->inputs[0]->id]) {
      slices->region = plan_parts(info, policy, node->inputs[0], slices);
      has_any |= slices->region != NULL;
    }
  }
  Rewriter hooks = {.data = all, .node = rewrite_part};
  return has_any ? rewrite_function(info->module, function, hooks) : NULL;
}
