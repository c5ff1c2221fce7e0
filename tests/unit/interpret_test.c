// The reference interpreter keeps the numeric rules, and its promises about calls and globals.
#include <math.h>

#include "tests/unit/graph_bench.h"

static const char *binary(Bench *bench, const Op *op, Value *a, Value *b) {
  return elements_text(bench, *RUN(bench, build_binary(bench->builder, op, a, b)));
}

static void integer_arithmetic_is_exact_and_never_traps(Bench *bench) {
  assert_string_equal(binary(bench, &op_floor_divide, LIST(bench, SNUG_I32, 7, -7, 7, -7, 5),
                             LIST(bench, SNUG_I32, 2, 2, -2, -2, 0)),
                      "3 -4 -4 3 0");
  assert_string_equal(binary(bench, &op_modulo, LIST(bench, SNUG_I32, 7, -7, 7, -7, 5),
                             LIST(bench, SNUG_I32, 2, 2, -2, -2, 0)),
                      "1 1 -1 -1 0");
  assert_string_equal(
      binary(bench, &op_floor_divide, bench_integer(bench, INT64_MIN), bench_integer(bench, -1)),
      "-9223372036854775808");
  assert_string_equal(
      binary(bench, &op_modulo, bench_integer(bench, 9007199254740993), bench_integer(bench, 2)),
      "1");
  assert_string_equal(binary(bench, &op_power, LIST(bench, SNUG_I8, 2, -1, -1, 0, 3, 0),
                             LIST(bench, SNUG_I8, -1, -3, -2, -1, 5, 0)),
                      "0 -1 1 0 -13 1");
  assert_string_equal(binary(bench, &op_shift_right, LIST(bench, SNUG_I8, -8, -8, 8, 8),
                             LIST(bench, SNUG_I8, 2, -1, 8, -1)),
                      "-2 -1 0 0");
  assert_string_equal(
      binary(bench, &op_shift_left, LIST(bench, SNUG_I8, 1, 1, 1), LIST(bench, SNUG_I8, 7, 8, -1)),
      "-128 0 0");
  assert_string_equal(
      binary(bench, &op_less, LIST(bench, SNUG_U64, 1, 1e19), LIST(bench, SNUG_U64, 1e19, 1)),
      "true false");
}

static void floats_keep_their_special_values(Bench *bench) {
  assert_string_equal(
      binary(bench, &op_logaddexp, LIST(bench, SNUG_F32, -INFINITY, INFINITY, INFINITY, NAN, 2),
             LIST(bench, SNUG_F32, -INFINITY, INFINITY, -INFINITY, INFINITY, -INFINITY)),
      "-inf inf inf nan 2.0");
  assert_string_equal(
      binary(bench, &op_minimum, LIST(bench, SNUG_F32, NAN, 1), LIST(bench, SNUG_F32, 1, NAN)),
      "nan nan");
  assert_string_equal(binary(bench, &op_floor_divide, LIST(bench, SNUG_F64, 1, -1, 1, -0.5),
                             LIST(bench, SNUG_F64, 0.1, INFINITY, 0, -2)),
                      "9.0 -1.0 inf 0.0");
  assert_string_equal(
      binary(bench, &op_modulo, LIST(bench, SNUG_F64, -7, 4, 1), LIST(bench, SNUG_F64, 2, -2, 0)),
      "1.0 -0.0 nan");
}

static void reductions_pass_nan_and_start_from_the_identity(Bench *bench) {
  static const char *const wanted[] = {[COMBINE_SUM] = "0.0",
                                       [COMBINE_PRODUCT] = "1.0",
                                       [COMBINE_MAX] = "-inf",
                                       [COMBINE_MIN] = "inf",
                                       [COMBINE_LOG_SUM_EXP] = "-inf"};
  for (Combiner combiner = COMBINE_SUM; combiner <= COMBINE_LOG_SUM_EXP; combiner++) {
    Builder *builder = bench->builder;
    Value *empty = build_constant(builder, (Type){SNUG_F32, SHAPE(bench, 0)}, NULL);
    const Tensor *outputs =
        RUN(bench, build_reduce(builder, empty, 1, combiner),
            build_reduce(builder, LIST(bench, SNUG_F32, 2, NAN, 7), 1, combiner));
    assert_elements(bench, outputs[0], wanted[combiner]);
    assert_elements(bench, outputs[1], "nan");
  }
}

