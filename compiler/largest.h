// Finds how far a dimension's bound can rise within a budget.
#ifndef COMPILER_LARGEST_H
#define COMPILER_LARGEST_H

#include "compiler/session.h"

typedef struct LargestBound {
  int64_t bound; // The least that the model allows, if not even that fits.
  // What keeps the bound from being larger: "the budget", "a joint bound" or "the model".
  const char *limit;
} LargestBound;

// Finds a bound that fits where the next does not, and loads the session's model with it.
LargestBound session_load_largest(Session *session, const char *dim);

#endif
