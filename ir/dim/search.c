// Branch and bound: the ranges of symbols are halved, and a part is dropped as soon as interval
// arithmetic shows that it cannot hold the answer.
#include "ir/dim/search.h"

#include <math.h>

enum { MOST_STEPS = 1 << 17 };

typedef struct Feasibility {
  Dims margins;
  Interval *ranges;
  int symbol;
  int steps;
} Feasibility;

// Finds the first value of the range that may be feasible, or the last.
static bool find_feasible(Feasibility *search, Interval range, bool is_last, int64_t *found) {
  search->ranges[search->symbol] = range;
  FOR_EACH (margin, search->margins) {
    search->steps++;
    if (dim_interval_within(margin, search->ranges).high < 0) {
      return false;
    }
  }
  if (range.low == range.high || search->steps > MOST_STEPS) {
    *found = is_last ? range.high : range.low;
    return true;
  }
  int64_t middle = range.low + (range.high - range.low) / 2;
  Interval halves[] = {{range.low, middle}, {middle + 1, range.high}};
  return find_feasible(search, halves[is_last], is_last, found) ||
         find_feasible(search, halves[!is_last], is_last, found);
}

Interval dims_feasible(Dims margins, Interval range) {
  if (margins.count == 0) {
    return range;
  }
  int symbol = margins.items[0]->symbols.items[0]->id;
  Context *context = margins.items[0]->table->context;
  Feasibility search = {margins, NEW_ARRAY(context, Interval, symbol + 1), symbol, 0};
  if (!find_feasible(&search, range, false, &range.low)) {
    return (Interval){range.high + 1, range.high};
  }
  search.steps = 0;
  find_feasible(&search, range, true, &range.high);
  return range;
}

typedef struct Maximiser {
  Symbols symbols;
  Ceiling ceiling;
  void *data;
  Interval *ranges;
  double tolerance; // A part is dropped unless it may beat `reached` by this share.
  double reached;   // The highest value at a single point.
  double dropped;   // The highest ceiling of a part that was dropped.
  int steps;
} Maximiser;

// A range in two, and the ceiling of each half.
typedef struct Split {
  Interval *range;
  Interval halves[2];
  double ceilings[2];
  double width; // Of the range, as a share of its least value.
} Split;

static Split split_range(Maximiser *search, Interval *range) {
  Interval whole = *range;
  int64_t middle = whole.low + (whole.high - whole.low) / 2;
  Split split = {range,
                 {{whole.low, middle}, {middle + 1, whole.high}},
                 .width = (double)(whole.high - whole.low) / (fabs((double)whole.low) + 1)};
  for (int i = 0; i < 2; i++) {
    *range = split.halves[i];
    split.ceilings[i] = search->ceiling(search->data, search->ranges);
    search->steps++;
  }
  *range = whole;
  return split;
}

// The split that lowers the ceilings most, or else that of the widest range. It has no range if
// each is a single value.
static Split best_split(Maximiser *search) {
  Split best = {0};
  FOR_EACH (symbol, search->symbols) {
    Interval *range = &search->ranges[symbol->id];
    if (range->low < range->high) {
      Split split = split_range(search, range);
      double sum = split.ceilings[0] + split.ceilings[1];
      double least = best.ceilings[0] + best.ceilings[1];
      best =
          !best.range || sum < least || (!(sum > least) && split.width > best.width) ? split : best;
    }
  }
  return best;
}

// Returns false if it runs out of steps. `ceiling` is that of the current ranges.
static bool explore(Maximiser *search, double ceiling) {
  bool may_beat = ceiling > search->reached &&
                  !(ceiling <= search->reached + fabs(search->reached) * search->tolerance);
  Split split = may_beat ? best_split(search) : (Split){0};
  if (!split.range) {
    search->reached = may_beat ? ceiling : search->reached;
    search->dropped = fmax(search->dropped, ceiling);
    return true;
  }
  Interval whole = *split.range;
  bool is_done = search->steps <= MOST_STEPS;
  for (int i = 0, first = split.ceilings[1] >= split.ceilings[0]; is_done && i < 2; i++) {
    *split.range = split.halves[first ^ i];
    is_done = explore(search, split.ceilings[first ^ i]);
  }
  *split.range = whole;
  return is_done;
}

// Each round has a quarter of the last one's tolerance.
double search_highest(Symbols symbols, Ceiling ceiling, void *data) {
  enum { ROUNDS = 7 };
  DimTable *table = symbols.items[0]->dim->table;
  Maximiser search = {symbols,
                      ceiling,
                      data,
                      .tolerance = 1,
                      .reached = -INFINITY,
                      .ranges = NEW_ARRAY(table->context, Interval, table->symbol_count)};
  FOR_EACH (symbol, symbols) {
    search.ranges[symbol->id] = (Interval){symbol->low, symbol->high};
  }
  double highest = ceiling(data, search.ranges);
  for (int round = 0; round < ROUNDS && highest > search.reached; round++) {
    search.dropped = -INFINITY;
    highest = explore(&search, highest) ? fmin(highest, search.dropped) : highest;
    search.tolerance /= 4;
  }
  return highest;
}
