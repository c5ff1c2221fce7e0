// Sorts each row as words, as far as the wanted ranks need it. There are two kinds of word.
//
// If only values are wanted, a word is an element's key, from which the element is made again. Only
// zeros and NaNs can tell that such a sort is not stable, and those are put right afterward.
//
// Otherwise a word has the element's place in its low bits, which breaks ties. Above that stand as
// many bits of the key as fit. Words that tie on those are sorted again, by the next bits.
#ifndef SNUG_CORE_KERNELS_SORT_ROWS_H
#define SNUG_CORE_KERNELS_SORT_ROWS_H

#include "runtime/core/kernels/sort/keys.h"
#include "runtime/core/kernels/sort/quicksort.h"

#include <stddef.h>

enum {
  TASK_ELEMENTS = 1 << 14,
  MANY_ROWS = 16,          // Threads share each of fewer rows, if it is long,
  MOST_PIECES = 64,        // by partitioning it into pieces
  SHORTEST_PIECE = 1 << 14 // of at least this length, on average.
};

// Which bits of a key a word holds: those of key - `least` from bit `shift` on, counted from the
// highest. All from bit `end` on are 0.
typedef struct KeyBits {
  Word least;
  int shift;
  int end;
} KeyBits;

typedef struct SortedRow {
  const SnugTopK *problem;
  Keying keying;
  int place_bits; // 0 if words are plain keys.
  KeyBits key_bits;
  const char *input;
  char *values;
  int64_t *indices;
  Word *words;
  Word *edges[MOST_PIECES + 1]; // Of the pieces.
  int64_t stride;               // Among `edges`, while only some of them are known.
} SortedRow;

SNUG_INLINE bool has_places(const SortedRow *row) {
  return WORD_BITS == 64 && row->indices;
}

SNUG_INLINE Word place_mask(const SortedRow *row) {
  return (Word)(((UnsignedWord)1 << row->place_bits) - 1);
}

// The bits that tell apart words with more bits of their keys to come.
SNUG_INLINE Word ignored_bits(const SortedRow *row, KeyBits bits) {
  return has_places(row) && bits.shift + WORD_BITS - row->place_bits < bits.end ? place_mask(row)
                                                                                : 0;
}

SNUG_INLINE Words load_keys(Keying keying, const char *input, int64_t at, int64_t end) {
  return keys_of_bits(keying, load_bits(keying.bytes, input + at * keying.bytes, end - at));
}

SNUG_INLINE Word any_bits(Words words) {
  Word any = 0;
  for (int lane = 0; lane < LANES; lane++) {
    any |= words[lane];
  }
  return any;
}

// Plain keys.

// Returns whether the keys have lost anything.
static bool write_keys(const SortedRow *row) {
  Keying keying = row->keying;
  const char *input = row->input;
  Word *words = row->words;
  int64_t length = row->problem->length;
  Words lost = {0};
  for (int64_t at = 0; at < length; at += LANES) {
    Words bits = load_bits(keying.bytes, input + at * keying.bytes, length - at);
    Words keys = keys_of_bits(keying, bits);
    lost |= bits ^ bits_of_keys(keying, keys);
    store_bits(sizeof(Word), (char *)(words + at), keys, length - at);
  }
  return any_bits(lost) != 0;
}

static void write_values(const SortedRow *row, int64_t first, int64_t end) {
  Keying keying = row->keying;
  const Word *words = row->words;
  char *values = row->values;
  for (int64_t at = first; at < end; at += LANES) {
    Words keys = load_bits(sizeof(Word), (const char *)(words + at), end - at);
    store_bits(keying.bytes, values + at * keying.bytes, bits_of_keys(keying, keys), end - at);
  }
}

// Copies the elements that have the key to their ranks, in the order in which they came.
static void restore_equals(const SortedRow *row, Word key) {
  const SnugTopK *problem = row->problem;
  Keying keying = row->keying;
  int64_t rank = 0;
  for (int pass = 0; pass < 2; pass++) {
    for (int64_t at = 0; at < problem->length; at += LANES) {
      Words keys = load_keys(keying, row->input, at, problem->length);
      unsigned used = (1U << snug_size_min(problem->length - at, LANES)) - 1;
      unsigned later = lanes_at_most(splat_word(key), keys) & used;
      unsigned equal = pass == 0 ? 0 : lanes_at_most(keys, splat_word(key)) & later;
      rank += pass == 0 ? count_lanes(used ^ later) : 0;
      for (; equal != 0 && rank < problem->end_rank; equal &= equal - 1, rank++) {
        const char *element = row->input + (at + __builtin_ctz(equal)) * keying.bytes;
        WITH_ELEMENT_SIZE(keying.bytes, __builtin_memcpy(row->values + rank * size, element, size))
      }
    }
  }
}

