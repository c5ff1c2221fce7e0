// Decides which nodes each sweep holds, by axis rules alone.
//
// A walk forward finds what follows from the loops segment by segment, and the earliest sweep for
// each node: a loop needs one of its own direction, and what reads a value whole waits for the
// sweep that makes it. A walk backward then gives each sweep what it needs. A value of an earlier
// sweep is computed again, a loop from the carried values that its first sweep kept. A costly node
// runs twice at most, unless its result is huge: a third sweep that wants it reads a stacked copy.
#include "passes/segment/sweeps.h"

#include <math.h>

#include "ir/ops/control_axes.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum { GREAT_RATIO = 8 };

bool node_is_scan(const Node *node) {
  return node->op == &op_loop && !node->attributes->is_tiled && !node->attributes->has_condition;
}

// Whether the node computes its result where it is read, in any number of sweeps.
static bool is_cheap(const Node *node) {
  return node->op->class <= CLASS_CONCAT || node->op->class == CLASS_REQUIRE;
}

static int64_t largest_operand_bytes(const TiledNode *member) {
  int64_t bytes = 0;
  for (int i = 0; i < member->node->operand_count; i++) {
    bytes = tiled_operand_axis(member, i) < 0
                ? bytes
                : size_max(bytes, value_bytes(member->node->inputs[i]));
  }
  return bytes;
}

// A result that dwarfs its operands is better computed again than stacked, however often.
static bool widens(const TiledNode *member) {
  return member->node->block_count == 0 && tiled_result_axis(member, 0) >= 0 &&
         value_bytes(member->node->results[0]) / GREAT_RATIO > largest_operand_bytes(member);
}

// And one that its operands dwarf is better stacked than computed again, if a later sweep reads it.
static bool narrows(const TiledNode *member) {
  return member->node->block_count == 0 && !is_cheap(member->node) &&
         largest_operand_bytes(member) / GREAT_RATIO > value_bytes(member->node->results[0]);
}

// A stacked copy of one of these would be larger than its operand, or lose its layout.
static bool is_never_stacked(const Node *node) {
  return node_is_view(node) || node->op == &op_pack;
}

static Role *producer_of(const SweepPlan *plan, const Value *value) {
  return value->node && value->block == plan->block ? &plan->roles[value->node->id] : NULL;
}

static const AxisRule *rule_of(const SweepPlan *plan, Role *role) {
  if (!role->member.rule) {
    role->member.rule = node_axis_rule(plan->module, role->member.node);
  }
  return role->member.rule;
}

static bool can_tile(const SweepPlan *plan, const TiledNode *member) {
  bool can = member->factor != NO_FACTOR &&
             (tiled_kind(member) == FACTOR_PARALLEL ||
              (tiled_kind(member) == FACTOR_REDUCED && member->rule->combiner != COMBINE_TOP_K));
  return can && !tiled_keeps_order(member) && !tiled_misfit(member, plan->extent);
}

// Its carried values must have room for an axis of segments.
static bool starts_sweep(const SweepPlan *plan, Role *role) {
  const Node *node = role->member.node;
  bool starts = node_is_scan(node) && node->attributes->dim == plan->extent;
  for (int i = 0; starts && i < node->operand_count; i++) {
    starts = node->inputs[i]->type.shape.rank < MAX_RANK;
  }
  role->member.factor = ROUNDS_FACTOR;
  return starts && rule_of(plan, role)->kinds[ROUNDS_FACTOR] == FACTOR_SEQUENTIAL;
}

static bool reads_segments(const SweepPlan *plan, Role *role) {
  const Node *node = role->member.node;
  for (int i = 0; i < node_tensor_count(node); i++) {
    const Value *input = node->inputs[i];
    if (producer_of(plan, input) && plan->needs[input->id].axis >= 0) {
      role->member.factor = rule_of(plan, role)->operands[i][plan->needs[input->id].axis];
      if (can_tile(plan, &role->member)) {
        return true;
      }
    }
  }
  return false;
}

// Whether a member could run in the sweep. Only a loop that carries something has a direction.
static bool suits(const Role *role, int sweep) {
  const Node *node = role->member.node;
  return !role_is_scan(role) || node->operand_count == 0 || sweep % 2 == node->attributes->reverse;
}

static int operand_axis(const Role *role, int input) {
  return input < node_tensor_count(role->member.node) ? tiled_operand_axis(&role->member, input)
                                                      : -1;
}

static void find_stage(const SweepPlan *plan, Role *role) {
  const Node *node = role->member.node;
  role->stage = 0;
  for (int i = 0; i < node->input_count; i++) {
    const Role *producer = producer_of(plan, node->inputs[i]);
    if (producer) {
      int axis = role->follows ? operand_axis(role, i) : -1;
      bool waits = producer->follows && (axis < 0 || axis != plan->needs[node->inputs[i]->id].axis);
      role->stage = (int)size_max(role->stage, producer->stage + waits);
    }
  }
  role->stage += !suits(role, role->stage);
}

