// Nothing is sorted. Quickselect finds the top k. Top-p is rejection sampling: a token is drawn,
// and stands if the likelier ones together weigh less than p. Otherwise the next draw is among
// those.
#include "runner/text/sampler.h"

#include <math.h>
#include <string.h>

#include "io/random.h"
#include "runtime/core/vector.h"

enum { RUN = 256 }; // So many weights are summed in f32.

void snug_sampler_lay_out(SnugSampler *sampler, SnugLayout *layout, int64_t vocabulary) {
  enum { WIDEST_VECTOR = 16 };
  sampler->vocabulary = vocabulary;
  sampler->scores = snug_layout_take(layout, vocabulary + WIDEST_VECTOR, sizeof(float));
  sampler->tokens = snug_layout_take(layout, vocabulary, sizeof(int32_t));
  sampler->is_penalized = snug_layout_take(layout, vocabulary, sizeof(bool));
}

static void penalize(const SnugSampler *sampler, float *logits, const int64_t *text,
                     int64_t length) {
  float penalty = (float)sampler->settings.repetition_penalty;
  for (const int64_t *token = text; token < text + length; token++) {
    if (*token < sampler->vocabulary && !sampler->is_penalized[*token]) {
      sampler->is_penalized[*token] = true;
      logits[*token] = logits[*token] < 0 ? logits[*token] * penalty : logits[*token] / penalty;
    }
  }
  for (const int64_t *token = text; token < text + length; token++) {
    sampler->is_penalized[*token < sampler->vocabulary ? *token : 0] = false;
  }
}

// Of equal logits, the first.
static SnugChoice likeliest(const float *logits, int64_t count) {
  SnugChoice choice = {SNUG_NO_TOKEN, -INFINITY, -INFINITY};
  for (int64_t token = 0; token < count; token++) {
    float logit = logits[token];
    if (__builtin_expect(logit <= choice.second, true)) {
      continue;
    }
    if (isnan(logit) || logit == INFINITY) {
      return (SnugChoice){.token = SNUG_NO_TOKEN};
    }
    choice = logit > choice.best ? (SnugChoice){token, logit, choice.best}
                                 : (SnugChoice){choice.token, choice.best, logit};
  }
  return choice;
}

static void swap(const SnugSampler *sampler, int64_t a, int64_t b) {
  float score = sampler->scores[a];
  int32_t token = sampler->tokens[a];
  sampler->scores[a] = sampler->scores[b];
  sampler->tokens[a] = sampler->tokens[b];
  sampler->scores[b] = score;
  sampler->tokens[b] = token;
}

// Moves the k best candidates to the front, with the worst of them last.
static void select_best(const SnugSampler *sampler, int64_t count, int64_t k) {
  const float *scores = sampler->scores;
  for (int64_t low = 0, high = count; low < k && k <= high;) {
    float pivot = scores[low + (high - low) / 2];
    int64_t above = low;  // Greater ones lie before it,
    int64_t below = high; // and smaller ones from here on.
    for (int64_t at = low; at < below;) {
      if (scores[at] > pivot) {
        swap(sampler, at++, above++);
      } else if (scores[at] < pivot) {
        swap(sampler, at, --below);
      } else {
        at++;
      }
    }
    if (k <= above) {
      high = above;
    } else {
      low = below;
    }
  }
}

// Whenever there are twice too many, the worse half goes and raises the bar for the rest.
static int64_t gather_top_k(const SnugSampler *sampler, const float *logits, int64_t k) {
  float bar = -INFINITY;
  int64_t count = 0;
  for (int32_t token = 0; token < sampler->vocabulary; token++) {
    if (__builtin_expect(logits[token] <= bar, true)) {
      continue;
    }
    sampler->scores[count] = logits[token];
    sampler->tokens[count++] = token;
    if (count == 2 * k) {
      select_best(sampler, count, k);
      count = k;
      bar = sampler->scores[k - 1];
    }
  }
  select_best(sampler, count, k);
  return count < k ? count : k;
}