// Keys with places.

// Wide keys are measured, since most use few of their bits.
static KeyBits measure_keys(const SortedRow *row) {
  Keying keying = row->keying;
  int64_t length = row->problem->length;
  if (8 * keying.bytes + row->place_bits <= WORD_BITS) {
    return (KeyBits){WORD_MIN, 0, 8 * (int)keying.bytes};
  }
  Words first = load_keys(keying, row->input, 0, 1);
  Words low = first;
  Words high = first;
  Words changes = {0};
  for (int64_t at = 0; at < length; at += LANES) {
    Words keys = load_keys(keying, row->input, at, length);
    low = lesser_words(low, keys);
    high = greater_words(high, keys);
    changes |= keys ^ first;
  }
  for (int lane = 1; lane < LANES; lane++) {
    low = lesser_words(low, splat_word(low[lane]));
    high = greater_words(high, splat_word(high[lane]));
  }
  uint64_t range = (uint64_t)high[0] - (uint64_t)low[0];
  return range == 0 ? (KeyBits){low[0], 0, 0}
                    : (KeyBits){low[0], __builtin_clzll(range),
                                WORD_BITS - __builtin_ctzll((uint64_t)any_bits(changes))};
}

SNUG_INLINE Words with_places(Words keys, KeyBits bits, Word mask, Words places) {
  Words high = (Words)(((UnsignedWords)keys - (UnsignedWord)bits.least) << bits.shift);
  return ((high ^ WORD_MIN) & ~mask) | (places & mask);
}

static void write_keys_and_places(const SortedRow *row) {
  Keying keying = row->keying;
  KeyBits bits = row->key_bits;
  const char *input = row->input;
  Word *words = row->words;
  Word mask = place_mask(row);
  int64_t length = row->problem->length;
  for (int64_t at = 0; at < length; at += LANES) {
    Words keys = load_keys(keying, input, at, length);
    store_bits(sizeof(Word), (char *)(words + at),
               with_places(keys, bits, mask, lane_numbers() + (Word)at), length - at);
  }
}

static void change_key_bits(const SortedRow *row, WordSpan span, KeyBits bits) {
  Word mask = place_mask(row);
  for (Word *word = span.begin; word < span.end; word++) {
    Word element = 0;
    WITH_ELEMENT_SIZE(row->keying.bytes,
                      element = element_bits(size, row->input + (*word & mask) * size))
    Words keys = keys_of_bits(row->keying, splat_word(element));
    *word = with_places(keys, bits, mask, splat_word(*word))[0];
  }
}

// Sorts the wanted words of a span, and then each run of ties that reaches them.
static void sort_span(const SortedRow *row, WordSpan span, KeyBits bits) {
  Word *first = row->words + row->problem->first_rank;
  Word *end = row->words + row->problem->end_rank;
  WordSpan wanted = {first > span.begin ? first : span.begin, end < span.end ? end : span.end};
  Word ignored = ignored_bits(row, bits);
  sort_words((Sorter){span, wanted, ignored});
  bits.shift += WORD_BITS - row->place_bits;
  for (Word *word = wanted.begin; ignored && word < wanted.end; word++) {
    WordSpan run = {word, word + 1};
    while (word == wanted.begin && run.begin > span.begin &&
           (run.begin[-1] | ignored) == (*word | ignored)) {
      run.begin--;
    }
    while (run.end < span.end && (*run.end | ignored) == (*word | ignored)) {
      run.end++;
    }
    if (run.end - run.begin > 1) {
      change_key_bits(row, run, bits);
      sort_span(row, run, bits);
      word = run.end - 1;
    }
  }
}

