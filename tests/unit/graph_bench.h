// A workbench for tests that build graphs by hand: a module, a builder, and an interpreter.
#ifndef TESTS_UNIT_GRAPH_BENCH_H
#define TESTS_UNIT_GRAPH_BENCH_H

#include "ir/build.h"
#include "ir/interpret.h"
#include "ir/verify.h"
#include "tests/unit/assertions.h"

typedef struct Bench {
  Context context;
  Module *module;
  Builder *builder; // Of an entry that is not finished.
  Interpreter *interpreter;
  void *data; // The test's own.
} Bench;

typedef void BenchAction(Bench *bench);

typedef struct BenchCall {
  BenchAction *action;
  Bench *bench;
} BenchCall;

static inline void bench_dispatch(void *data) {
  const BenchCall *call = data;
  call->action(call->bench);
}

static inline bool bench_try(Bench *bench, BenchAction *action) {
  return context_try(&bench->context, bench_dispatch, &(BenchCall){action, bench});
}

static inline void bench_start_entry(Bench *bench) {
  bench->builder = builder_new(bench->module, FUNCTION_ENTRY, "test", NULL);
}

static inline void bench_open(Bench *bench) {
  bench->module = module_new(&bench->context);
  bench->interpreter = interpreter_new(bench->module, 0, false);
  bench_start_entry(bench);
}

static inline void bench_test(void **state) {
  Bench bench = {0};
  if (!bench_try(&bench, bench_open) || !bench_try(&bench, (BenchAction *)*state)) {
    fail_msg("%s", bench.context.message);
  }
  interpreter_destroy(bench.interpreter);
  context_destroy(&bench.context);
}

#define BENCH_TEST(action)                                                                         \
  { .name = #action, .test_func = bench_test, .initial_state = (void *)(action) }

static inline void assert_fails(Bench *bench, BenchAction *action, const char *message) {
  assert_false(bench_try(bench, action));
  assert_contains(bench->context.message, message);
}

static inline const Dim *length_of(const Bench *bench, int64_t value) {
  return dim_constant(bench->module->dims, value);
}

static inline Shape bench_shape(const Bench *bench, const int64_t *lengths, int rank) {
  const Dim *dims[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    dims[axis] = length_of(bench, lengths[axis]);
  }
  return shape_new(bench->module->dims, dims, rank);
}

#define SHAPE(bench, ...)                                                                          \
  bench_shape(bench, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static inline Value *bench_list(Bench *bench, Element element, const double *items, int count) {
  void *data = NEW_ARRAY(&bench->context, int64_t, count);
  for (int i = 0; i < count; i++) {
    scalar_store(element, data, i, scalar_cast(SNUG_F64, element, (Scalar){.real = items[i]}));
  }
  return build_constant(bench->builder, (Type){element, SHAPE(bench, count)}, data);
}

// A constant of rank 1.
#define LIST(bench, element, ...)                                                                  \
  bench_list(bench, element, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static inline Value *bench_integer(Bench *bench, int64_t value) {
  return build_scalar(bench->builder, SNUG_I64, (Scalar){.integer = value});
}

// Finishes and verifies the entry, and starts another. The last results go to `writes`.
static inline Function *bench_finish(Bench *bench, Value *const *results, int count) {
  Function *function = builder_finish(bench->builder, results, count);
  for (int i = function->writes.count; i < count; i++) {
    PUSH(&bench->context, function->output_names, string_format(&bench->context, "y%d", i));
  }
  PUSH(&bench->context, bench->module->functions, function);
  verify_module(bench->module, "building");
  bench_start_entry(bench);
  return function;
}

#define FINISH(bench, ...)                                                                         \
  bench_finish(bench, (Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__})))

// The outputs of an entry without inputs.
#define RUN(bench, ...)                                                                            \
  interpreter_call((bench)->interpreter, FINISH(bench, __VA_ARGS__), NULL, NULL)

// The elements, such as "1.0 2.0".
static inline const char *elements_text(Bench *bench, Tensor tensor) {
  Text text = text_new(&bench->context);
  for (int64_t at = 0; at < tensor.count; at++) {
    Scalar value = scalar_load(tensor.element, tensor.data, at);
    text_format(&text, "%s%s", at ? " " : "", scalar_text(&bench->context, tensor.element, value));
  }
  return text_string(&text);
}

#define assert_elements(bench, tensor, text) assert_string_equal(elements_text(bench, tensor), text)

static inline Global *bench_global(Bench *bench, const char *name, Type type) {
  Global *global = NEW(&bench->context, Global);
  *global = (Global){.name = name, .declaration = name, .type = type, .is_state = true};
  PUSH(&bench->context, bench->module->globals, global);
  return global;
}

// Makes the open function the global's initializer, and starts another.
static inline void bench_initialize(Bench *bench, Global *global, Value *value) {
  global->initializer = builder_finish(bench->builder, &value, 1);
  global->initializer->kind = FUNCTION_INITIALIZER;
  PUSH(&bench->context, global->initializer->writes, global);
  bench_start_entry(bench);
}

static inline LoopPlan bench_rounds(const Dim *count) {
  return (LoopPlan){.round = symbol_below(SYMBOL_ROUND, "round", count), .count = count};
}

#endif
