// Takes apart a large value that is only ever used in parts, as after a `split`.
//
// A slice ends a region on its axis. So instead, the value's producers are copied for each part,
// which costs nothing when the parts do not overlap, and each part's factor then reaches them.
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"

enum { MOST_PARTS = 8 };

typedef struct Cuts {
  int count;
  int axis;
  const Dim *length; // Of all parts together.
  const Region *region;
} Cuts;

// The one axis that a node cuts a run out of, or -1.
static int cut_axis(const Node *node) {
  if (node->op != &op_slice) {
    return -1;
  }
  Shape whole = node->inputs[0]->type.shape;
  int axis = -1;
  for (int i = 0; i < whole.rank; i++) {
    bool is_cut = node->attributes->shape.dims[i] != whole.dims[i];
    if (node->attributes->steps[i] != 1 || (is_cut && axis >= 0) ||
        (!is_cut && !dim_is(node->attributes->starts[i], 0))) {
      return -1;
    }
    axis = is_cut ? i : axis;
  }
  return node->inputs[0]->block == node->results[0]->block ? axis : -1;
}

// Cutting a product's columns would cut its packed operand across panels.
static bool is_worth_cutting(const Survey *survey, const Region *region) {
  bool removes_large = false;
  FOR_EACH (member, region->members) {
    const Node *node = member.node;
    if (member_kind(&member) != FACTOR_PARALLEL || node->block_count > 0 ||
        (member_result_axis(&member) >= 0 &&
         node->results[0]->type.shape.dims[member_result_axis(&member)] != region->extent) ||
        (node->op == &op_contract && member_operand_axis(&member, 0) < 0)) {
      return false;
    }
    removes_large |= survey_is_large(survey, node->results[0]);
  }
  return removes_large;
}

static const Region *plan_parts(Survey *survey, const Value *value, const Cuts *cuts) {
  const Dim *extent = value->type.shape.dims[cuts->axis];
  if (!value->node || value->node->result_count > 1 || cuts->count < 2 ||
      cuts->count > MOST_PARTS || cuts->count != survey->use_count[value->id] ||
      value_bytes(value) <= survey->large_bytes || !dim_at_most(cuts->length, extent)) {
    return NULL;
  }
  Seed seed = {value->node, survey_rule(survey, value->node)->results[0][cuts->axis], extent};
  Region region = region_grow(survey, seed, false, &(Seed){0});
  return is_worth_cutting(survey, &region) ? COPY_ARRAY(survey->context, Region, &region, 1) : NULL;
}

static void rewrite_part(Rewriter *rewriter, const Node *node) {
  const Cuts *cuts = node->op == &op_slice ? (Cuts *)rewriter->data + node->inputs[0]->id : NULL;
  if (!cuts || !cuts->region) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *part = region_build_part(rewriter, cuts->region, node->attributes->starts[cuts->axis],
                                  node->attributes->shape.dims[cuts->axis]);
  part->name = NULL;
  rewrite_set(rewriter, node->results[0], part);
}

Function *function_with_parts_apart(Survey *survey, Function *function) {
  Cuts *all = NEW_ARRAY(survey->context, Cuts, function->value_count);
  Values cut = {0};
  Nodes nodes = function_nodes(survey->context, function);
  FOR_EACH (node, nodes) {
    int axis = cut_axis(node);
    Cuts *cuts = axis < 0 ? NULL : &all[node->inputs[0]->id];
    if (cuts && cuts->count == 0) {
      *cuts = (Cuts){1, axis, node->attributes->shape.dims[axis], NULL};
      PUSH(survey->context, cut, node->inputs[0]);
    } else if (cuts && cuts->axis == axis) {
      cuts->count++;
      cuts->length = dim_add(cuts->length, node->attributes->shape.dims[axis]);
    }
  }
  bool has_any = false;
  FOR_EACH (value, cut) {
    all[value->id].region = plan_parts(survey, value, &all[value->id]);
    has_any |= all[value->id].region != NULL;
  }
  Rewriter hooks = {.data = all, .node = rewrite_part};
  return has_any ? rewrite_function(survey->module, function, hooks) : function;
}
