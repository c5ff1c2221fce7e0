// Grows a region along a factor, by axis rules alone.
//
// Consumers are taken first, in order, and one that depends on the region by any other path is
// refused. Producers are taken afterwards, and only if nothing outside uses them. Both keep the
// region convex. An inlined producer joins in any case, since it can be computed again for its
// other users.
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "runtime/core/topk.h"
#include "support/sizes.h"

// How far from its seed a region may reach, in nodes. It keeps the pass near-linear.
enum { REACH = 1024, NO_AXIS = -1 };

// What the current attempt knows of a value.
typedef struct Mark {
  int attempt;
  int axis;           // On which the region has it in tiles, or wants it so.
  int inside_uses;    // By members that take it in tiles, and do not outlive the loop.
  bool is_tiled;      // A member makes it, tile by tile.
  bool is_downstream; // It exists only after the loop.
  bool is_heavy;      // It is large, or inlined from something that is.
  bool is_wanted;     // By a member that has been kept.
  bool is_sum;        // A member adds it up over the tiles, and it has one use.
} Mark;

typedef struct Growth {
  Survey *survey;
  const Block *block;
  Region region;
  Seed *better;
  int first_refused;   // The position of the first consumer that must follow the loop, or 0.
  int64_t spare_bytes; // For speed: how much more the rounds may all read whole.
} Growth;

static int reach_of(const Growth *growth) {
  return growth->survey->parts > 0 ? growth->block->nodes.count : REACH;
}

static Mark *mark_of(Survey *survey, const Value *value) {
  Mark *mark = &survey->marks[value->id];
  if (mark->attempt != survey->attempt) {
    *mark = (Mark){.attempt = survey->attempt, .axis = NO_AXIS};
  }
  return mark;
}

// Whether the factor counts an axis. If only a smaller one would, that is worth a try.
static bool divides_axis(Growth *growth, const Value *value, int axis, Seed seed) {
  const Dim *length = axis == NO_AXIS ? NULL : value->type.shape.dims[axis];
  if (!length || dim_exact_divide(length, seed.extent)) {
    return true;
  }
  if (dim_exact_divide(seed.extent, length)) {
    *growth->better = (Seed){seed.node, seed.factor, length};
  }
  return false;
}

// A loop runs slower on a part of its batch, so it is only cut to meet a budget. `segment` cuts
// its rounds.
static bool can_cut_control(const Survey *survey, const Member *member) {
  return (survey->limits->prefers_memory || survey->parts > 0 || survey->forced_tile) &&
         member_kind(member) != FACTOR_SEQUENTIAL &&
         member->node->result_count <= MOST_MEMBER_RESULTS;
}

// For speed, the nodes of one kernel stay together: the others come with the last.
static bool is_inside_kernel(const Survey *survey, const Node *node) {
  const Group *group = survey->groups[node->id];
  return survey->is_for_speed && group && node != LAST(group->nodes);
}

static bool can_spare(Growth *growth, const Value *operand) {
  bool has_room = value_bytes(operand) <= growth->spare_bytes;
  growth->spare_bytes -= has_room ? value_bytes(operand) : 0;
  return has_room;
}

// If the member is an epilogue: whether its product is in the region, or can follow it there.
static bool brings_its_product(Growth *growth, const Member *member) {
  const Group *group = growth->survey->groups[member->node->id];
  const Node *product = group && group->kind == GROUP_PRODUCT ? group->nodes.items[0] : NULL;
  if (!product || product->op != &op_contract ||
      mark_of(growth->survey, product->results[0])->is_tiled) {
    return true;
  }
  ContractShape parts = contract_shape(product);
  Shape shape = member->node->results[0]->type.shape;
  int64_t inner = shape_bound(shape_part(shape, member_result_axis(member) + 1, shape.rank));
  return inner >= shape_bound(parts.columns) &&
         (parts.batch.rank > 0 || can_spare(growth, product->inputs[1]));
}

