// Loads and stores with a short constant stride, as of the coordinates of points or the channels
// of pixels. They move whole vectors and shuffle them. Given constants, all the arithmetic on the
// places of lanes is done by the C compiler.
//
// Each lane has a record of `count` neighbouring elements, and the records are `stride` apart,
// which may be negative. Nothing before the lowest record or after the highest is touched, and a
// store leaves the elements between them alone.
#ifndef SNUG_CORE_VECTOR_STRIDED_H
#define SNUG_CORE_VECTOR_STRIDED_H

#include "runtime/core/vector/memory.h"

enum { SNUG_LONGEST_RECORD = 8 };

// A 64-bit element is moved as two words of 32 bits, so that each piece fits a register.
typedef struct SnugRecords {
  int stride;
  int count;
  int lanes;
  int words; // Of an element.
} SnugRecords;

SNUG_INLINE int snug_records_pitch(SnugRecords records) {
  return records.stride < 0 ? -records.stride : records.stride;
}

// In words, from the first record to the lowest, and from there to the end of the highest.
SNUG_INLINE int snug_records_start(SnugRecords records) {
  return records.stride < 0 ? records.stride * (records.lanes - 1) * records.words : 0;
}

SNUG_INLINE int snug_records_span(SnugRecords records) {
  return (snug_records_pitch(records) * (records.lanes - 1) + records.count) * records.words;
}

// Lane i of the result is lane places[i] of `a` and `b` laid end to end.
#ifdef __clang__
#define SNUG_PERMUTE(T)                                                                            \
  SNUG_INLINE snug_v##T snug_permute_v##T(snug_v##T a, snug_v##T b, snug_v##T places) {            \
    snug_v##T result = {0};                                                                        \
    SNUG_UNROLLED SNUG_EACH_LANE(SNUG_LANES) {                                                     \
      result[lane] = (places[lane] & SNUG_LANES ? b : a)[places[lane] % SNUG_LANES];               \
    }                                                                                              \
    return result;                                                                                 \
  }
#else
#define SNUG_PERMUTE(T)                                                                            \
  SNUG_INLINE snug_v##T snug_permute_v##T(snug_v##T a, snug_v##T b, snug_v##T places) {            \
    return __builtin_shuffle(a, b, places);                                                        \
  }
#endif

// Stores the lanes in which `chosen` is not 0.
#if SNUG_LANES == 16 && !defined(SNUG_CHECKED_MEMORY)
#define SNUG_STORES_BY_MASK 1
#define SNUG_STORE_CHOSEN(T, form)                                                                 \
  SNUG_INLINE void snug_store_chosen_v##T(void *to, snug_v##T vector, snug_v##T chosen) {          \
    __builtin_ia32_storedqu##form##_mask(                                                          \
        to, (snug_raw_v##T)vector, (uint16_t)snug_true_lanes(snug_cast_v##T##_vbool(chosen)));     \
  }
#else
#define SNUG_STORES_BY_MASK 0
#define SNUG_STORE_CHOSEN(T, form)                                                                 \
  SNUG_INLINE void snug_store_chosen_v##T(void *to, snug_v##T vector, snug_v##T chosen) {          \
    (void)to, (void)vector, (void)chosen;                                                          \
  }
#endif

