// Keeps the model's cache in step with the text. Between calls, the cache lacks only the last token
// that was chosen.
#include "runner/text/generator.h"

#include <math.h>
#include <string.h>

#include "runner/process.h"
#include "runner/status.h"

const char *const snug_stop_names[] = {"none", "end", "max_tokens", "context", "interrupt"};

void snug_generator_lay_out(SnugGenerator *generator, SnugLayout *layout,
                            const SnugGenerationRecord *record) {
  generator->tokens = snug_layout_take(layout, record->context, sizeof(int64_t));
  generator->guesser = snug_guesser_new();
  snug_sampler_lay_out(&generator->sampler, layout, record->vocabulary);
}

static const SnugGenerationRecord *record_of(const SnugGenerator *generator) {
  return &generator->model->text->generation;
}

static int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// The compiler has checked that the entry exists, and what it takes and gives.
static bool call(SnugGenerator *generator, const char *name, const int64_t *input, int64_t size,
                 SnugIoError *error) {
  int entry = 0;
  while (strcmp(generator->model->entries[entry].name, name) != 0) {
    entry++;
  }
  SnugStatus status = snug_call(generator->context, entry, &size, (const void *[]){input},
                                (void *[]){generator->logits}, NULL);
  if (status != SNUG_OK) {
    generator->cached = generator->exact = 0;
  }
  return snug_succeeded(status, snug_error(generator->context), error);
}

// Gives the model the next `count` tokens of the text.
static bool feed(SnugGenerator *generator, const char *entry, int64_t count, SnugIoError *error) {
  generator->cached += count;
  return call(generator, entry, generator->tokens + generator->cached - count, count, error);
}

static bool step(SnugGenerator *generator, SnugIoError *error) {
  generator->exact += generator->exact == generator->cached;
  return feed(generator, "step", 1, error);
}

static bool rewind_to(SnugGenerator *generator, int64_t length, SnugIoError *error) {
  bool is_there = generator->cached == length;
  generator->cached = length;
  generator->exact = smaller(generator->exact, length);
  return is_there || call(generator, "rewind", &length, 0, error);
}

static SnugChoice choose(SnugGenerator *generator, int64_t row) {
  SnugSampler *sampler = &generator->sampler;
  return snug_sampler_choose(sampler, generator->logits + row * sampler->vocabulary,
                             generator->tokens, generator->chosen);
}

static bool accept(SnugGenerator *generator, SnugChoice choice, SnugIoError *error) {
  if (choice.token == SNUG_NO_TOKEN) {
    return snug_io_fail(error, "the model's logits are not finite numbers");
  }
  generator->tokens[generator->chosen++] = choice.token;
  if (generator->is_guessing) {
    snug_guesser_follow(&generator->guesser, generator->tokens, generator->chosen,
                        generator->chosen == generator->prompt_length + 1);
  }
  return true;
}

static bool is_end(const SnugGenerator *generator, int64_t token) {
  const SnugGenerationRecord *record = record_of(generator);
  const int64_t *ends = snug_text_at(generator->model->text, record->end_tokens);
  bool is_found = generator->is_chat && token == record->turn_end_token;
  for (int64_t i = 0; i < record->end_tokens.bytes / (int64_t)sizeof *ends; i++) {
    is_found |= ends[i] == token;
  }
  return is_found;
}

// Whether guessing may have changed the choice. The margin is some hundred units in the last place,
// of logits that are seldom small unless by cancellation.
static bool is_in_doubt(const SnugGenerator *generator, SnugChoice choice) {
  float margin = 0x1p-14F * fmaxf(fabsf(choice.best), 16);
  return generator->exact < generator->cached && !(choice.best - choice.second > margin);
}

static bool choose_exactly(SnugGenerator *generator, SnugIoError *error) {
  bool ok = rewind_to(generator, generator->exact, error);
  while (ok && generator->cached < generator->chosen) {
    ok = step(generator, error);
  }
  return ok && accept(generator, choose(generator, 0), error);
}

// Chooses one token, and another for each guess that was right.
static bool advance(SnugGenerator *generator, SnugIoError *error) {
  int64_t room = smaller(record_of(generator)->extend_rows, generator->limit - generator->chosen);
  int guesses = generator->is_guessing
                    ? snug_guesser_propose(&generator->guesser, generator->tokens,
                                           generator->chosen, room - 1)
                    : 0;
  double start = snug_now_seconds();
  if (!(guesses > 0 ? feed(generator, "extend", guesses + 1, error) : step(generator, error))) {
    return false;
  }
  snug_guesser_time(&generator->guesser, guesses, snug_now_seconds() - start);
  for (int row = 0;; row++, generator->guessed++) {
    SnugChoice choice = choose(generator, row);
    if (is_in_doubt(generator, choice)) {
      return choose_exactly(generator, error);
    }
    bool is_right = row < guesses && generator->tokens[generator->chosen] == choice.token;
    if (!accept(generator, choice, error)) {
      return false;
    }
    if (!is_right || is_end(generator, choice.token)) {
      return rewind_to(generator, generator->chosen - 1, error);
    }
  }
}

