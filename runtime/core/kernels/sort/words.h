// Vectors of words: the signed integers of WORD_BITS bits, 32 or 64, that are sorted in the place
// of elements. Unlike those of vector.h, such a vector fills one register at either size.
#ifndef SNUG_CORE_KERNELS_SORT_WORDS_H
#define SNUG_CORE_KERNELS_SORT_WORDS_H

#include "runtime/core/size.h"
#include "runtime/core/vector/machine.h"

#if !defined(WORD_BITS) || WORD_BITS == 64
#define WORD_BITS 64
typedef int64_t PlainWord;
typedef uint64_t UnsignedWord;
#define WORD_MAX INT64_MAX
#define WORD_LETTER "q"
#else
typedef int32_t PlainWord;
typedef uint32_t UnsignedWord;
#define WORD_MAX INT32_MAX
#define WORD_LETTER "d"
#endif
#define WORD_MIN (-WORD_MAX - 1)

// Shuffles move lanes of 32 bits, of which a word has PARTS.
enum { PARTS = WORD_BITS / 32, LANES = SNUG_LANES / PARTS };

typedef PlainWord Word __attribute__((may_alias)); // It may lie where floats will.
typedef PlainWord Words __attribute__((vector_size(4 * SNUG_LANES)));
typedef UnsignedWord UnsignedWords __attribute__((vector_size(4 * SNUG_LANES)));
typedef Words LooseWords __attribute__((aligned(1), may_alias));

SNUG_INLINE Words load_words(const Word *from) {
  return *(const LooseWords *)from;
}

SNUG_INLINE void store_words(Word *to, Words words) {
  *(LooseWords *)to = words;
}

SNUG_INLINE Words splat_word(Word word) {
  return (Words){0} + word;
}

// 0, 1, 2, ...
SNUG_INLINE Words lane_numbers(void) {
  return (Words)snug_iota_vi32(0) >> (WORD_BITS - 32) >> (PARTS - 1);
}

SNUG_INLINE Words where_words(Words condition, Words a, Words b) {
  return b ^ ((a ^ b) & condition);
}

// For constant `picks`, which name the 32-bit lanes of `a` and `b` laid end to end.
SNUG_INLINE Words shuffle_words(Words a, Words b, snug_vi32 picks) {
#ifdef __clang__
  snug_vi32 result = {0};
  SNUG_UNROLLED
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    result[lane] = ((snug_vi32)(picks[lane] < SNUG_LANES ? a : b))[picks[lane] % SNUG_LANES];
  }
  return (Words)result;
#else
  return (Words)__builtin_shuffle((snug_vi32)a, (snug_vi32)b, picks);
#endif
}

// Lane i of the result is lane i ^ `flips`.
SNUG_INLINE Words flip_lanes(Words words, int flips) {
  return shuffle_words(words, words, snug_iota_vi32(0) ^ (flips * PARTS));
}