static void topk_ranks_nan_highest_and_ties_by_index(Bench *bench) {
  Value *x = LIST(bench, SNUG_F32, -0.0, 3, NAN, 0, 3, -INFINITY);
  const Node *largest = build_topk(bench->builder, x, length_of(bench, 5), true);
  const Node *smallest = build_topk(bench->builder, x, length_of(bench, 4), false);
  const Tensor *outputs = RUN(bench, largest->results[1], smallest->results[1]);
  assert_elements(bench, outputs[0], "2 1 4 0 3");
  assert_elements(bench, outputs[1], "5 0 3 1");
}

static double cast_real(Element element, double value) {
  return scalar_cast(SNUG_F64, element, (Scalar){.real = value}).real;
}

static void conversions_round_once_and_saturate(Bench *bench) {
  // Each lies just above a tie, which a first rounding to a wider type would make exact.
  assert_true(cast_real(SNUG_F16, 1 + 0x1p-11 + 0x1p-40) == 1 + 0x1p-10);
  assert_true(cast_real(SNUG_BF16, 1 + 0x1p-8 + 0x1p-40) == 1 + 0x1p-7);
  Scalar above_tie = {.integer = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1};
  assert_true(scalar_cast(SNUG_I64, SNUG_F32, above_tie).real == 0x1p60 + 0x1p37);
  assert_true(cast_real(SNUG_F16, 1 + 0x1p-11) == 1);
  assert_true(cast_real(SNUG_F16, 65519) == 65504);
  assert_true(isinf(cast_real(SNUG_F16, 65520)));
  assert_true(cast_real(SNUG_F16, 0x1.8p-24) == 0x1p-23);
  Value *x = LIST(bench, SNUG_F32, NAN, -1e30, 1e30, -1.9);
  const Tensor *outputs =
      RUN(bench, build_cast(bench->builder, x, SNUG_I64), build_cast(bench->builder, x, SNUG_U64));
  assert_elements(bench, outputs[0], "0 -9223372036854775808 9223372036854775807 -1");
  assert_elements(bench, outputs[1], "0 0 18446744073709551615 0");
}

static void every_half_survives_a_double(Bench *bench) {
  (void)bench;
  for (Element element = SNUG_F16; element <= SNUG_BF16; element++) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
      uint16_t stored = (uint16_t)bits;
      Scalar value = scalar_load(element, &stored, 0);
      scalar_store(element, &stored, 0, value);
      assert_true(stored == bits || isnan(value.real));
    }
  }
}

static void subnormals_flush_unless_they_are_kept(Bench *bench) {
  Value *x = LIST(bench, SNUG_F32, 1e-40, 1e-30);
  Value *product =
      build_binary(bench->builder, &op_multiply, x, LIST(bench, SNUG_F32, 1e30, 1e-10));
  const Function *function = FINISH(bench, product);
  assert_elements(bench, *interpreter_call(bench->interpreter, function, NULL, NULL), "0.0 0.0");
  interpreter_destroy(bench->interpreter);
  bench->interpreter = interpreter_new(bench->module, 0, true);
  assert_elements(bench, *interpreter_call(bench->interpreter, function, NULL, NULL),
                  "9.999946e-11 1e-40");
}

static void a_loop_swaps_its_carried_values_and_stacks(Bench *bench) {
  Builder *builder = bench->builder;
  Value *initial[] = {LIST(bench, SNUG_I32, 1), LIST(bench, SNUG_I32, 2)};
  LoopPlan plan = bench_rounds(length_of(bench, 3));
  plan.stacks = &(Stack){0, length_of(bench, 1), plan.count};
  plan.reverse = true;
  builder_open(builder);
  Value *p = builder_parameter(builder, initial[0]->type, "p");
  Value *q = builder_parameter(builder, initial[0]->type, "q");
  Block *body = builder_close(builder, (Value *[]){build_binary(builder, &op_add, p, q), p, q}, 3);
  Value **results = build_loop(builder, plan, initial, body)->results;
  const Tensor *outputs = RUN(bench, results[0], results[1], results[2]);
  assert_elements(bench, outputs[0], "7");
  assert_elements(bench, outputs[1], "4");
  assert_elements(bench, outputs[2], "3 1 2");
}

