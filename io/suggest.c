// Finds the name that a misspelt word was meant to be, by edit distance.
#include "io/suggest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { LONGEST_WORD = 128, MOST_EDITS = 3, MOST_LISTED = 12 };

static const char *name_at(SnugNames names, int64_t index) {
  return *(const char *const *)((const char *)names.records + (size_t)index * names.stride);
}

static size_t least(size_t left, size_t right) {
  return left < right ? left : right;
}

static bool alike(char left, char right) {
  return tolower((unsigned char)left) == tolower((unsigned char)right);
}

// Counts insertions, deletions, replacements and swaps of neighbours. Case is free.
static size_t edit_distance(const char *left, const char *right) {
  size_t height = strlen(left);
  size_t width = strlen(right);
  if (height > LONGEST_WORD || width > LONGEST_WORD) {
    return SIZE_MAX;
  }
  size_t rows[3][LONGEST_WORD + 1] = {{0}};
  for (size_t j = 0; j <= width; j++) {
    rows[0][j] = j;
  }
  for (size_t i = 1; i <= height; i++) {
    size_t *row = rows[i % 3];
    const size_t *above = rows[(i - 1) % 3];
    row[0] = i;
    for (size_t j = 1; j <= width; j++) {
      bool differ = !alike(left[i - 1], right[j - 1]);
      row[j] = least(least(row[j - 1], above[j]) + 1, above[j - 1] + differ);
      if (i > 1 && j > 1 && alike(left[i - 1], right[j - 2]) && alike(left[i - 2], right[j - 1])) {
        row[j] = least(row[j], rows[(i - 2) % 3][j - 2] + 1);
      }
    }
  }
  return rows[height % 3][width];
}

void snug_suggestion_consider(SnugSuggestion *suggestion, const char *candidate) {
  const char *wanted = suggestion->wanted;
  size_t most = least((strlen(wanted + strspn(wanted, "-")) + 1) / 3, MOST_EDITS);
  size_t distance = edit_distance(wanted, candidate);
  bool is_private = candidate[0] == '_' && wanted[0] != '_';
  if (distance <= most && !is_private && (!suggestion->best || distance < suggestion->distance)) {
    suggestion->best = candidate;
    suggestion->distance = distance;
  }
}

bool snug_io_list(SnugIoError *error, SnugNames names, const char *plural) {
  if (names.count == 0) {
    return snug_io_append(error, "; there are no %s", plural);
  }
  snug_io_append(error, "; the %s are", plural);
  for (int64_t i = 0; i < names.count && i < MOST_LISTED; i++) {
    snug_io_append(error, "%s '%s'", i > 0 ? "," : "", name_at(names, i));
  }
  if (names.count > MOST_LISTED) {
    snug_io_append(error, " and %" PRId64 " more", names.count - MOST_LISTED);
  }
  return false;
}

bool snug_io_suggest(SnugIoError *error, const char *word, SnugNames names, const char *plural) {
  SnugSuggestion suggestion = {.wanted = word};
  for (int64_t i = 0; i < names.count; i++) {
    snug_suggestion_consider(&suggestion, name_at(names, i));
  }
  if (suggestion.best == NULL) {
    return snug_io_list(error, names, plural);
  }
  return snug_io_append(error, "; did you mean '%s'?", suggestion.best);
}