// Rounds have to be independent. A product reads its right operand again for each block of rows
// anyway, but would lose by reading the left one again. What is written in place, as a concat's
// parts are, costs nothing as it is.
static bool is_quick_in_tiles(Growth *growth, const Member *member) {
  const Node *node = member->node;
  if (member_kind(member) != FACTOR_PARALLEL || node_base_count(node) > 0 ||
      (node->op == &op_concat && member_result_axis(member) > 0)) {
    return false;
  }
  if (node->op != &op_contract) {
    return brings_its_product(growth, member);
  }
  bool is_brought = is_inside_kernel(growth->survey, node) &&
                    mark_of(growth->survey, node->results[0])->is_wanted;
  return member_operand_axis(member, 0) != NO_AXIS &&
         (member_operand_axis(member, 1) != NO_AXIS || is_brought ||
          can_spare(growth, node->inputs[1]));
}

// Each tile would be copied out of the tensor and back, and no memory saved.
static bool would_copy_resident(const Survey *survey, const Member *member) {
  return member_kind(member) == FACTOR_PARALLEL && survey->parts == 0 && !survey->forced_tile &&
         node_edits_resident(member->node);
}

static bool can_cut(Growth *growth, const Member *member, Seed seed) {
  const Node *node = member->node;
  if (member->factor == NO_FACTOR || member_kind(member) == FACTOR_WHOLE ||
      would_copy_resident(growth->survey, member) ||
      (node->block_count > 0 && !can_cut_control(growth->survey, member))) {
    return false;
  }
  if (member_kind(member) == FACTOR_REDUCED && member->rule->combiner == COMBINE_TOP_K &&
      node->attributes->dim->high > SNUG_TOPK_SMALL) {
    return false;
  }
  for (int i = 0; i < node_tensor_count(node); i++) {
    if (!divides_axis(growth, node->inputs[i], member_operand_axis(member, i), seed)) {
      return false;
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    if (!divides_axis(growth, node->results[i], member_axis_of(member, i), seed)) {
      return false;
    }
  }
  return !growth->survey->is_for_speed || is_quick_in_tiles(growth, member);
}

// The member that the node would be, given the tiles that it reads. It may read no partial result,
// except to add to it.
static Member follow(Survey *survey, const Node *node) {
  Member member = {node, survey_rule(survey, node), NO_FACTOR, {false}};
  bool continues_sum = false;
  for (int i = 0; i < node->input_count; i++) {
    const Mark *mark = mark_of(survey, node->inputs[i]);
    if (!mark->is_downstream) {
      continue;
    }
    if (i == 0 && mark->is_sum && node->op->base_count == 1) {
      continues_sum = true;
      continue;
    }
    int factor = mark->is_tiled && i < node_tensor_count(node)
                     ? member.rule->operands[i][mark->axis]
                     : NO_FACTOR;
    if (factor == NO_FACTOR || (member.factor != NO_FACTOR && member.factor != factor)) {
      member.factor = NO_FACTOR;
      break;
    }
    member.factor = factor;
  }
  if (continues_sum && member.factor != NO_FACTOR && !member_accumulates(&member)) {
    member.factor = NO_FACTOR;
  }
  return member;
}

static bool reads_heavy(Survey *survey, const Node *node) {
  for (int i = 0; i < node_tensor_count(node); i++) {
    if (mark_of(survey, node->inputs[i])->is_heavy) {
      return true;
    }
  }
  return false;
}

// Returns the position up to which its heavy results have users.
static int take_consumer(Growth *growth, Member member) {
  Survey *survey = growth->survey;
  int horizon = 0;
  for (int i = 0; i < member.node->result_count; i++) {
    const Value *result = member.node->results[i];
    bool is_heavy = survey->is_stored[result->id] ? survey_is_large(survey, result)
                                                  : reads_heavy(survey, member.node);
    is_heavy |= is_inside_kernel(survey, member.node);
    Mark *mark = mark_of(survey, result);
    mark->axis = member_axis_of(&member, i);
    mark->is_tiled = mark->axis != NO_AXIS;
    mark->is_heavy = is_heavy && mark->is_tiled;
    mark->is_downstream = true;
    mark->is_sum = !mark->is_tiled && member.node->block_count == 0 &&
                   member.rule->combiner == COMBINE_SUM && survey->use_count[result->id] == 1;
    if (mark->is_heavy && survey->last_use[result->id] > horizon) {
      horizon = survey->last_use[result->id];
    }
  }
  PUSH(survey->context, growth->region.members, member);
  return horizon;
}

static bool is_downstream(Survey *survey, const Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (mark_of(survey, node->inputs[i])->is_downstream) {
      return true;
    }
  }
  return false;
}

