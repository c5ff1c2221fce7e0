// Gathers what streaming needs to know of a function: what fusion would store, where each node
// stands, and where each value is used.
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

static void count_use(const StreamInfo *info, const Value *value, const Block *block,
                      int position) {
  // A capture stands for all the uses inside a loop or a branch.
  if (value->block == block) {
    info->use_count[value->id]++;
    info->last_use[value->id] = (int)size_max(info->last_use[value->id], position);
  }
}

static void visit_block(const StreamInfo *info, const Block *block) {
  FOR_EACH (node, block->nodes) {
    info->position[node->id] = node_at;
    for (int i = 0; i < node->input_count; i++) {
      count_use(info, node->inputs[i], block, node_at);
    }
    for (int i = 0; i < node->block_count; i++) {
      visit_block(info, node->blocks[i]);
    }
  }
  FOR_EACH (group, block->groups) {
    FOR_EACH (node, group->nodes) {
      info->groups[node->id] = group;
    }
    FOR_EACH (read, group->reads) {
      if (read.value->block == block) {
        info->last_read[read.value->id] = info->position[LAST(group->nodes)->id];
      }
    }
  }
  Value *const *olds = block_old_values(info->context, block);
  FOR_EACH (result, block->results) {
    info->olds[value_under(result, &op_reshape)->id] = olds[result_at];
    count_use(info, result, block, 0);
  }
}

// With `--tile`, kernels are not merged, so that every stored value can be streamed.
const StreamInfo *info_new(const Compilation *compilation, const Function *function) {
  const PipelineOptions *options = compilation->options;
  const Storage *storage = fusion_analyze(compilation->module, &options->target, function,
                                          options->forced_tile ? FUSE_INLINE : FUSE_ALL);
  Context *context = storage->function->arena;
  int values = storage->function->value_count;
  int nodes = storage->function->node_count;
  StreamInfo info = {.module = compilation->module,
                     .context = context,
                     .scratch = COPY_ARRAY(context, Module, compilation->module, 1),
                     .target = &options->target,
                     .limits = &compilation->limits,
                     .function = storage->function,
                     .masks = mask_analysis_new(compilation->module, storage->function),
                     .is_stored = storage->is_stored,
                     .use_count = NEW_ARRAY(context, int, values),
                     .last_use = NEW_ARRAY(context, int, values),
                     .last_read = NEW_ARRAY(context, int, values),
                     .marks = NEW_ARRAY(context, GrowthMark, values),
                     .olds = NEW_ARRAY(context, const Value *, values),
                     .position = NEW_ARRAY(context, int, nodes),
                     .groups = NEW_ARRAY(context, const Group *, nodes),
                     .rules = NEW_ARRAY(context, const AxisRule *, nodes)};
  info.scratch->context = context;
  visit_block(&info, info.function->body);
  return COPY_ARRAY(context, StreamInfo, &info, 1);
}

const AxisRule *info_rule(const StreamInfo *info, const Node *node) {
  if (!info->rules[node->id]) {
    info->rules[node->id] = node_axis_rule(info->scratch, node);
  }
  return info->rules[node->id];
}

bool info_takes_memory(const StreamInfo *info, const Node *node) {
  const Group *group = info->groups[node->id];
  bool takes = group && group->kind == GROUP_ROW;
  for (int i = 0; group && i < group->results.count; i++) {
    takes |= group->results.items[i]->node == node;
  }
  return takes;
}
