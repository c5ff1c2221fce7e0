// Decides which nodes each sweep holds, by axis rules alone.
//
// A walk forward finds the nodes that can consume the loops' results segment by segment, and the
// earliest sweep for each. A loop needs a sweep of its own direction, and a node that reads a value
// whole has to wait until the sweep that makes the value has ended.
//
// A walk backward then gives each sweep the nodes that it needs. A value of an earlier sweep is
// computed again, and a loop restarts from the checkpoints of its first sweep. A costly node runs
// at most twice, unless its result is huge: a third sweep that needs it reads a stacked copy.
#include "passes/segment/sweeps.h"

#include <math.h>

#include "ir/ops/control_axes.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum { GREAT_RATIO = 8 }; // A value dwarfs another if it is this many times larger.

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
static bool dwarfs_operands(const TiledNode *member) {
  return member->node->block_count == 0 && tiled_result_axis(member, 0) >= 0 &&
         value_bytes(member->node->results[0]) / GREAT_RATIO > largest_operand_bytes(member);
}

// A result that its operands dwarf is better stacked than computed again, if a later sweep reads
// it.
static bool is_dwarfed_by_operands(const TiledNode *member) {
  return member->node->block_count == 0 && !is_cheap(member->node) &&
         largest_operand_bytes(member) / GREAT_RATIO > value_bytes(member->node->results[0]);
}

// A stacked copy of one of these would be larger than its operand, or lose its layout.
static bool is_never_stacked(const Node *node) {
  return node_is_view(node) || node->op == &op_pack;
}

static SweepRole *producer_of(const SweepPlan *plan, const Value *value) {
  return value->node && value->block == plan->block ? &plan->roles[value->node->id] : NULL;
}

static const AxisRule *rule_of(const SweepPlan *plan, SweepRole *role) {
  if (!role->member.rule) {
    role->member.rule = node_axis_rule(plan->module, role->member.node);
  }
  return role->member.rule;
}

static bool can_tile(const SweepPlan *plan, const TiledNode *member) {
  bool can = member->factor != NO_FACTOR &&
             (tiled_kind(member) == FACTOR_PARALLEL ||
              (tiled_kind(member) == FACTOR_REDUCED && !tiled_is_top_k(member)));
  return can && !tiled_keeps_order(member) && !tiled_misfit(member, plan->extent);
}

// Whether the node is one of the loops. Its carried values must have room for one more axis, along
// which the checkpoints are stacked.
static bool starts_sweep(const SweepPlan *plan, SweepRole *role) {
  const Node *node = role->member.node;
  bool starts = node_is_scan(node) && node->attributes->dim == plan->extent;
  for (int i = 0; starts && i < node->operand_count; i++) {
    starts = node->inputs[i]->type.shape.rank < MAX_RANK;
  }
  role->member.factor = ROUNDS_FACTOR;
  return starts && rule_of(plan, role)->kinds[ROUNDS_FACTOR] == FACTOR_SEQUENTIAL;
}

