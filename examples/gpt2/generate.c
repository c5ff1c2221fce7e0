// Continues a text with the library that Snug makes of gpt2.snug, printing each token as it comes.
//
//   generate VOCABULARY COUNT TEMPERATURE SEED TOKEN...
//
// VOCABULARY holds the text of each token in turn, after a byte that gives its length. The token
// that ends a text is empty.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpt2.h"

enum { MOST_TOKENS = 1 << 16, LONGEST_PIECE = 255, FIRST_TOKEN_ARGUMENT = 5 };

typedef struct Piece {
  unsigned char length;
  char text[LONGEST_PIECE];
} Piece;

static Piece pieces[MOST_TOKENS];

static bool read_vocabulary(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    return false;
  }
  bool whole = true;
  for (int token = 0; whole && token < MOST_TOKENS; token++) {
    Piece *piece = &pieces[token];
    if (fread(&piece->length, 1, 1, file) == 0) {
      break;
    }
    whole = fread(piece->text, 1, piece->length, file) == piece->length;
  }
  fclose(file);
  if (!whole) {
    fprintf(stderr, "%s: the file is truncated\n", path);
  }
  return whole;
}

// Returns whether the text goes on.
static bool print_token(int64_t token) {
  if (token < 0 || token >= MOST_TOKENS) {
    return false;
  }
  fwrite(pieces[token].text, 1, pieces[token].length, stdout);
  fflush(stdout);
  return pieces[token].length > 0;
}

static SnugStatus generate(SnugContext *context, const int64_t *prompt, int length, long count,
                           float temperature) {
  int64_t next = 0;
  float log_probability = 0;
  SnugStatus status = gpt2_prompt(context, length, prompt, &temperature, &next, &log_probability);
  for (int i = 0; status == SNUG_OK && i < length; i++) {
    print_token(prompt[i]);
  }
  while (status == SNUG_OK && count > 0 && print_token(next) && --count > 0) {
    int64_t token = next;
    status = gpt2_step(context, &token, &temperature, &next, &log_probability);
  }
  putchar('\n');
  return status;
}

int main(int count, char **words) {
  static int64_t prompt[MOST_TOKENS];
  int length = count - FIRST_TOKEN_ARGUMENT;
  if (length < 1 || length > MOST_TOKENS) {
    fprintf(stderr, "usage: %s VOCABULARY COUNT TEMPERATURE SEED TOKEN...\n", words[0]);
    return 2;
  }
  for (int i = 0; i < length; i++) {
    prompt[i] = strtoll(words[FIRST_TOKEN_ARGUMENT + i], NULL, 10);
  }
  if (!read_vocabulary(words[1])) {
    return 1;
  }
  char error[SNUG_ERROR_BYTES];
  SnugContext *context = NULL;
  SnugOptions options = {.seed = strtoull(words[4], NULL, 10)};
  if (gpt2_create(&options, &context, error) != SNUG_OK) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  SnugStatus status =
      generate(context, prompt, length, strtol(words[2], NULL, 10), strtof(words[3], NULL));
  if (status != SNUG_OK) {
    fprintf(stderr, "%s\n", snug_error(context));
  }
  snug_destroy(context);
  return status != SNUG_OK;
}