#if SNUG_LANES == 16 || (SNUG_LANES == 8 && WORD_BITS == 32)
#define WORD_EXTREME(name, mnemonic, relation)                                                     \
  SNUG_INLINE Words name(Words a, Words b) {                                                       \
    Words result;                                                                                  \
    __asm__(mnemonic WORD_LETTER " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));                   \
    return result;                                                                                 \
  }
#else
#define WORD_EXTREME(name, mnemonic, relation)                                                     \
  SNUG_INLINE Words name(Words a, Words b) {                                                       \
    return where_words(relation(a < b), a, b);                                                     \
  }
#endif
WORD_EXTREME(lesser_words, "vpmins", +)
WORD_EXTREME(greater_words, "vpmaxs", ~)

// Bit i is set if lane i of `a` is at most that of `b`.
SNUG_INLINE unsigned lanes_at_most(Words a, Words b) {
#if SNUG_LANES == 16
  uint16_t lanes;
  __asm__("vpcmple" WORD_LETTER " %2, %1, %0" : "=k"(lanes) : "v"(a), "v"(b));
  return lanes;
#elif SNUG_LANES == 8 && WORD_BITS == 64
  return 15U ^ (unsigned)__builtin_ia32_movmskpd256((snug_half_vf64)(a > b));
#elif WORD_BITS == 64
  return (a[0] <= b[0]) + 2U * (a[1] <= b[1]);
#else
  return snug_true_lanes(a > b) ^ ((1U << LANES) - 1);
#endif
}

SNUG_INLINE int count_lanes(unsigned lanes) {
  return LANES > 4 ? __builtin_popcount(lanes) : (int)(0x4332322132212110U >> 4 * lanes & 15);
}

#if SNUG_LANES == 16

// The chosen lanes of `words`, and then what `rest` has in the lanes that are left.
SNUG_INLINE Words compress_words(Words words, uint16_t chosen, Words rest) {
  __asm__("vpcompress" WORD_LETTER " %1, %0%{%2%}" : "+v"(rest) : "v"(words), "Yk"(chosen));
  return rest;
}

// The chosen lanes in their order, and then the others in any.
SNUG_INLINE Words chosen_first(Words words, unsigned chosen) {
  uint16_t rest;
  __asm__("knotw %1, %0" : "=k"(rest) : "k"((uint16_t)chosen));
  Words others = compress_words(words, rest, words);
  return compress_words(words, (uint16_t)chosen, flip_lanes(others, LANES - 1));
}

#elif SNUG_LANES == 8

// For each choice of lanes, the lane that goes to each place, in 4 bits.
#define BELOW(lanes, lane) __builtin_popcount((lanes) & ((1 << (lane)) - 1))
#define DESTINATION(lanes, lane)                                                                   \
  ((lanes) >> (lane)&1 ? BELOW(lanes, lane) : LANES - 1 - BELOW(~(lanes), lane))
#define SOURCE(lanes, part)                                                                        \
  (part##U << 4 * (DESTINATION(lanes, (part) / PARTS) * PARTS + (part) % PARTS))
#define SOURCES(lanes, unused)                                                                     \
  (SOURCE(lanes, 1) | SOURCE(lanes, 2) | SOURCE(lanes, 3) | SOURCE(lanes, 4) | SOURCE(lanes, 5) |  \
   SOURCE(lanes, 6) | SOURCE(lanes, 7))
#define SOURCES_16(first)                                                                          \
  SNUG_EIGHT_LANES(SOURCES, 0, first), SNUG_EIGHT_LANES(SOURCES, 0, (first) + 8)
#define SOURCES_64(first)                                                                          \
  SOURCES_16(first), SOURCES_16((first) + 16), SOURCES_16((first) + 32), SOURCES_16((first) + 48)

SNUG_INLINE Words chosen_first(Words words, unsigned chosen) {
#if WORD_BITS == 32
  static const uint32_t sources[] = {SOURCES_64(0), SOURCES_64(64), SOURCES_64(128),
                                     SOURCES_64(192)};
#else
  static const uint32_t sources[] = {SOURCES_16(0)};
#endif
  snug_vu32 picks = snug_splat_vu32(sources[chosen]) >> (snug_vu32)(4 * snug_iota_vi32(0));
  return (Words)__builtin_ia32_permvarsi256((snug_vi32)words, (snug_vi32)picks);
}

#endif

#if SNUG_LANES > 4

// Writes the chosen lanes from `front` on, in their order. It may spoil a whole vector there.
SNUG_INLINE void store_chosen(Words words, unsigned chosen, Word *front) {
  store_words(front, chosen_first(words, chosen));
}

// The same, and the others up to `back`.
SNUG_INLINE void store_apart(Words words, unsigned chosen, Word *front, Word *back) {
  words = chosen_first(words, chosen);
  store_words(front, words);
  store_words(back - LANES, words);
}

#else

SNUG_INLINE void store_chosen(Words words, unsigned chosen, Word *front) {
  SNUG_UNROLLED
  for (int lane = 0; lane < LANES; lane++) {
    *front = words[lane];
    front += chosen >> lane & 1;
  }
}

SNUG_INLINE void store_apart(Words words, unsigned chosen, Word *front, Word *back) {
  SNUG_UNROLLED
  for (int lane = 0; lane < LANES; lane++) {
    *front = back[-1] = words[lane];
    front += chosen >> lane & 1;
    back -= ~chosen >> lane & 1;
  }
}

#endif

#endif