static void write_places(const SortedRow *row, int64_t first, int64_t end) {
  const Word *words = row->words;
  const char *input = row->input;
  char *values = row->values;
  int64_t *indices = row->indices;
  Word mask = place_mask(row);
  if (values) {
    WITH_ELEMENT_SIZE(
        row->keying.bytes, for (int64_t at = first; at < end; at++) {
          __builtin_memcpy(values + at * size, input + (words[at] & mask) * size, size);
        })
  }
  for (int64_t at = first; at < end; at += LANES) {
    Words places = load_bits(sizeof(Word), (const char *)(words + at), end - at) & mask;
    store_bits(sizeof(Word), (char *)(indices + at), places, end - at);
  }
}

// Rows.

static bool is_wanted(const SortedRow *row, WordSpan piece) {
  return piece.begin - row->words < row->problem->end_rank &&
         piece.end - row->words > row->problem->first_rank;
}

static void halve_piece(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  SortedRow *row = *(SortedRow *const *)arguments;
  Word **edges = row->edges + task * row->stride;
  WordSpan piece = {edges[0], edges[row->stride]};
  edges[row->stride / 2] =
      piece.end - piece.begin > SHORTEST_PIECE && is_wanted(row, piece)
          ? cut(piece, sample_pivot(piece), ignored_bits(row, row->key_bits)).begin
          : piece.begin;
}

static void finish_piece(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  const SortedRow *row = arguments;
  WordSpan piece = {row->edges[task], row->edges[task + 1]};
  if (is_wanted(row, piece)) {
    sort_span(row, piece, row->key_bits);
    (has_places(row) ? write_places : write_values)(
        row, snug_size_max(piece.begin - row->words, row->problem->first_rank),
        snug_size_min(piece.end - row->words, row->problem->end_rank));
  }
}

static int64_t piece_count(const SnugTopK *problem) {
  int64_t count = 1;
  while (count < MOST_PIECES && 2 * count * SHORTEST_PIECE <= problem->length) {
    count *= 2;
  }
  return count;
}

static void sort_row(SnugWorker *worker, SortedRow *row) {
  bool has_lost = false;
  if (has_places(row)) {
    row->key_bits = measure_keys(row);
    write_keys_and_places(row);
  } else {
    has_lost = write_keys(row);
  }
  int64_t pieces = piece_count(row->problem);
  row->edges[0] = row->words;
  row->edges[pieces] = row->words + row->problem->length;
  for (row->stride = pieces; row->stride > 1; row->stride /= 2) {
    snug_parallel(worker, halve_piece, (const void *)&row, pieces / row->stride);
  }
  snug_parallel(worker, finish_piece, row, pieces);
  if (has_lost) {
    restore_equals(row, row->keying.flips);
    restore_equals(row, row->keying.flips ^ WORD_MAX);
  }
}

static int64_t rows_per_task(const SnugTopK *problem) {
  return problem->rows < MANY_ROWS && piece_count(problem) > 2 * problem->rows
             ? MANY_ROWS
             : TASK_ELEMENTS / problem->length + 1;
}

static void sort_some_rows(SnugWorker *worker, const void *arguments, int64_t task) {
  const SnugTopK *problem = arguments;
  SortedRow row = {.problem = problem, .keying = keying_of(problem)};
  row.place_bits = problem->indices ? 64 - __builtin_clzll((uint64_t)problem->length) : 0;
  int64_t bytes = row.keying.bytes;
  int64_t first = task * rows_per_task(problem);
  int64_t end = snug_size_min(first + rows_per_task(problem), problem->rows);
  for (int64_t number = first; number < end; number++) {
    row.input = (const char *)problem->input + number * problem->input_stride * bytes;
    row.values = problem->values ? (char *)problem->values + number * problem->k * bytes : NULL;
    row.indices = problem->indices ? problem->indices + number * problem->k : NULL;
    row.words = !problem->is_in_place ? (Word *)(worker->scratch + problem->workspace)
                : row.indices         ? (Word *)row.indices
                                      : (Word *)row.values;
    sort_row(worker, &row);
  }
}

static void sort_rows(SnugWorker *worker, int site, const SnugTopK *problem) {
  if (problem->first_rank < problem->end_rank) {
    int64_t share = rows_per_task(problem);
    snug_launch(worker, site, sort_some_rows, problem, (problem->rows + share - 1) / share);
  }
}

#endif