// Returns the sweeps that the loops would take, each as early as it can.
static SweepSet walk_forward(const SweepPlan *plan) {
  SweepSet with_loops = 0;
  FOR_EACH (node, plan->block->nodes) {
    Role *role = &plan->roles[node->id];
    *role = (Role){.member.node = node, .due = NEVER_DUE};
    role->follows = starts_sweep(plan, role) || reads_segments(plan, role);
    find_stage(plan, role);
    if (role->follows && role->stage >= MOST_SWEEPS) {
      role->follows = false;
      find_stage(plan, role);
    }
    with_loops |= (SweepSet)role_is_scan(role) << role->stage;
    for (int i = 0; i < node->result_count; i++) {
      int axis = role->follows ? tiled_result_axis(&role->member, i) : -1;
      plan->needs[node->results[i]->id] = (Need){.axis = axis, .due = NEVER_DUE};
    }
  }
  return with_loops;
}

static void need_whole(const SweepPlan *plan, const Value *value, int due) {
  if (producer_of(plan, value)) {
    plan->needs[value->id].due = (int)size_min(plan->needs[value->id].due, due);
  }
}

// The first reader of a value that follows from no loop chooses its axis.
static void need_segments(const SweepPlan *plan, const Value *value, int axis, SweepSet sweeps) {
  const Role *producer = producer_of(plan, value);
  Need *need = &plan->needs[value->id];
  if (producer && axis >= 0 && (need->axis == axis || (need->axis < 0 && !producer->follows))) {
    need->axis = axis;
    need->sweeps |= sweeps;
  } else {
    need_whole(plan, value, first_sweep(sweeps));
  }
}

// The sweep that makes what is read whole from `due` on. What a forward sweep could make is left to
// the backward one after it, if there is time, since that computes the same values again anyway.
static int sweep_for_whole(const Role *role, int due, SweepSet with_loops) {
  int backward = role->stage | 1;
  return !role_is_scan(role) && has_sweep(with_loops, backward) && backward < due ? backward
                                                                                  : role->stage;
}

static void place_follower(Role *role, SweepSet wanted, int due, SweepSet with_loops) {
  int first = wanted ? first_sweep(wanted) : NEVER_DUE;
  if (is_never_stacked(role->member.node)) {
    role->due = due;
  } else if (due < NEVER_DUE) {
    first = (int)size_min(first, sweep_for_whole(role, due, with_loops));
  }
  if (first < NEVER_DUE && narrows(&role->member)) {
    role->sweeps = (SweepSet)1 << sweep_for_whole(role, first + 1, with_loops);
  } else if (first < NEVER_DUE) {
    role->sweeps = wanted | (SweepSet)1 << (first - !suits(role, first));
  }
}

// A costly node that runs whole anyway is sliced instead.
static void place_producer(const SweepPlan *plan, Role *role, SweepSet wanted, int due) {
  const Node *node = role->member.node;
  role->due = due;
  if (!wanted) {
    return;
  }
  role->member.factor = NO_FACTOR;
  if (node->result_count == 1 && (is_cheap(node) || due == NEVER_DUE)) {
    role->member.factor = rule_of(plan, role)->results[0][plan->needs[node->results[0]->id].axis];
  }
  if (can_tile(plan, &role->member)) {
    role->sweeps = wanted;
  } else {
    role->due = (int)size_min(due, first_sweep(wanted));
  }
}

// Of the sweeps after a node's first, the one that reads the most of it, or none.
static SweepSet second_run(const SweepPlan *plan, const Role *role) {
  const Node *node = role->member.node;
  SweepSet best = 0;
  double most = 0;
  for (SweepSet later = role->sweeps & (role->sweeps - 1); later; later &= later - 1) {
    double bytes = 0;
    for (int i = 0; i < node->result_count; i++) {
      bool is_read = has_sweep(plan->needs[node->results[i]->id].sweeps, first_sweep(later));
      bytes += is_read ? (double)value_bytes(node->results[i]) : 0;
    }
    best = bytes >= most ? (SweepSet)1 << first_sweep(later) : best;
    most = fmax(most, bytes);
  }
  return best;
}

static void place(const SweepPlan *plan, Role *role, SweepSet with_loops) {
  const Node *node = role->member.node;
  SweepSet wanted = 0;
  int due = NEVER_DUE;
  for (int i = 0; i < node->result_count; i++) {
    wanted |= plan->needs[node->results[i]->id].sweeps;
    due = (int)size_min(due, plan->needs[node->results[i]->id].due);
  }
  if (role->follows) {
    place_follower(role, wanted, due, with_loops);
  } else {
    place_producer(plan, role, wanted, due);
  }
  if (role->sweeps && !is_cheap(node) && !widens(&role->member)) {
    role->sweeps = (SweepSet)1 << first_sweep(role->sweeps) | second_run(plan, role);
  }
  for (int i = 0; role->sweeps && role->due == NEVER_DUE && i < node->result_count; i++) {
    Need *need = &plan->needs[node->results[i]->id];
    need->is_stacked = need->axis >= 0 && (need->due < NEVER_DUE || need->sweeps & ~role->sweeps);
  }
}

void sweeps_plan(SweepPlan *plan) {
  SweepSet with_loops = walk_forward(plan);
  FOR_EACH (result, plan->block->results) {
    need_whole(plan, result, AFTER_SWEEPS);
  }
  for (int at = plan->block->nodes.count - 1; at >= 0; at--) {
    const Node *node = plan->block->nodes.items[at];
    Role *role = &plan->roles[node->id];
    place(plan, role, with_loops);
    for (int i = 0; i < node->input_count; i++) {
      need_whole(plan, node->inputs[i], role->due);
      if (role->sweeps) {
        need_segments(plan, node->inputs[i], operand_axis(role, i), role->sweeps);
      }
    }
  }
}
