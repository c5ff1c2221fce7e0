// The state of the exact search, and the reasons for which it gives up a branch.
#include "passes/plan/pile.h"

#include <stdlib.h>

#include "support/sizes.h"

static int floor_log2(int number) {
  return 31 - __builtin_clz((unsigned)number);
}

static void add_unplaced(Pile *pile, const Piece *piece, int64_t bytes) {
  for (int at = piece->first; at <= piece->last; at++) {
    pile->sections[at].unplaced += bytes;
  }
}

// A new section opens at the first start after any end.
static void cut_into_sections(Pile *pile) {
  int *starts = NEW_ARRAY(pile->context, int, pile->all.end - pile->all.begin);
  for (Piece *piece = pile->all.begin; piece < pile->all.end; piece++) {
    int count = pile->section_count;
    bool is_new = count == 0;
    for (const Piece *other = pile->all.begin; other < piece && !is_new; other++) {
      is_new = starts[count - 1] <= other->item->last && other->item->last < piece->item->first;
    }
    if (is_new) {
      starts[pile->section_count++] = piece->item->first;
    }
    piece->first = piece->last = pile->section_count - 1;
  }
  for (Piece *piece = pile->all.begin; piece < pile->all.end; piece++) {
    while (piece->last + 1 < pile->section_count && starts[piece->last + 1] <= piece->item->last) {
      piece->last++;
    }
  }
}

static bool have_same_life(const Piece *a, const Piece *b) {
  return a->first == b->first && a->last == b->last;
}

// Lives that differ in steps may be the same in sections, which makes more twins.
static int by_life_and_size(const void *first, const void *second) {
  const Piece *a = first;
  const Piece *b = second;
  if (!have_same_life(a, b)) {
    return a->first != b->first ? a->first - b->first : a->last - b->last;
  }
  return a->bytes != b->bytes ? size_compare(b->bytes, a->bytes) : (int)(a->item - b->item);
}

Pile pile_new(Context *context, PackList list, int64_t capacity, int64_t effort) {
  Piece *pieces = NEW_ARRAY(context, Piece, list.count);
  Pile pile = {context, capacity, effort, .all = {pieces, pieces + list.count}};
  for (int i = 0; i < list.count; i++) {
    pieces[i] = (Piece){.item = list.items[i], .bytes = list.items[i]->bytes};
  }
  cut_into_sections(&pile);
  qsort(pieces, (size_t)list.count, sizeof(Piece), by_life_and_size);
  int count = pile.section_count;
  pile.sections = NEW_ARRAY(context, Section, count);
  pile.floors = NEW_ARRAY(context, int64_t, (floor_log2(count + 1) + 1) * count);
  pile.open.items = NEW_ARRAY(context, Piece *, list.count);
  for (Piece *piece = pieces; piece < pile.all.end; piece++) {
    piece->follows_twin =
        piece > pieces && have_same_life(piece, piece - 1) && piece->bytes == piece[-1].bytes;
    add_unplaced(&pile, piece, piece->bytes);
  }
  return pile;
}

Piece *pile_focus(Pile *pile, Part part) {
  Piece *cut = NULL;
  int count = 0;
  int last = -1;
  for (Piece *piece = part.begin; piece < part.end; piece++) {
    if (piece->standing != PIECE_PLACED) {
      cut = !cut && count > 0 && piece->first > last ? piece : cut;
      last = piece->last > last ? piece->last : last;
      pile->open.items[count++] = piece;
    }
  }
  pile->open.count = count;
  pile->first = count > 0 ? pile->open.items[0]->first : 0;
  pile->last = last;
  pile->effort -= part.end - part.begin;
  return cut;
}

// A refused piece must lie on one that is still unplaced. Returns false if none can carry it, or if
// it would fit beneath them all: then the branch in which it was placed has the better packings.
static bool raise_refused(Pile *pile, Piece *piece, int64_t level) {
  int64_t ceiling = INT64_MAX;
  int64_t support = INT64_MAX;
  int i = 0;
  for (; i < pile->open.count && pile->open.items[i]->first <= piece->last; i++) {
    const Piece *other = pile->open.items[i];
    if (other != piece && other->last >= piece->first) {
      int64_t bottom = size_max(other->lowest, level);
      ceiling = size_min(ceiling, bottom);
      support = size_min(support, bottom + other->bytes);
    }
  }
  pile->effort -= i / 4;
  piece->lowest = size_max(piece->rest, support);
  return ceiling < piece->rest + piece->bytes && support <= pile->capacity - piece->bytes;
}

