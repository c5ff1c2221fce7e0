// Surveys a function for streaming: what fusion would store, and where each value is used.
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

static void count_use(Survey *survey, const Value *value, const Block *block, int position) {
  // A capture stands for all the uses inside a loop or a branch.
  if (value->block == block) {
    survey->use_count[value->id]++;
    survey->last_use[value->id] = (int)size_max(survey->last_use[value->id], position);
  }
}

static void survey_block(Survey *survey, const Block *block) {
  FOR_EACH (node, block->nodes) {
    survey->position[node->id] = node_at;
    for (int i = 0; i < node->input_count; i++) {
      count_use(survey, node->inputs[i], block, node_at);
    }
    for (int i = 0; i < node->block_count; i++) {
      survey_block(survey, node->blocks[i]);
    }
  }
  FOR_EACH (group, block->groups) {
    FOR_EACH (node, group->nodes) {
      survey->groups[node->id] = group;
    }
  }
  FOR_EACH (result, block->results) {
    count_use(survey, result, block, 0);
  }
}

Function *survey_start(Survey *survey, const Compilation *compilation, const Function *old) {
  Module *module = compilation->module;
  Context *context = module->context;
  const Target *target = &compilation->options->target;
  const Storage *storage = fusion_analyze(
      module, target, old, compilation->options->forced_tile ? FUSE_INLINE : FUSE_ALL);
  Function *function = storage->function;
  *survey = (Survey){.module = module,
                     .context = context,
                     .target = target,
                     .limits = &compilation->limits,
                     .forced_tile = compilation->options->forced_tile,
                     .is_stored = storage->is_stored,
                     .use_count = NEW_ARRAY(context, int, function->value_count),
                     .last_use = NEW_ARRAY(context, int, function->value_count),
                     .position = NEW_ARRAY(context, int, function->node_count),
                     .groups = NEW_ARRAY(context, const Group *, function->node_count),
                     .rules = NEW_ARRAY(context, const AxisRule *, function->node_count)};
  survey_block(survey, function->body);
  return function;
}

const AxisRule *survey_rule(Survey *survey, const Node *node) {
  if (!survey->rules[node->id]) {
    survey->rules[node->id] = node_axis_rule(survey->module, node);
  }
  return survey->rules[node->id];
}

bool survey_is_large(const Survey *survey, const Value *value) {
  return survey->is_stored[value->id] && value_bytes(value) > survey->large_bytes;
}
