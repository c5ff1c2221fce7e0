// Contexts, through a small model written by hand: memory, checks, state and failure.
#include "runtime/core/snug.h"

#include "runtime/core/pages.h"
#include "tests/unit/core_fixture.h"

#include <stdalign.h>
#include <stdio.h>

// The entry `step` takes x: i64[B, T]. It adds 1 to the state `count`, which starts as 7, and gives
// its key and the first word of its arena and of its scratch. An x[0] of 1 fails before the write,
// and one of 2 after. The state `key` starts as the key of `initialize`.
enum { FAIL_EARLY = 1, FAIL_LATE = 2, CONTEXT_BYTES = 128 + 64 + 2 * 64 };

static void step(SnugWorker *worker, const SnugCall *call) {
  int64_t x = call->sizes[1] > 0 ? *(const int64_t *)call->inputs[0] : 0;
  if (x == FAIL_EARLY) {
    snug_fail(worker, "early", 0, 0);
    return;
  }
  snug_begin_writes(worker);
  ++*(int64_t *)call->state;
  uint64_t *outputs = call->outputs[0];
  outputs[0] = call->key;
  outputs[1] = *(uint64_t *)call->arena;
  outputs[2] = *(uint64_t *)worker->scratch;
  *(uint64_t *)call->arena = *(uint64_t *)worker->scratch = 1;
  if (x == FAIL_LATE) {
    snug_fail(worker, "late", 0, 0);
  }
}

static void step_shapes(const int64_t *sizes, int64_t *shapes) {
  memcpy(shapes, sizes, 2 * sizeof *sizes);
}

static void initialize(SnugWorker *worker, const SnugCall *call) {
  (void)worker;
  *(uint64_t *)(call->state + 64) = call->key;
}

static const alignas(64) int64_t constants[9] = {[8] = 7};
static const SnugSizeInfo sizes[] = {{"B", 1, INT64_C(1) << 40}, {"T", 0, INT64_C(1) << 40}};
static const SnugJointInfo joint = {"B * T", 2, (const int[]){0, 1}, 12};
static const SnugAxisInfo x_axes[] = {{"B", 12, 0, 1, 0}, {"T", 12, 1, 1, 0}};
static const SnugAxisInfo y_axis = {"3", 3, -1, 0, 0};
static const SnugTensorInfo x_info = {"x", SNUG_I64, 2, x_axes, 96, 0};
static const SnugTensorInfo y_info = {"y", SNUG_U64, 1, &y_axis, 24, 0};
static const SnugEntryInfo entry = {"step", 2,       sizes, 1,     &joint,      1,    &x_info,
                                    1,      &y_info, true,  false, step_shapes, NULL, step};
static const SnugStateInfo states[] = {{{.name = "count", .bytes = 8}, 0, 64, NULL, false, 0},
                                       {{.name = "key", .bytes = 8}, 64, -1, NULL, false, 0}};

static const SnugModel model = {
    .cpu = "generic",
    .plan = {.weight_bytes = 8,
             .state_bytes = 128,
             .arena_bytes = 64,
             .thread_bytes = 64,
             .max_threads = 2},
    .constants = (const char *)constants,
    .constant_bytes = sizeof constants,
    .entry_count = 1,
    .entries = &entry,
    .state_count = 2,
    .states = states,
    .initialize = initialize,
};

static SnugContext *create(const SnugModel *chosen, SnugOptions options) {
  SnugContext *context = NULL;
  assert_int_equal(snug_create(chosen, &options, &context, NULL), SNUG_OK);
  return context;
}

static void assert_refused(const SnugModel *chosen, SnugOptions options, SnugStatus status,
                           const char *reason) {
  char error[SNUG_ERROR_BYTES];
  SnugContext *context = (SnugContext *)error;
  assert_int_equal(snug_create(chosen, &options, &context, error), status);
  assert_null(context);
  assert_contains(error, reason);
}

static SnugStatus call_sized(SnugContext *context, int64_t b, int64_t t, const void *x, void *y) {
  return snug_call(context, 0, (int64_t[]){b, t}, &x, &y, NULL);
}

static SnugStatus call(SnugContext *context, int64_t x, uint64_t y[3]) {
  return call_sized(context, 1, 1, &x, y);
}

static int64_t state_of(SnugContext *context, const char *name) {
  int64_t bytes = 0;
  const int64_t *storage = snug_state(context, name, &bytes);
  assert_int_equal(bytes, 8);
  return *storage;
}

static void contexts_keep_their_own_state_and_keys(void **state) {
  (void)state;
  SnugContext *first = create(&model, (SnugOptions){.seed = 5, .threads = 100});
  SnugContext *second = create(&model, (SnugOptions){.threads = 1});
  assert_int_equal(snug_thread_count(first), 2);
  assert_int_equal(state_of(first, "key"), snug_hash_u64(5, 0));
  assert_null(snug_state(first, "other", NULL));
  uint64_t y[3];
  for (uint64_t count = 0; count < 3; count++) {
    assert_int_equal(call(first, FAIL_EARLY, y), SNUG_BAD_DATA);
    assert_int_equal(call(first, 0, y), SNUG_OK);
    assert_int_equal(y[0], snug_hash_u64(5, count));
  }
  assert_int_equal(*snug_call_count(first, 0), 3);
  assert_int_equal(state_of(first, "count"), 10);
  assert_int_equal(state_of(second, "count"), 7);
  snug_destroy(first);
  snug_destroy(second);
}

