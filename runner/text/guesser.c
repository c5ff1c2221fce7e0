// Finds the longest earlier match of a text's end, and weighs guesses against their cost.
#include "runner/text/guesser.h"

#include <math.h>

// The first values only decide the first few guesses.
SnugGuesser snug_guesser_new(void) {
  SnugGuesser guesser = {0};
  for (int match = 0; match <= SNUG_LONGEST_MATCH; match++) {
    guesser.hit_rates[match] = match / (match + 4.0);
  }
  for (int count = 1; count <= SNUG_MOST_GUESSES; count++) {
    guesser.costs[count] = 1.2 + 0.1 * count;
  }
  return guesser;
}

// Of equally long ones, the latest.
static void find_match(SnugGuesser *guesser, const int64_t *text, int64_t length) {
  guesser->match = 0;
  for (int64_t end = length - 1; end > 0 && guesser->match < SNUG_LONGEST_MATCH; end--) {
    int match = 0;
    while (match < SNUG_LONGEST_MATCH && match < end &&
           text[end - 1 - match] == text[length - 1 - match]) {
      match++;
    }
    if (match > guesser->match) {
      guesser->match = match;
      guesser->source = end;
    }
  }
}

static int longer(int match) {
  return match + (match < SNUG_LONGEST_MATCH);
}

void snug_guesser_follow(SnugGuesser *guesser, const int64_t *text, int64_t length, bool is_new) {
  bool had_guess = !is_new && guesser->match > 0;
  bool is_hit = had_guess && text[guesser->source] == text[length - 1];
  if (had_guess) {
    double *rate = &guesser->hit_rates[guesser->match];
    *rate += (is_hit - *rate) / 8;
  }
  if (is_hit) {
    guesser->source++;
    guesser->match = longer(guesser->match);
  } else {
    find_match(guesser, text, length);
  }
}

int snug_guesser_propose(const SnugGuesser *guesser, int64_t *text, int64_t length, int64_t most) {
  double best_rate = 1.15; // Tokens in the time of a step. A smaller gain is within the noise.
  double expected = 1;
  double chance = guesser->match > 0 && guesser->step_seconds > 0;
  int best = 0;
  for (int count = 1, match = guesser->match; count <= most && count <= SNUG_MOST_GUESSES;
       count++, match = longer(match)) {
    chance *= guesser->hit_rates[match];
    expected += chance;
    if (chance > 0 && expected / guesser->costs[count] > best_rate) {
      best_rate = expected / guesser->costs[count];
      best = count;
    }
  }
  // The source may run into the guesses themselves, which continues a short cycle.
  for (int i = 0; i < best; i++) {
    text[length + i] = text[guesser->source + i];
  }
  return best;
}

// A call is often slowed by something else, and never sped up.
static double toward(double estimate, double measured) {
  return measured < estimate ? (estimate + measured) / 2
                             : (3 * estimate + fmin(measured, 2 * estimate)) / 4;
}

void snug_guesser_time(SnugGuesser *guesser, int count, double seconds) {
  if (count > 0) {
    guesser->costs[count] = toward(guesser->costs[count], fmax(seconds / guesser->step_seconds, 1));
  } else {
    guesser->step_seconds =
        guesser->step_seconds > 0 ? toward(guesser->step_seconds, seconds) : seconds;
  }
}