// An entry that adds 1 to a counter, and returns its random key and an element of a list.
static const Function *counting_entry(Bench *bench, Global *counter) {
  Builder *builder = bench->builder;
  Value *index = builder_parameter(builder, (Type){.element = SNUG_I64}, "index");
  Value *checked = build_check_index(builder, index, length_of(bench, 2), true);
  Value *picked = build_gather(builder, LIST(bench, SNUG_I32, 10, 20), &checked, 1, 0);
  Value *next =
      build_binary(builder, &op_add, build_global(builder, counter), bench_integer(bench, 1));
  PUSH(&bench->context, builder->function->writes, counter);
  return FINISH(bench, picked, build_seed(builder), next);
}

static const Tensor *call_at(Bench *bench, int64_t index) {
  return interpreter_call(bench->interpreter, bench->data, NULL, (const void *[]){&index});
}

static void call_out_of_range(Bench *bench) {
  call_at(bench, -3);
}

static void a_failed_call_changes_nothing(Bench *bench) {
  Global *counter = bench_global(bench, "counter", (Type){.element = SNUG_I64});
  bench_initialize(bench, counter, bench_integer(bench, 5));
  Global *first = bench_global(bench, "first", counter->type);
  bench_initialize(bench, first, build_global(bench->builder, counter));
  bench->data = (void *)counting_entry(bench, counter);
  // The keys are the first two numbers of SplitMix64 from the seed 0.
  assert_elements(bench, call_at(bench, 0)[1], "16294208416658607535");
  assert_fails(bench, call_out_of_range, "index -3 is out of range for an axis of length 2");
  const Tensor *outputs = call_at(bench, -1);
  assert_elements(bench, outputs[0], "20");
  assert_elements(bench, outputs[1], "7960286522194355700");
  assert_elements(bench, interpreter_get_global(bench->interpreter, counter), "7");
  assert_elements(bench, interpreter_get_global(bench->interpreter, first), "5");
}

static void sum_a_huge_tensor(Bench *bench) {
  Type huge = {SNUG_F32, SHAPE(bench, 1 << 25, 1 << 25)};
  Value *ones = build_filled(bench->builder, huge, (Scalar){.real = 1});
  RUN(bench, build_reduce(bench->builder, ones, 3, COMBINE_SUM));
}

static void bind_beyond_the_limit(Bench *bench) {
  const Symbol *n = symbol_up_to(SYMBOL_DERIVED, "n", 0, length_of(bench, 4));
  RUN(bench, build_bind(bench->builder, bench_integer(bench, 5), n, "{0} is more than {1}"));
}

static void read_a_global_without_a_value(Bench *bench) {
  RUN(bench, build_global(bench->builder, bench_global(bench, "w", (Type){.element = SNUG_F32})));
}

static void what_cannot_be_computed_is_an_error(Bench *bench) {
  assert_fails(bench, sum_a_huge_tensor, "too large for the interpreter");
  assert_fails(bench, bind_beyond_the_limit, "5 is more than 4");
  assert_fails(bench, read_a_global_without_a_value, "'w' has no value");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BENCH_TEST(integer_arithmetic_is_exact_and_never_traps),
      BENCH_TEST(floats_keep_their_special_values),
      BENCH_TEST(reductions_pass_nan_and_start_from_the_identity),
      BENCH_TEST(topk_ranks_nan_highest_and_ties_by_index),
      BENCH_TEST(conversions_round_once_and_saturate),
      BENCH_TEST(every_half_survives_a_double),
      BENCH_TEST(subnormals_flush_unless_they_are_kept),
      BENCH_TEST(a_loop_swaps_its_carried_values_and_stacks),
      BENCH_TEST(a_failed_call_changes_nothing),
      BENCH_TEST(what_cannot_be_computed_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
