// Converts by way of i32 or f32, so that a loop for each type serves all pairs of types. The loops
// have a fixed length and no branch, and the C compiler makes vector code of them.
#include "io/convert_runs.h"

#include "runtime/core/half.h"

// Defines a function that maps `x` to `value`, and tells whether `misfit` was 0 for all.
#define RUN_OF(name, From, To, value, misfit)                                                      \
  static bool name(const void *restrict source, void *restrict destination) {                      \
    uint32_t misfits = 0;                                                                          \
    for (int i = 0; i < SNUG_RUN; i++) {                                                           \
      From x = ((const From *)source)[i];                                                          \
      ((To *)destination)[i] = (To)(value);                                                        \
      misfits |= (uint32_t)(misfit);                                                               \
    }                                                                                              \
    return misfits == 0;                                                                           \
  }

typedef bool RunConverter(const void *restrict source, void *restrict destination);

RUN_OF(from_bool, uint8_t, int32_t, x != 0, 0)
RUN_OF(from_i8, int8_t, int32_t, x, 0)
RUN_OF(from_i16, int16_t, int32_t, x, 0)
RUN_OF(copy_words, uint32_t, uint32_t, x, 0)
RUN_OF(from_i64, uint64_t, uint32_t, x, (x + 0x80000000U) >> 32)
RUN_OF(from_u8, uint8_t, int32_t, x, 0)
RUN_OF(from_u16, uint16_t, int32_t, x, 0)
RUN_OF(copy_naturals, uint32_t, uint32_t, x, x >> 31)
RUN_OF(from_u64, uint64_t, uint32_t, x, x >> 31 | x >> 32)
RUN_OF(from_f16, uint16_t, float, snug_f16_to_f32(x), (x & 0x7FFF) > 0x7C00)
RUN_OF(from_bf16, uint16_t, float, snug_bf16_to_f32(x), (x & 0x7FFF) > 0x7F80)
RUN_OF(from_f32, uint32_t, uint32_t, x, (int32_t)(x &INT32_MAX) > 0x7F800000)

RUN_OF(to_bool, uint32_t, uint8_t, x, x >> 1)
RUN_OF(to_i8, uint32_t, uint8_t, x, (x + 0x80) >> 8)
RUN_OF(to_i16, uint32_t, uint16_t, x, (x + 0x8000) >> 16)
RUN_OF(to_i64, int32_t, int64_t, x, 0)
RUN_OF(to_u8, uint32_t, uint8_t, x, x >> 8)
RUN_OF(to_u16, uint32_t, uint16_t, x, x >> 16)
RUN_OF(to_u64, uint32_t, uint64_t, x, x >> 31)
RUN_OF(to_f16, float, uint16_t, snug_f32_to_f16(x), 0)
RUN_OF(to_bf16, float, uint16_t, snug_f32_to_bf16(x), 0)
RUN_OF(to_f64, float, double, x, 0)

RUN_OF(to_exact_f32, int32_t, float, x, ((uint32_t)x + (1U << 24)) >> 25)
RUN_OF(round_f64, double, float, x, 0)

// Between each type and i32 or f32. An f64 cannot pass through either.
static const struct {
  RunConverter *load;
  RunConverter *store;
} converters[SNUG_ELEMENT_COUNT] = {
    [SNUG_F32] = {from_f32, copy_words},
    [SNUG_F64] = {0, to_f64},
    [SNUG_F16] = {from_f16, to_f16},
    [SNUG_BF16] = {from_bf16, to_bf16},
    [SNUG_I8] = {from_i8, to_i8},
    [SNUG_I16] = {from_i16, to_i16},
    [SNUG_I32] = {copy_words, copy_words},
    [SNUG_I64] = {from_i64, to_i64},
    [SNUG_U8] = {from_u8, to_u8},
    [SNUG_U16] = {from_u16, to_u16},
    [SNUG_U32] = {copy_naturals, copy_naturals},
    [SNUG_U64] = {from_u64, to_u64},
    [SNUG_BOOL] = {from_bool, to_bool},
};

bool snug_convert_run(SnugElement from, const void *source, SnugElement to, void *destination) {
  if (from == SNUG_F64) {
    return to == SNUG_F32 && round_f64(source, destination);
  }
  union {
    int32_t integers[SNUG_RUN];
    float floats[SNUG_RUN];
  } loaded, floats;
  if (snug_element_is_float(from) == snug_element_is_float(to)) {
    return to == SNUG_F32 || to == SNUG_I32 ? converters[from].load(source, destination)
                                            : converters[from].load(source, &loaded) &&
                                                  converters[to].store(&loaded, destination);
  }
  return converters[from].load(source, &loaded) &&
         (to == SNUG_F32
              ? to_exact_f32(&loaded, destination)
              : to_exact_f32(&loaded, &floats) && converters[to].store(&floats, destination));
}
