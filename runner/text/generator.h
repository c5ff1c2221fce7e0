// Continues a list of tokens with a language model, through its entries `prompt` and `step`, and
// `extend` and `rewind` where it has them.
//
// Greedy generation checks several guessed tokens in one `extend`. That sums in another order than
// `step`, so from then on the cache and the logits differ from those of plain steps in their last
// bits. Where the two best logits are so close that this could matter, the generator rewinds to
// before its first guess and repeats the text by steps. So guessing does not change the tokens.
#ifndef SNUG_RUNNER_TEXT_GENERATOR_H
#define SNUG_RUNNER_TEXT_GENERATOR_H

#include "runner/text/guesser.h"
#include "runner/text/sampler.h"
#include "runtime/core/model.h"

typedef enum SnugStop {
  SNUG_STOP_NONE,
  SNUG_STOP_END, // The last token is an end token.
  SNUG_STOP_MAX_TOKENS,
  SNUG_STOP_CONTEXT,
  SNUG_STOP_INTERRUPT,
} SnugStop;

extern const char *const snug_stop_names[SNUG_STOP_INTERRUPT + 1];

typedef struct SnugGenerationRequest {
  SnugSampling sampling; // What is NaN is as the model's folder says.
  uint64_t seed;
  bool may_guess;
  bool is_chat;
  bool reuses_cache; // Nothing else has used the context since the generator last did.
} SnugGenerationRequest;

typedef struct SnugGenerator {
  const SnugModel *model;
  SnugContext *context;
  float *logits; // Room for the outputs of any entry.
  SnugSampler sampler;
  SnugGuesser guesser;
  int64_t *tokens;       // The prompt, and then what has been generated.
  int64_t prompt_length; // This and the next four count tokens from the start.
  int64_t length;        // Those that have been given out.
  int64_t chosen;        // Checking guesses may choose several at once.
  int64_t cached;        // Those in the model's cache.
  int64_t exact;         // Those that are there as if nothing had been guessed.
  int64_t limit;
  int64_t reused;  // Tokens of the prompt that were in the cache.
  int64_t guessed; // Tokens that took no call of their own.
  bool is_chat;
  bool is_guessing;
  SnugStop stop;
} SnugGenerator;

// The caller then sets the first three members.
void snug_generator_lay_out(SnugGenerator *generator, SnugLayout *layout,
                            const SnugGenerationRecord *record);

// Fails on a setting that is out of its range.
bool snug_sampling_check(const SnugSampling *sampling, SnugIoError *error);

// Reads a prompt, which is not empty and is shorter than the context.
bool snug_generator_begin(SnugGenerator *generator, const int32_t *prompt, int64_t length,
                          const SnugGenerationRequest *request, SnugIoError *error);

// Adds one to `length`, and sets `stop` if that token is the last. Only for one that has not
// stopped.
bool snug_generator_next(SnugGenerator *generator, SnugIoError *error);

#endif
