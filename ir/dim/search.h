// Questions about dimensions that the prover cannot answer, and that a search over the values of
// their symbols can. Each search has a limit, at which it gives an answer that is safe but looser.
#ifndef IR_DIM_SEARCH_H
#define IR_DIM_SEARCH_H

#include "ir/dim.h"

// The margins all have one symbol, the same. Narrows its range from both ends to values at which
// none is negative. If there is no such value, `low` is past the range and above `high`.
Interval dims_feasible(Dims margins, Interval range);

// Gives a number that a function of some symbols does not exceed while each symbol stays in the
// interval under its id. For single values it is the function's own, or -inf if there is none.
typedef double (*Ceiling)(void *data, const Interval *ranges);

// The most that such a function can be. Intervals alone are loose where a symbol occurs twice: they
// give n / n the bound of n. This comes within a few per cent, as a rule.
double search_highest(Symbols symbols, Ceiling ceiling, void *data);

#endif
