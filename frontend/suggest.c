// Ranks names by their edit distance, in which case is free and a swap of neighbours is one edit.
#include "frontend/suggest.h"

#include <ctype.h>
#include <string.h>

#include "support/sizes.h"
#include "support/text.h"

enum { LONGEST_NAME = 40 };

static bool alike(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int64_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = size_min(size_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                            cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1])) {
        cost[i][j] = size_min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return (int)cost[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
  int wanted_length = (int)strnlen(suggestion->wanted, LONGEST_NAME + 1);
  int length = (int)strnlen(candidate, LONGEST_NAME + 1);
  bool is_private = candidate[0] == '_' && suggestion->wanted[0] != '_';
  if (wanted_length > LONGEST_NAME || length > LONGEST_NAME || is_private) {
    return;
  }
  int distance = edit_distance(suggestion->wanted, wanted_length, candidate, length);
  bool is_close = distance <= (wanted_length + 1) / 3;
  if (is_close && (!suggestion->best || distance < suggestion->distance)) {
    suggestion->best = candidate;
    suggestion->distance = distance;
  }
}

const char *suggestion_text(Context *context, const Suggestion *suggestion) {
  return suggestion->best ? string_format(context, "; did you mean `%s`?", suggestion->best) : "";
}
