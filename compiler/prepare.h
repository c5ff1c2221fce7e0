// Compiles the initializers of constants for the host: initial values from the source, and the work
// that `hoist` has moved out of the entries.
#ifndef COMPILER_PREPARE_H
#define COMPILER_PREPARE_H

#include "compiler/library.h"

// Entry i of the library computes global i, in its layout. Its inputs are the values of the globals
// that the initializer reads, in the order of `function_reads`.
const Library *prepare_compile(Session *session, const Module *module, Globals globals);

#endif
