// Compiles the initializers of constants for the host: initial values from the source, and the work
// that `hoist` has moved out of the entries.
#ifndef COMPILER_CONSTANTS_PREPARE_H
#define COMPILER_CONSTANTS_PREPARE_H

#include "compiler/constants/cut.h"
#include "compiler/constants/rearrange.h"
#include "compiler/library.h"

// A module in which each global that an initializer reads is an input. It has no globals, so it
// compiles like any other and has no constants to compute itself.
typedef struct Preparation {
  Module *module;
  Map by_key;         // From the text of what an entry does to its PieceMaker.
  int64_t port_bytes; // The most that the inputs and the result of a piece take.
} Preparation;

Preparation preparation_new(const Module *source);

// What makes a piece: a rearrangement, or else an entry of the library.
typedef struct PieceMaker {
  const Rearrangement *rearrangement;
  int entry;
} PieceMaker;

// For the entry that `cut_entry` describes. Equal ones, as those of layers are, share a maker.
PieceMaker preparation_add(Preparation *preparation, const Global *global, Cut cut, int64_t units);

// The library has no context yet.
const Library *preparation_compile(Session *session, const Preparation *preparation);

#endif
