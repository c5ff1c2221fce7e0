// What evaluating a program may spend. Every loop and allocation of the evaluator is charged here,
// so a program that would never finish gets an error within seconds.
#ifndef FRONTEND_EVAL_BUDGET_H
#define FRONTEND_EVAL_BUDGET_H

#include "support/context.h"

enum {
  MAX_STEPS = 50000000,
  MAX_EVALUATION_BYTES = 512 << 20,
  MAX_OPERATIONS = 1000000, // Nodes of all functions together.
  MAX_LIST_ITEMS = 10000000,
  MAX_TREE_DEPTH = 100,
  MAX_CALL_DEPTH = 1000,
  MAX_NESTING = 5000, // Expressions and blocks in progress, over all calls.
};

typedef struct Budget {
  Context *context;
  int64_t steps;
  int64_t bytes;
} Budget;

// The user's error at the context's location, from anything that has a `context`.
#define FAIL(owner, ...) fail_at((owner)->context, (owner)->context->location, __VA_ARGS__)

void budget_spend(Budget *budget, int64_t steps);

// For one pass over the string.
void budget_spend_on(Budget *budget, const char *string);

// Charges for memory that is allocated in another way.
void budget_reserve(Budget *budget, size_t bytes);

__attribute__((returns_nonnull)) void *budget_allocate(Budget *budget, int count, size_t size);

#endif
