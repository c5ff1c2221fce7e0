// Finds webs: weighs every value by what it would save, and floods from a seed over all that weigh
// more than a threshold.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/webs/webs.h"
#include "support/sizes.h"

enum {
  MOST_VALUES = 4096, // Of one web. Building its boxes recurses along its longest chain.
  LEAST_EFFORT = 1 << 17,
  EFFORT_PER_NODE = 2,
};

static bool can_be_cut(WebSurvey *survey, const Value *value) {
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (value->type.shape.dims[axis]->high > 1 && bounds_can_cut(&survey->rules, value, axis)) {
      return true;
    }
  }
  return false;
}

// A stored value weighs its bytes. An inlined one weighs as much as the heaviest that it reads,
// unless it is smaller. A value that has to be whole weighs nothing.
static int64_t weigh(WebSurvey *survey, const Value *value, int64_t least_bytes) {
  const Node *node = value->node;
  int64_t bytes = survey->info->is_stored[value->id] ? value_bytes(value) : 0;
  for (int i = 0; !survey->info->is_stored[value->id] && i < node->operand_count; i++) {
    bytes = size_max(bytes, size_min(survey->weights[node->inputs[i]->id], value_bytes(value)));
  }
  bool is_free = bytes > least_bytes && !node_exchanges(node) && !node_edits_resident(node) &&
                 can_be_cut(survey, value);
  return is_free ? bytes : 0;
}

static void survey_block(WebSurvey *survey, const Block *block, int64_t least_bytes) {
  Context *context = survey->info->context;
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node_tensor_count(node); i++) {
      PUSH(context, survey->users[node->inputs[i]->id], node);
    }
    for (int i = 0; i < node->block_count; i++) {
      map_put(context, &survey->owners, node->blocks[i], node);
      survey_block(survey, node->blocks[i], least_bytes);
    }
    for (int i = 0; i < node->result_count; i++) {
      survey->weights[node->results[i]->id] = weigh(survey, node->results[i], least_bytes);
    }
  }
  FOR_EACH (result, block->results) {
    survey->weights[result->id] = 0;
    survey->is_output[result->id] =
        !block->parent && result_at < block->function->output_names.count;
  }
}

WebSurvey *survey_new(const StreamInfo *info, int64_t least_bytes) {
  Context *context = info->context;
  int count = info->function->value_count;
  WebSurvey *survey = NEW(context, WebSurvey);
  *survey = (WebSurvey){.info = info,
                        .rules = {.module = info->scratch, .rules = NEW(context, Map)},
                        .weights = NEW_ARRAY(context, int64_t, count),
                        .users = NEW_ARRAY(context, Nodes, count),
                        .is_output = NEW_ARRAY(context, bool, count),
                        .is_settled = NEW_ARRAY(context, bool, count),
                        .is_hopeless = NEW_ARRAY(context, bool, count),
                        .webs = NEW_ARRAY(context, const Web *, count),
                        .effort_left =
                            LEAST_EFFORT + (int64_t)EFFORT_PER_NODE * info->function->node_count};
  survey_block(survey, info->function->body, least_bytes);
  return survey;
}

double block_repeats(const WebSurvey *survey, const Block *block) {
  return block->parent
             ? node_repeats(map_get(&survey->owners, block)) * block_repeats(survey, block->parent)
             : 1;
}

bool block_is_in_tile(const WebSurvey *survey, const Block *block) {
  const Node *owner = map_get(&survey->owners, block);
  return owner && (owner->attributes->is_tiled || block_is_in_tile(survey, block->parent));
}

double web_node_seconds(const StreamInfo *info, const Node *node, int64_t tensor_bytes) {
  double bytes = 0;
  for (int i = 0; i < node->result_count; i++) {
    const Value *result = node->results[i];
    bytes += info->is_stored[result->id] ? (double)value_bytes(result) : 0;
  }
  return node_seconds(info->target, node, 0) +
         seconds_to_move(info->target, 2 * bytes, tensor_bytes);
}

