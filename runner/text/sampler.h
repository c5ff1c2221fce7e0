// Chooses a token from a row of logits, as transformers does: the repetition penalty, the
// temperature, top-k, top-p and min-p, in that order. Its time is linear in the vocabulary.
#ifndef SNUG_RUNNER_TEXT_SAMPLER_H
#define SNUG_RUNNER_TEXT_SAMPLER_H

#include "runner/text/workspace.h"

typedef struct SnugSampler {
  SnugSampling settings; // None is NaN.
  uint64_t random;
  int64_t vocabulary;
  float *scores;   // Of the candidates,
  int32_t *tokens; // and which they are.
  bool *is_penalized;
} SnugSampler;

typedef struct SnugChoice {
  int64_t token; // SNUG_NO_TOKEN if the logits are no distribution.
  float best;    // The two greatest logits, after the penalty.
  float second;
} SnugChoice;

void snug_sampler_lay_out(SnugSampler *sampler, SnugLayout *layout, int64_t vocabulary);

// `text` is the tokens so far, whose logits the penalty changes in place.
SnugChoice snug_sampler_choose(SnugSampler *sampler, float *logits, const int64_t *text,
                               int64_t length);

#endif
