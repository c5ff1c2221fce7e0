// Finds the webs of large values, and decides which are worth computing again for their readers.
//
// What counts as large is relative. A web begins with the values of about its largest one's size.
// Its readers' results may still be large, as after pooling, so it is then widened to take them in,
// for as long as that pays.
#include "passes/stream/webs.h"

#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum {
  MOST_VALUES = 4096, // Of one web. Building its boxes recurses along its longest chain.
  MOST_TRIES = 10,    // Of the webs around one value.
  HEAVY_SHARE = 16,
  FAR_SMALLER = 64, // A value so much smaller than the web's largest, or the inputs, hardly counts.
  WIDENING_DISCOUNT = 8, // A wider web saves less than the first did, so it may cost less.
  FREE_SHARE = 16,       // A rise of the estimated time by this fraction counts as none.
  LARGE_CACHES = 4,      // Without a budget, a web has a value of so many times the last cache.
  LARGE_TILES = 8,       // In a loop over tiles, it has one of so many times a tile's bytes.
  FEWEST_BYTES = 32 << 10,
};

typedef struct WebChooser {
  Compilation *compilation;
  bool tries_speed;
  WebSurvey survey;
  int64_t largest_given; // The bytes of an input or a weight.
  const Web **webs;      // By the value's id: the latest web that has reached it.
  bool *is_settled;      // By its id too: it has been tried, with all that is connected to it.
  ReaderGroups groups;
} WebChooser;

// The survey.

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

double block_repeats(const WebSurvey *survey, const Block *block) {
  return block->parent
             ? node_repeats(map_get(&survey->owners, block)) * block_repeats(survey, block->parent)
             : 1;
}

static bool is_in_tile(const WebSurvey *survey, const Block *block) {
  const Node *owner = map_get(&survey->owners, block);
  return owner && (owner->attributes->is_tiled || is_in_tile(survey, block->parent));
}

// Finding a web.

double web_node_seconds(const StreamInfo *info, const Node *node, int64_t tensor_bytes) {
  double bytes = 0;
  for (int i = 0; i < node->result_count; i++) {
    const Value *result = node->results[i];
    bytes += info->is_stored[result->id] ? (double)value_bytes(result) : 0;
  }
  return node_seconds(info->target, node, 0) +
         seconds_to_move(info->target, 2 * bytes, tensor_bytes);
}

