// Transposes a square of elements, or sums its rows, with whole loads and shuffles.
#ifndef SNUG_CORE_VECTOR_SQUARE_H
#define SNUG_CORE_VECTOR_SQUARE_H

#include "runtime/core/vector/memory.h"

SNUG_INLINE int snug_pairs_to_swap(int words, int distance) {
  return words <= distance && distance < SNUG_LANES ? SNUG_LANES / 2 / words : 0;
}

// In each aligned square of twice the distance, the two quarters off the diagonal change places.
#define SNUG_LANE_UPPER(lane, distance)                                                            \
  ((lane) & (distance) ? SNUG_LANES + (lane) - (distance) : (lane))
#define SNUG_LANE_LOWER(lane, distance)                                                            \
  ((lane) & (distance) ? SNUG_LANES + (lane) : (lane) + (distance))
#define SNUG_SWAP_QUARTERS(rows, words, distance)                                                  \
  SNUG_UNROLLED for (int i = 0; i < snug_pairs_to_swap(words, distance); i++) {                    \
    const int apart = (distance) / (words);                                                        \
    snug_vf32 *pair = &(rows)[i + i / apart * apart];                                              \
    snug_vf32 upper = pair[0];                                                                     \
    pair[0] = SNUG_SHUFFLE(upper, pair[apart], SNUG_LANE_UPPER, (distance) % SNUG_LANES);          \
    pair[apart] = SNUG_SHUFFLE(upper, pair[apart], SNUG_LANE_LOWER, (distance) % SNUG_LANES);      \
  }

// For elements of one word of 32 bits, or of two, which have half as many rows.
SNUG_INLINE void snug_transpose_words(snug_vf32 *rows, int words){
    SNUG_SWAP_QUARTERS(rows, words, 8) SNUG_SWAP_QUARTERS(rows, words, 4)
        SNUG_SWAP_QUARTERS(rows, words, 2) SNUG_SWAP_QUARTERS(rows, words, 1)}

SNUG_INLINE void snug_transpose_square(snug_vf32 *rows) {
  snug_transpose_words(rows, 1);
}

// Each two vectors of partial sums become one, by adding neighbours: lanes within each quartet,
// which is the cheaper shuffle, or whole quartets.
#define SNUG_LANE_NEIGHBOUR(lane, odd)                                                             \
  ((lane) / 2 % 2 * SNUG_LANES + (lane) / 4 * 4 + (lane) % 2 * 2 + (odd))
#define SNUG_QUARTET_NEIGHBOUR(lane, odd) ((lane) / 4 * 8 + (odd)*4 + (lane) % 4)
#define SNUG_ADD_NEIGHBOURS(rows, count, NEIGHBOUR)                                                \
  SNUG_UNROLLED for (int64_t i = 0; i < (count); i++) {                                            \
    const snug_vf32 *pair = &(rows)[2 * i];                                                        \
    (rows)[i] = SNUG_SHUFFLE(pair[0], pair[1], NEIGHBOUR, 0) +                                     \
                SNUG_SHUFFLE(pair[0], pair[1], NEIGHBOUR, 1);                                      \
  }

// Lane i is the sum of rows[i], in an order that is the same for all. The rows are overwritten.
SNUG_INLINE snug_vf32 snug_sum_square(snug_vf32 *rows) {
  SNUG_ADD_NEIGHBOURS(rows, SNUG_LANES / 2, SNUG_LANE_NEIGHBOUR)
  SNUG_ADD_NEIGHBOURS(rows, SNUG_LANES / 4, SNUG_LANE_NEIGHBOUR)
  SNUG_ADD_NEIGHBOURS(rows, SNUG_LANES / 8, SNUG_QUARTET_NEIGHBOUR)
  SNUG_ADD_NEIGHBOURS(rows, SNUG_LANES / 16, SNUG_QUARTET_NEIGHBOUR)
  return rows[0];
}

// Rows of at most a vector of elements each.
typedef struct SnugTile {
  char *first;
  int64_t stride; // In elements.
  int rows;
  int columns;
} SnugTile;

// Narrow elements are transposed as words too.
SNUG_INLINE snug_vf32 snug_load_as_words(const void *from, int count, int bytes) {
  if (bytes < 4) {
    return (snug_vf32)(bytes == 1 ? snug_cast_vu8_vi32(snug_load_vu8(from, count))
                                  : snug_cast_vu16_vi32(snug_load_vu16(from, count)));
  }
  return snug_load_vf32(from, count * (bytes / 4));
}

SNUG_INLINE void snug_store_from_words(void *to, snug_vf32 words, int count, int bytes) {
  if (bytes == 1) {
    snug_store_vu8(to, snug_cast_vi32_vu8((snug_vi32)words), count);
  } else if (bytes == 2) {
    snug_store_vu16(to, snug_cast_vi32_vu16((snug_vi32)words), count);
  } else {
    snug_store_vf32(to, words, count * (bytes / 4));
  }
}

// The part of `to` that starts at this row and column, and whose rows fill a register each. Where
// `from` has too few rows, its last is repeated.
SNUG_INLINE void snug_transpose_part(SnugTile to, SnugTile from, int row, int column, int bytes) {
  const int side = bytes == 8 ? SNUG_LANES / 2 : SNUG_LANES;
  const int loaded = from.columns - row < side ? from.columns - row : side;
  const int stored = to.columns - column < side ? to.columns - column : side;
  const char *source = from.first + ((column < from.rows ? column : 0) * from.stride + row) * bytes;
  snug_vf32 rows[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < side; i++) {
    rows[i] = snug_load_as_words(source, loaded, bytes);
    source += column + i + 1 < from.rows ? from.stride * bytes : 0;
  }
  snug_transpose_words(rows, SNUG_LANES / side);
  SNUG_UNROLLED for (int i = 0; i < side; i++) {
    if (row + i < to.rows) {
      snug_store_from_words(to.first + ((row + i) * to.stride + column) * bytes, rows[i], stored,
                            bytes);
    }
  }
}

SNUG_INLINE void snug_transpose_tile(SnugTile to, SnugTile from, int bytes) {
  const int parts = bytes == 8 ? 2 : 1;
  for (int part = 0; part < parts * parts; part++) {
    const int row = part % 2 * SNUG_LANES / 2;
    const int column = part / 2 * SNUG_LANES / 2;
    if (part == 0 || (row < from.columns && column < to.columns)) {
      snug_transpose_part(to, from, row, column, bytes);
    }
  }
}

// Lane i of square[j] is the element at i * stride + j, for i below `lanes` and j below `count`. No
// other element is touched.
#define SNUG_SQUARE(Element, name) _Alignas(64) Element name[SNUG_LANES][SNUG_LANES]
#define SNUG_SQUARES(bytes)                                                                        \
  static __attribute__((noinline, unused)) void snug_load_square_##bytes(                          \
      void *square, const void *from, int64_t stride, int lanes, int64_t count) {                  \
    snug_transpose_tile((SnugTile){square, SNUG_LANES, SNUG_LANES, SNUG_LANES},                    \
                        (SnugTile){(char *)from, stride, lanes, (int)count}, bytes);               \
  }                                                                                                \
  static __attribute__((noinline, unused)) void snug_store_square_##bytes(                         \
      void *to, const void *square, int64_t stride, int lanes, int count) {                        \
    snug_transpose_tile((SnugTile){to, stride, lanes, count},                                      \
                        (SnugTile){(char *)square, SNUG_LANES, count, SNUG_LANES}, bytes);         \
  }
SNUG_SQUARES(1)
SNUG_SQUARES(2)
SNUG_SQUARES(4)
SNUG_SQUARES(8)

#endif
