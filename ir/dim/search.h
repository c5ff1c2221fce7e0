// Questions about dimensions that the prover cannot answer, and that a search over the values of
// their symbols can. Each search has a limit, at which it gives an answer that is safe but looser.
#ifndef IR_DIM_SEARCH_H
#define IR_DIM_SEARCH_H

#include "ir/dim.h"

// The margins all have one symbol, the same. Narrows its range from both ends to values at which
// none is negative. If there is no such value, `low` is past the range and above `high`.
Interval dims_feasible(Dims margins, Interval range);

#endif
