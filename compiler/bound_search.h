// Searches for the largest value of a setting, such as a dimension's bound, at which a model fits.
#ifndef COMPILER_BOUND_SEARCH_H
#define COMPILER_BOUND_SEARCH_H

#include "compiler/session.h"

// The bytes of a bound that the model refuses, by an `assert` or by sizes that overflow.
#define BOUND_REFUSED INT64_MAX

typedef struct BoundProbe {
  int64_t bound; // -1 if there is none yet.
  int64_t bytes;
} BoundProbe;

typedef struct BoundQuestion {
  // Loads a session, which has the caller's options, with that bound, and gives the bytes it needs.
  int64_t (*measure)(Session *session, int64_t bound, const void *data);
  const void *data;
  int64_t budget_bytes;
  int64_t least;
  int64_t most;
  int64_t first; // To be tried.
} BoundQuestion;

typedef struct BoundAnswer {
  BoundProbe fitting; // The largest that fits,
  BoundProbe failing; // and the smallest that does not.
  BoundProbe first;   // That of the question's `first`.
} BoundAnswer;

BoundAnswer bound_search(const Session *session, BoundQuestion question);

#endif
