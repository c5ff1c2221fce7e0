// Finds the name that a misspelt word was meant to be, by edit distance.
#include "runtime/io/suggest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { LONGEST_WORD = 128, MOST_LISTED = 12 };

static const char *name_at(SnugNames names, int64_t index) {
  return *(const char *const *)((const char *)names.records + (size_t)index * names.stride);
}

static size_t least(size_t left, size_t right) {
  return left < right ? left : right;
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
      bool differ = tolower((unsigned char)left[i - 1]) != tolower((unsigned char)right[j - 1]);
      row[j] = least(least(row[j - 1], above[j]) + 1, above[j - 1] + differ);
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
        row[j] = least(row[j], rows[(i - 2) % 3][j - 2] + 1);
      }
    }
  }
  return rows[height % 3][width];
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
  const char *best = NULL;
  size_t limit = least((strlen(word + strspn(word, "-")) + 1) / 3, 3) + 1;
  for (int64_t i = 0; i < names.count; i++) {
    size_t distance = edit_distance(word, name_at(names, i));
    if (distance < limit) {
      limit = distance;
      best = name_at(names, i);
    }
  }
  if (best == NULL) {
    return snug_io_list(error, names, plural);
  }
  return snug_io_append(error, "; did you mean '%s'?", best);
}
