// The bounds that `--max-size`, or `max_size` in a source, gives to sizes that depend on values.
//
// A size without any gets a stand-in, and evaluation goes on, so that one error can name them all.
#ifndef FRONTEND_EVAL_SIZE_BOUNDS_H
#define FRONTEND_EVAL_SIZE_BOUNDS_H

#include "frontend/eval/evaluator.h"

#define NO_SIZE_BOUND INT64_MAX

typedef struct SizeRequest {
  const char *name;
  int64_t least;       // What the size is known to reach.
  int64_t own;         // The bound that it has by itself, or NO_SIZE_BOUND.
  const Value *scalar; // That it is the value of, or null.
} SizeRequest;

typedef struct SizeBound {
  int64_t most;
  bool is_own;     // No option could raise it.
  bool is_general; // It is the one for all sizes.
} SizeBound;

struct SizeBounds *size_bounds_new(Context *context);

// From the source. `name` is empty for all sizes. An option replaces it.
void size_bound_declare(Evaluator *evaluator, const char *name, int64_t most);

// Fails if the size is beyond its bound in every call.
SizeBound size_bound(Evaluator *evaluator, SizeRequest request);

// For a size that only a setting with its name reaches.
int64_t size_bound_by_name(Evaluator *evaluator, const char *name, int64_t otherwise);

// The message of a call in which the size is {0} and its bound {1}.
const char *size_bound_advice(Evaluator *evaluator, const char *name);

// Options that would make a scalar known at compile time, each after a space, or null if none
// would.
const char *options_that_fix(Evaluator *evaluator, Value *scalar);

// Fails if any size has had a stand-in for its bound, unless the options say where to list those.
void check_sizes_bounded(Evaluator *evaluator);

// Fails for an option that has named no size, and lists an idle one among the model's.
void check_size_settings_used(Evaluator *evaluator);

#endif
