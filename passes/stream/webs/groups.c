// Divides the readers of a web into groups that can share a loop.
//
// The first reader without a group leads the next one, and is tried along each axis of what it
// reads. A walk forward carries that axis on to the other readers. One joins unless it depends on
// something that exists only after the loop: a sum over the tiles, or a reader that did not join.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/webs/webs.h"
#include "runtime/core/topk.h"
#include "support/sizes.h"

enum {
  MOST_READERS = 512,
  NODES_PER_PART = 8, // So many are walked in the time that it takes to infer a part.
  MOST_MEMBERS = 96,
  LOOKUP_ROWS = 64,   // A gather of up to so many rows' elements is a reduction over its table.
  SLIGHT_SHARE = 256, // A reader that needs less of the web has no use for a loop to share.
  COARSE_SHARE = 6,
};

typedef struct Grouper {
  const Web *web;
  const StreamInfo *info;
  Bounds *rules;
  Map readers; // From each to its group, or to itself while it has none.
} Grouper;

// What the walk knows of a value.
typedef struct AxisMark {
  int axis;           // Along which the loop has it in boxes, or NO_AXIS.
  bool is_downstream; // It depends on a member.
  bool is_late;       // It cannot be had before or inside the loop.
} AxisMark;

// Ways to tile a reader.

static TiledNode with_one_factor(const Grouper *grouper, const Node *node, FactorKind kind) {
  AxisRule *rule = axis_rule_new(grouper->info->scratch, node);
  rule->kinds[rule->factor_count++] = kind;
  return (TiledNode){.node = node, .rule = rule, .factor = 0};
}

static bool is_lookup(const Node *node, int operand, int axis) {
  const Value *table = node->inputs[0];
  int first = node->attributes->batch_rank;
  return node->op == &op_gather && operand == 0 && axis >= first &&
         axis < first + node->operand_count - 1 &&
         value_bytes(node->results[0]) / LOOKUP_ROWS <=
             value_bytes(table) / table->type.shape.dims[axis]->high;
}

// The member that the reader is if it reads this axis of an operand in tiles. Its factor is
// NO_FACTOR if it cannot.
static TiledNode reader_along(const Grouper *grouper, const Node *node, int operand, int axis) {
  const AxisRule *rule = bounds_axis_rule(grouper->rules, node);
  TiledNode member = {.node = node, .rule = rule, .factor = rule->operands[operand][axis]};
  TiledNode none = {.node = node, .factor = NO_FACTOR};
  if (is_lookup(node, operand, axis)) {
    member = with_one_factor(grouper, node, FACTOR_REDUCED);
    member.rule->operands[0][axis] = 0;
    ((AxisRule *)member.rule)->combiner = lookup_combiner(node);
    return member;
  }
  if (member.factor != NO_FACTOR && tiled_kind(&member) == FACTOR_REDUCED) {
    bool is_long_list = tiled_is_top_k(&member) && node->attributes->dim->high > SNUG_TOPK_SMALL;
    return node->block_count > 0 || is_long_list ? none : member;
  }
  int result_axis = bounds_result_axis(grouper->rules, node, operand, axis);
  if (result_axis == NO_AXIS || !bounds_can_cut(grouper->rules, node->results[0], result_axis) ||
      node->result_count > MOST_TILED_RESULTS || node_edits_resident(node) ||
      node_exchanges(node)) {
    return none;
  }
  if (member.factor == NO_FACTOR || tiled_kind(&member) != FACTOR_PARALLEL) {
    member = with_one_factor(grouper, node, FACTOR_PARALLEL);
    member.rule->results[0][result_axis] = 0;
  }
  return member;
}

// The walk.

typedef struct GroupWalk {
  const Grouper *grouper;
  ReaderGroup *group;
  Context *scratch;
  Map marks; // From a value to its AxisMark.
} GroupWalk;

static AxisMark mark_of(const GroupWalk *walk, const Value *value) {
  const AxisMark *mark = map_get(&walk->marks, value);
  return mark ? *mark : (AxisMark){.axis = NO_AXIS};
}

static void set_mark(GroupWalk *walk, const Value *value, AxisMark mark) {
  map_put(walk->scratch, &walk->marks, value, COPY_ARRAY(walk->scratch, AxisMark, &mark, 1));
}

