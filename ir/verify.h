// Checks the graph's invariants. A broken one is an internal error that names `stage`.
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

// Every input and symbol is defined before its use and in scope, every capture is listed, ids are
// unique and dense enough to index arrays, and every type is the one that its descriptor infers.
void verify_module(Module *module, const char *stage);

#endif