static void bad_arguments_are_named(void **state) {
  (void)state;
  SnugContext *context = create(&model, (SnugOptions){0});
  int64_t x[12] = {0};
  uint64_t y[3];
  assert_int_equal(call_sized(context, 0, 1, x, y), SNUG_BAD_DATA);
  assert_string_equal(snug_error(context), "B is 0, below its bound of 1 in entry 'step'");
  assert_int_equal(call_sized(context, 1, INT64_MAX, x, y), SNUG_BAD_DATA);
  assert_contains(snug_error(context), "T is 9223372036854775807, beyond its bound");
  assert_int_equal(call_sized(context, 5, 3, x, y), SNUG_BAD_DATA);
  assert_contains(snug_error(context), "B * T is 15, beyond its bound of 12");
  assert_int_equal(call_sized(context, INT64_C(1) << 32, INT64_C(1) << 32, x, y), SNUG_BAD_DATA);
  assert_int_equal(call_sized(context, 1, 1, NULL, y), SNUG_BAD_USAGE);
  assert_contains(snug_error(context), "input 'x'");
  assert_int_equal(call_sized(context, 1, 1, x, NULL), SNUG_BAD_USAGE);
  assert_contains(snug_error(context), "output 'y'");
  assert_int_equal(snug_call(context, 0, NULL, NULL, NULL, NULL), SNUG_BAD_USAGE);
  assert_int_equal(snug_call(context, 1, NULL, NULL, NULL, NULL), SNUG_BAD_USAGE);
  assert_int_equal(call(NULL, 0, y), SNUG_BAD_USAGE);
  assert_int_equal(state_of(context, "count"), 7);
  assert_int_equal(call_sized(context, 4, 3, x, y), SNUG_OK);
  assert_int_equal(call_sized(context, 4, 0, NULL, y), SNUG_OK);
  assert_string_equal(snug_error(context), "");
  snug_destroy(context);
}

static void a_late_failure_spoils_the_context(void **state) {
  (void)state;
  SnugContext *context = create(&model, (SnugOptions){0});
  uint64_t y[3];
  assert_int_equal(call(context, FAIL_LATE, y), SNUG_BAD_DATA);
  assert_int_equal(call(context, 0, y), SNUG_BAD_DATA);
  assert_contains(snug_error(context), "reset or reload");
  snug_mark_reloaded(context);
  assert_int_equal(call(context, 0, y), SNUG_OK);
  assert_int_equal(call(context, FAIL_LATE, y), SNUG_BAD_DATA);
  assert_int_equal(snug_reset(context), SNUG_OK);
  assert_int_equal(state_of(context, "count"), 7);
  assert_int_equal(*snug_call_count(context, 0), 0);
  assert_int_equal(call(context, 0, y), SNUG_OK);
  snug_destroy(context);
}

static void memory_can_be_supplied(void **state) {
  (void)state;
  assert_int_equal(snug_context_bytes(&model), CONTEXT_BYTES);
  char *memory = fenced_new(CONTEXT_BYTES);
  assert_refused(&model, (SnugOptions){.memory = memory + 8, .memory_bytes = CONTEXT_BYTES},
                 SNUG_BAD_USAGE, "aligned");
  assert_refused(&model, (SnugOptions){.memory = memory, .memory_bytes = 64}, SNUG_NO_MEMORY,
                 "needs 320 bytes of memory, but 64");
  SnugContext *context =
      create(&model, (SnugOptions){.memory = memory, .memory_bytes = CONTEXT_BYTES});
  assert_ptr_equal(snug_state(context, "count", NULL), memory);
  snug_destroy(context);
  assert_int_equal(memory[0], 7);
  fenced_free(memory, CONTEXT_BYTES);
}

static void creation_says_why_it_fails(void **state) {
  (void)state;
  assert_refused(NULL, (SnugOptions){0}, SNUG_BAD_USAGE, "null");
  assert_refused(&model, (SnugOptions){.threads = -1}, SNUG_BAD_USAGE, "-1");
  SnugModel changed = model;
  changed.plan.arena_bytes = INT64_C(1) << 60;
  assert_refused(&changed, (SnugOptions){0}, SNUG_NO_MEMORY, "arena 1152921504606846976");
#ifdef __x86_64__
  changed.cpu = "aarch64";
#else
  changed.cpu = "x86-64-v3";
#endif
  assert_refused(&changed, (SnugOptions){0}, SNUG_WRONG_MACHINE, "--cpu");
}

