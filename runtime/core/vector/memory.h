// Loads and stores at any address. They touch only the first `lanes` elements, from 1 to
// SNUG_LANES, and the other lanes load as 0.
#ifndef SNUG_CORE_VECTOR_MEMORY_H
#define SNUG_CORE_VECTOR_MEMORY_H

#include "runtime/core/vector/cast.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SNUG_CHECKED_MEMORY
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#define SNUG_CHECKED_MEMORY
#endif

// Parts of vectors, for each size of element. The address sanitizer cannot see through a mask, so
// it gets the portable form.

#define SNUG_PART_BY_COPY(T)                                                                       \
  SNUG_INLINE snug_v##T snug_load_part_v##T(const void *from, int lanes) {                         \
    snug_v##T vector = {0};                                                                        \
    __builtin_memcpy(&vector, from, (uint64_t)lanes * sizeof(snug_##T));                           \
    return vector;                                                                                 \
  }                                                                                                \
  SNUG_INLINE void snug_store_part_v##T(void *to, snug_v##T vector, int lanes) {                   \
    __builtin_memcpy(to, &vector, (uint64_t)lanes * sizeof(snug_##T));                             \
  }

#if SNUG_LANES == 4

// A call of memcpy would make its caller give up every vector register, and NEON moves single
// lanes.
#define SNUG_PART_BY_LANE(T)                                                                       \
  typedef snug_##T snug_loose_##T __attribute__((aligned(1), may_alias));                          \
  SNUG_INLINE snug_v##T snug_load_part_v##T(const void *from, int lanes) {                         \
    const snug_loose_##T *at = from;                                                               \
    return (snug_v##T){at[0], lanes > 1 ? at[1] : 0, lanes > 2 ? at[2] : 0,                        \
                       lanes > 3 ? at[3] : 0};                                                     \
  }                                                                                                \
  SNUG_INLINE void snug_store_part_v##T(void *to, snug_v##T vector, int lanes) {                   \
    snug_loose_##T *at = to;                                                                       \
    at[0] = vector[0];                                                                             \
    if (lanes > 1) {                                                                               \
      at[1] = vector[1];                                                                           \
    }                                                                                              \
    if (lanes > 2) {                                                                               \
      at[2] = vector[2];                                                                           \
    }                                                                                              \
    if (lanes > 3) {                                                                               \
      at[3] = vector[3];                                                                           \
    }                                                                                              \
  }

#else

#define SNUG_PART_BY_LANE SNUG_PART_BY_COPY

#endif

#if SNUG_LANES == 16 && !defined(SNUG_CHECKED_MEMORY)

// A mask costs less than a branch.
#define SNUG_IS_WHOLE(lanes) (__builtin_constant_p(lanes) && (lanes) == SNUG_LANES)

// But a load waits for a masked store whose whole vector it overlaps, as the next of a few short
// rows does. So a part that is known to be one 64-bit word moves as that.
#define SNUG_IS_WORD(T, lanes) (__builtin_constant_p(lanes) && (lanes) * sizeof(snug_##T) == 8)
typedef uint64_t snug_loose_word __attribute__((aligned(1), may_alias));

#define SNUG_PART_BY_MASK(T, Element, form)                                                        \
  typedef Element snug_raw_v##T __attribute__((vector_size(sizeof(snug_v##T))));                   \
  typedef uint64_t snug_words_v##T __attribute__((vector_size(sizeof(snug_v##T))));                \
  SNUG_INLINE snug_v##T snug_load_part_v##T(const void *from, int lanes) {                         \
    if (SNUG_IS_WORD(T, lanes)) {                                                                  \
      return (snug_v##T)(snug_words_v##T){*(const snug_loose_word *)from};                         \
    }                                                                                              \
    return (snug_v##T)__builtin_ia32_loaddqu##form##_mask(from, (snug_raw_v##T){0},                \
                                                          (uint16_t)((1U << lanes) - 1));          \
  }                                                                                                \
  SNUG_INLINE void snug_store_part_v##T(void *to, snug_v##T vector, int lanes) {                   \
    if (SNUG_IS_WORD(T, lanes)) {                                                                  \
      *(snug_loose_word *)to = ((snug_words_v##T)vector)[0];                                       \
      return;                                                                                      \
    }                                                                                              \
    __builtin_ia32_storedqu##form##_mask(to, (snug_raw_v##T)vector,                                \
                                         (uint16_t)((1U << lanes) - 1));                           \
  }
SNUG_PART_BY_MASK(u8, char, qi128)
SNUG_PART_BY_MASK(u16, short, hi256)
SNUG_PART_BY_MASK(u32, int, si512)

#else

#define SNUG_IS_WHOLE(lanes) __builtin_expect((lanes) == SNUG_LANES, 1)

SNUG_PART_BY_LANE(u8)
SNUG_PART_BY_LANE(u16)

#if SNUG_LANES == 8 && !defined(SNUG_CHECKED_MEMORY)
SNUG_INLINE snug_vu32 snug_load_part_vu32(const void *from, int lanes) {
  return (snug_vu32)__builtin_ia32_maskloadd256(from, snug_first_lanes(lanes));
}

SNUG_INLINE void snug_store_part_vu32(void *to, snug_vu32 vector, int lanes) {
  __builtin_ia32_maskstored256(to, snug_first_lanes(lanes), (snug_vi32)vector);
}
#else
SNUG_PART_BY_LANE(u32)
#endif

#endif

