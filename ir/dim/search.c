// Branch and bound: the ranges of symbols are halved, and a part is dropped as soon as interval
// arithmetic shows that it cannot hold the answer.
#include "ir/dim/search.h"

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