static void update_stop(SnugGenerator *generator) {
  int64_t count = generator->length - generator->prompt_length;
  if (count > 0 && is_end(generator, generator->tokens[generator->length - 1])) {
    generator->stop = SNUG_STOP_END;
  } else if ((double)count >= generator->sampler.settings.max_tokens) {
    generator->stop = SNUG_STOP_MAX_TOKENS;
  } else {
    generator->stop = generator->length == generator->limit ? SNUG_STOP_CONTEXT : SNUG_STOP_NONE;
  }
}

bool snug_generator_next(SnugGenerator *generator, SnugIoError *error) {
  if (generator->length == generator->chosen && !advance(generator, error)) {
    return false;
  }
  generator->length++;
  update_stop(generator);
  return true;
}

bool snug_sampling_check(const SnugSampling *sampling, SnugIoError *error) {
  const struct {
    bool is_wrong; // No comparison with NaN holds.
    const char *rule;
  } checks[] = {
      {sampling->temperature < 0 || isinf(sampling->temperature), "a temperature is 0 or more"},
      {sampling->top_k < 0 || sampling->top_k > floor(sampling->top_k),
       "top-k is a whole number from 0"},
      {sampling->top_p < 0 || sampling->top_p > 1, "top-p is from 0 to 1"},
      {sampling->min_p < 0 || sampling->min_p > 1, "min-p is from 0 to 1"},
      {sampling->repetition_penalty <= 0 || isinf(sampling->repetition_penalty),
       "a repetition penalty is more than 0"},
      {sampling->max_tokens < 0 || sampling->max_tokens > floor(sampling->max_tokens),
       "the most tokens are a whole number from 0"},
  };
  for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
    if (checks[i].is_wrong) {
      return snug_io_misuse(error, "%s", checks[i].rule);
    }
  }
  return true;
}

static double given_or(double given, double usual) {
  return isnan(given) ? usual : given;
}

// To give a limit of sampling is to ask for sampling.
static SnugSampling settings_for(const SnugGenerationRecord *record, SnugSampling given) {
  SnugSampling usual = record->sampling;
  bool is_sampled =
      record->is_sampled || !isnan(given.top_k) || !isnan(given.top_p) || !isnan(given.min_p);
  return (SnugSampling){
      .temperature = given_or(given.temperature, is_sampled ? usual.temperature : 0),
      .top_k = given_or(given.top_k, usual.top_k),
      .top_p = given_or(given.top_p, usual.top_p),
      .min_p = given_or(given.min_p, usual.min_p),
      .repetition_penalty = given_or(given.repetition_penalty, usual.repetition_penalty),
      .max_tokens = given_or(given.max_tokens, usual.max_tokens),
  };
}

// How much of the cache serves a new prompt. A reply that could have been guessed is read again, so
// that the cache is the same whether or not it was.
static int64_t reusable_length(const SnugGenerator *generator, const int32_t *prompt,
                               int64_t length) {
  const SnugGenerationRecord *record = record_of(generator);
  bool could_guess = record->can_guess && generator->sampler.settings.temperature == 0;
  int64_t most = smaller(generator->cached, could_guess ? generator->prompt_length : INT64_MAX);
  int64_t same = 0;
  while (same < most && same < length - 1 && generator->tokens[same] == prompt[same]) {
    same++;
  }
  return record->extend_rows > 0 && (record->can_rewind || same == generator->cached) ? same : 0;
}

bool snug_generator_begin(SnugGenerator *generator, const int32_t *prompt, int64_t length,
                          const SnugGenerationRequest *request, SnugIoError *error) {
  const SnugGenerationRecord *record = record_of(generator);
  int64_t kept = request->reuses_cache ? reusable_length(generator, prompt, length) : 0;
  SnugSampling settings = settings_for(record, request->sampling);
  generator->sampler.settings = settings;
  generator->sampler.random = request->seed;
  generator->is_chat = request->is_chat;
  generator->is_guessing = request->may_guess && record->can_guess && settings.temperature == 0;
  generator->prompt_length = generator->length = generator->chosen = length;
  generator->limit = (int64_t)fmin((double)record->context, (double)length + settings.max_tokens);
  generator->reused = kept;
  generator->guessed = 0;
  for (int64_t i = kept; i < length; i++) {
    generator->tokens[i] = prompt[i];
  }
  update_stop(generator);
  generator->cached = kept > 0 ? generator->cached : 0;
  if (!rewind_to(generator, kept, error) ||
      !feed(generator, kept > 0 ? "extend" : "prompt", length - kept, error)) {
    return false;
  }
  generator->exact = length;
  int64_t last_row = kept > 0 ? smaller(length - kept, record->extend_rows) - 1 : 0;
  return accept(generator, choose(generator, last_row), error);
}