static void take_consumers(Growth *growth, Seed seed, int horizon) {
  Survey *survey = growth->survey;
  int start = survey->position[seed.node->id];
  for (int at = start + 1; at <= horizon && at < start + reach_of(growth); at++) {
    const Node *node = growth->block->nodes.items[at];
    if (!is_downstream(survey, node)) {
      continue;
    }
    Member member = follow(survey, node);
    if (can_cut(growth, &member, seed)) {
      int reach = take_consumer(growth, member);
      horizon = reach > horizon ? reach : horizon;
      continue;
    }
    growth->first_refused = growth->first_refused ? growth->first_refused : at;
    for (int i = 0; i < node->result_count; i++) {
      mark_of(survey, node->results[i])->is_downstream = true;
    }
  }
}

// The member that a producer would be, if the region wants its results on one axis.
static Member precede(Survey *survey, const Node *node) {
  Member member = {node, NULL, NO_FACTOR, {false}};
  for (int i = 0; i < node->result_count; i++) {
    const Mark *mark = mark_of(survey, node->results[i]);
    if (!mark->is_wanted) {
      continue;
    }
    member.rule = survey_rule(survey, node);
    int factor = member.rule->results[i][mark->axis];
    if (factor == NO_FACTOR || (member.factor != NO_FACTOR && member.factor != factor)) {
      member.factor = NO_FACTOR;
      break;
    }
    member.factor = factor;
  }
  return member;
}

static bool note_escapes(Survey *survey, Member *member) {
  bool any = false;
  for (int i = 0; i < member->node->result_count; i++) {
    const Value *result = member->node->results[i];
    member->escapes[i] = mark_of(survey, result)->inside_uses < survey->use_count[result->id];
    any |= member->escapes[i];
  }
  return any;
}

static bool is_worth_preceding(Growth *growth, Member *member, Seed seed) {
  Survey *survey = growth->survey;
  const Value *result = member->node->results[0];
  if (!can_cut(growth, member, seed)) {
    return false;
  }
  bool escapes = note_escapes(survey, member);
  if (!survey->is_stored[result->id]) {
    return true;
  }
  // Growing from here instead may take in the other users too.
  if (escapes && survey_is_large(survey, result) && !growth->better->node) {
    *growth->better = (Seed){member->node, member->factor, seed.extent};
  }
  return !escapes && (survey->parts > 0 || is_inside_kernel(survey, member->node) ||
                      value_bytes(result) > survey->large_bytes / 8);
}

// Returns the lowest position of a producer that is now wanted.
static int want_operands(Growth *growth, const Member *member, int lowest) {
  Survey *survey = growth->survey;
  const Node *node = member->node;
  bool runs_again = member->escapes[0] && !survey->is_stored[node->results[0]->id];
  for (int i = 0; i < node_tensor_count(node); i++) {
    const Value *operand = node->inputs[i];
    int axis = member_operand_axis(member, i);
    Mark *mark = mark_of(survey, operand);
    mark->is_wanted |= mark->is_sum;
    if (axis == NO_AXIS || !operand->node || operand->block != growth->block ||
        (mark->axis != NO_AXIS && mark->axis != axis)) {
      continue;
    }
    mark->axis = axis;
    mark->is_wanted = true;
    mark->inside_uses += !runs_again;
    int position = survey->position[operand->node->id];
    lowest = position < lowest ? position : lowest;
  }
  return lowest;
}

