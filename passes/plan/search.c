// Searches depth first over grounded packings, in order of rising offset, after the ideas of
// Moffitt's MiniMalloc (ASPLOS 2023).
//
// A search that has gone wrong near the root seldom recovers, and one that has not needs few steps.
// So it restarts often, with a dozen heuristics in turn, and only now and then runs long.
#include "passes/plan/search.h"

#include <string.h>

#include "passes/plan/partial.h"
#include "support/map.h"
#include "support/sizes.h"

// A heuristic has two parts. The first says which section of time to fill next, of those at the
// current level.
typedef enum SectionRule {
  ANYWHERE,
  FEWEST_CHOICES,
  MOST_CONFLICTS_PER_CHOICE,
  MOST_CONFLICTS,
  SECTION_RULE_COUNT
} SectionRule;

// The second says which box to try there first.
typedef enum Preference { LONGEST, LARGEST_AREA, MOST_CROWDED, PREFERENCE_COUNT } Preference;

typedef struct OffsetSearch {
  PartialPacking partial;
  SectionRule section_rule;
  bool is_mirrored; // Whether ties go to the latest in time.
  int64_t branches; // How many more it may try before the next restart.
  int *choices;     // By section.
} OffsetSearch;

static bool is_candidate(const PackBox *box, int64_t level) {
  return box->rest == level && box_is_ready(box);
}

static double urgency(const OffsetSearch *search, const TimeSection *section, int choices,
                      int64_t level) {
  bool may_stay_empty = level + section->unplaced < search->partial.capacity;
  switch (search->section_rule) {
  case FEWEST_CHOICES:
    return (may_stay_empty ? 0 : 1) + 1.0 / choices;
  case MOST_CONFLICTS_PER_CHOICE:
    return (section->conflicts + 1) / (choices + may_stay_empty);
  case MOST_CONFLICTS:
    return section->conflicts;
  case ANYWHERE:
  case SECTION_RULE_COUNT:
    break;
  }
  return 0;
}

static bool beats(const OffsetSearch *search, double score, double best) {
  return search->is_mirrored ? score >= best : score > best;
}

static int choose_section(OffsetSearch *search, int64_t level) {
  const PartialPacking *partial = &search->partial;
  int *changes = search->choices;
  memset(changes + partial->first, 0, (size_t)(partial->last - partial->first + 2) * sizeof(int));
  FOR_EACH (box, partial->open) {
    if (is_candidate(box, level)) {
      changes[box->first]++;
      changes[box->last + 1]--;
    }
  }
  int best = 0;
  double most = -1;
  for (int at = partial->first, choices = 0; at <= partial->last; at++) {
    choices += changes[at];
    double score = choices > 0 ? urgency(search, &partial->sections[at], choices, level) : -2;
    if (beats(search, score, most)) {
      best = at;
      most = score;
    }
  }
  return best;
}

static PackBox *choose_box(OffsetSearch *search, int64_t level) {
  int at = search->section_rule == ANYWHERE ? -1 : choose_section(search, level);
  PackBox *best = NULL;
  FOR_EACH (box, search->partial.open) {
    if (is_candidate(box, level) && (at < 0 || (box->first <= at && at <= box->last)) &&
        (!best || beats(search, box->priority, best->priority))) {
      best = box;
    }
  }
  return best;
}

static bool complete(OffsetSearch *search, BoxRange part);

// The half that has failed more goes first, so that less is solved in vain.
static bool complete_halves(OffsetSearch *search, BoxRange early, BoxRange late) {
  const PartialPacking *partial = &search->partial;
  double lead = 0;
  for (int at = partial->first; at <= partial->last; at++) {
    double conflicts = partial->sections[at].unplaced > 0 ? partial->sections[at].conflicts : 0;
    lead += at < late.begin->first ? conflicts : -conflicts;
  }
  return complete(search, lead < 0 ? late : early) && complete(search, lead < 0 ? early : late);
}

