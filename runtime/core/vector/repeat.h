// Loads in which each element fills several neighbouring lanes.
#ifndef SNUG_CORE_VECTOR_REPEAT_H
#define SNUG_CORE_VECTOR_REPEAT_H

#include "runtime/core/vector/memory.h"

#define SNUG_LANE_SOURCE(lane, unused) ((lane) / run * stride)
#define SNUG_LANE_REPEATED(lane, vector) (vector)[SNUG_LANE_SOURCE(lane, 0)]
#ifdef __clang__ // Its own shuffle wants literals, and it makes one of this.
#define SNUG_REPEAT(near, BITS) ((snug_v##BITS){SNUG_LANE_LIST(SNUG_LANE_REPEATED, near)})
#else
#define SNUG_REPEAT(near, BITS)                                                                    \
  __builtin_shuffle(near, (snug_v##BITS){SNUG_LANE_LIST(SNUG_LANE_SOURCE, 0)})
#endif

// Lane i is from[i / run * stride], for i below `lanes`. Those lie within a vector's length, and
// nothing past the last is read. With a constant `run` and `stride`, this is a load and a shuffle.
#define SNUG_LOAD_REPEATED(T, BITS)                                                                \
  SNUG_INLINE snug_v##T snug_load_repeated_v##T(const snug_##T *from, int run, int stride,         \
                                                int lanes) {                                       \
    snug_v##BITS near = (snug_v##BITS)snug_load_v##T(from, (lanes - 1) / run * stride + 1);        \
    return (snug_v##T)SNUG_REPEAT(near, BITS);                                                     \
  }
SNUG_LOAD_REPEATED(f32, u32)
SNUG_LOAD_REPEATED(f16, u16)
SNUG_LOAD_REPEATED(bf16, u16)

#endif
