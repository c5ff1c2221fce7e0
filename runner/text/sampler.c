// Top-k and top-p both ask for the fewest candidates that reach a total, of their number or of
// their weight. Quickselect finds those without sorting them.
#include "runner/text/sampler.h"

#include <math.h>

#include "io/random.h"
#include "runtime/core/vector.h"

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

// Moves to the front the fewest of the best candidates whose number, or else whose sum of scores,
// reaches the goal, and returns their number. At least one is kept.
static int64_t keep_best(const SnugSampler *sampler, int64_t count, double goal, bool is_sum) {
  const float *scores = sampler->scores;
  int64_t low = 0; // Those before it are kept, and those from `high` on are not.
  for (int64_t high = count; low < high;) {
    float pivot = scores[low + (high - low) / 2];
    int64_t above = low;  // Greater ones lie before it,
    int64_t below = high; // and smaller ones from here on.
    double sum = 0;
    for (int64_t at = low; at < below;) {
      if (scores[at] > pivot) {
        sum += is_sum ? scores[at] : 1;
        swap(sampler, at++, above++);
      } else if (scores[at] < pivot) {
        swap(sampler, at, --below);
      } else {
        at++;
      }
    }
    if (above > low && sum >= goal) {
      high = above;
      continue;
    }
    for (goal -= sum, low = above; low < below; low++) {
      goal -= is_sum ? pivot : 1;
      if (goal <= 0) {
        return low + 1;
      }
    }
  }
  return low;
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
      count = keep_best(sampler, count, (double)k, false);
      bar = sampler->scores[count - 1];
    }
  }
  return keep_best(sampler, count, (double)k, false);
}

// Sets each score to its logit's weight, of which the best has 1, and returns their sum. A weight
// too small to be drawn is 0, which also avoids slow subnormal numbers.
static double weigh(const SnugSampler *sampler, const float *logits, int64_t count, float best) {
  enum { RUN = 64 * SNUG_LANES }; // So many are summed in f32.
  const float least = -60;
  float scale = (float)fmin(1 / sampler->settings.temperature, 1e30);
  double total = 0;
  for (int64_t start = 0; start < count; start += RUN) {
    snug_vf32 sum = {0};
    for (int64_t at = start; at < count && at < start + RUN; at += SNUG_LANES) {
      int lanes = count - at < SNUG_LANES ? (int)(count - at) : SNUG_LANES;
      snug_vf32 power = (snug_load_vf32(logits + at, lanes) - best) * scale;
      snug_vbool counts =
          (power > least) & ((snug_vi32){SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)} < lanes);
      snug_vf32 weight = snug_exp_in_range(snug_where_vf32(counts, power, (snug_vf32){0}));
      weight = snug_where_vf32(counts, weight, (snug_vf32){0});
      snug_store_vf32(sampler->scores + at, weight, SNUG_LANES);
      sum += weight;
    }
    total += snug_fold_add_vf32(sum);
  }
  return total;
}

static int64_t draw(SnugSampler *sampler, int64_t count, double total) {
  double left = total * 0x1p-53 * (double)(snug_next_random(&sampler->random) >> 11);
  int64_t at = 0;
  for (; at + 1 < count && left >= sampler->scores[at]; at++) {
    left -= sampler->scores[at];
  }
  return sampler->tokens[at];
}

static int64_t sample(SnugSampler *sampler, const float *logits, float best) {
  const SnugSampling *settings = &sampler->settings;
  float *scores = sampler->scores;
  bool has_top_k = settings->top_k > 0 && settings->top_k < (double)sampler->vocabulary;
  int64_t count =
      has_top_k ? gather_top_k(sampler, logits, (int64_t)settings->top_k) : sampler->vocabulary;
  double total = weigh(sampler, has_top_k ? scores : logits, count, best);
  // All weights below the second bound together are less than what top-p leaves out.
  double bound = fmax(settings->min_p, (1 - settings->top_p) * total / (double)count);
  float least = (float)fmin(fmax(bound, 1e-30), 1);
  int64_t kept = 0;
  for (int32_t at = 0; at < count; at++) {
    float score = scores[at];
    scores[kept] = score;
    sampler->tokens[kept] = has_top_k ? sampler->tokens[at] : at;
    kept += score >= least;
  }
  if (settings->top_p < 1) {
    kept = keep_best(sampler, kept, settings->top_p * total, true);
  }
  total = 0;
  for (int64_t at = 0; at < kept; at++) {
    total += scores[at];
  }
  return draw(sampler, kept, total);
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