// Sets each score to its logit's weight, of which the best has 1, and fills the last vector up with
// zeros. A weight too small ever to be drawn is 0 too, which avoids slow subnormal numbers.
static void weigh(const SnugSampler *sampler, const float *logits, int64_t count, float best) {
  const snug_vf32 zero = {0};
  float *weights = sampler->scores;
  float scale = (float)fmin(1 / sampler->settings.temperature, 1e30);
  for (int64_t at = 0; at < count; at += SNUG_LANES) {
    int lanes = count - at < SNUG_LANES ? (int)(count - at) : SNUG_LANES;
    snug_vf32 power = (snug_load_vf32(logits + at, lanes) - best) * scale;
    snug_vbool counts = power > -60;
    snug_vf32 weight = snug_exp_in_range(snug_where_vf32(counts, power, zero));
    snug_store_vf32(weights + at, snug_where_vf32(counts, weight, zero), SNUG_LANES);
  }
  memset(weights + count, 0, SNUG_LANES * sizeof(float));
}

// The sum of the weights that are above the bar, in one run of the `count` that are left.
static float weight_of_run(const float *weights, int64_t count, float bar) {
  snug_vf32 sum = {0};
  for (int64_t at = 0; at < count && at < RUN; at += SNUG_LANES) {
    snug_vf32 weight = snug_load_vf32(weights + at, SNUG_LANES);
    sum += snug_where_vf32(weight > bar, weight, (snug_vf32){0});
  }
  return snug_fold_add_vf32(sum);
}

static double weight_above(const float *weights, int64_t count, float bar) {
  double total = 0;
  for (int64_t start = 0; start < count; start += RUN) {
    total += weight_of_run(weights + start, count - start, bar);
  }
  return total;
}

// One of the candidates above the bar, whose weights have that total.
static int64_t draw(SnugSampler *sampler, int64_t count, float bar, double total) {
  const float *weights = sampler->scores;
  double place = total * 0x1p-53 * (double)(snug_next_random(&sampler->random) >> 11);
  double passed = 0;
  int64_t at = 0;
  for (; at + RUN < count; at += RUN) {
    float run = weight_of_run(weights + at, count - at, bar);
    if (passed + run > place) {
      break;
    }
    passed += run;
  }
  int64_t drawn = at;
  for (; at < count && passed <= place; at++) {
    drawn = weights[at] > bar ? at : drawn;
    passed += weights[at] > bar ? weights[at] : 0;
  }
  return drawn;
}

static int64_t sample(SnugSampler *sampler, const float *logits, float best) {
  const SnugSampling *settings = &sampler->settings;
  const float *weights = sampler->scores;
  bool has_top_k = settings->top_k > 0 && settings->top_k < (double)sampler->vocabulary;
  int64_t count =
      has_top_k ? gather_top_k(sampler, logits, (int64_t)settings->top_k) : sampler->vocabulary;
  weigh(sampler, has_top_k ? weights : logits, count, best);
  double total = weight_above(weights, count, 0);
  double nucleus = settings->top_p * total;
  float bar = settings->min_p > 0 ? nextafterf((float)settings->min_p, 0) : 0;
  total = bar > 0 ? weight_above(weights, count, bar) : total;
  int64_t drawn = 0;
  do {
    drawn = draw(sampler, count, bar, total);
    bar = weights[drawn];
    total = settings->top_p < 1 ? weight_above(weights, count, bar) : 0;
  } while (total > 0 && total >= nucleus);
  return has_top_k ? sampler->tokens[drawn] : drawn;
}

SnugChoice snug_sampler_choose(SnugSampler *sampler, float *logits, const int64_t *text,
                               int64_t length) {
  if (sampler->settings.repetition_penalty != 1) {
    penalize(sampler, logits, text, length);
  }
  SnugChoice choice = likeliest(logits, sampler->vocabulary);
  if (sampler->settings.temperature > 0 && choice.token != SNUG_NO_TOKEN) {
    choice.token = sample(sampler, logits, choice.best);
  }
  return choice;
}