static void state_is_copied_in_parts(void **state) {
  (void)state;
  SnugContext *context = create(&model, (SnugOptions){0});
  char bytes[8] = {0};
  assert_int_equal(snug_write_state(context, "count", 1, "\1", 1), SNUG_OK);
  assert_int_equal(state_of(context, "count"), 256 + 7);
  assert_int_equal(snug_read_state(context, "count", 0, bytes, 2), SNUG_OK);
  assert_string_equal(bytes, "\7\1");
  assert_int_equal(snug_read_state(context, "count", 8, NULL, 0), SNUG_OK);
  assert_int_equal(snug_read_state(context, "count", 1, bytes, 8), SNUG_BAD_USAGE);
  assert_string_equal(snug_error(context), "the state 'count' has 8 bytes, not 8 from offset 1");
  assert_int_equal(snug_write_state(context, "count", -1, bytes, 1), SNUG_BAD_USAGE);
  assert_int_equal(snug_write_state(context, "count", 0, NULL, 1), SNUG_BAD_USAGE);
  assert_int_equal(snug_write_state(context, "other", 0, bytes, 1), SNUG_BAD_USAGE);
  assert_contains(snug_error(context), "no state 'other'");
  snug_destroy(context);
}

static void the_cpu_has_no_device(void **state) {
  (void)state;
  assert_refused(&model, (SnugOptions){.device = 1}, SNUG_BAD_USAGE, "compiled for the CPU");
  SnugContext *context = create(&model, (SnugOptions){0});
  assert_int_equal(snug_call_device(context, 0, NULL, NULL, NULL, NULL, NULL), SNUG_BAD_USAGE);
  assert_contains(snug_error(context), "snug_call_device needs a model compiled with --target");
  assert_int_equal(snug_device_info(context, &(SnugDeviceInfo){0}), SNUG_BAD_USAGE);
  assert_int_equal(snug_time_device(context, &(SnugDeviceTimes){0}), SNUG_BAD_USAGE);
  snug_destroy(context);
}

static void poison_comes_before_every_call(void **state) {
  (void)state;
  setenv("SNUG_POISON", "1", 1);
  SnugContext *context = create(&model, (SnugOptions){0});
  unsetenv("SNUG_POISON");
  for (int round = 0; round < 2; round++) {
    uint64_t y[3] = {0};
    assert_int_equal(call(context, 0, y), SNUG_OK);
    assert_true(y[1] == UINT64_MAX && y[2] == UINT64_MAX);
  }
  assert_int_equal(state_of(context, "count"), 9);
  snug_destroy(context);
}

static int64_t resident_file_bytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  assert_non_null(status);
  char line[256] = "";
  while (strncmp(line, "RssFile:", 8) != 0) {
    assert_non_null(fgets(line, sizeof line, status));
  }
  fclose(status);
  return strtoll(line + 8, NULL, 10) * 1024;
}

// A model whose only state is a copy of all of `initial`.
static void check_copy(const char *initial, int64_t bytes, const char *expected) {
  SnugStateInfo big = {{.name = "big", .bytes = bytes}, 0, 0, NULL, false, 0};
  SnugModel copying = {.cpu = "generic",
                       .plan = {.state_bytes = bytes, .max_threads = 1},
                       .constants = initial,
                       .constant_bytes = bytes,
                       .state_count = 1,
                       .states = &big};
  int64_t before = resident_file_bytes();
  SnugContext *context = create(&copying, (SnugOptions){0});
  assert_true(resident_file_bytes() - before < bytes / 4);
  assert_int_equal(snug_reset(context), SNUG_OK);
  assert_int_equal(memcmp(snug_state(context, "big", NULL), expected, (size_t)bytes), 0);
  snug_destroy(context);
}

static void only_linked_initial_values_are_dropped(void **state) {
  (void)state;
  enum { BYTES = (17 << 20) + 64 };
  char *values = fenced_new(BYTES);
  char *copy = fenced_new(BYTES);
  for (int i = 0; i < BYTES; i++) {
    values[i] = copy[i] = (char)(i % 251);
  }
  FILE *file = tmpfile();
  assert_non_null(file);
  assert_int_equal(write(fileno(file), values, BYTES), BYTES);
  char *linked = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  assert_true(snug_pages_are_linked(linked, BYTES));
  assert_true(snug_pages_are_linked(model.constants, model.constant_bytes));
  check_copy(linked, BYTES, values);
  check_copy(copy, BYTES, values);
  munmap(linked, BYTES);
  fclose(file);
  fenced_free(values, BYTES);
  fenced_free(copy, BYTES);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(contexts_keep_their_own_state_and_keys),
      cmocka_unit_test(bad_arguments_are_named),
      cmocka_unit_test(a_late_failure_spoils_the_context),
      cmocka_unit_test(memory_can_be_supplied),
      cmocka_unit_test(creation_says_why_it_fails),
      cmocka_unit_test(state_is_copied_in_parts),
      cmocka_unit_test(the_cpu_has_no_device),
      cmocka_unit_test(poison_comes_before_every_call),
      cmocka_unit_test(only_linked_initial_values_are_dropped),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