// Places the remaining boxes of a range. If it cannot, the caller undoes what it did.
static bool complete(OffsetSearch *search, BoxRange part) {
  PartialPacking *partial = &search->partial;
  while (search->branches-- > 0 && partial->effort > 0) {
    PackBox *split = partial_focus(partial, part);
    if (partial->open.count == 0) {
      return true;
    }
    int64_t level = partial_next_level(partial);
    if (level < 0) {
      return false;
    }
    if (split) {
      return complete_halves(search, (BoxRange){part.begin, split}, (BoxRange){split, part.end});
    }
    PackBox *box = choose_box(search, level);
    int length = partial->trail.count;
    partial_place(partial, box);
    if (complete(search, part)) {
      return true;
    }
    partial_undo(partial, length);
    partial_refuse(partial, box);
  }
  return false;
}

// `noise`, which is 1 or more, perturbs the order.
static double priority(const PartialPacking *partial, const PackBox *box, Preference preference,
                       double noise) {
  double length = box->last - box->first + 1;
  double share = (double)box->bytes / (double)partial->capacity;
  if (preference != MOST_CROWDED) {
    return (preference == LONGEST ? length + share : length * share) * noise;
  }
  int64_t most = 0;
  for (int at = box->first; at <= box->last; at++) {
    most = size_max(most, partial->sections[at].unplaced);
  }
  return (double)most + length * noise / (2 * partial->section_count);
}

// Luby's sequence, from index 1: 1, 1, 2, 1, 1, 2, 4, 1, ... Each length gets the same time in all.
static int64_t luby(int64_t index) {
  int64_t half = 1;
  while (2 * half - 1 < index) {
    half *= 2;
  }
  return index == 2 * half - 1 ? half : luby(index - half + 1);
}

// A cycle tries each heuristic once. Every second cycle breaks ties the other way, and after two
// cycles the orders are perturbed.
static void restart(OffsetSearch *search, BoxRange part, int64_t attempt) {
  enum { BRANCHES_PER_BOX = 4, NOISE_STEPS = 1024 };
  PartialPacking *partial = &search->partial;
  int64_t cycle = attempt / PREFERENCE_COUNT / SECTION_RULE_COUNT;
  search->section_rule = (SectionRule)(attempt / PREFERENCE_COUNT % SECTION_RULE_COUNT);
  search->is_mirrored = cycle % 2 == 1;
  search->branches = (part.end - part.begin + 2) * BRANCHES_PER_BOX * luby(cycle + 1);
  for (PackBox *box = part.begin; box < part.end; box++) {
    int64_t seed[] = {attempt, box - part.begin};
    double draw = (double)(hash_bytes(seed, sizeof seed) % NOISE_STEPS) / NOISE_STEPS;
    Preference preference = (Preference)(attempt % PREFERENCE_COUNT);
    box->priority = priority(partial, box, preference, cycle < 2 ? 1 : 1 + draw / 2);
  }
  for (int at = 0; at < partial->section_count; at++) {
    partial->sections[at].conflicts *= 0.9; // Recent failures say more than old ones.
  }
}

static bool solve(OffsetSearch *search, BoxRange part) {
  int length = search->partial.trail.count;
  for (int64_t attempt = 0; search->partial.effort > 0; attempt++) {
    restart(search, part, attempt);
    if (complete(search, part)) {
      return true;
    }
    if (search->branches >= 0) {
      break; // The attempt ran to its end, so there is no packing.
    }
    partial_undo(&search->partial, length);
  }
  return false;
}

bool search_offsets(Context *context, PackList list, int64_t capacity, int64_t *effort) {
  OffsetSearch search = {
      .partial = partial_new(context, pack_list_by_time(context, list), capacity, *effort)};
  PartialPacking *partial = &search.partial;
  search.choices = NEW_ARRAY(context, int, partial->section_count + 1);
  bool fits = true;
  for (BoxRange rest = partial->all; fits && rest.begin < rest.end;) {
    PackBox *split = partial_focus(partial, rest);
    BoxRange part = {rest.begin, split ? split : rest.end};
    fits = solve(&search, part);
    rest.begin = part.end;
  }
  for (PackBox *box = partial->all.begin; fits && box < partial->all.end; box++) {
    box->item->offset = box->rest;
  }
  *effort = partial->effort;
  return fits;
}