static bool reads_segments(const SweepPlan *plan, SweepRole *role) {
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

// Whether the node can run in the sweep's direction. Only a loop that carries something has one.
static bool suits_direction(const SweepRole *role, int sweep) {
  const Node *node = role->member.node;
  return !role_is_scan(role) || node->operand_count == 0 || sweep % 2 == node->attributes->reverse;
}

static int operand_axis(const SweepRole *role, int input) {
  return input < node_tensor_count(role->member.node) ? tiled_operand_axis(&role->member, input)
                                                      : -1;
}

static void find_earliest(const SweepPlan *plan, SweepRole *role) {
  const Node *node = role->member.node;
  role->earliest = 0;
  for (int i = 0; i < node->input_count; i++) {
    const SweepRole *producer = producer_of(plan, node->inputs[i]);
    if (producer) {
      int axis = role->follows_loop ? operand_axis(role, i) : -1;
      bool waits =
          producer->follows_loop && (axis < 0 || axis != plan->needs[node->inputs[i]->id].axis);
      role->earliest = (int)size_max(role->earliest, producer->earliest + waits);
    }
  }
  role->earliest += !suits_direction(role, role->earliest);
}

// Returns the sweeps that the loops would take, each as early as it can.
static SweepSet walk_forward(const SweepPlan *plan) {
  SweepSet with_loops = 0;
  FOR_EACH (node, plan->block->nodes) {
    SweepRole *role = &plan->roles[node->id];
    *role = (SweepRole){.member.node = node, .deadline = NO_DEADLINE};
    role->follows_loop = starts_sweep(plan, role) || reads_segments(plan, role);
    find_earliest(plan, role);
    if (role->follows_loop && role->earliest >= MOST_SWEEPS) {
      role->follows_loop = false;
      find_earliest(plan, role);
    }
    with_loops |= (SweepSet)role_is_scan(role) << role->earliest;
    for (int i = 0; i < node->result_count; i++) {
      int axis = role->follows_loop ? tiled_result_axis(&role->member, i) : -1;
      plan->needs[node->results[i]->id] = (SweepNeed){.axis = axis, .deadline = NO_DEADLINE};
    }
  }
  return with_loops;
}

static void need_whole(const SweepPlan *plan, const Value *value, int deadline) {
  if (producer_of(plan, value)) {
    plan->needs[value->id].deadline = (int)size_min(plan->needs[value->id].deadline, deadline);
  }
}

// Notes that these sweeps read the value in segments along the axis. If the value does not follow
// from a loop, its first reader chooses the axis. A reader that wants another needs it whole.
static void need_segments(const SweepPlan *plan, const Value *value, int axis, SweepSet sweeps) {
  const SweepRole *producer = producer_of(plan, value);
  SweepNeed *need = &plan->needs[value->id];
  if (producer && axis >= 0 &&
      (need->axis == axis || (need->axis < 0 && !producer->follows_loop))) {
    need->axis = axis;
    need->sweeps |= sweeps;
  } else {
    need_whole(plan, value, first_sweep(sweeps));
  }
}

// The sweep that should make a value which is needed whole by `deadline`. What a forward sweep
// could make is left to the backward one after it, if there is time, since that computes the same
// values again.
static int sweep_for_whole(const SweepRole *role, int deadline, SweepSet with_loops) {
  int backward = role->earliest | 1;
  return !role_is_scan(role) && has_sweep(with_loops, backward) && backward < deadline
             ? backward
             : role->earliest;
}

static void place_follower(SweepRole *role, SweepSet wanted, int deadline, SweepSet with_loops) {
  int first = wanted ? first_sweep(wanted) : NO_DEADLINE;
  if (is_never_stacked(role->member.node)) {
    role->deadline = deadline;
  } else if (deadline < NO_DEADLINE) {
    first = (int)size_min(first, sweep_for_whole(role, deadline, with_loops));
  }
  if (first < NO_DEADLINE && is_dwarfed_by_operands(&role->member)) {
    role->sweeps = (SweepSet)1 << sweep_for_whole(role, first + 1, with_loops);
  } else if (first < NO_DEADLINE) {
    role->sweeps = wanted | (SweepSet)1 << (first - !suits_direction(role, first));
  }
}

// Places a node that does not follow from the loops. If it is costly and has to run whole anyway,
// the sweeps read slices of its result rather than run it again.
static void place_producer(const SweepPlan *plan, SweepRole *role, SweepSet wanted, int deadline) {
  const Node *node = role->member.node;
  role->deadline = deadline;
  if (!wanted) {
    return;
  }
  role->member.factor = NO_FACTOR;
  if (node->result_count == 1 && (is_cheap(node) || deadline == NO_DEADLINE)) {
    role->member.factor = rule_of(plan, role)->results[0][plan->needs[node->results[0]->id].axis];
  }
  if (can_tile(plan, &role->member)) {
    role->sweeps = wanted;
  } else {
    role->deadline = (int)size_min(deadline, first_sweep(wanted));
  }
}

// Of the sweeps after a node's first, the one that reads the most bytes of its results, or none.
static SweepSet second_run(const SweepPlan *plan, const SweepRole *role) {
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

static void place(const SweepPlan *plan, SweepRole *role, SweepSet with_loops) {
  const Node *node = role->member.node;
  SweepSet wanted = 0;
  int deadline = NO_DEADLINE;
  for (int i = 0; i < node->result_count; i++) {
    wanted |= plan->needs[node->results[i]->id].sweeps;
    deadline = (int)size_min(deadline, plan->needs[node->results[i]->id].deadline);
  }
  if (role->follows_loop) {
    place_follower(role, wanted, deadline, with_loops);
  } else {
    place_producer(plan, role, wanted, deadline);
  }
  if (role->sweeps && !is_cheap(node) && !dwarfs_operands(&role->member)) {
    role->sweeps = (SweepSet)1 << first_sweep(role->sweeps) | second_run(plan, role);
  }
  for (int i = 0; role->sweeps && role->deadline == NO_DEADLINE && i < node->result_count; i++) {
    SweepNeed *need = &plan->needs[node->results[i]->id];
    need->is_stacked =
        need->axis >= 0 && (need->deadline < NO_DEADLINE || need->sweeps & ~role->sweeps);
  }
}

void sweeps_plan(SweepPlan *plan) {
  SweepSet with_loops = walk_forward(plan);
  FOR_EACH (result, plan->block->results) {
    need_whole(plan, result, AFTER_SWEEPS);
  }
  for (int at = plan->block->nodes.count - 1; at >= 0; at--) {
    const Node *node = plan->block->nodes.items[at];
    SweepRole *role = &plan->roles[node->id];
    place(plan, role, with_loops);
    for (int i = 0; i < node->input_count; i++) {
      need_whole(plan, node->inputs[i], role->deadline);
      if (role->sweeps) {
        need_segments(plan, node->inputs[i], operand_axis(role, i), role->sweeps);
      }
    }
  }
}
