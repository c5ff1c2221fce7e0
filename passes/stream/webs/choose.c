// Decides which webs are worth computing again for their readers.
//
// What counts as large is relative. A web begins with the values of about its largest one's size.
// Its neighbours may still be large, as after pooling, so it is then widened to take them in, for
// as long as that pays. A web that one region can remove is left to that region.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "passes/stream/webs/webs.h"
#include "support/sizes.h"

enum {
  // Sizes.
  LARGE_CACHES = 4, // Without a budget, a web has a value of so many times the last cache.
  LARGE_TILES = 8,  // In a loop over tiles, it has one of so many times a tile's bytes.
  FEWEST_BYTES = 32 << 10,
  FAR_SMALLER = 64, // A value so much smaller than the web's largest, and the inputs, is left out.
  HEAVY_SHARE = 16, // The heaviest values of a web weigh at least this fraction of its largest.

  // Prices, which are shares of a web's time.
  FREE_SHARE = 16, // A rise by this fraction counts as none.
  DISCOUNT = 8,    // A wider web, or one in a tile, saves less than the first, so it may cost less.
  SURE_PRICE = 8,  // From here on none is left to a region, which others might get ahead of.

  MOST_TRIES = 10, // Of the webs around one value.
};

typedef struct WebChooser {
  Compilation *compilation;
  bool tries_speed;
  int *nodes_left;
  WebSurvey *survey;
  int64_t largest_given; // The bytes of an input or a weight.
  ReaderGroups groups;
} WebChooser;

// What a web's loops would change.
typedef struct WebBalance {
  double removed_bytes;
  double added_bytes;
  int64_t largest_neighbour; // In bytes, of what it is made from or into.
} WebBalance;

