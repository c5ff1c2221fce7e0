// Elements as words, in the order of key.h: the better element has the lower word. A narrow element
// lies in a word's highest bits, so that one formula serves all sizes.
#ifndef SNUG_CORE_KERNELS_SORT_KEYS_H
#define SNUG_CORE_KERNELS_SORT_KEYS_H

#include "runtime/core/kernels/sort/words.h"
#include "runtime/core/key.h"
#include "runtime/core/topk.h"

typedef struct Keying {
  int64_t bytes; // Of an element.
  bool is_float;
  Word smallest; // A float of a lower magnitude counts as 0,
  Word infinity; // and one above this is NaN.
  Word flips;    // The bits to invert at the end.
} Keying;

static Keying keying_of(const SnugTopK *problem) {
  SnugElement element = problem->element;
  Keying keying = {snug_element_bytes(element), snug_element_is_float(element),
                   .flips = problem->largest ? -1 : 0};
  if (!keying.is_float) {
    keying.flips ^= snug_element_is_signed(element) ? 0 : WORD_MIN;
    return keying;
  }
  int exponent_bits = element == SNUG_F64 ? 11 : element == SNUG_F16 ? 5 : 8;
  Word normal = (Word)1 << (WORD_BITS - 1 - exponent_bits);
  volatile float subnormal = 0x1p-140F;
  keying.smallest = element != SNUG_F16 && subnormal == 0 ? normal : 1;
  keying.infinity = WORD_MAX - normal + 1;
  return keying;
}

SNUG_INLINE Words keys_of_bits(Keying keying, Words bits) {
  if (keying.is_float) {
    Words magnitude = bits & WORD_MAX;
    Words sign = bits >> (WORD_BITS - 1);
    bits = where_words(magnitude > keying.infinity, splat_word(WORD_MAX),
                       ((magnitude ^ sign) - sign) & (magnitude >= keying.smallest));
  }
  return bits ^ keying.flips;
}

// All zeros share a key, as do all NaNs. Any other element comes back as it was.
SNUG_INLINE Words bits_of_keys(Keying keying, Words keys) {
  keys ^= keying.flips;
  Words sign = keys >> (WORD_BITS - 1);
  return keying.is_float ? ((keys ^ sign) - sign) | (sign & WORD_MIN) : keys;
}

#define ELEMENT_VECTOR(bits)                                                                       \
  typedef uint##bits##_t Elements##bits                                                            \
      __attribute__((vector_size(LANES * (bits) / 8), aligned(1), may_alias));
ELEMENT_VECTOR(8)
ELEMENT_VECTOR(16)
ELEMENT_VECTOR(32)

// The vector units change the size of lanes by a factor of 2 at a time.
#define RESIZED(vector, Type) __builtin_convertvector(vector, Type)

// Runs the statement with `bytes` as the constant `size`.
#define WITH_ELEMENT_SIZE(bytes, statement)                                                        \
  if ((bytes) == 1) {                                                                              \
    const int64_t size = 1;                                                                        \
    statement;                                                                                     \
  } else if ((bytes) == 2) {                                                                       \
    const int64_t size = 2;                                                                        \
    statement;                                                                                     \
  } else if ((bytes) == 4 || WORD_BITS == 32) {                                                    \
    const int64_t size = 4;                                                                        \
    statement;                                                                                     \
  } else {                                                                                         \
    const int64_t size = sizeof(Word);                                                             \
    statement;                                                                                     \
  }

// One element of a constant size, in a word's highest bits.
SNUG_INLINE Word element_bits(int64_t size, const char *element) {
  UnsignedWord bits = 0;
  __builtin_memcpy(&bits, element, (uint64_t)size);
  return (Word)(bits << (WORD_BITS - 8 * size));
}

static __attribute__((noinline, unused)) void load_few(int64_t bytes, const char *from,
                                                       int64_t count, Word *bits) {
  WITH_ELEMENT_SIZE(
      bytes, for (int lane = 0; lane < LANES; lane++) {
        bits[lane] = element_bits(size, from + (lane < count ? lane : 0) * size);
      })
}

// The lanes beyond `count` repeat the first.
SNUG_INLINE Words load_bits(int64_t bytes, const char *from, int64_t count) {
  if (count < LANES) {
    Word bits[LANES];
    load_few(bytes, from, count, bits);
    return load_words(bits);
  }
  if (bytes == sizeof(Word)) {
    return load_words((const Word *)from);
  }
  Elements32 wide = bytes == 4 ? *(const Elements32 *)from
                               : RESIZED(bytes == 2 ? *(const Elements16 *)from
                                                    : RESIZED(*(const Elements8 *)from, Elements16),
                                         Elements32);
  return (Words)(RESIZED(wide, UnsignedWords) << (int)(WORD_BITS - 8 * bytes));
}

SNUG_INLINE void store_bits(int64_t bytes, char *to, Words bits, int64_t count) {
  Words narrowed;
  char *whole = count < LANES ? (char *)&narrowed : to;
  if (bytes == sizeof(Word)) {
    store_words((Word *)whole, bits);
  } else if (bytes == 4) {
    *(Elements32 *)whole = RESIZED(bits >> (WORD_BITS - 32), Elements32);
  } else if (bytes == 2) {
    *(Elements16 *)whole = RESIZED(RESIZED(bits >> (WORD_BITS - 16), Elements32), Elements16);
  } else {
    Elements16 halves = RESIZED(RESIZED(bits >> (WORD_BITS - 8), Elements32), Elements16);
    *(Elements8 *)whole = RESIZED(halves, Elements8);
  }
  if (count < LANES) {
    __builtin_memcpy(to, whole, (uint64_t)(count * bytes));
  }
}

#endif
