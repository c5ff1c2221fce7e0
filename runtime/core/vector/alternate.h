// Loads and stores of every other element, as of the real parts of complex numbers or of the pairs
// that a rotation turns. A store leaves the elements in between alone.
#ifndef SNUG_CORE_VECTOR_ALTERNATE_H
#define SNUG_CORE_VECTOR_ALTERNATE_H

#include "runtime/core/vector/memory.h"

SNUG_INLINE snug_vf32 snug_load_alternate_vf32(const float *from, int lanes) {
  const int span = 2 * lanes - 1;
  snug_vf32 low = snug_load_vf32(from, span < SNUG_LANES ? span : SNUG_LANES);
  snug_vf32 high =
      span > SNUG_LANES ? snug_load_vf32(from + SNUG_LANES, span - SNUG_LANES) : snug_splat_vf32(0);
  return SNUG_SHUFFLE(low, high, SNUG_LANE_EVERY_OTHER, 0);
}

#if SNUG_LANES == 16 && !defined(SNUG_CHECKED_MEMORY)

#define SNUG_LANE_TWICE(lane, first) ((first) + (lane) / 2)

SNUG_INLINE uint32_t snug_alternate_mask(int lanes) {
  return 0x55555555U >> 2 * (SNUG_LANES - lanes);
}

SNUG_INLINE void snug_store_alternate_vf32(float *to, snug_vf32 vector, int lanes) {
  const uint32_t mask = snug_alternate_mask(lanes);
  snug_vf32 low = SNUG_SHUFFLE(vector, vector, SNUG_LANE_TWICE, 0);
  snug_vf32 high = SNUG_SHUFFLE(vector, vector, SNUG_LANE_TWICE, SNUG_LANES / 2);
  __builtin_ia32_storeups512_mask(to, low, (uint16_t)mask);
  __builtin_ia32_storeups512_mask(to + SNUG_LANES, high, (uint16_t)(mask >> SNUG_LANES));
}

#define SNUG_STORE_ALTERNATE_HALVES(T)                                                             \
  SNUG_INLINE void snug_store_alternate_v##T(snug_##T *to, snug_v##T vector, int lanes) {          \
    typedef short Shorts __attribute__((vector_size(64)));                                         \
    __builtin_ia32_storedquhi512_mask((void *)to, (Shorts)snug_cast_vu16_vi32(vector),             \
                                      snug_alternate_mask(lanes));                                 \
  }
SNUG_EACH_HALF(SNUG_STORE_ALTERNATE_HALVES)

#else

#define SNUG_STORE_ALTERNATE_BY_LANE(T)                                                            \
  SNUG_INLINE void snug_store_alternate_v##T(snug_##T *to, snug_v##T vector, int lanes) {          \
    for (int64_t lane = 0; lane < lanes; lane++) {                                                 \
      to[2 * lane] = vector[lane];                                                                 \
    }                                                                                              \
  }
SNUG_STORE_ALTERNATE_BY_LANE(f32)
SNUG_EACH_HALF(SNUG_STORE_ALTERNATE_BY_LANE)

#endif

#endif
