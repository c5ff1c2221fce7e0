// Every exact vector operation and cast against its scalar twin, lane by lane, on edge values and
// random bits; and the loads, stores and folds of every type.
#include "runtime/core/vector.h"

#include "tests/unit/core_fixture.h"

#include <math.h>

// One vector's elements, of any type.
typedef union Lanes {
#define MEMBER(T) snug_##T of_##T[SNUG_LANES];
  SNUG_EACH_TYPE(MEMBER)
} Lanes;

enum {
  ELEMENT_f32 = SNUG_F32,
  ELEMENT_f64 = SNUG_F64,
  ELEMENT_f16 = SNUG_F16,
  ELEMENT_bf16 = SNUG_BF16,
  ELEMENT_i8 = SNUG_I8,
  ELEMENT_i16 = SNUG_I16,
  ELEMENT_i32 = SNUG_I32,
  ELEMENT_i64 = SNUG_I64,
  ELEMENT_u8 = SNUG_U8,
  ELEMENT_u16 = SNUG_U16,
  ELEMENT_u32 = SNUG_U32,
  ELEMENT_u64 = SNUG_U64,
  ELEMENT_bool = SNUG_BOOL,
};

// From here on `bool` is the name of an element type, which macros can pass along.
#undef bool

// clang-format off
static const double edges[] = {
    0, -0.0, 1, -1, 2, 0.5, -0.5, 1.5, 2.5, 7, -7, INFINITY, -INFINITY, NAN,
    8, 15, 16, 31, 32, 63, 64,                                                // Shifts.
    127, -128, 255.5, 256, 32767, -32768, 65535,                              // Narrow integers.
    0x1p23, 0x1.fffffep30, 0x1p31, -0x1p31, 0x1p32, 0x1p63, -0x1p63, 0x1p64,  // Wide integers.
    65504, 65520, 6e-8, 1e-40, 1e300,                                         // Floats.
};
// clang-format on

#define SET_CASE(T)                                                                                \
  case ELEMENT_##T:                                                                                \
    lanes->of_##T[lane] = snug_cast_f64_##T(value);                                                \
    break;
static void set_lane(Lanes *lanes, int element, int lane, double value) {
  switch (element) { SNUG_EACH_TYPE(SET_CASE) }
}

#define GET_CASE(T)                                                                                \
  case ELEMENT_##T:                                                                                \
    return snug_cast_##T##_f64(lanes->of_##T[lane]);
static double get_lane(const Lanes *lanes, int element, int lane) {
  switch (element) { SNUG_EACH_TYPE(GET_CASE) }
  return 0;
}

// By turns: edge values, random bits, and small numbers only.
static Lanes random_lanes(int element, int round, uint64_t *counter) {
  Lanes lanes;
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    lanes.of_u64[lane] = random_bits(counter);
  }
  for (int lane = 0; lane < SNUG_LANES && (round % 4 != 0 || element == SNUG_BOOL); lane++) {
    double edge = edges[random_bits(counter) % COUNT(edges)];
    set_lane(&lanes, element, lane, round % 4 == 1 ? (double)(random_bits(counter) % 3) : edge);
  }
  return lanes;
}

static _Bool lanes_agree(const Lanes *a, const Lanes *b, int element, int lane) {
  size_t bytes = (size_t)snug_element_bytes(element);
  return memcmp((const char *)a + lane * bytes, (const char *)b + lane * bytes, bytes) == 0 ||
         (isnan(get_lane(a, element, lane)) && isnan(get_lane(b, element, lane)));
}

// `run` computes the same thing by vector and by scalars.
typedef struct Twin {
  const char *name;
  int operand;
  int result;
  void (*run)(const Lanes *a, const Lanes *b, Lanes *by_vector, Lanes *by_scalar);
} Twin;

#define LOAD(T, lanes) snug_load_v##T((lanes)->of_##T, SNUG_LANES)
#define DEFINE(name, T, R, vector, scalar)                                                         \
  static void name(const Lanes *a, const Lanes *b, Lanes *by_vector, Lanes *by_scalar) {           \
    (void)b;                                                                                       \
    snug_store_v##R(by_vector->of_##R, vector, SNUG_LANES);                                        \
    for (int i = 0; i < SNUG_LANES; i++) {                                                         \
      by_scalar->of_##R[i] = scalar;                                                               \
    }                                                                                              \
  }
#define LIST(name, T, R, vector, scalar) {#name, ELEMENT_##T, ELEMENT_##R, name},

