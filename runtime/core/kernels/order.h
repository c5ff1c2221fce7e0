// The order of top-k on every element type, in two forms. An element's key is exact: a larger key
// is better. Its image is the nearest f32, which vectors can compare whatever the type: the better
// element never has the worse image, but in the wide types different elements may share one.
#ifndef SNUG_CORE_KERNELS_ORDER_H
#define SNUG_CORE_KERNELS_ORDER_H

#include "runtime/core/key.h"
#include "runtime/core/vector.h"

// The functions on arrays keep f32 inline and call out for the other types.
#define SNUG_OUT_OF_LINE static __attribute__((noinline, unused))

SNUG_OUT_OF_LINE uint64_t snug_any_key_at(SnugElement element, const void *array, int64_t place) {
  switch (element) {
#define SNUG_KEY_CASE(ELEMENT, T)                                                                  \
  case ELEMENT:                                                                                    \
    return snug_key_##T(((const snug_##T *)array)[place]);
    SNUG_EACH_ELEMENT(SNUG_KEY_CASE)
  }
  __builtin_unreachable();
}

// The key when the largest is best. Its complement serves when the smallest is.
SNUG_INLINE uint64_t snug_key_at(SnugElement element, const void *array, int64_t place) {
  return element == SNUG_F32 ? snug_key_f32(((const float *)array)[place])
                             : snug_any_key_at(element, array, place);
}

SNUG_OUT_OF_LINE float snug_any_image_at(SnugElement element, const void *array, int64_t place) {
  switch (element) {
#define SNUG_IMAGE_CASE(ELEMENT, T)                                                                \
  case ELEMENT:                                                                                    \
    return snug_cast_##T##_f32(((const snug_##T *)array)[place]);
    SNUG_EACH_ELEMENT(SNUG_IMAGE_CASE)
  }
  __builtin_unreachable();
}

SNUG_INLINE float snug_image_at(SnugElement element, const void *array, int64_t place) {
  return element == SNUG_F32 ? ((const float *)array)[place]
                             : snug_any_image_at(element, array, place);
}

SNUG_REINTERPRET(f32, f32)

// `images` has room for whole vectors.
SNUG_OUT_OF_LINE void snug_make_images(SnugElement element, const void *array, int64_t start,
                                       int count, float *images) {
  int whole = count & -SNUG_LANES;
  switch (element) {
#define SNUG_MAKE_IMAGES(T, at, lanes)                                                             \
  snug_store_vf32(                                                                                 \
      images + (at),                                                                               \
      snug_cast_v##T##_vf32(snug_load_v##T((const snug_##T *)array + start + (at), lanes)),        \
      SNUG_LANES)
#define SNUG_IMAGES_CASE(ELEMENT, T)                                                               \
  case ELEMENT:                                                                                    \
    for (int i = 0; i < whole; i += SNUG_LANES) {                                                  \
      SNUG_MAKE_IMAGES(T, i, SNUG_LANES);                                                          \
    }                                                                                              \
    if (whole < count) {                                                                           \
      SNUG_MAKE_IMAGES(T, whole, count - whole);                                                   \
    }                                                                                              \
    break;
    SNUG_EACH_ELEMENT(SNUG_IMAGES_CASE)
  }
}

// Whether equal images mean equal keys.
SNUG_INLINE bool snug_images_are_exact(SnugElement element) {
  return element == SNUG_F32 || snug_element_bytes(element) <= 2;
}

// Copies the bits of one element.
SNUG_INLINE void snug_copy_element(SnugElement element, void *to, int64_t to_place,
                                   const void *from, int64_t from_place) {
  switch (snug_element_bytes(element)) {
  case 1:
    ((uint8_t *)to)[to_place] = ((const uint8_t *)from)[from_place];
    break;
  case 2:
    ((uint16_t *)to)[to_place] = ((const uint16_t *)from)[from_place];
    break;
  case 4:
    __builtin_memcpy((uint32_t *)to + to_place, (const uint32_t *)from + from_place, 4);
    break;
  default:
    __builtin_memcpy((uint64_t *)to + to_place, (const uint64_t *)from + from_place, 8);
  }
}

#endif