// The size of the tensor in which a value would lie without boxes. One that is only laid out for
// the next product is streamed with it anyway, and one that stays in its kernel lies nowhere.
static int64_t resting_bytes(const StreamInfo *info, const Value *value) {
  const Node *node = value->node;
  bool is_staged = (node->op == &op_copy || node->op == &op_pack || node->op == &op_mix) &&
                   info->use_count[value->id] == 1;
  return is_staged || !info_takes_memory(info, node) ? 0 : value_bytes(value);
}

// With its values stored. Each reader reads one of them once more.
static double stored_seconds(const Web *web) {
  const StreamInfo *info = web->survey->info;
  double seconds = 0;
  FOR_EACH (value, web->values) {
    if (value->index == 0) {
      seconds += block_repeats(web->survey, value->block) *
                 web_node_seconds(info, value->node, resting_bytes(info, value));
    }
  }
  FOR_EACH (reader, web->readers) {
    double traffic = 0;
    for (int i = 0;
         reader->op != &op_slice && reader->op != &op_gather && i < reader->operand_count; i++) {
      const Value *root = value_under_views(reader->inputs[i]);
      int64_t bytes = web->survey->weights[reader->inputs[i]->id];
      int64_t resting = bytes > 0 && info->is_stored[root->id] ? resting_bytes(info, root) : bytes;
      traffic = fmax(traffic, seconds_to_move(info->target, (double)bytes, resting));
    }
    seconds += block_repeats(web->survey, reader->results[0]->block) *
               (web_node_seconds(info, reader, value_bytes(reader->results[0])) + traffic);
  }
  return seconds;
}

// A loop that carries or stacks a value of the web is tiled as one node. Any other only holds
// readers.
static bool is_tiled_whole(const Web *web, const Node *node) {
  bool is = false;
  for (int i = 0; i < node->operand_count + node->result_count; i++) {
    is |= web_has(web, i < node->operand_count ? node->inputs[i]
                                               : node->results[i - node->operand_count]);
  }
  return is;
}

static bool takes_part(const Web *web, const Node *user, const Value *value) {
  for (const Block *block = user->results[0]->block; block != value->block; block = block->parent) {
    if (is_tiled_whole(web, map_get(&web->survey->owners, block))) {
      return false;
    }
  }
  return user->block_count == 0 || is_tiled_whole(web, user);
}

static void reach(Web *web, Value *value) {
  if (web_has(web, value) && web->survey->webs[value->id] != web) {
    web->survey->webs[value->id] = web;
    web->largest_bytes = size_max(web->largest_bytes, web->survey->weights[value->id]);
    PUSH(web->survey->info->context, web->values, value);
  }
}

static void reach_node(Web *web, Node *node, Map *reached) {
  Context *context = web->survey->info->context;
  if (map_get(reached, node)) {
    return;
  }
  map_put(context, reached, node, node);
  web->limits = limits_stricter(web->limits, limits_for(web->limits, node));
  bool is_reader = false;
  for (int i = 0; i < node->result_count; i++) {
    reach(web, node->results[i]);
    is_reader |= !web_has(web, node->results[i]);
  }
  for (int i = 0; i < node_tensor_count(node); i++) {
    reach(web, node->inputs[i]);
  }
  if (is_reader) {
    PUSH(context, web->readers, node);
  }
}

// Spares each of the web's values a flood of its own, if that would reach at least as far.
static void give_up(const Web *web) {
  FOR_EACH (value, web->values) {
    web->survey->is_hopeless[value->id] |= value_bytes(value) / 2 <= web->least_bytes;
  }
}

Web *web_find(WebSurvey *survey, Value *seed, int64_t least_bytes) {
  Web *web = NEW(survey->info->context, Web);
  *web = (Web){.survey = survey,
               .limits = limits_for(survey->info->limits, seed->node),
               .least_bytes = least_bytes};
  Map reached = {0};
  reach(web, seed);
  FOR_EACH (value, web->values) {
    if (survey->is_settled[value->id] || value_at == MOST_VALUES) {
      give_up(web);
      return NULL;
    }
    reach_node(web, value->node, &reached);
    FOR_EACH (user, survey->users[value->id]) {
      if (takes_part(web, user, value)) {
        reach_node(web, user, &reached);
      }
    }
  }
  nodes_sort(web->readers);
  web->seconds = stored_seconds(web);
  return web->values.count > 0 ? web : NULL;
}