// A consumer stays if it takes a large value off the loop's results, or feeds one that does. A pack
// takes nothing off them, as a stacked result is not packed. A remake that the loop would run ahead
// of its turn would be held for all that time.
static bool is_worth_keeping(const Growth *growth, const Node *node) {
  Survey *survey = growth->survey;
  for (int i = 0; i < node->result_count; i++) {
    if (mark_of(survey, node->results[i])->is_wanted) {
      return true;
    }
  }
  bool is_early = node->attributes->is_remake && growth->first_refused > 0 &&
                  growth->first_refused < survey->position[node->id];
  return survey->is_stored[node->results[0]->id] && node->op != &op_pack && !is_early &&
         reads_heavy(survey, node);
}

// Walks back from the last consumer, dropping idle consumers and taking producers.
static void take_producers(Growth *growth, Seed seed) {
  Survey *survey = growth->survey;
  Region consumers = growth->region;
  Region *region = &growth->region;
  *region = (Region){.extent = seed.extent, .last = -1};
  int start = survey->position[seed.node->id];
  int lowest = start;
  for (int at = survey->position[LAST(consumers.members).node->id];
       at >= lowest && at > start - reach_of(growth); at--) {
    const Node *node = growth->block->nodes.items[at];
    bool is_consumer = consumers.members.count > 0 && LAST(consumers.members).node == node;
    Member member =
        is_consumer ? consumers.members.items[--consumers.members.count] : precede(survey, node);
    if (is_consumer ? at != start && !is_worth_keeping(growth, node)
                    : !is_worth_preceding(growth, &member, seed)) {
      continue;
    }
    note_escapes(survey, &member);
    if (at == start && !survey->is_stored[node->results[0]->id]) {
      member.escapes[0] = false; // An inlined seed is being replaced, for all its users.
    }
    lowest = want_operands(growth, &member, lowest);
    PUSH(survey->context, region->members, member);
    if (survey->is_stored[node->results[0]->id]) {
      region->first = at;
      region->last = at > region->last ? at : region->last;
    }
  }
  for (int i = 0, j = region->members.count - 1; i < j; i++, j--) {
    Member member = region->members.items[i];
    region->members.items[i] = region->members.items[j];
    region->members.items[j] = member;
  }
}

Region region_grow(Survey *survey, Seed seed, bool forward, Seed *better) {
  if (!survey->marks) {
    survey->marks =
        NEW_ARRAY(survey->context, Mark, seed.node->results[0]->block->function->value_count);
  }
  survey->attempt++;
  *better = (Seed){0};
  int64_t cache = survey->target->cache_bytes;
  int64_t spare = size_min(size_max(value_bytes(seed.node->results[0]), cache),
                           survey->target->last_cache_bytes);
  Growth growth = {survey, seed.node->results[0]->block, {0}, better, 0, spare};
  Member member = {seed.node, survey_rule(survey, seed.node), seed.factor, {false}};
  if (!can_cut(&growth, &member, seed)) {
    return (Region){0};
  }
  int horizon = take_consumer(&growth, member);
  horizon = survey->parts > 0 ? growth.block->nodes.count - 1 : horizon;
  take_consumers(&growth, seed, forward ? horizon : 0);
  take_producers(&growth, seed);
  return growth.region;
}

bool region_removes(const Survey *survey, const Region *region, const Value *value) {
  FOR_EACH (member, region->members) {
    if (member.node == value->node) {
      return survey->is_stored[value->id] && !member.escapes[value->index] &&
             member_axis_of(&member, value->index) != NO_AXIS;
    }
  }
  return false;
}