// The loops store the readers' results. They also keep what the web is made from until the last of
// them has run, where the web's values might have taken over those buffers.
static WebBalance balance_of(const Web *web) {
  const WebSurvey *survey = web->survey;
  const bool *is_stored = survey->info->is_stored;
  WebBalance balance = {0};
  Map inputs = {0};
  FOR_EACH (value, web->values) {
    balance.removed_bytes += is_stored[value->id] ? (double)value_bytes(value) : 0;
    for (int i = 0; i < value->node->operand_count; i++) {
      const Value *input = value_under_views(value->node->inputs[i]);
      if (!web_has(web, input) && is_stored[input->id] && !map_get(&inputs, input)) {
        map_put(survey->info->context, &inputs, input, input);
        bool is_computed = input->node && input->node->op->class != CLASS_SOURCE;
        balance.added_bytes += is_computed ? (double)value_bytes(input) : 0;
        balance.largest_neighbour = size_max(balance.largest_neighbour, value_bytes(input));
      }
    }
  }
  FOR_EACH (reader, web->readers) {
    const Value *result = reader->results[0];
    balance.added_bytes += survey->is_output[result->id] ? 0 : (double)value_bytes(result);
    balance.largest_neighbour = size_max(balance.largest_neighbour, value_bytes(result));
  }
  return balance;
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

static bool has_whole_reader(ReaderGroups groups) {
  bool has = false;
  FOR_EACH (group, groups) {
    has |= group->needs_whole;
  }
  return has;
}

// A value that some round reads whole could only be removed by computing it again in each. That is
// for the heaviest ones alone. This takes the others out of all webs, and says if there are any.
static bool keep_lighter_wholes(const Web *web, ReaderGroups groups) {
  int64_t *weights = web->survey->weights;
  bool has_any = false;
  FOR_EACH (group, groups) {
    FOR_EACH (leaf, group->bounds.leaves) {
      for (const Value *value = leaf->value;
           web_has(web, value) && weights[value->id] < web->largest_bytes / HEAVY_SHARE &&
           value != web->values.items[0];
           value = value_is_view(value) ? value->node->inputs[0] : value) {
        weights[value->id] = 0;
        has_any = true;
      }
    }
  }
  return has_any;
}

static int part_count(ReaderGroups groups) {
  int count = 0;
  FOR_EACH (group, groups) {
    count += group->bounds.parts.count;
  }
  return count;
}

// How a web is removed, if it is.
typedef struct WebPlan {
  bool is_removed;
  ReaderGroups groups; // None if it is left to a region.
  double added_seconds;
} WebPlan;

// The share of its time that a web may add. Smaller tiles add some too, which their own dial has
// accepted.
static double price_of(const WebChooser *chooser, const Web *web) {
  bool is_in_tile = block_is_in_tile(web->survey, web->values.items[0]->block);
  double price = chooser->compilation->limits.boxes_price + fmin(web->limits->tile_level / 3.0, 1);
  return is_in_tile ? price / DISCOUNT : price + 1.0 / FREE_SHARE;
}

// With its dial at rest the saving has to be sure. Loops that are left with whole values to remove
// repeat most work, so they are only for a web that dwarfs its neighbours.
static WebPlan plan_groups(WebChooser *chooser, const Web *web, double most_seconds) {
  WebPlan plan = {0};
  WebBalance balance = balance_of(web);
  bool is_forced = web->policy.fixed_tile > 0;
  bool is_at_rest = chooser->compilation->limits.boxes_price == 0;
  if (!is_forced && balance.added_bytes >=
                        (is_at_rest ? (double)web->largest_bytes : balance.removed_bytes / 2)) {
    return plan;
  }
  double seconds = web_form_groups(web, is_forced ? INFINITY : most_seconds, &plan.groups);
  chooser->compilation->is_spent[DIAL_BOXES] &= seconds < INFINITY;
  plan.added_seconds = seconds - web->seconds;
  plan.is_removed = seconds < INFINITY && part_count(plan.groups) <= *chooser->nodes_left &&
                    (is_forced || !has_whole_reader(plan.groups) ||
                     balance.largest_neighbour <= web->largest_bytes / HEAVY_SHARE);
  return plan;
}

// A wider web may not spend the time that the narrower one would have saved.
static WebPlan plan_web(WebChooser *chooser, Web *web, WebPlan narrower, int64_t fewest_bytes) {
  const Value *seed = web->values.items[0];
  web->policy = memory_or_forced_policy(chooser->compilation, web->limits, chooser->tries_speed,
                                        block_is_in_tile(web->survey, seed->block));
  bool suits = suits_one_region(web, seed, fewest_bytes);
  WebPlan plan = {0};
  if (!suits || chooser->compilation->limits.boxes_price >= SURE_PRICE) {
    double price = price_of(chooser, web);
    price = narrower.is_removed ? price / DISCOUNT + 1.0 / FREE_SHARE : price;
    plan = plan_groups(chooser, web, (1 + price) * web->seconds + narrower.added_seconds);
  }
  bool is_left = suits && (!plan.is_removed || has_whole_reader(plan.groups));
  return is_left ? (WebPlan){.is_removed = true} : plan;
}

// In a tile, a product that is too dear to repeat can be kept for all its readers. This takes the
// products out of all webs, and says if there are any.
static bool keep_products(const Web *web) {
  bool has_any = false;
  FOR_EACH (value, web->values) {
    if (value->node && node_is_product(value->node) &&
        block_is_in_tile(web->survey, value->block)) {
      web->survey->weights[value->id] = 0;
      has_any = true;
    }
  }
  return has_any;
}

static void choose_around(WebChooser *chooser, Value *seed, int64_t fewest_bytes) {
  WebSurvey *survey = chooser->survey;
  int64_t least = survey->weights[seed->id] / 2;
  fewest_bytes =
      size_max(fewest_bytes, size_min(value_bytes(seed) / FAR_SMALLER, chooser->largest_given / 2));
  Values tried = {0};
  WebPlan best = {0};
  for (int i = 0; i < MOST_TRIES && (i == 0 || 2 * least > fewest_bytes); i++) {
    Web *web = web_find(survey, seed, least);
    if (!web) {
      break;
    }
    WebPlan plan = plan_web(chooser, web, best, fewest_bytes);
    bool is_too_dear = !best.is_removed && isinf(plan.added_seconds);
    if (keep_lighter_wholes(web, plan.groups) || (is_too_dear && keep_products(web))) {
      continue;
    }
    tried = web->values;
    best = plan.is_removed ? plan : best;
    least = next_size(web);
  }
  FOR_EACH (value, tried) {
    survey->is_settled[value->id] = true;
  }
  *chooser->nodes_left -= part_count(best.groups);
  FOR_EACH (group, best.groups) {
    PUSH(survey->info->context, chooser->groups, group);
  }
}

int64_t free_web_bytes(const Target *target) {
  return size_max(LARGE_CACHES * target->last_cache_bytes, target->large_bytes);
}

// The size above which a value of the block starts a web.
static int64_t seed_bytes(const WebChooser *chooser, const Limits *limits, bool is_in_tile) {
  const Target *target = &chooser->compilation->options->target;
  if (chooser->compilation->options->forced_tile) {
    return 0;
  }
  if (chooser->compilation->stores_webs && limits->boxes_price == 0 && limits->tile_level == 0) {
    return INT64_MAX;
  }
  int64_t negligible = size_max(chooser->largest_given / FAR_SMALLER, FEWEST_BYTES);
  if (is_in_tile) {
    int64_t bytes = size_max(LARGE_TILES * target->cache_bytes, target->last_cache_bytes);
    return size_max(bytes / limits->tile_divisor, size_min(bytes, negligible));
  }
  int64_t bytes = free_web_bytes(target);
  return limits->boxes_price > 0 ? size_min(bytes, negligible) : bytes;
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

// The values that take over so many bytes, largest first.
static Values find_seeds(const StreamInfo *info, int64_t least_bytes) {
  Values seeds = {0};
  Nodes nodes = function_nodes(info->context, info->function);
  FOR_EACH (node, nodes) {
    for (int i = 0; i < node->result_count; i++) {
      if (value_bytes(node->results[i]) > least_bytes && info_takes_memory(info, node)) {
        PUSH(info->context, seeds, node->results[i]);
      }
    }
  }
  values_sort_by_size(seeds);
  return seeds;
}

ReaderGroups choose_reader_groups(Compilation *compilation, const StreamInfo *info,
                                  bool tries_speed, int *nodes_left) {
  WebChooser chooser = {
      .compilation = compilation, .tries_speed = tries_speed, .largest_given = largest_given(info)};
  chooser.nodes_left = nodes_left;
  int64_t fewest =
      size_min(seed_bytes(&chooser, info->limits, false), seed_bytes(&chooser, info->limits, true));
  Values seeds = find_seeds(info, fewest);
  chooser.survey = seeds.count > 0 ? survey_new(info, fewest / 2) : NULL;
  FOR_EACH (seed, seeds) {
    int64_t least = seed_bytes(&chooser, limits_for(info->limits, seed->node),
                               block_is_in_tile(chooser.survey, seed->block));
    if (chooser.survey->weights[seed->id] > least && !chooser.survey->is_settled[seed->id] &&
        !chooser.survey->is_hopeless[seed->id]) {
      choose_around(&chooser, seed, least);
    }
  }
  return chooser.groups;
}