// How a node follows its inputs: through which operand, or -1 for none. What depends on a member
// has to be read along its own axis; anything else can be computed along another.
static AxisMark follow_inputs(const GroupWalk *walk, const Node *node, int *operand) {
  Bounds *rules = walk->grouper->rules;
  AxisMark own = {.axis = NO_AXIS};
  *operand = -1;
  for (int i = 0; i < node->input_count; i++) {
    AxisMark mark = mark_of(walk, node->inputs[i]);
    own.is_late |= mark.is_late || (mark.is_downstream && i >= node_tensor_count(node));
    if (own.is_late || mark.axis == NO_AXIS) {
      continue;
    }
    if (own.is_downstream && mark.is_downstream) {
      const AxisRule *rule = bounds_axis_rule(rules, node);
      own.is_late = rule->operands[i][mark.axis] != rule->operands[*operand][own.axis];
    } else if (mark.is_downstream || (*operand < 0 && web_has(walk->group->web, node->inputs[i]))) {
      own = mark;
      *operand = i;
    }
  }
  return own;
}

static void add_member(GroupWalk *walk, TiledNode member) {
  for (int i = 0; i < member.node->result_count; i++) {
    int axis = tiled_result_axis(&member, i);
    member.escapes[i] = true;
    set_mark(walk, member.node->results[i], (AxisMark){axis, true, axis == NO_AXIS});
  }
  Context *context = walk->grouper->info->context;
  PUSH(context, walk->group->region.members, member);
  map_put(context, &walk->group->downstream, member.node, member.node);
}

// A product of floats must see each of its factors in order, so it cannot sit out a round.
static bool try_to_join(GroupWalk *walk, const Node *node, int operand, AxisMark mark) {
  if (mark.is_late || operand < 0 || walk->group->region.members.count == MOST_MEMBERS) {
    return false;
  }
  TiledNode member = reader_along(walk->grouper, node, operand, mark.axis);
  if (member.factor == NO_FACTOR || tiled_keeps_order(&member)) {
    return false;
  }
  add_member(walk, member);
  return true;
}

// A node that the loop needs, and that does not depend on it, is moved ahead of it. A loop, a
// branch or a collective is not, since it may hold much.
static void visit(GroupWalk *walk, const Node *node, bool is_after_lead) {
  const Grouper *grouper = walk->grouper;
  int operand = -1;
  AxisMark mark = follow_inputs(walk, node, &operand);
  bool is_free_reader = map_get(&grouper->readers, node) == node;
  if (is_free_reader && try_to_join(walk, node, operand, mark)) {
    return;
  }
  int axis = operand < 0 ? NO_AXIS : bounds_result_axis(grouper->rules, node, operand, mark.axis);
  bool is_cut = axis != NO_AXIS && node->op != &op_cumulative &&
                bounds_can_cut(grouper->rules, node->results[0], axis);
  bool is_pinned = node->block_count > 0 || node_exchanges(node);
  mark.axis =
      is_cut && (mark.is_downstream || web_has(grouper->web, node->results[0])) ? axis : NO_AXIS;
  mark.is_late |= is_free_reader || (mark.is_downstream && (!is_cut || is_pinned)) ||
                  (is_after_lead && (node->block_count > 0 || node_exchanges(node)));
  if (mark.is_downstream) {
    map_put(grouper->info->context, &walk->group->downstream, node, node);
  }
  for (int i = 0; i < node->result_count && (mark.axis != NO_AXIS || mark.is_late); i++) {
    if (mark.is_late || mark.is_downstream || !map_get(&walk->marks, node->results[i])) {
      set_mark(walk, node->results[i], mark);
    }
  }
}

// The walk starts where the lead's own boxes begin, and ends at the block's last reader.
static void add_followers(GroupWalk *walk) {
  const Grouper *grouper = walk->grouper;
  const int *positions = grouper->info->position;
  const Node *lead = walk->group->region.members.items[0].node;
  const Block *block = lead->results[0]->block;
  int first = positions[lead->id];
  int last = first;
  FOR_EACH (part, walk->group->bounds.parts) {
    if (part->node != lead && !map_get(&walk->marks, part->value)) {
      set_mark(walk, part->value, (AxisMark){.axis = part->box.axis});
    }
    first = (int)size_min(first, part->value->block == block ? positions[part->node->id] : 0);
  }
  FOR_EACH (reader, grouper->web->readers) {
    last = reader->results[0]->block == block ? positions[reader->id] : last;
  }
  grouper->web->survey->effort_left -= (last - first) / NODES_PER_PART;
  for (int at = first; at <= last; at++) {
    if (block->nodes.items[at] != lead) {
      visit(walk, block->nodes.items[at], at > positions[lead->id]);
    }
  }
}

