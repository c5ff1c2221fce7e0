// Reads a text one character at a time, by the rules of io/characters.h.
#ifndef CLI_DATASET_CHARACTERS_H
#define CLI_DATASET_CHARACTERS_H

#include "codegen/toolchain/cleanup.h"
#include "io/characters.h"

typedef struct Characters {
  Context *context;
  SnugCharacters text;
} Characters;

// The path "-" is standard input.
Characters characters_open(Cleanups *cleanups, const char *path);

// Moves to the next character, or returns false at the end.
bool characters_next(Characters *characters);

#endif