// With all of its values stored. Each reader reads them once more.
static double stored_seconds(const Web *web) {
  const StreamInfo *info = web->survey->info;
  double seconds = 0;
  FOR_EACH (value, web->values) {
    seconds += value->index > 0 ? 0
                                : block_repeats(web->survey, value->block) *
                                      web_node_seconds(info, value->node, value_bytes(value));
  }
  FOR_EACH (reader, web->readers) {
    int64_t bytes = 0;
    for (int i = 0; i < reader->operand_count; i++) {
      bytes = size_max(bytes, web->survey->weights[reader->inputs[i]->id]);
    }
    bool reads_part = reader->op == &op_slice || reader->op == &op_gather;
    seconds += block_repeats(web->survey, reader->results[0]->block) *
               (web_node_seconds(info, reader, value_bytes(reader->results[0])) +
                seconds_to_move(info->target, reads_part ? 0 : (double)bytes, bytes));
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

static void reach(WebChooser *chooser, Web *web, Value *value) {
  if (web_has(web, value) && chooser->webs[value->id] != web) {
    chooser->webs[value->id] = web;
    web->largest_bytes = size_max(web->largest_bytes, chooser->survey.weights[value->id]);
    PUSH(chooser->survey.info->context, web->values, value);
  }
}

static void reach_node(WebChooser *chooser, Web *web, Node *node, Map *reached) {
  Context *context = chooser->survey.info->context;
  if (map_get(reached, node)) {
    return;
  }
  map_put(context, reached, node, node);
  web->limits = limits_stricter(web->limits, limits_for(web->limits, node));
  bool is_reader = false;
  for (int i = 0; i < node->result_count; i++) {
    reach(chooser, web, node->results[i]);
    is_reader |= !web_has(web, node->results[i]);
  }
  for (int i = 0; i < node_tensor_count(node); i++) {
    reach(chooser, web, node->inputs[i]);
  }
  if (is_reader) {
    PUSH(context, web->readers, node);
  }
}

// Returns null if the web is too large, or meets one that has been tried.
static const Web *find_web(WebChooser *chooser, Value *seed, int64_t least_bytes) {
  Web *web = NEW(chooser->survey.info->context, Web);
  *web = (Web){.survey = &chooser->survey,
               .limits = limits_for(chooser->survey.info->limits, seed->node),
               .least_bytes = least_bytes};
  Map reached = {0};
  reach(chooser, web, seed);
  FOR_EACH (value, web->values) {
    if (chooser->is_settled[value->id] || value_at == MOST_VALUES) {
      return NULL;
    }
    reach_node(chooser, web, value->node, &reached);
    FOR_EACH (user, chooser->survey.users[value->id]) {
      if (takes_part(web, user, value)) {
        reach_node(chooser, web, user, &reached);
      }
    }
  }
  nodes_sort(web->readers);
  web->seconds = stored_seconds(web);
  web->policy = memory_or_forced_policy(chooser->compilation, web->limits, chooser->tries_speed,
                                        is_in_tile(&chooser->survey, seed->block));
  return web;
}

// Weighing a web.

static bool is_computed(const Value *value) {
  return value->node && value->node->op->class != CLASS_SOURCE;
}

// The web's loops store the readers' results. They also keep what the web is made from until the
// last of them has run, where the web's values might have taken over those buffers.
static bool saves_memory(const Web *web, bool must_be_sure) {
  const WebSurvey *survey = web->survey;
  const bool *is_stored = survey->info->is_stored;
  double removed = 0;
  double added = 0;
  Map inputs = {0};
  FOR_EACH (value, web->values) {
    removed += is_stored[value->id] ? (double)value_bytes(value) : 0;
    for (int i = 0; i < value->node->operand_count; i++) {
      const Value *input = value_under_views(value->node->inputs[i]);
      if (!web_has(web, input) && is_computed(input) && is_stored[input->id] &&
          !map_get(&inputs, input)) {
        map_put(survey->info->context, &inputs, input, input);
        added += (double)value_bytes(input);
      }
    }
  }
  FOR_EACH (reader, web->readers) {
    const Value *result = reader->results[0];
    added += survey->is_output[result->id] ? 0 : (double)value_bytes(result);
  }
  return must_be_sure ? added < (double)web->largest_bytes : 2 * added < removed;
}

// Whether one region of the usual kind would remove all of it, with no work done twice. It may take
// in more, but must not stack what a wider web could remove.
static bool suits_one_region(const Web *web, const Value *seed, int64_t fewest_bytes) {
  const StreamInfo *info = web->survey->info;
  StreamRegion region = {.score = -INFINITY};
  region_improve(&region, info, &web->policy, seed);
  bool suits = true;
  FOR_EACH (value, web->values) {
    suits &= !info->is_stored[value->id] || region_removes(&region, value);
  }
  FOR_EACH (member, region.members) {
    const Value *result = member.node->results[0];
    suits &= !member.escapes[0] || !info->is_stored[result->id] ||
             web->survey->weights[result->id] <= fewest_bytes;
  }
  return suits;
}

static int64_t heaviest_outside(const Web *web, const Node *node, int64_t bytes) {
  for (int i = 0; i < node->operand_count + node->result_count; i++) {
    const Value *value =
        i < node->operand_count ? node->inputs[i] : node->results[i - node->operand_count];
    bytes = size_max(bytes, web_has(web, value) ? 0 : web->survey->weights[value->id]);
  }
  return bytes;
}

// The least bytes of the next wider web, which takes in the heaviest of this one's neighbours.
static int64_t next_size(const Web *web) {
  int64_t bytes = 0;
  FOR_EACH (reader, web->readers) {
    bytes = heaviest_outside(web, reader, bytes);
  }
  FOR_EACH (value, web->values) {
    bytes = heaviest_outside(web, value->node, bytes);
  }
  return bytes / 2;
}

// Choosing.

// The size above which a value of the block starts a web.
static int64_t seed_bytes(const WebChooser *chooser, const Limits *limits, bool is_in_tile) {
  const Target *target = &chooser->compilation->options->target;
  if (chooser->survey.fixed_tile) {
    return 0;
  }
  int64_t negligible = size_max(chooser->largest_given / FAR_SMALLER, FEWEST_BYTES);
  if (is_in_tile) {
    int64_t bytes = LARGE_TILES * target->cache_bytes;
    return size_max(bytes / limits->tile_divisor, size_min(bytes, negligible));
  }
  int64_t bytes = size_max(LARGE_CACHES * target->last_cache_bytes, target->large_bytes);
  return limits->boxes_price > 0 ? size_min(bytes, negligible) : bytes;
}

// A value that some round reads whole could only be removed by computing it again in each. That is
// for the heaviest ones alone. This takes the others out of all webs, and says if there are any.
static bool keep_lighter_wholes(const Web *web, ReaderGroups groups) {
  bool has_any = false;
  FOR_EACH (group, groups) {
    FOR_EACH (leaf, group->bounds.leaves) {
      if (web_has(web, leaf->value) &&
          web->survey->weights[leaf->value->id] < web->largest_bytes / HEAVY_SHARE) {
        web->survey->weights[value_under_views(leaf->value)->id] = 0;
        for (const Value *view = leaf->value; value_is_view(view); view = view->node->inputs[0]) {
          web->survey->weights[view->id] = 0;
        }
        has_any = true;
      }
    }
  }
  return has_any;
}

// `price` is the share of its time that may be added.
static bool plan_web(WebChooser *chooser, const Web *web, double price, ReaderGroups *groups) {
  bool is_forced = chooser->survey.fixed_tile > 0;
  if (!is_forced && !saves_memory(web, price == 0)) {
    return false;
  }
  // Smaller tiles have their own cost, which their dial has accepted.
  double free = (double)(web->limits->length_divisor * web->limits->length_divisor) / FREE_SHARE;
  double most = is_forced ? INFINITY : (1 + free + price) * web->seconds;
  double seconds = web_form_groups(web, most, groups);
  chooser->compilation->is_spent[DIAL_BOXES] &= seconds < INFINITY;
  return seconds < INFINITY;
}

static void choose_around(WebChooser *chooser, Value *seed, int64_t fewest_bytes) {
  double price = chooser->compilation->limits.boxes_price;
  int64_t least = value_bytes(seed) / 2;
  fewest_bytes =
      size_max(fewest_bytes, size_min(value_bytes(seed) / FAR_SMALLER, 2 * chooser->largest_given));
  const Web *tried = NULL;
  ReaderGroups best = {0};
  bool is_removed = false;
  for (int i = 0; i < MOST_TRIES && (i == 0 || 2 * least > fewest_bytes); i++) {
    const Web *web = find_web(chooser, seed, least);
    if (!web) {
      break;
    }
    tried = web;
    ReaderGroups groups = {0};
    bool pays = suits_one_region(web, seed, fewest_bytes) ||
                plan_web(chooser, web, is_removed ? price / WIDENING_DISCOUNT : price, &groups);
    if (!keep_lighter_wholes(web, groups)) {
      best = pays ? groups : best;
      is_removed |= pays;
      least = next_size(web);
    }
  }
  for (int i = 0; tried && i < tried->values.count; i++) {
    chooser->is_settled[tried->values.items[i]->id] = true;
  }
  FOR_EACH (group, best) {
    PUSH(chooser->survey.info->context, chooser->groups, group);
  }
}

static int64_t largest_given(const StreamInfo *info) {
  int64_t bytes = 0;
  FOR_EACH (input, info->function->body->parameters) {
    bytes = size_max(bytes, value_bytes(input));
  }
  FOR_EACH (node, info->function->body->nodes) {
    bytes = size_max(bytes, node->op == &op_global ? value_bytes(node->results[0]) : 0);
  }
  return bytes;
}

// The stored values that may start a web, largest first.
static Values find_seeds(const StreamInfo *info, int64_t least_bytes) {
  Values seeds = {0};
  Nodes nodes = function_nodes(info->context, info->function);
  FOR_EACH (node, nodes) {
    for (int i = 0; node->op->class != CLASS_SOURCE && i < node->result_count; i++) {
      Value *result = node->results[i];
      if (info->is_stored[result->id] && value_bytes(result) > least_bytes) {
        PUSH(info->context, seeds, result);
      }
    }
  }
  values_sort_by_size(seeds);
  return seeds;
}

ReaderGroups choose_reader_groups(Compilation *compilation, const StreamInfo *info,
                                  bool tries_speed) {
  Context *context = info->context;
  int count = info->function->value_count;
  WebChooser *chooser = NEW(context, WebChooser);
  WebSurvey *survey = &chooser->survey;
  *chooser = (WebChooser){compilation, tries_speed,
                          .survey = {.info = info,
                                     .rules = {.module = info->scratch},
                                     .fixed_tile = compilation->options->forced_tile}};
  chooser->largest_given = largest_given(info);
  int64_t fewest =
      size_min(seed_bytes(chooser, info->limits, false), seed_bytes(chooser, info->limits, true));
  Values seeds = find_seeds(info, fewest);
  if (seeds.count == 0) {
    return chooser->groups;
  }
  chooser->webs = NEW_ARRAY(context, const Web *, count);
  chooser->is_settled = NEW_ARRAY(context, bool, count);
  survey->weights = NEW_ARRAY(context, int64_t, count);
  survey->users = NEW_ARRAY(context, Nodes, count);
  survey->is_output = NEW_ARRAY(context, bool, count);
  survey_block(survey, info->function->body, fewest / 2);
  FOR_EACH (seed, seeds) {
    int64_t least =
        seed_bytes(chooser, limits_for(info->limits, seed->node), is_in_tile(survey, seed->block));
    if (survey->weights[seed->id] > least && !chooser->is_settled[seed->id]) {
      choose_around(chooser, seed, least);
    }
  }
  return chooser->groups;
}
