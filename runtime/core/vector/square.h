// Transposes a square of f32 elements, or sums its rows, with whole loads and shuffles.
#ifndef SNUG_CORE_VECTOR_SQUARE_H
#define SNUG_CORE_VECTOR_SQUARE_H

#include "runtime/core/vector/memory.h"

// In each aligned square of twice the distance, the two quarters off the diagonal change places.
#define SNUG_LANE_UPPER(lane, distance)                                                            \
  ((lane) & (distance) ? SNUG_LANES + (lane) - (distance) : (lane))
#define SNUG_LANE_LOWER(lane, distance)                                                            \
  ((lane) & (distance) ? SNUG_LANES + (lane) : (lane) + (distance))
#define SNUG_SWAP_QUARTERS(rows, distance)                                                         \
  SNUG_UNROLLED for (int i = 0; (distance) < SNUG_LANES && i < SNUG_LANES / 2; i++) {              \
    snug_vf32 *pair = &(rows)[i + i / (distance) * (distance)];                                    \
    snug_vf32 upper = pair[0];                                                                     \
    pair[0] = SNUG_SHUFFLE(upper, pair[distance], SNUG_LANE_UPPER, (distance) % SNUG_LANES);       \
    pair[distance] =                                                                               \
        SNUG_SHUFFLE(upper, pair[distance], SNUG_LANE_LOWER, (distance) % SNUG_LANES);             \
  }

SNUG_INLINE void snug_transpose_square(snug_vf32 *rows) {
  SNUG_SWAP_QUARTERS(rows, 8)
  SNUG_SWAP_QUARTERS(rows, 4)
  SNUG_SWAP_QUARTERS(rows, 2)
  SNUG_SWAP_QUARTERS(rows, 1)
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

// Lane i of square[j] becomes from[i * stride + j], for i below `lanes` and j below `count`. No
// other element is read.
static __attribute__((noinline, unused)) void
snug_load_square(snug_vf32 *square, const float *from, int64_t stride, int lanes, int64_t count) {
  snug_vf32 rows[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    rows[i] = snug_load_vf32(from, (int)count);
    from += i + 1 < lanes ? stride : 0;
  }
  snug_transpose_square(rows);
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    square[i] = rows[i];
  }
}

#endif
