// On a vocabulary of many runs and no whole number of vectors, the sampler draws exactly the tokens
// that sorting would keep, each as often as its weight says.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>

#include "runner/text/sampler.h"

enum { VOCABULARY = 1021, DRAWS = 20000, STRIDE = 389 };

// The token of each rank; the ranks are scattered.
static int token_of(int rank) {
  return (VOCABULARY - 1 + rank * STRIDE) % VOCABULARY;
}

static double weight_of(int rank, double temperature) {
  return pow(1 + rank, -1.1 / temperature);
}

static int kept_by(SnugSampling settings) {
  int count = settings.top_k > 0 && settings.top_k < VOCABULARY ? (int)settings.top_k : VOCABULARY;
  double total = 0;
  for (int rank = 0; rank < count; rank++) {
    total += weight_of(rank, settings.temperature);
  }
  int kept = 1;
  for (double sum = 1; kept < count && sum < settings.top_p * total &&
                       weight_of(kept, settings.temperature) >= settings.min_p;) {
    sum += weight_of(kept++, settings.temperature);
  }
  return kept;
}

static void check(SnugSampling settings) {
  SnugSampler sampler = {.settings = settings};
  SnugLayout layout = {0};
  snug_sampler_lay_out(&sampler, &layout, VOCABULARY);
  layout = (SnugLayout){.memory = test_calloc((size_t)layout.bytes, 1)};
  snug_sampler_lay_out(&sampler, &layout, VOCABULARY);
  float logits[VOCABULARY];
  int counts[VOCABULARY] = {0};
  for (int rank = 0; rank < VOCABULARY; rank++) {
    logits[token_of(rank)] = (float)log(weight_of(rank, 1)) - 40;
  }
  for (int i = 0; i < DRAWS; i++) {
    counts[snug_sampler_choose(&sampler, logits, NULL, 0).token]++;
  }
  int kept = kept_by(settings);
  double total = 0;
  for (int rank = 0; rank < kept; rank++) {
    total += weight_of(rank, settings.temperature);
  }
  for (int rank = 0; rank < VOCABULARY; rank++) {
    double wanted = rank < kept ? DRAWS * weight_of(rank, settings.temperature) / total : 0;
    assert_true(fabs(counts[token_of(rank)] - wanted) <= 6 * sqrt(wanted));
  }
  test_free(layout.memory);
}

static void draws_follow_the_limits(void **state) {
  (void)state;
  static const double rows[][4] = {
      {1, 0, 1, 0},     {3, 0, 1, 0},   {1, 1, 1, 0},         {1, 7, 1, 0},
      {2, 600, 0.9, 0}, {1, 0, 0.5, 0}, {1.5, 0, 0.05, 0},    {1, 0, 0, 0},
      {1, 0, 1, 0.02},  {1, 0, 1, 1},   {0.7, 50, 0.9, 0.01}, {1, 5000, 0.8, 0.001},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    check((SnugSampling){rows[i][0], rows[i][1], rows[i][2], rows[i][3], .repetition_penalty = 1});
  }
}

static void logits_that_are_no_distribution_give_no_token(void **state) {
  (void)state;
  float rows[][3] = {{1, 2, NAN}, {0, INFINITY, 0}, {-INFINITY, -INFINITY, -INFINITY}};
  SnugSampler sampler = {.settings = {.repetition_penalty = 1}, .vocabulary = 3};
  for (int i = 0; i < 3; i++) {
    assert_int_equal(snug_sampler_choose(&sampler, rows[i], NULL, 0).token, SNUG_NO_TOKEN);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(draws_follow_the_limits),
      cmocka_unit_test(logits_that_are_no_distribution_give_no_token),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
