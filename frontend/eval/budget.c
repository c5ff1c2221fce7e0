// Counts the evaluator's steps and bytes, and reports an error when either passes its limit.
#include "frontend/eval/budget.h"

#include <string.h>

#include "support/text.h"

static const char advice[] =
    "`for` and calls are unrolled at compile time; `scan` and `while` loop "
    "at run time";

void budget_spend(Budget *budget, int64_t steps) {
  budget->steps += steps;
  if (budget->steps > MAX_STEPS) {
    FAIL(budget, "unrolling this program takes more than %d steps (%s)", MAX_STEPS, advice);
  }
}

void budget_spend_on(Budget *budget, const char *string) {
  enum { BYTES_PER_STEP = 64 };
  budget_spend(budget, (int64_t)(strlen(string) / BYTES_PER_STEP));
}

void budget_reserve(Budget *budget, size_t bytes) {
  budget->bytes += (int64_t)bytes;
  if (budget->bytes > MAX_EVALUATION_BYTES) {
    FAIL(budget, "unrolling this program takes more than %s of memory (%s)",
         string_of_bytes(budget->context, MAX_EVALUATION_BYTES), advice);
  }
}

void *budget_allocate(Budget *budget, int count, size_t size) {
  budget_reserve(budget, (size_t)count * size);
  return context_allocate(budget->context, (size_t)count, size);
}