// Null if the loop cannot be built. The walk knows axes but not ranges, so followers may still
// fail. The later half of them is then dropped.
static ReaderGroup *group_led_by(const Grouper *grouper, TiledNode lead) {
  ReaderGroup *group = NEW(grouper->info->context, ReaderGroup);
  group->web = grouper->web;
  GroupWalk walk = {grouper, group, .scratch = context_child(grouper->info->context)};
  add_member(&walk, lead);
  bool can_lead = group_probe(group);
  if (can_lead && !tiled_keeps_order(&lead) && !group->needs_whole) {
    add_followers(&walk);
  }
  context_release(walk.scratch);
  if (!can_lead) {
    return NULL;
  }
  bool lead_needs_whole = group->needs_whole;
  for (int *count = &group->region.members.count; *count > 0; *count /= 2) {
    if (group_size(group) && (*count == 1 || group->needs_whole == lead_needs_whole)) {
      return group;
    }
  }
  return NULL;
}

// What the group spends on the web's values. If it has fewer members than the other, the rest will
// need a loop like that one.
static double seconds_beside(const ReaderGroup *group, const ReaderGroup *other) {
  double seconds = group->seconds;
  FOR_EACH (member, group->region.members) {
    seconds -= node_seconds(group->region.info->target, member.node, 0);
  }
  int count = other->region.members.count;
  int missing = count - group->region.members.count;
  double loop = fmin(other->seconds, group->web->seconds);
  return fmax(seconds, 0) + (missing > 0 ? loop * missing / (count - 1) : 0);
}

// Along a short axis, the boxes stay large.
static bool is_coarse(const ReaderGroup *group) {
  return group->largest_box > group->web->largest_bytes / COARSE_SHARE;
}

static bool is_better(const ReaderGroup *group, const ReaderGroup *other) {
  if (group->needs_whole != other->needs_whole) {
    return other->needs_whole;
  }
  if (is_coarse(group) != is_coarse(other)) {
    return is_coarse(other);
  }
  return seconds_beside(group, other) < 0.9 * seconds_beside(other, group);
}

static ReaderGroup *direct_group(const Grouper *grouper, const Node *reader) {
  if (reader->op != &op_slice && reader->op != &op_gather) {
    return NULL;
  }
  ReaderGroup *group = NEW(grouper->info->context, ReaderGroup);
  *group = (ReaderGroup){.web = grouper->web, .is_direct = true};
  PUSH(grouper->info->context, group->region.members, (TiledNode){.node = reader});
  return group_size(group) && !group->needs_whole ? group : NULL;
}

// Outer axes are tried first, and win ties, since their boxes lie in fewer pieces.
static ReaderGroup *best_group(const Grouper *grouper, const Node *lead) {
  ReaderGroup *best = direct_group(grouper, lead);
  if (best && (lead->op == &op_slice || best->seconds < grouper->web->seconds / SLIGHT_SHARE)) {
    return best;
  }
  uint32_t tried_factors = 0;
  for (int i = 0; i < node_tensor_count(lead); i++) {
    Shape shape = lead->inputs[i]->type.shape;
    for (int axis = 0; web_has(grouper->web, lead->inputs[i]) && axis < shape.rank; axis++) {
      int factor = bounds_axis_rule(grouper->rules, lead)->operands[i][axis];
      uint32_t bit = factor == NO_FACTOR ? 0 : 1U << factor % 32;
      if (shape.dims[axis]->high < 2 || tried_factors & bit) {
        continue;
      }
      tried_factors |= bit;
      TiledNode member = reader_along(grouper, lead, i, axis);
      ReaderGroup *group = member.factor == NO_FACTOR ? NULL : group_led_by(grouper, member);
      best = group && (!best || is_better(group, best)) ? group : best;
    }
  }
  return best;
}

double web_form_groups(const Web *web, double most_seconds, ReaderGroups *groups) {
  Context *context = web->survey->info->context;
  Grouper grouper = {.web = web, .info = web->survey->info, .rules = &web->survey->rules};
  FOR_EACH (reader, web->readers) {
    map_put(context, &grouper.readers, reader, reader);
  }
  double seconds = 0;
  FOR_EACH (reader, web->readers) {
    if (map_get(&grouper.readers, reader) != reader) {
      continue;
    }
    bool is_within_reach = web->readers.count <= MOST_READERS && web->survey->effort_left > 0;
    ReaderGroup *group = is_within_reach ? best_group(&grouper, reader) : NULL;
    if (!group) {
      return INFINITY;
    }
    PUSH(context, *groups, group);
    seconds += group->seconds * block_repeats(web->survey, reader->results[0]->block);
    if (seconds > most_seconds) {
      return INFINITY;
    }
    FOR_EACH (member, group->region.members) {
      map_put(context, &grouper.readers, member.node, group);
    }
  }
  return seconds;
}
