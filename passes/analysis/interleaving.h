// Concats along an inner axis, whose parts take turns in memory.
#ifndef PASSES_ANALYSIS_INTERLEAVING_H
#define PASSES_ANALYSIS_INTERLEAVING_H

#include "ir/graph.h"
#include "ir/target.h"

// Whether a CPU does best to write all the parts in one pass, a row at a time: the rows are many
// and short, and no part has to be transposed.
bool concat_goes_by_rows(const Target *target, const Node *node);

// Whether the rows are even records of a few elements, such as the coordinates of points. No part
// is then worth a pass of its own.
bool concat_interleaves(const Target *target, const Node *node);

#endif
