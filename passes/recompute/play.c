// Plays a block through with a limit on memory, as a register allocator would with spills replaced
// by recomputation.
//
// When a result does not fit, the held item that is cheapest for its bytes and for the time until
// its next use is dropped. A reader that misses an item has it made again, with whatever else is
// missing on the way, and those stay for their own later readers. An item's cost includes the
// dropped ones on both sides of it, so what is kept ends up evenly spaced along a chain.
//
// What is cheap when it is dropped may be dear later, once its own sources have gone too. So the
// block is played several times, each item remembers what it cost in the end, and the best is kept.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/recompute/recompute.h"
#include "support/sizes.h"

enum {
  SLIGHT_SHARE = 4096, // Of the peak. What is smaller is not worth a kernel.
  SHORTEST_REST = 3,   // In events, from now to the next use of what is dropped.
  LONGEST_CHAIN = 256, // These two keep the pass near-linear.
  MOST_GROWTH = 3,
  PLAYS = 8,
};

typedef struct Player {
  Timeline *timeline;
  Terms terms;
  int now;
  Items held;
  int64_t weight;
  int64_t limit;
  int64_t peak; // With the giants streamed and nothing dropped.
  int64_t highest;
  int remakes;
  double seconds; // Of the remakes.
  Events chain;   // What the last search found.
  int visit;
  bool has_more;
} Player;

static bool has_uses_left(const Item *item) {
  return item->state.next < item->uses.count;
}

static bool will_be_there(const Item *item, int time) {
  return item_is_kept(item) ||
         (item->state.is_held && item->uses.count && LAST(item->uses) >= time);
}

// Lists the event and those that would have to run for it at this time. Returns their seconds, or
// infinity as soon as that is more than `most`.
static double find_chain(Player *player, Event *event, int time, double most) {
  double seconds = 0;
  player->chain.count = 0;
  event->visit = ++player->visit;
  PUSH(player->timeline->context, player->chain, event);
  for (int i = 0; i < player->chain.count; i++) {
    const Event *link = player->chain.items[i];
    seconds += event_seconds(player->timeline, link);
    if (seconds > most || (i > LONGEST_CHAIN && isfinite(most))) {
      return INFINITY;
    }
    FOR_EACH (read, link->reads) {
      if (!will_be_there(read, time) && read->maker->visit != player->visit) {
        read->maker->visit = player->visit;
        PUSH(player->timeline->context, player->chain, read->maker);
      }
    }
  }
  return seconds;
}

static double cost_to_remake(Player *player, const Item *item, double most) {
  return find_chain(player, item->maker, item->uses.items[item->state.next], most);
}

// The most seconds that it is worth to be rid of the item.
static double worth(const Player *player, const Item *item, int64_t peak) {
  return player->terms.price * player->timeline->seconds * (double)item->bytes / (double)peak;
}

static void release(Player *player, Item *item) {
  if (item->state.is_held) {
    item->state.is_held = false;
    player->weight -= item_weight(item);
  }
}

static void drop(Player *player, Item *item) {
  int time = item->uses.items[item->state.next];
  double seconds = item->state.burden + cost_to_remake(player, item, INFINITY);
  FOR_EACH (link, player->chain) {
    // What was dropped by itself has been paid for.
    const Item *made = link->results.items[0];
    if (link == item->maker || !has_uses_left(made) || made->state.is_held) {
      item->state.remake_seconds += event_seconds(player->timeline, link);
    }
    FOR_EACH (read, link->reads) {
      read->state.burden =
          will_be_there(read, time) ? fmax(read->state.burden, seconds) : read->state.burden;
    }
  }
  release(player, item);
}

static Item *choose_victim(Player *player) {
  Item *victim = NULL;
  double best = INFINITY;
  int count = 0;
  FOR_EACH (item, player->held) {
    if (!item->state.is_held) {
      item->state.is_listed = false;
      continue;
    }
    player->held.items[count++] = item;
    if (item->state.wanted > 0 || item_weight(item) <= player->peak / SLIGHT_SHARE ||
        item->uses.items[item->state.next] - player->now < SHORTEST_REST) {
      continue;
    }
    double gain = (double)item->bytes * (item->uses.items[item->state.next] - player->now);
    double known = item->state.burden + item->regret;
    double most = fmin(worth(player, item, player->peak) + item->regret, best * gain);
    double seconds = known + cost_to_remake(player, item, most - known);
    if (seconds < most) {
      victim = item;
      best = seconds / gain;
    }
  }
  player->held.count = count;
  return victim;
}

// What cannot be helped raises the limit, as nothing is gained by staying below it elsewhere.
static void make_room(Player *player) {
  while (player->weight > player->limit) {
    bool may_grow = player->remakes < MOST_GROWTH * player->timeline->events.count;
    Item *victim = may_grow ? choose_victim(player) : NULL;
    if (victim) {
      drop(player, victim);
    } else {
      player->limit = player->weight;
    }
  }
  player->highest = size_max(player->highest, player->weight);
}

static void let_go(Player *player, Item *item) {
  if (--item->state.wanted == 0 && !has_uses_left(item)) {
    release(player, item);
  }
}

