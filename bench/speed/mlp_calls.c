// Calls the library of mlp.snug as a user's program would. Prints the mean seconds of a call, and
// then the outputs. Input i is i / 64.
#include <stdio.h>
#include <stdlib.h>

#include "bench/clock.h"
#include "runtime/core/snug.h"

enum { INPUTS = 64, OUTPUTS = 10, WARMING_CALLS = 5000, TIMED_CALLS = 50000 };

// From the library's header, which does not exist when this file is linted.
SnugStatus mlp_create(const SnugOptions *options, SnugContext **context,
                      char error[SNUG_ERROR_BYTES]);
SnugStatus mlp_forward(SnugContext *context, const float *x, float *y);

static double seconds_of_a_call(SnugContext *context, int calls, const float *x, float *y) {
  double start = seconds();
  for (int call = 0; call < calls; call++) {
    if (mlp_forward(context, x, y) != SNUG_OK) {
      fprintf(stderr, "%s\n", snug_error(context));
      exit(1);
    }
  }
  return (seconds() - start) / calls;
}

int main(int count, char **words) {
  if (count != 2) {
    fprintf(stderr, "usage: mlp_calls THREADS\n");
    return 2;
  }
  SnugOptions options = {.threads = (int)strtol(words[1], NULL, 10)};
  SnugContext *context = NULL;
  char error[SNUG_ERROR_BYTES];
  if (mlp_create(&options, &context, error) != SNUG_OK) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  float x[INPUTS];
  float y[OUTPUTS];
  for (int i = 0; i < INPUTS; i++) {
    x[i] = (float)i / INPUTS;
  }
  seconds_of_a_call(context, WARMING_CALLS, x, y);
  printf("%g\n", seconds_of_a_call(context, TIMED_CALLS, x, y));
  for (int i = 0; i < OUTPUTS; i++) {
    printf("%.9g\n", y[i]);
  }
  snug_destroy(context);
  return 0;
}