static void lower(int64_t *floor, int64_t to) {
  *floor = size_min(*floor, to);
}

// The least `lowest` in each section. Entry s of row r stands for the 2^r sections from s on, so
// any life is two entries, and each row is then handed down to the one below.
static const int64_t *find_floors(Pile *pile) {
  int width = pile->last - pile->first + 1;
  int rows = 0;
  int span = 1;
  ptrdiff_t stride = pile->section_count;
  for (; span <= width; rows++, span *= 2) {
    for (int at = pile->first; at + span - 1 <= pile->last; at++) {
      pile->floors[rows * stride + at] = INT64_MAX;
    }
  }
  FOR_EACH (piece, pile->open) {
    int row = floor_log2(piece->last - piece->first + 1);
    lower(&pile->floors[row * stride + piece->first], piece->lowest);
    lower(&pile->floors[row * stride + piece->last + 1 - (1 << row)], piece->lowest);
  }
  for (int row = rows - 1; row > 0; row--) {
    int64_t *below = pile->floors + (row - 1) * stride;
    span /= 2;
    for (int at = pile->first; at + span - 1 <= pile->last; at++) {
      lower(&below[at], below[stride + at]);
      lower(&below[at + span / 2], below[stride + at]);
    }
  }
  pile->effort -= width * rows / 4;
  return pile->floors;
}

static bool sections_have_room(Pile *pile) {
  const int64_t *floors = find_floors(pile);
  bool have_room = true;
  for (int at = pile->first; at <= pile->last; at++) {
    if (floors[at] > pile->capacity - pile->sections[at].unplaced && floors[at] != INT64_MAX) {
      pile->sections[at].blame++;
      have_room = false;
    }
  }
  return have_room;
}

int64_t pile_next_level(Pile *pile) {
  int64_t level = INT64_MAX;
  FOR_EACH (piece, pile->open) {
    if (piece->rest + piece->bytes > pile->capacity) {
      return -1;
    }
    piece->lowest = piece->rest;
    level = piece_is_ready(piece) ? size_min(level, piece->rest) : level;
  }
  if (level == INT64_MAX) {
    return -1;
  }
  FOR_EACH (piece, pile->open) {
    if (piece->standing == PIECE_REFUSED && !raise_refused(pile, piece, level)) {
      return -1;
    }
    if (piece->follows_twin && piece[-1].standing != PIECE_PLACED) {
      piece->lowest = size_max(piece->lowest, piece[-1].lowest);
    }
  }
  return sections_have_room(pile) ? level : -1;
}

static void change(Pile *pile, Piece *piece, int64_t rest, Standing standing) {
  PUSH(pile->context, pile->trail, (Change){piece, piece->rest, piece->standing});
  piece->rest = rest;
  piece->standing = standing;
}

// Pieces of one life that touch can trade places, so the larger is never put right on the smaller.
void pile_place(Pile *pile, Piece *piece) {
  int64_t top = piece->rest + piece->bytes;
  FOR_EACH (other, pile->open) {
    if (other != piece && other->first <= piece->last && piece->first <= other->last &&
        other->rest < top) {
      bool is_out_of_order = have_same_life(other, piece) && other->bytes > piece->bytes;
      change(pile, other, top, is_out_of_order ? PIECE_REFUSED : PIECE_FREE);
    }
  }
  change(pile, piece, piece->rest, PIECE_PLACED);
  add_unplaced(pile, piece, -piece->bytes);
}

void pile_refuse(Pile *pile, Piece *piece) {
  change(pile, piece, piece->rest, PIECE_REFUSED);
}

void pile_undo(Pile *pile, int length) {
  while (pile->trail.count > length) {
    Change undone = pile->trail.items[--pile->trail.count];
    if (undone.piece->standing == PIECE_PLACED) {
      add_unplaced(pile, undone.piece, undone.piece->bytes);
    }
    undone.piece->rest = undone.rest;
    undone.piece->standing = undone.standing;
  }
}