static void run(Player *player, const Event *event) {
  FOR_EACH (item, event->results) {
    player->weight = size_add(player->weight, item->state.is_held ? 0 : item_weight(item));
    if (!item->state.is_listed) {
      PUSH(player->timeline->context, player->held, item);
    }
    item->state.is_held = item->state.is_listed = true;
    item->state.burden = 0;
    item->state.wanted++;
  }
  make_room(player);
  FOR_EACH (item, event->reads) {
    item->state.next += event->time == player->now;
    item->state.burden = event->time == player->now ? item->state.burden : 0;
    let_go(player, item);
  }
  FOR_EACH (item, event->results) {
    let_go(player, item);
  }
}

static int compare_times(const void *first, const void *second) {
  return (*(Event *const *)first)->time - (*(Event *const *)second)->time;
}

// Had a dropped item been kept, the path of remakes that leads to it would have been spared.
static void note_regrets(Player *player, const Event *event) {
  FOR_EACH (link, event->remakes) {
    double before = 0;
    FOR_EACH (read, link->reads) {
      before = will_be_there(read, player->now) ? before : fmax(before, read->maker->depth);
    }
    double seconds = event_seconds(player->timeline, link);
    link->depth = before + seconds;
    player->seconds += seconds;
    FOR_EACH (item, link->results) {
      item->state.regret += before;
    }
  }
}

static void run_with_remakes(Player *player, Event *event) {
  find_chain(player, event, player->now, INFINITY);
  event->remakes.count = 0;
  FOR_EACH (link, player->chain) {
    if (link != event) {
      PUSH(player->timeline->context, event->remakes, link);
    }
    FOR_EACH (read, link->reads) {
      read->state.wanted++;
    }
  }
  SORT(event->remakes, compare_times);
  player->remakes += event->remakes.count;
  note_regrets(player, event);
  FOR_EACH (link, event->remakes) {
    run(player, link);
  }
  run(player, event);
}

// A cut that costs no more than writing the giant and reading it back is free at any price.
static void consider_cut(Player *player, Item *giant) {
  const Timeline *timeline = player->timeline;
  if (!giant->state.is_held) {
    return;
  }
  double free = seconds_to_move(timeline->storage->target, 2 * (double)giant->bytes, giant->bytes);
  int64_t peak = size_min(timeline->peak_bytes, size_add(player->peak, 2 * giant->bytes));
  if (isfinite(cost_to_remake(player, giant, free + worth(player, giant, peak)))) {
    drop(player, giant);
    return;
  }
  player->weight = size_add(player->weight, giant->is_streamed ? giant->bytes : 0);
  giant->is_streamed = false;
  player->has_more = true;
}

// Whether some item lies idle for long enough to be dropped.
static bool has_idle_item(const Player *player) {
  FOR_EACH (item, player->timeline->items) {
    int last = item->maker->time;
    FOR_EACH (use, item->uses) {
      if (use - last > SHORTEST_REST && item_weight(item) > player->peak / SLIGHT_SHARE) {
        return true;
      }
      last = use;
    }
  }
  return false;
}

static void play(Player *player, int64_t limit) {
  Timeline *timeline = player->timeline;
  player->held.count = player->remakes = 0;
  player->weight = player->highest = 0;
  player->seconds = 0;
  player->limit = limit;
  FOR_EACH (item, timeline->items) {
    item->state = (ItemState){0};
  }
  FOR_EACH (event, timeline->events) {
    player->now = event->time;
    run_with_remakes(player, event);
    FOR_EACH (giant, event->cuts) {
      consider_cut(player, giant);
    }
  }
}

// The share of the time that a play adds, and the price of the share of the peak that it leaves.
static double score(const Player *player, int64_t aim) {
  return player->seconds / player->timeline->seconds +
         player->terms.price * (double)size_max(player->highest, aim) / (double)player->peak;
}

// Leaves the best play in the timeline. A limit that is missed is raised for the next.
static void play_best(Player *player, int64_t aim) {
  Items items = player->timeline->items;
  double *best_regrets = NEW_ARRAY(player->timeline->context, double, items.count);
  double best = INFINITY;
  int64_t best_limit = aim;
  int64_t limit = aim;
  for (int round = 0; round < PLAYS; round++) {
    play(player, limit);
    if (player->remakes == 0 && round == 0) {
      return;
    }
    bool is_best = score(player, aim) < best;
    best = fmin(best, score(player, aim));
    best_limit = is_best ? limit : best_limit;
    FOR_EACH (item, items) {
      best_regrets[item_at] = is_best ? item->regret : best_regrets[item_at];
      item->regret += item->state.regret / 2;
    }
    limit += size_min(size_max(player->highest - limit, 0), limit / 8);
  }
  FOR_EACH (item, items) {
    item->regret = best_regrets[item_at];
  }
  play(player, best_limit);
}

bool timeline_play(Timeline *timeline, Terms terms) {
  Player player = {.timeline = timeline, .terms = terms, .peak = timeline_peak(timeline)};
  int64_t aim = (int64_t)(terms.share * (double)player.peak);
  if (terms.share < 1 && player.peak > 0) {
    play_best(&player, aim);
  } else {
    play(&player, INT64_MAX);
  }
  // Where the aim is missed by far, a higher level finds nothing new.
  return player.has_more || (player.highest / 2 < aim && has_idle_item(&player));
}
