// A depth-first search over grounded packings, in order of rising offset, after the ideas of
// Moffitt's MiniMalloc (ASPLOS 2023).
//
// A search that has gone wrong near the bottom seldom recovers, and one that has not needs few
// steps. So it starts again often, with a dozen tactics in turn, and only now and then runs long.
#include "passes/plan/search.h"

#include <string.h>

#include "passes/plan/pile.h"
#include "support/map.h"
#include "support/sizes.h"

// A tactic is a spot and a preference. The spot is the section to fill next, of those at the level.
typedef enum Spot { ANYWHERE, FEWEST_CHOICES, MOST_BLAME_PER_CHOICE, MOST_BLAME, SPOT_COUNT } Spot;

// The preference is the piece to try there first.
typedef enum Preference { LONGEST, LARGEST_AREA, MOST_CROWDED, PREFERENCE_COUNT } Preference;

typedef struct Search {
  Pile pile;
  Spot spot;
  bool is_mirrored; // Whether ties go to the latest in time.
  int64_t branches; // How many more this round may try.
  int *choices;     // By section.
} Search;

static bool is_candidate(const Piece *piece, int64_t level) {
  return piece->rest == level && piece_is_ready(piece);
}

static double urgency(const Search *search, const Section *section, int choices, int64_t level) {
  bool may_stay_empty = level + section->unplaced < search->pile.capacity;
  switch (search->spot) {
  case FEWEST_CHOICES:
    return (may_stay_empty ? 0 : 1) + 1.0 / choices;
  case MOST_BLAME_PER_CHOICE:
    return (section->blame + 1) / (choices + may_stay_empty);
  case MOST_BLAME:
    return section->blame;
  case ANYWHERE:
  case SPOT_COUNT:
    break;
  }
  return 0;
}

static bool beats(const Search *search, double score, double best) {
  return search->is_mirrored ? score >= best : score > best;
}

static int choose_section(Search *search, int64_t level) {
  const Pile *pile = &search->pile;
  int *changes = search->choices;
  memset(changes + pile->first, 0, (size_t)(pile->last - pile->first + 2) * sizeof(int));
  FOR_EACH (piece, pile->open) {
    if (is_candidate(piece, level)) {
      changes[piece->first]++;
      changes[piece->last + 1]--;
    }
  }
  int best = 0;
  double most = -1;
  for (int at = pile->first, choices = 0; at <= pile->last; at++) {
    choices += changes[at];
    double score = choices > 0 ? urgency(search, &pile->sections[at], choices, level) : -2;
    if (beats(search, score, most)) {
      best = at;
      most = score;
    }
  }
  return best;
}

static Piece *choose_piece(Search *search, int64_t level) {
  int at = search->spot == ANYWHERE ? -1 : choose_section(search, level);
  Piece *best = NULL;
  FOR_EACH (piece, search->pile.open) {
    if (is_candidate(piece, level) && (at < 0 || (piece->first <= at && at <= piece->last)) &&
        (!best || beats(search, piece->priority, best->priority))) {
      best = piece;
    }
  }
  return best;
}

static bool complete(Search *search, Part part);

// The half that has failed more goes first, so that less is solved in vain.
static bool complete_halves(Search *search, Part early, Part late) {
  const Pile *pile = &search->pile;
  double lead = 0;
  for (int at = pile->first; at <= pile->last; at++) {
    double blame = pile->sections[at].unplaced > 0 ? pile->sections[at].blame : 0;
    lead += at < late.begin->first ? blame : -blame;
  }
  return complete(search, lead < 0 ? late : early) && complete(search, lead < 0 ? early : late);
}

// Places the rest of a part. If it cannot, the caller undoes what it did.
static bool complete(Search *search, Part part) {
  Pile *pile = &search->pile;
  while (search->branches-- > 0 && pile->effort > 0) {
    Piece *cut = pile_focus(pile, part);
    if (pile->open.count == 0) {
      return true;
    }
    int64_t level = pile_next_level(pile);
    if (level < 0) {
      return false;
    }
    if (cut) {
      return complete_halves(search, (Part){part.begin, cut}, (Part){cut, part.end});
    }
    Piece *piece = choose_piece(search, level);
    int length = pile->trail.count;
    pile_place(pile, piece);
    if (complete(search, part)) {
      return true;
    }
    pile_undo(pile, length);
    pile_refuse(pile, piece);
  }
  return false;
}

// `noise`, from 1 up, shakes the order.
static double priority(const Pile *pile, const Piece *piece, Preference preference, double noise) {
  double length = piece->last - piece->first + 1;
  double share = (double)piece->bytes / (double)pile->capacity;
  if (preference != MOST_CROWDED) {
    return (preference == LONGEST ? length + share : length * share) * noise;
  }
  int64_t most = 0;
  for (int at = piece->first; at <= piece->last; at++) {
    most = size_max(most, pile->sections[at].unplaced);
  }
  return (double)most + length * noise / (2 * pile->section_count);
}

// Luby's sequence, from index 1: 1, 1, 2, 1, 1, 2, 4, 1, ... Each length gets the same time in all.
static int64_t patience(int64_t index) {
  int64_t half = 1;
  while (2 * half - 1 < index) {
    half *= 2;
  }
  return index == 2 * half - 1 ? half : patience(index - half + 1);
}

// A cycle tries each tactic once. Every second cycle is mirrored; after two, the orders are shaken.
static void start_round(Search *search, Part part, int64_t round) {
  enum { BRANCHES_PER_PIECE = 4, NOISE_STEPS = 1024 };
  Pile *pile = &search->pile;
  int64_t cycle = round / PREFERENCE_COUNT / SPOT_COUNT;
  search->spot = (Spot)(round / PREFERENCE_COUNT % SPOT_COUNT);
  search->is_mirrored = cycle % 2 == 1;
  search->branches = (part.end - part.begin + 2) * BRANCHES_PER_PIECE * patience(cycle + 1);
  for (Piece *piece = part.begin; piece < part.end; piece++) {
    int64_t seed[] = {round, piece - part.begin};
    double draw = (double)(hash_bytes(seed, sizeof seed) % NOISE_STEPS) / NOISE_STEPS;
    Preference preference = (Preference)(round % PREFERENCE_COUNT);
    piece->priority = priority(pile, piece, preference, cycle < 2 ? 1 : 1 + draw / 2);
  }
  for (int at = 0; at < pile->section_count; at++) {
    pile->sections[at].blame *= 0.9; // Recent failures say more than old ones.
  }
}

static bool solve(Search *search, Part part) {
  int length = search->pile.trail.count;
  for (int64_t round = 0; search->pile.effort > 0; round++) {
    start_round(search, part, round);
    if (complete(search, part)) {
      return true;
    }
    if (search->branches >= 0) {
      break; // The round was not cut short, so there is no packing.
    }
    pile_undo(&search->pile, length);
  }
  return false;
}

bool search_offsets(Context *context, PackList list, int64_t capacity, int64_t *effort) {
  Search search = {.pile = pile_new(context, pack_list_by_time(context, list), capacity, *effort)};
  Pile *pile = &search.pile;
  search.choices = NEW_ARRAY(context, int, pile->section_count + 1);
  bool fits = true;
  for (Part rest = pile->all; fits && rest.begin < rest.end;) {
    Piece *cut = pile_focus(pile, rest);
    Part part = {rest.begin, cut ? cut : rest.end};
    fits = solve(&search, part);
    rest.begin = part.end;
  }
  for (Piece *piece = pile->all.begin; fits && piece < pile->all.end; piece++) {
    piece->item->offset = piece->rest;
  }
  *effort = pile->effort;
  return fits;
}
