// Moves the bytes of whole registers, which are passed as snug_vi32 like those of dot.h.
#ifndef SNUG_CORE_VECTOR_BYTES_H
#define SNUG_CORE_VECTOR_BYTES_H

#include "runtime/core/vector/dot.h"
#include "runtime/core/vector/memory.h"

enum { SNUG_VECTOR_BYTES = 4 * SNUG_LANES };

// `snug_load_bytes` touches only `count` bytes, from 1 to a register's, and the others load as 0.
// `snug_copy_bytes` is a memcpy for short lengths, which costs no call.
#if SNUG_LANES == 16 && !defined(SNUG_CHECKED_MEMORY)

typedef char snug_chars __attribute__((vector_size(SNUG_VECTOR_BYTES)));

SNUG_INLINE snug_vi32 snug_load_bytes(const void *from, int count) {
  if (__builtin_constant_p(count) && count == SNUG_VECTOR_BYTES) {
    return (snug_vi32)snug_load_whole_vu32(from);
  }
  return (snug_vi32)__builtin_ia32_loaddquqi512_mask(from, (snug_chars){0},
                                                     UINT64_MAX >> (SNUG_VECTOR_BYTES - count));
}

SNUG_INLINE void snug_copy_bytes(uint8_t *to, const uint8_t *from, int64_t count) {
  int64_t at = 0;
  for (; count - at > SNUG_VECTOR_BYTES; at += SNUG_VECTOR_BYTES) {
    snug_store_whole_vu32(to + at, snug_load_whole_vu32(from + at));
  }
  __builtin_ia32_storedquqi512_mask((void *)(to + at),
                                    (snug_chars)snug_load_bytes(from + at, (int)(count - at)),
                                    UINT64_MAX >> (SNUG_VECTOR_BYTES - (count - at)));
}

#else

// In pieces of one size, of which the last may overlap the one before.
SNUG_INLINE void snug_copy_pieces(uint8_t *to, const uint8_t *from, int64_t count, int size) {
  for (int64_t at = 0; at + size < count; at += size) {
    __builtin_memcpy(to + at, from + at, size);
  }
  __builtin_memcpy(to + count - size, from + count - size, size);
}

SNUG_INLINE void snug_copy_few_bytes(uint8_t *to, const uint8_t *from, int64_t count) {
  if (count >= 4) {
    snug_copy_pieces(to, from, count, 4);
  } else {
    to[0] = from[0];
    to[count / 2] = from[count / 2];
    to[count - 1] = from[count - 1];
  }
}

SNUG_INLINE void snug_copy_bytes(uint8_t *to, const uint8_t *from, int64_t count) {
  if (count >= 16) {
    snug_copy_pieces(to, from, count, 16);
  } else {
    snug_copy_few_bytes(to, from, count);
  }
}

SNUG_INLINE snug_vi32 snug_load_bytes(const void *from, int count) {
  if (count == SNUG_VECTOR_BYTES) {
    return (snug_vi32)snug_load_whole_vu32(from);
  }
  snug_vi32 vector = {0};
  snug_copy_few_bytes((uint8_t *)&vector, from, count);
  return vector;
}

#endif

// Each takes from `a` and `b` in turn, within the low or the high half of every 16 bytes.
#if SNUG_LANES > 4

SNUG_BINARY_INSTRUCTION(snug_zip_low_bytes, "vpunpcklbw")
SNUG_BINARY_INSTRUCTION(snug_zip_high_bytes, "vpunpckhbw")
SNUG_BINARY_INSTRUCTION(snug_zip_low_shorts, "vpunpcklwd")
SNUG_BINARY_INSTRUCTION(snug_zip_high_shorts, "vpunpckhwd")

#else

#ifdef __clang__
#define SNUG_PICK(Type, a, b, ...) __builtin_shufflevector((Type)(a), (Type)(b), __VA_ARGS__)
#else
#define SNUG_PICK(Type, a, b, ...) __builtin_shuffle((Type)(a), (Type)(b), (Type){__VA_ARGS__})
#endif
#define SNUG_ZIP(name, Type, ...)                                                                  \
  SNUG_INLINE snug_vi32 name(snug_vi32 a, snug_vi32 b) {                                           \
    return (snug_vi32)SNUG_PICK(Type, a, b, __VA_ARGS__);                                          \
  }
#define SNUG_FOUR_PAIRS(i, n)                                                                      \
  i, (i) + (n), (i) + 1, (i) + 1 + (n), (i) + 2, (i) + 2 + (n), (i) + 3, (i) + 3 + (n)

SNUG_ZIP(snug_zip_low_bytes, snug_bytes, SNUG_FOUR_PAIRS(0, 16), SNUG_FOUR_PAIRS(4, 16))
SNUG_ZIP(snug_zip_high_bytes, snug_bytes, SNUG_FOUR_PAIRS(8, 16), SNUG_FOUR_PAIRS(12, 16))
SNUG_ZIP(snug_zip_low_shorts, snug_shorts, SNUG_FOUR_PAIRS(0, 8))
SNUG_ZIP(snug_zip_high_shorts, snug_shorts, SNUG_FOUR_PAIRS(4, 8))

#endif

// Where each lane must come from, for the zips to leave their results in order.
#define SNUG_LANE_BEFORE_ZIPS(lane, parts) ((lane) % 4 * (parts) + (lane) / 4)

// Byte j of lane i, counted through all four vectors, becomes what byte i of vector j was.
SNUG_INLINE void snug_interleave_bytes(snug_vi32 vectors[4]) {
  snug_vi32 rows[4];
  SNUG_UNROLLED for (int i = 0; i < 4; i++) {
    rows[i] = SNUG_SHUFFLE(vectors[i], vectors[i], SNUG_LANE_BEFORE_ZIPS, SNUG_LANES / 4);
  }
  snug_vi32 low[] = {snug_zip_low_bytes(rows[0], rows[1]), snug_zip_low_bytes(rows[2], rows[3])};
  snug_vi32 high[] = {snug_zip_high_bytes(rows[0], rows[1]), snug_zip_high_bytes(rows[2], rows[3])};
  vectors[0] = snug_zip_low_shorts(low[0], low[1]);
  vectors[1] = snug_zip_high_shorts(low[0], low[1]);
  vectors[2] = snug_zip_low_shorts(high[0], high[1]);
  vectors[3] = snug_zip_high_shorts(high[0], high[1]);
}

#define SNUG_LANE_RAISED_PAIR(lane, pair)                                                          \
  (0x01000000 + (4 * ((lane) % 4) + 2 * (pair)) * 0x01010101)

// In each lane the first or the second pair of bytes, as the upper bytes of its two halves. The
// lower bytes hold anything.
SNUG_INLINE snug_vi32 snug_raise_byte_pair(snug_vi32 x, int pair) {
#if SNUG_LANES > 4 || defined(__aarch64__)
  return snug_look_up_bytes(x, (snug_vi32){SNUG_LANE_LIST(SNUG_LANE_RAISED_PAIR, pair)});
#else
  snug_vu32 two = pair ? (snug_vu32)x >> 16 : (snug_vu32)x & 0xFFFF;
  return (snug_vi32)(two << 8 | (two & 0xFF00) << 16);
#endif
}

#endif
