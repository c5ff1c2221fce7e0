// Guesses a text's next tokens by prompt lookup: where its last tokens have occurred before, what
// followed them there may follow again.
//
// It learns how often such a guess is right from every token, checked or not, and what checking
// costs from the clock. So it proposes only as many tokens as are expected to save time.
#ifndef SNUG_RUNNER_TEXT_GUESSER_H
#define SNUG_RUNNER_TEXT_GUESSER_H

#include <stdbool.h>
#include <stdint.h>

enum { SNUG_LONGEST_MATCH = 8, SNUG_MOST_GUESSES = 15 };

typedef struct SnugGuesser {
  int64_t source; // Where the guess of the next token stands.
  int match;      // How many tokens before it equal the last ones. 0 if there is no guess.
  double hit_rates[SNUG_LONGEST_MATCH + 1]; // By `match`.
  double step_seconds;                      // 0 until a step has been timed.
  double costs[SNUG_MOST_GUESSES + 1];      // Of checking so many guesses, in steps.
} SnugGuesser;

SnugGuesser snug_guesser_new(void);

// The text has become one token longer or, if `is_new`, is another.
void snug_guesser_follow(SnugGuesser *guesser, const int64_t *text, int64_t length, bool is_new);

// Writes at most so many guesses after the text, and returns their number.
int snug_guesser_propose(const SnugGuesser *guesser, int64_t *text, int64_t length, int64_t most);

// What a call took that checked so many guesses; with none, a step.
void snug_guesser_time(SnugGuesser *guesser, int count, double seconds);

#endif