// clang-format off
#define UNARY(op, T) \
  TWIN(op##_##T, T, T, snug_##op##_v##T(LOAD(T, a)), snug_##op##_##T(a->of_##T[i]))
#define BINARY_TO(op, T, R) \
  TWIN(op##_##T, T, R, snug_##op##_v##T(LOAD(T, a), LOAD(T, b)), \
       snug_##op##_##T(a->of_##T[i], b->of_##T[i]))
#define BINARY(op, T) BINARY_TO(op, T, T)
#define CAST(T, R) \
  TWIN(cast_##T##_##R, T, R, snug_cast_v##T##_v##R(LOAD(T, a)), snug_cast_##T##_##R(a->of_##T[i]))

#define OF_ANY(T) \
  TWIN(where_##T, T, T, snug_where_v##T(snug_first_lanes(3), LOAD(T, a), LOAD(T, b)), \
       snug_where_##T(i < 3, a->of_##T[i], b->of_##T[i])) \
  TWIN(splat_##T, T, T, snug_splat_v##T(snug_get_v##T(LOAD(T, a), 2)), a->of_##T[2])
#define OF_ORDERED(T) \
  BINARY(maximum, T) BINARY(minimum, T) BINARY_TO(equal, T, bool) BINARY_TO(not_equal, T, bool) \
  BINARY_TO(less, T, bool) BINARY_TO(less_equal, T, bool)
#define OF_NUMBER(T) \
  OF_ORDERED(T) BINARY(add, T) BINARY(subtract, T) BINARY(multiply, T) BINARY(floor_divide, T) \
  BINARY(modulo, T) UNARY(negative, T) UNARY(abs, T) UNARY(sign, T)
#define OF_BITS(T) BINARY(and, T) BINARY(or, T) BINARY(xor, T) UNARY(not, T)
#define OF_INTEGER(T) OF_BITS(T) BINARY(power, T) BINARY(shift_left, T) BINARY(shift_right, T)
#define OF_FLOAT(T) \
  BINARY(divide, T) UNARY(sqrt, T) UNARY(floor, T) UNARY(ceil, T) UNARY(round, T)

// Both directions between one type and each of those that follow it.
#define BOTH(T, R) CAST(T, R) CAST(R, T)
#define FROM_BOOL(T) BOTH(T, bool)
#define FROM_U64(T) BOTH(T, u64) FROM_BOOL(T)
#define FROM_U32(T) BOTH(T, u32) FROM_U64(T)
#define FROM_U16(T) BOTH(T, u16) FROM_U32(T)
#define FROM_U8(T) BOTH(T, u8) FROM_U16(T)
#define FROM_I64(T) BOTH(T, i64) FROM_U8(T)
#define FROM_I32(T) BOTH(T, i32) FROM_I64(T)
#define FROM_I16(T) BOTH(T, i16) FROM_I32(T)
#define FROM_I8(T) BOTH(T, i8) FROM_I16(T)
#define FROM_BF16(T) BOTH(T, bf16) FROM_I8(T)
#define FROM_F16(T) BOTH(T, f16) FROM_BF16(T)

#define EACH_TWIN \
  SNUG_EACH_TYPE(OF_ANY) SNUG_EACH_NUMBER(OF_NUMBER) SNUG_EACH_INTEGER(OF_INTEGER) \
  SNUG_EACH_FLOAT(OF_FLOAT) OF_ORDERED(bool) OF_BITS(bool) BINARY(hash, u64) \
  BOTH(f32, f64) FROM_F16(f32) FROM_F16(f64) FROM_BF16(f16) FROM_I8(bf16) FROM_I16(i8) \
  FROM_I32(i16) FROM_I64(i32) FROM_U8(i64) FROM_U16(u8) FROM_U32(u16) FROM_U64(u32) FROM_BOOL(u64) \
  TWIN(iota_i32, i32, i32, snug_iota_vi32(a->of_i32[0]), snug_add_i32(a->of_i32[0], i)) \
  TWIN(iota_i64, i64, i64, snug_iota_vi64(a->of_i64[0]), snug_add_i64(a->of_i64[0], i))
// clang-format on

#define TWIN DEFINE
EACH_TWIN
#undef TWIN
#define TWIN LIST
static const Twin twins[] = {EACH_TWIN};

static void vectors_match_scalars(void **state) {
  (void)state;
  uint64_t counter = 0;
  for (const Twin *twin = twins; twin < twins + COUNT(twins); twin++) {
    for (int round = 0; round < 16384 / SNUG_LANES; round++) {
      Lanes a = random_lanes(twin->operand, round, &counter);
      Lanes b = random_lanes(twin->operand, round / 4, &counter);
      Lanes by_vector;
      Lanes by_scalar;
      twin->run(&a, &b, &by_vector, &by_scalar);
      for (int lane = 0; lane < SNUG_LANES; lane++) {
        if (!lanes_agree(&by_vector, &by_scalar, twin->result, lane)) {
          fail_msg("%s of %g and %g is %g, not %g", twin->name, get_lane(&a, twin->operand, lane),
                   get_lane(&b, twin->operand, lane), get_lane(&by_vector, twin->result, lane),
                   get_lane(&by_scalar, twin->result, lane));
        }
      }
    }
  }
}

#define CHECK_PARTS(T)                                                                             \
  static void check_parts_##T(int lanes) {                                                         \
    snug_##T *memory = fenced_new(lanes * sizeof(snug_##T));                                       \
    snug_v##T vector = snug_splat_v##T(1);                                                         \
    for (int lane = 0; lane < SNUG_LANES; lane++) {                                                \
      snug_set_v##T(&vector, lane, snug_cast_i32_##T(lane + 1));                                   \
    }                                                                                              \
    snug_store_v##T(memory, vector, lanes);                                                        \
    vector = snug_load_v##T(memory, lanes);                                                        \
    for (int lane = 0; lane < SNUG_LANES; lane++) {                                                \
      assert_true(snug_get_v##T(vector, lane) == snug_cast_i32_##T(lane < lanes ? lane + 1 : 0));  \
      assert_true(lane >= lanes || memory[lane] == snug_get_v##T(vector, lane));                   \
    }                                                                                              \
    fenced_free(memory, lanes * sizeof(snug_##T));                                                 \
  }
SNUG_EACH_TYPE(CHECK_PARTS)

static void parts_touch_only_their_lanes(void **state) {
  (void)state;
  for (int lanes = 1; lanes <= SNUG_LANES; lanes++) {
#define CALL_CHECK_PARTS(T) check_parts_##T(lanes);
    SNUG_EACH_TYPE(CALL_CHECK_PARTS)
  }
}

// All lanes hold 2 but one, which holds 3 or 1.
#define CHECK_FOLDS(T)                                                                             \
  static void check_folds_##T(int lane) {                                                          \
    snug_v##T vector = snug_splat_v##T(2);                                                         \
    snug_set_v##T(&vector, lane, 3);                                                               \
    assert_true(snug_fold_add_v##T(vector) == 2 * SNUG_LANES + 1);                                 \
    assert_true(snug_fold_multiply_v##T(vector) == snug_cast_i32_##T(3 << (SNUG_LANES - 1)));      \
    assert_true(snug_fold_maximum_v##T(vector) == 3);                                              \
    snug_set_v##T(&vector, lane, 1);                                                               \
    assert_true(snug_fold_minimum_v##T(vector) == 1);                                              \
  }
SNUG_EACH_NUMBER(CHECK_FOLDS)

static void folds_see_every_lane(void **state) {
  (void)state;
  assert_int_equal(snug_fold_maximum_vbool(snug_splat_vbool(0)), 0);
  assert_int_equal(snug_fold_minimum_vbool(snug_splat_vbool(1)), 1);
  for (int lane = 0; lane < SNUG_LANES; lane++) {
#define CALL_CHECK_FOLDS(T) check_folds_##T(lane);
    SNUG_EACH_NUMBER(CALL_CHECK_FOLDS)
    snug_vbool one = snug_iota_vi32(0) == lane;
    assert_int_equal(snug_fold_maximum_vbool(one), 1);
    assert_int_equal(snug_fold_minimum_vbool(~one), 0);
    snug_vf32 with_nan = snug_where_vf32(one, snug_splat_vf32(NAN), snug_splat_vf32(7));
    assert_true(isnan(snug_fold_maximum_vf32(with_nan)) && isnan(snug_fold_minimum_vf32(with_nan)));
    assert_true(isnan(snug_fold_maximum_vf64(snug_cast_vf32_vf64(with_nan))));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(vectors_match_scalars),
      cmocka_unit_test(parts_touch_only_their_lanes),
      cmocka_unit_test(folds_see_every_lane),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
