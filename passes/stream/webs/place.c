// Puts each group's loop where its first reader stood.
//
// The web's own nodes are copied like any others. Once all their readers have boxes of their own,
// they are dead code.
#include "passes/stream/webs/webs.h"

typedef struct GroupPlacer {
  const StreamInfo *info;
  Map groups;    // From each reader to its group.
  Map started;   // The groups that are built, or being built.
  bool *is_done; // By the node's id.
} GroupPlacer;

static void place_node(Rewriter *rewriter, const Node *node);

// Places the nodes of the block that the values depend on, if their turn has not come yet.
static void place_ahead(Rewriter *rewriter, const Block *block, Values values) {
  GroupPlacer *placer = rewriter->data;
  Context *context = placer->info->context;
  Nodes needed = {0};
  Map seen = {0};
  FOR_EACH (value, values) {
    Node *node = value->node;
    if (node && value->block == block && !placer->is_done[node->id] && !map_get(&seen, node)) {
      map_put(context, &seen, node, node);
      PUSH(context, needed, node);
      for (int i = 0; i < node->input_count; i++) {
        PUSH(context, values, node->inputs[i]);
      }
    }
  }
  nodes_sort(needed);
  FOR_EACH (node, needed) {
    place_node(rewriter, node);
  }
}

static void place_group(Rewriter *rewriter, ReaderGroup *group) {
  GroupPlacer *placer = rewriter->data;
  Context *context = placer->info->context;
  const Node *lead = group->region.members.items[0].node;
  Values inputs = {0};
  FOR_EACH (leaf, group->bounds.leaves) {
    PUSH(context, inputs, (Value *)leaf->value);
  }
  FOR_EACH (member, group->region.members) {
    if (!group->is_direct && tiled_accumulates(&member)) {
      PUSH(context, inputs, member.node->inputs[0]);
    }
  }
  place_ahead(rewriter, lead->results[0]->block, inputs);
  rewriter->builder->context->location = lead->location;
  if (group->is_direct) {
    PartBuilder builder = {.bounds = &group->bounds, .rewriter = rewriter};
    rewrite_set(rewriter, lead->results[0], part_build(&builder, group->partials[0])[0]);
  } else {
    group->region.group = group;
    region_build_loop(rewriter, &group->region);
  }
  FOR_EACH (member, group->region.members) {
    placer->is_done[member.node->id] = true;
  }
}

// The groups of two webs may each need a reader of the other. That reader is then copied as it is,
// and left to a later rewrite.
static void place_node(Rewriter *rewriter, const Node *node) {
  GroupPlacer *placer = rewriter->data;
  ReaderGroup *group = map_get(&placer->groups, node);
  if (group && !map_get(&placer->started, group)) {
    map_put(placer->info->context, &placer->started, group, group);
    place_group(rewriter, group);
  }
  if (!placer->is_done[node->id]) {
    rewrite_copy(rewriter, node);
    placer->is_done[node->id] = true;
  }
}

Function *function_with_groups(const StreamInfo *info, ReaderGroups groups) {
  GroupPlacer placer = {.info = info,
                        .is_done = NEW_ARRAY(info->context, bool, info->function->node_count)};
  FOR_EACH (group, groups) {
    FOR_EACH (member, group->region.members) {
      map_put(info->context, &placer.groups, member.node, group);
    }
  }
  return rewrite_function(info->module, info->function,
                          (Rewriter){.data = &placer, .node = place_node});
}
