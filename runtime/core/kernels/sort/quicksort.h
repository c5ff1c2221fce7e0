// Quicksort and quickselect of words, in place, with a partition that takes a vector at a time.
//
// Parts that have been cut too often are cut in the middle of their values instead, which can
// happen only once for each bit of a word. So no input takes quadratic time.
#ifndef SNUG_CORE_KERNELS_SORT_QUICKSORT_H
#define SNUG_CORE_KERNELS_SORT_QUICKSORT_H

#include "runtime/core/kernels/sort/network.h"

typedef struct WordSpan {
  Word *begin;
  Word *end;
} WordSpan;

// Words that differ only in the `ignored` low bits are equal. Equal words end up side by side.
typedef struct Sorter {
  WordSpan whole;
  WordSpan wanted; // The places that must get their final words.
  Word ignored;
} Sorter;

enum { BLOCK_VECTORS = 4, BLOCK_WORDS = BLOCK_VECTORS * LANES };

// Moves the words to the ends of the gap, which shrinks.
SNUG_INLINE void distribute(Words words, Words pivot, WordSpan *gap) {
  unsigned low = lanes_at_most(words, pivot);
  store_apart(words, low, gap->begin, gap->end);
  gap->begin += count_lanes(low);
  gap->end += count_lanes(low) - LANES;
}

SNUG_INLINE void load_block(Words *block, const Word *from) {
  SNUG_UNROLLED
  for (int64_t i = 0; i < BLOCK_VECTORS; i++) {
    block[i] = load_words(from + i * LANES);
  }
}

SNUG_INLINE void distribute_block(const Words *block, Words pivot, WordSpan *gap) {
  SNUG_UNROLLED
  for (int i = 0; i < BLOCK_VECTORS; i++) {
    distribute(block[i], pivot, gap);
  }
}

// Puts the words that are at most the pivot first, and gives their end. A block from each end is
// held in registers, which leaves room for stores. Reading goes on where there is less of it.
static __attribute__((noinline)) Word *partition(WordSpan gap, Word pivot) {
  Words pivots = splat_word(pivot);
  WordSpan unread = {gap.begin + BLOCK_WORDS, gap.end - BLOCK_WORDS};
  Words held[2][BLOCK_VECTORS];
  load_block(held[0], gap.begin);
  load_block(held[1], unread.end);
  for (int64_t odd = (unread.end - unread.begin) % LANES; odd > 0; odd--) {
    Word word = *unread.begin++;
    gap.begin[0] = gap.end[-1] = word;
    gap.begin += word <= pivot;
    gap.end -= word > pivot;
  }
  for (int64_t odd = (unread.end - unread.begin) % BLOCK_WORDS; odd > 0; odd -= LANES) {
    unread.begin += LANES;
    distribute(load_words(unread.begin - LANES), pivots, &gap);
  }
  while (unread.begin < unread.end) {
    Words block[BLOCK_VECTORS];
    if (unread.begin - gap.begin < BLOCK_WORDS) {
      load_block(block, unread.begin);
      unread.begin += BLOCK_WORDS;
    } else {
      unread.end -= BLOCK_WORDS;
      load_block(block, unread.end);
    }
    distribute_block(block, pivots, &gap);
  }
  distribute_block(held[0], pivots, &gap);
  distribute_block(held[1], pivots, &gap);
  return gap.begin;
}

// The median of a vector of medians of three.
static Word sample_pivot(WordSpan span) {
  int64_t quarter = (span.end - span.begin) / 4;
  Words a = load_words(span.begin + quarter);
  Words b = load_words(span.begin + 2 * quarter);
  Words c = load_words(span.begin + 3 * quarter);
  Words medians = greater_words(lesser_words(a, b), lesser_words(greater_words(a, b), c));
  sort_positions(&medians, 1);
  return medians[LANES / 2];
}

static Word middle_value(WordSpan span, Word ignored) {
  Word low = WORD_MAX;
  Word high = WORD_MIN;
  for (const Word *word = span.begin; word < span.end; word++) {
    low = *word < low ? *word : low;
    high = *word > high ? *word : high;
  }
  return ((low & ~ignored) >> 1) + ((high & ~ignored) >> 1) + (low & high & ~ignored & 1);
}

// Partitions more words than a network takes. Gives the places between the two parts, whose words
// are equal.
static WordSpan cut(WordSpan span, Word pivot, Word ignored) {
  Word *middle = partition(span, pivot | ignored);
  if (middle < span.end) {
    return (WordSpan){middle, middle};
  }
  Word least_equal = pivot & ~ignored;
  return (WordSpan){least_equal == WORD_MIN ? span.begin : partition(span, least_equal - 1),
                    span.end};
}

// A network may take in the neighbours of a part, since each of them stays within its own part.
static void sort_by_network(WordSpan whole, WordSpan part) {
  int64_t count = part.end - part.begin;
  int64_t size = network_size(count);
  if (whole.end - whole.begin >= size) {
    run_network(whole.end - part.begin >= size ? part.begin : whole.end - size, size);
    return;
  }
  Word padded[MOST_NETWORK_WORDS];
  for (int64_t i = 0; i < size; i += LANES) {
    store_words(padded + i, splat_word(WORD_MAX));
  }
  __builtin_memcpy(padded, part.begin, (uint64_t)count * sizeof(Word));
  run_network(padded, size);
  __builtin_memcpy(part.begin, padded, (uint64_t)count * sizeof(Word));
}

static void sort_part(const Sorter *sorter, WordSpan part, int cuts_left) {
  while (part.end - part.begin > 1 && part.begin < sorter->wanted.end &&
         sorter->wanted.begin < part.end) {
    if (part.end - part.begin <= MOST_NETWORK_WORDS) {
      sort_by_network(sorter->whole, part);
      return;
    }
    Word pivot = cuts_left-- > 0 ? sample_pivot(part) : middle_value(part, sorter->ignored);
    WordSpan between = cut(part, pivot, sorter->ignored);
    sort_part(sorter, (WordSpan){part.begin, between.begin}, cuts_left);
    part.begin = between.end;
  }
}

static void sort_words(Sorter sorter) {
  uint64_t count = (uint64_t)(sorter.whole.end - sorter.whole.begin);
  sort_part(&sorter, sorter.whole, 2 * (64 - __builtin_clzll(count | 1)));
}

#endif