#if SNUG_LANES > 4 && !defined(SNUG_CHECKED_MEMORY)

// GCC would take a vector that fills two registers through the stack, where two branches meet.
#define SNUG_SKIPS_MASK(T, lanes)                                                                  \
  ((sizeof(snug_##T) < 8 || __builtin_constant_p(lanes)) && SNUG_IS_WHOLE(lanes))

// So the upper half is skipped only where that takes no branch, and otherwise has an empty mask.
#define SNUG_NEEDS_UPPER_HALF(lanes) (!__builtin_constant_p(lanes) || (lanes) > SNUG_LANES / 2)

SNUG_INLINE snug_vu64 snug_load_part_vu64(const void *from, int lanes) {
  const int half = SNUG_LANES / 2;
  const int low = lanes < half ? lanes : half;
  snug_pair_vu64 pair = {(snug_half_vu64)snug_load_part_vu32(from, 2 * low), {0}};
  if (SNUG_NEEDS_UPPER_HALF(lanes)) {
    pair.high =
        (snug_half_vu64)snug_load_part_vu32((const uint64_t *)from + low, 2 * (lanes - low));
  }
  return snug_join_vu64(pair);
}

SNUG_INLINE void snug_store_part_vu64(void *to, snug_vu64 vector, int lanes) {
  const int half = SNUG_LANES / 2;
  snug_pair_vu64 pair = snug_split_vu64(vector);
  const int low = lanes < half ? lanes : half;
  snug_store_part_vu32(to, (snug_vu32)pair.low, 2 * low);
  if (SNUG_NEEDS_UPPER_HALF(lanes)) {
    snug_store_part_vu32((uint64_t *)to + low, (snug_vu32)pair.high, 2 * (lanes - low));
  }
}

#else

#define SNUG_SKIPS_MASK(T, lanes) SNUG_IS_WHOLE(lanes)
SNUG_PART_BY_COPY(u64) // GCC 12 can crash on single lanes of a vector that fills two registers.

#endif

// Whole vectors. GCC stores one that fills two registers by way of the stack, unless it is given
// the halves.

#define SNUG_WHOLE(T)                                                                              \
  typedef snug_v##T snug_unaligned_v##T __attribute__((aligned(1), may_alias));                    \
  SNUG_INLINE snug_v##T snug_load_whole_v##T(const void *from) {                                   \
    return *(const snug_unaligned_v##T *)from;                                                     \
  }                                                                                                \
  SNUG_INLINE void snug_store_whole_v##T(void *to, snug_v##T vector) {                             \
    *(snug_unaligned_v##T *)to = vector;                                                           \
  }
SNUG_WHOLE(u8)
SNUG_WHOLE(u16)
SNUG_WHOLE(u32)

SNUG_INLINE snug_vu64 snug_load_whole_vu64(const void *from) {
  typedef snug_vu64 Unaligned __attribute__((aligned(1), may_alias));
  return *(const Unaligned *)from;
}

SNUG_INLINE void snug_store_whole_vu64(void *to, snug_vu64 vector) {
  snug_halves_vu64 both = {vector};
  snug_store_whole_vu32(to, (snug_vu32)both.half[0]);
  snug_store_whole_vu32((uint32_t *)to + SNUG_LANES, (snug_vu32)both.half[1]);
}

// Each number type, with the unsigned type of the same size.
// clang-format off
#define SNUG_EACH_WITH_BITS(X)                                                                     \
  X(f32, u32) X(f64, u64) X(f16, u16) X(bf16, u16) X(i8, u8) X(i16, u16) X(i32, u32) X(i64, u64)   \
  X(u8, u8) X(u16, u16) X(u32, u32) X(u64, u64)
// clang-format on

#define SNUG_MEMORY(T, BITS)                                                                       \
  SNUG_INLINE snug_v##T snug_load_v##T(const snug_##T *from, int lanes) {                          \
    if (SNUG_SKIPS_MASK(T, lanes)) {                                                               \
      return (snug_v##T)snug_load_whole_v##BITS(from);                                             \
    }                                                                                              \
    return (snug_v##T)snug_load_part_v##BITS(from, lanes);                                         \
  }                                                                                                \
  SNUG_INLINE void snug_store_v##T(snug_##T *to, snug_v##T vector, int lanes) {                    \
    if (SNUG_IS_WHOLE(lanes)) {                                                                    \
      snug_store_whole_v##BITS(to, (snug_v##BITS)vector);                                          \
    } else {                                                                                       \
      snug_store_part_v##BITS(to, (snug_v##BITS)vector, lanes);                                    \
    }                                                                                              \
  }
SNUG_EACH_WITH_BITS(SNUG_MEMORY)

SNUG_INLINE snug_vbool snug_load_vbool(const snug_bool *from, int lanes) {
  return snug_cast_vu8_vbool(snug_load_vu8(from, lanes));
}

SNUG_INLINE void snug_store_vbool(snug_bool *to, snug_vbool vector, int lanes) {
  snug_store_vu8(to, snug_cast_vbool_vu8(vector), lanes);
}

// For what does not lie in one piece.
#define SNUG_EACH_LANE(lanes) for (int lane = 0; lane < (lanes); lane++)

// Fetches a line that is about to be written, at any address. For the levels of x86-64 a compiler
// would only fetch it for reading, though every processor with AVX2 accepts this instruction.
SNUG_INLINE void snug_prefetch_to_write(const void *address) {
#ifdef __AVX2__
  __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

#endif