// clang-format off
#define SNUG_RECORDS(T, form)                                                                      \
  SNUG_PERMUTE(T)                                                                                  \
  SNUG_STORE_CHOSEN(T, form)                                                                       \
                                                                                                   \
  /* The number of each lane's record, counted from the lowest. It is its own inverse. */          \
  SNUG_INLINE snug_v##T snug_records_order_v##T(SnugRecords records, snug_v##T numbers) {          \
    return records.stride < 0 ? (snug_##T)(records.lanes - 1) - numbers : numbers;                 \
  }                                                                                                \
                                                                                                   \
  /* The last piece of a whole vector's records overlaps the one before, rather than being short. */ \
  SNUG_INLINE snug_v##T snug_load_field_v##T(const void *from, SnugRecords records, int field) {   \
    const snug_v##T iota = {SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)};                                    \
    const snug_##T words = (snug_##T)records.words;                                                \
    const snug_##T *lowest = (const snug_##T *)from + snug_records_start(records);                 \
    const int span = snug_records_span(records);                                                   \
    const bool overlaps = __builtin_constant_p(span) && span >= SNUG_LANES;                        \
    snug_v##T places = snug_records_order_v##T(records, iota / words);                             \
    places = (places * (snug_##T)snug_records_pitch(records) + (snug_##T)field) * words + iota % words; \
    snug_v##T result = snug_load_v##T(lowest, span < SNUG_LANES ? span : SNUG_LANES);              \
    if (snug_records_pitch(records) == 1) {                                                        \
      return snug_permute_v##T(result, result, places);                                            \
    }                                                                                              \
    SNUG_UNROLLED for (int i = 1; i < snug_records_pitch(records); i++) {                          \
      int left = span - i * SNUG_LANES;                                                            \
      const int start = overlaps && left < SNUG_LANES ? span - SNUG_LANES : i * SNUG_LANES;        \
      left = overlaps || left > SNUG_LANES ? SNUG_LANES : left;                                    \
      const snug_v##T piece = left > 0 ? snug_load_v##T(lowest + start, left) : result;            \
      const snug_v##T is_new = (snug_v##T)(places >= (snug_##T)(i * SNUG_LANES));                  \
      result = snug_permute_v##T(result, piece,                                                    \
                                 (is_new & (places + (snug_##T)(SNUG_LANES - start))) |            \
                                     (~is_new & (i == 1 ? places : iota)));                        \
    }                                                                                              \
    return result;                                                                                 \
  }                                                                                                \
                                                                                                   \
  /* The vector of words that starts so far after the lowest record. */                            \
  SNUG_INLINE snug_v##T snug_records_piece_v##T(SnugRecords records, const snug_v##T *fields,      \
                                                int start, snug_v##T *field) {                     \
    const snug_v##T iota = {SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)};                                    \
    const snug_##T words = (snug_##T)records.words;                                                \
    const snug_##T pitch = (snug_##T)snug_records_pitch(records);                                  \
    const snug_v##T element = (iota + (snug_##T)start) / words;                                    \
    const snug_v##T lanes = snug_records_order_v##T(records, element / pitch) * words + iota % words; \
    *field = element % pitch;                                                                      \
    snug_v##T piece = records.count == 1 ? snug_permute_v##T(*fields, *fields, lanes) : *fields;   \
    SNUG_UNROLLED for (int i = 1; i < records.count; i++) {                                        \
      const snug_v##T is_new = (snug_v##T)(*field == (snug_##T)i);                                 \
      piece = snug_permute_v##T(piece, fields[i],                                                  \
                                (is_new & (lanes + SNUG_LANES)) | (~is_new & (i == 1 ? lanes : iota))); \
    }                                                                                              \
    return piece;                                                                                  \
  }                                                                                                \
                                                                                                   \
  SNUG_INLINE void snug_store_fields_v##T(void *to, SnugRecords records, const snug_v##T *fields) { \
    const snug_v##T iota = {SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)};                                    \
    const int pitch = snug_records_pitch(records);                                                 \
    if (records.count < pitch && !SNUG_STORES_BY_MASK) {                                           \
      SNUG_UNROLLED for (int i = 0; i < records.count; i++) {                                      \
        SNUG_EACH_LANE(records.lanes * records.words) {                                            \
          const int place = (lane / records.words * records.stride + i) * records.words;           \
          const snug_##T word = fields[i][lane];                                                   \
          __builtin_memcpy((snug_##T *)to + place + lane % records.words, &word, sizeof word);     \
        }                                                                                          \
      }                                                                                            \
      return;                                                                                      \
    }                                                                                              \
    snug_##T *lowest = (snug_##T *)to + snug_records_start(records);                               \
    SNUG_UNROLLED for (int i = 0; i < pitch; i++) {                                                \
      const int start = i * SNUG_LANES;                                                            \
      const int left = snug_records_span(records) - start;                                         \
      snug_v##T field;                                                                             \
      const snug_v##T piece = snug_records_piece_v##T(records, fields, start, &field);             \
      if (left > 0 && records.count == pitch) {                                                    \
        snug_store_v##T(lowest + start, piece, left < SNUG_LANES ? left : SNUG_LANES);             \
      } else if (left > 0) {                                                                       \
        snug_store_chosen_v##T(lowest + start, piece,                                              \
                               (snug_v##T)((field < (snug_##T)records.count) & (iota < (snug_##T)left))); \
      }                                                                                            \
    }                                                                                              \
  }
// clang-format on
SNUG_RECORDS(u8, qi128)
SNUG_RECORDS(u16, hi256)
SNUG_RECORDS(u32, si512)

// The records of one half of a vector of 64-bit elements. There may be none.
SNUG_INLINE SnugRecords snug_records_half(SnugRecords records, int half) {
  const int left = records.lanes - half * SNUG_LANES / 2;
  return (SnugRecords){records.stride, records.count, left < SNUG_LANES / 2 ? left : SNUG_LANES / 2,
                       2};
}

SNUG_INLINE snug_vu64 snug_load_field_vu64(const void *from, SnugRecords records, int field) {
  snug_halves_vu64 both = {.half = {{0}, {0}}};
  both.half[0] = (snug_half_vu64)snug_load_field_vu32(from, snug_records_half(records, 0), field);
  if (records.lanes > SNUG_LANES / 2) {
    from = (const uint64_t *)from + records.stride * SNUG_LANES / 2;
    both.half[1] = (snug_half_vu64)snug_load_field_vu32(from, snug_records_half(records, 1), field);
  }
  return both.whole;
}

SNUG_INLINE void snug_store_fields_vu64(void *to, SnugRecords records, const snug_vu64 *fields) {
  SNUG_UNROLLED for (int half = 0; half < 2; half++) {
    snug_vu32 words[SNUG_LONGEST_RECORD];
    SNUG_UNROLLED for (int i = 0; i < records.count; i++) {
      snug_halves_vu64 both = {fields[i]};
      words[i] = (snug_vu32)both.half[half];
    }
    if (half == 0 || records.lanes > SNUG_LANES / 2) {
      snug_store_fields_vu32((uint64_t *)to + half * records.stride * SNUG_LANES / 2,
                             snug_records_half(records, half), words);
    }
  }
}

// `from` and `to` point at the first lane's record.
#define SNUG_STRIDED_AS(T, BITS, from_bits, to_bits)                                               \
  SNUG_INLINE snug_v##T snug_load_strided_v##T(const snug_##T *from, int stride, int count,        \
                                               int field, int lanes) {                             \
    return from_bits(                                                                              \
        snug_load_field_v##BITS(from, (SnugRecords){stride, count, lanes, 1}, field));             \
  }                                                                                                \
  SNUG_INLINE void snug_store_strided_v##T(snug_##T *to, int stride, int count,                    \
                                           const snug_v##T *fields, int lanes) {                   \
    snug_v##BITS bits[SNUG_LONGEST_RECORD];                                                        \
    SNUG_UNROLLED for (int i = 0; i < count; i++) {                                                \
      bits[i] = to_bits(fields[i]);                                                                \
    }                                                                                              \
    snug_store_fields_v##BITS(to, (SnugRecords){stride, count, lanes, 1}, bits);                   \
  }
#define SNUG_STRIDED(T, BITS) SNUG_STRIDED_AS(T, BITS, (snug_v##T), (snug_v##BITS))
SNUG_EACH_WITH_BITS(SNUG_STRIDED)
SNUG_STRIDED_AS(bool, u8, snug_cast_vu8_vbool, snug_cast_vbool_vu8)

#endif
