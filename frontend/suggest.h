// Finds the name that a misspelt one was meant to be.
#ifndef FRONTEND_SUGGEST_H
#define FRONTEND_SUGGEST_H

#include "support/context.h"

// Start with only `wanted` set.
typedef struct Suggestion {
  const char *wanted;
  const char *best;
  int distance;
} Suggestion;

// Of equally good candidates the first wins.
void suggestion_consider(Suggestion *suggestion, const char *candidate);

// "; did you mean `name`?", or nothing if no candidate came close.
const char *suggestion_text(Context *context, const Suggestion *suggestion);

#endif
