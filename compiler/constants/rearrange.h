// Makes a piece of a constant without compiling anything, if its elements are only moved: packed,
// transposed, sliced or repeated. Most prepared weights are of that kind.
#ifndef COMPILER_CONSTANTS_REARRANGE_H
#define COMPILER_CONSTANTS_REARRANGE_H

#include "ir/graph.h"

typedef struct Rearrangement Rearrangement;

// What an entry of `cut_entry` does, whose result has this layout. Null if it does more.
const Rearrangement *rearrangement_of(Module *module, const Function *entry, Layout layout);

// Does what a call of that entry would, and leaves padding as it is. Any thread may call it.
void rearrangement_run(const Rearrangement *rearrangement, const void *const *inputs, void *result);

#endif
