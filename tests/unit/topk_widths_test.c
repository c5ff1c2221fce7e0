// Top-k against a plain sort, for every element type, on rows full of ties and special values.
#include "runtime/core/topk.h"

#include "runtime/core/select.h"
#include "tests/unit/core_fixture.h"

#include <math.h>

enum { ROWS = 3, GAP = 5, THREAD_BYTES = 1 << 20 };

typedef enum Pattern {
  RANDOM_BITS,
  FEW_VALUES,
  SPECIAL,
  RISING,
  FALLING,
  ALL_WORST,
  CLOSE,
  CLUSTERS, // Wide keys that differ in their highest bits or only in their lowest.
  PATTERN_COUNT
} Pattern;

// Each element type, with its name in scalar.h.
// clang-format off
#define EACH_ELEMENT(X) \
  X(SNUG_F32, f32) X(SNUG_F64, f64) X(SNUG_F16, f16) X(SNUG_BF16, bf16) \
  X(SNUG_I8, i8) X(SNUG_I16, i16) X(SNUG_I32, i32) X(SNUG_I64, i64) \
  X(SNUG_U8, u8) X(SNUG_U16, u16) X(SNUG_U32, u32) X(SNUG_U64, u64) X(SNUG_BOOL, bool)
// clang-format on

#define SET_CASE(ELEMENT, T)                                                                       \
  case ELEMENT:                                                                                    \
    ((snug_##T *)array)[place] = snug_cast_f64_##T(value);                                         \
    break;
static void set_element(SnugElement element, void *array, int64_t place, double value) {
  switch (element) { EACH_ELEMENT(SET_CASE) }
}

// A long double holds every value of every type.
#define GET_CASE(ELEMENT, T)                                                                       \
  case ELEMENT:                                                                                    \
    return snug_element_is_half(element) ? snug_cast_##T##_f64(((const snug_##T *)array)[place])   \
                                         : (long double)((const snug_##T *)array)[place];
static long double get_element(SnugElement element, const void *array, int64_t place) {
  switch (element) { EACH_ELEMENT(GET_CASE) }
  return 0;
}

static void fill(const SnugTopK *problem, void *input, int64_t count, Pattern pattern,
                 uint64_t *counter) {
  const double specials[] = {0, -0.0, NAN, -NAN, INFINITY, -INFINITY, 1, -1e-40};
  size_t bytes = (size_t)snug_element_bytes(problem->element);
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = random_bits(counter);
    const double values[PATTERN_COUNT] = {[RANDOM_BITS] = (double)(bits & 1),
                                          [FEW_VALUES] = (double)(bits % 5) - 2,
                                          [SPECIAL] = specials[bits % COUNT(specials)],
                                          [RISING] = (double)i,
                                          [FALLING] = (double)(count - i),
                                          [ALL_WORST] = problem->largest ? -INFINITY : INFINITY,
                                          [CLOSE] = 0x1p30 + (double)(bits % 300),
                                          [CLUSTERS] = (bits >> 63 ? 0x1p62 : -0x1p61) +
                                                       1024 * (double)(bits % 900)};
    set_element(problem->element, input, i, values[pattern]);
    if (pattern == RANDOM_BITS && problem->element != SNUG_BOOL) {
      memcpy((char *)input + i * bytes, &bits, bytes);
    }
  }
}

typedef struct Item {
  long double value; // Negated if the smallest is best.
  int nan;           // 1 if NaN is best, -1 if it is worst, and 0 for a number.
  int64_t index;
  int64_t place;
} Item;

static int compare_items(const void *left, const void *right) {
  const Item *a = left;
  const Item *b = right;
  if (a->nan != b->nan) {
    return b->nan - a->nan;
  }
  if (a->nan == 0 && a->value != b->value) {
    return a->value > b->value ? -1 : 1;
  }
  return (a->index > b->index) - (a->index < b->index);
}

static void check_row(const SnugTopK *problem, int64_t row) {
  size_t bytes = (size_t)snug_element_bytes(problem->element);
  int sign = problem->largest ? 1 : -1;
  Item *items = calloc((size_t)problem->length + 1, sizeof *items);
  for (int64_t i = 0; i < problem->length; i++) {
    int64_t place = row * problem->input_stride + i;
    long double value = get_element(problem->element, problem->input, place);
    int64_t index = problem->input_indices ? problem->input_indices[row * problem->length + i]
                                           : problem->first_index + i;
    items[i] = (Item){sign * value, isnan(value) ? sign : 0, index, place};
  }
  qsort(items, (size_t)problem->length, sizeof *items, compare_items);
  for (int64_t i = problem->first_rank; i < problem->end_rank; i++) {
    int64_t slot = row * problem->k + i;
    if (problem->indices) {
      assert_int_equal(problem->indices[slot], i < problem->length ? items[i].index : INT64_MAX);
    }
    if (problem->values && i < problem->length) {
      assert_memory_equal((char *)problem->values + slot * bytes,
                          (const char *)problem->input + items[i].place * bytes, bytes);
    }
  }
  free(items);
}

static void run_topk(SnugWorker *worker, const SnugCall *call) {
  snug_topk(worker, 0, call->inputs[0]);
}

// Merges the rows in tiles, in either order, into lists that start empty.
static void merge_in_tiles(Harness *harness, const SnugTopK *whole, int64_t width, bool backward) {
  for (int64_t slot = 0; slot < whole->rows * whole->k; slot++) {
    set_element(whole->element, whole->values, slot, whole->largest ? -INFINITY : INFINITY);
    whole->indices[slot] = INT64_MAX;
  }
  int64_t tiles = (whole->length + width - 1) / width;
  for (int64_t i = 0; i < tiles; i++) {
    int64_t start = (backward ? tiles - 1 - i : i) * width;
    SnugTopK tile = *whole;
    tile.input = (const char *)whole->input + start * snug_element_bytes(whole->element);
    tile.length = snug_size_min(whole->length - start, width);
    tile.first_index += start;
    assert_int_equal(harness_call(harness, &tile), SNUG_OK);
  }
}

// `problem` comes without its arrays.
static void check_problem(Harness *harness, SnugTopK problem, Pattern pattern, bool has_indices,
                          uint64_t *counter) {
  size_t bytes = (size_t)snug_element_bytes(problem.element);
  problem.input_stride = problem.length + GAP;
  problem.first_index = 100;
  problem.end_rank = problem.k;
  problem.workspace = THREAD_BYTES - snug_topk_workspace(problem.length, problem.k);
  int64_t count = snug_size_max(problem.rows * problem.input_stride - GAP, 0);
  size_t slots = (size_t)(problem.rows * problem.k);
  void *input = fenced_new(count * bytes);
  int64_t *input_indices = calloc((size_t)count + 1, sizeof(int64_t));
  for (int64_t i = 0; i < count; i++) {
    input_indices[i] = (int64_t)(random_bits(counter) >> 2);
  }
  fill(&problem, input, count, pattern, counter);
  problem.input = input;
  problem.input_indices = has_indices ? input_indices : NULL;
  problem.values = fenced_new(slots * bytes);
  problem.indices = fenced_new(slots * sizeof(int64_t));
  if (problem.merge) {
    uint64_t bits = random_bits(counter);
    merge_in_tiles(harness, &problem, has_indices ? problem.length : bits & 1 ? 3 : 48, bits & 2);
  } else {
    assert_int_equal(harness_call(harness, &problem), SNUG_OK);
  }
  for (int64_t row = 0; row < problem.rows; row++) {
    check_row(&problem, row);
  }
  fenced_free(input, count * bytes);
  fenced_free(problem.values, slots * bytes);
  fenced_free(problem.indices, slots * sizeof(int64_t));
  free(input_indices);
}

static void random_problems_match_a_sort(void **state) {
  (void)state;
  const int64_t lengths[] = {1, 2, 7, 16, 17, 65, 130, 256, 257, 700, 2100};
  const int64_t ks[] = {0, 1, 1, 1, 2, 4, 10, 16, 17, 64, 65, 100, INT64_MAX};
  Harness harness;
  harness_start(&harness, run_topk, 1, THREAD_BYTES, true);
  uint64_t counter = 0;
  for (int round = 0; round < 6000; round++) {
    SnugTopK problem = {.element =
                            round % 2 ? SNUG_F32 : (SnugElement)(round / 2 % SNUG_ELEMENT_COUNT),
                        .rows = ROWS};
    problem.largest = random_bits(&counter) % 2;
    problem.length = lengths[random_bits(&counter) % COUNT(lengths)];
    problem.k = ks[random_bits(&counter) % COUNT(ks)];
    problem.merge = problem.k <= SNUG_TOPK_SMALL && random_bits(&counter) % 2;
    problem.k = problem.merge ? problem.k : snug_size_min(problem.k, problem.length);
    Pattern pattern = (Pattern)(random_bits(&counter) % PATTERN_COUNT);
    check_problem(&harness, problem, pattern, random_bits(&counter) % 4 == 0, &counter);
  }
  snug_destroy(harness.context);
}

static void threads_share_the_rows(void **state) {
  (void)state;
  Harness harness;
  harness_start(&harness, run_topk, 3, THREAD_BYTES, true);
  uint64_t counter = 0;
  const int64_t ks[] = {1, 5, 200};
  for (int i = 0; i < COUNT(ks); i++) {
    check_problem(&harness, (SnugTopK){.rows = 150, .length = 1000, .k = ks[i]}, RANDOM_BITS, false,
                  &counter);
    check_problem(&harness, (SnugTopK){.rows = 0, .length = 1000, .k = ks[i]}, RANDOM_BITS, false,
                  &counter);
  }
  snug_destroy(harness.context);
}

typedef struct Sort {
  void (*function)(SnugWorker *worker, int site, const SnugTopK *problem);
  SnugTopK problem;
} Sort;

static void run_sort(SnugWorker *worker, const SnugCall *call) {
  const Sort *sort = call->inputs[0];
  sort->function(worker, 0, &sort->problem);
}

// Any function that can take the problem, whose arrays are there.
static Sort choose_sort(SnugTopK problem, uint64_t choices) {
  int64_t bytes = snug_element_bytes(problem.element);
  if (problem.length <= SNUG_TOPK_SHORT_ROW && choices & 1) {
    return (Sort){bytes <= 4 ? snug_rank_32 : snug_rank_64, problem};
  }
  if (problem.element == SNUG_BOOL && problem.indices) {
    return (Sort){snug_sort_bools, problem};
  }
  bool is_wide = problem.indices || bytes == 8;
  problem.is_in_place = problem.k == problem.length && (is_wide || bytes == 4) && choices & 2;
  problem.workspace = THREAD_BYTES - problem.length * (is_wide ? 8 : 4);
  return (Sort){is_wide ? snug_sort_64 : snug_sort_32, problem};
}

// Asks for values, indices or both, and for all ranks or some.
static void check_sort(Harness *harness, SnugTopK problem, uint64_t *counter) {
  uint64_t choices = random_bits(counter);
  size_t bytes = (size_t)snug_element_bytes(problem.element);
  problem.largest = choices & 4;
  problem.k = choices & 8 ? problem.length : (int64_t)(random_bits(counter) % problem.length) + 1;
  problem.end_rank = choices & 16 ? problem.k : (int64_t)(random_bits(counter) % problem.k) + 1;
  problem.first_rank = choices & 32 ? 0 : (int64_t)(random_bits(counter) % problem.end_rank);
  problem.input_stride = problem.length + GAP;
  int64_t count = problem.rows * problem.input_stride - GAP;
  size_t slots = (size_t)(problem.rows * problem.k);
  void *input = fenced_new(count * bytes);
  void *values = fenced_new(slots * bytes);
  int64_t *indices = fenced_new(slots * sizeof(int64_t));
  fill(&problem, input, count, (Pattern)(random_bits(counter) % PATTERN_COUNT), counter);
  problem.input = input;
  problem.indices = choices & 64 ? indices : NULL;
  problem.values = problem.indices && choices & 128 ? NULL : values;
  Sort sort = choose_sort(problem, choices);
  assert_int_equal(harness_call(harness, &sort), SNUG_OK);
  for (int64_t row = 0; row < problem.rows; row++) {
    check_row(&problem, row);
  }
  fenced_free(input, count * bytes);
  fenced_free(values, slots * bytes);
  fenced_free(indices, slots * sizeof(int64_t));
}

static void sorts_give_the_wanted_ranks(void **state) {
  (void)state;
  const int64_t longest[] = {8, 32, 70, 300, 1500};
  Harness harness;
  harness_start(&harness, run_sort, 3, THREAD_BYTES, true);
  uint64_t counter = 0;
  for (int round = 0; round < 1500; round++) {
    SnugTopK problem = {.element = (SnugElement)(round % SNUG_ELEMENT_COUNT)};
    problem.length = (int64_t)(random_bits(&counter) % longest[round % COUNT(longest)]) + 1;
    problem.rows = problem.length <= SNUG_TOPK_SHORT_ROW ? 19 : 2;
    check_sort(&harness, problem, &counter);
  }
  const SnugElement shared[] = {SNUG_F32, SNUG_F64, SNUG_I64, SNUG_F16};
  for (int i = 0; i < COUNT(shared); i++) {
    check_sort(&harness, (SnugTopK){.element = shared[i], .rows = 1, .length = 66000}, &counter);
  }
  snug_destroy(harness.context);
}

// Finds keys that make a pivot one of the worst each time, by following the samples and swaps of
// the partition. Without the fall-back to heapsort these would take quadratic time.
static void make_hostile(SnugCandidate *candidates, int64_t count) {
  int64_t *places = calloc((size_t)count, sizeof *places);
  for (int64_t i = 0; i < count; i++) {
    places[i] = i;
    candidates[i] = (SnugCandidate){UINT64_MAX, i};
  }
  uint64_t key = 0;
  for (int64_t left = count; left > 16; left -= 2) {
    int64_t quarter = left / 4;
    candidates[places[quarter]].key = key++;
    candidates[places[left / 2]].key = key++;
    places[left / 2] = places[left - 1];
    memmove(&places[quarter], &places[quarter + 1], (size_t)(left - 2 - quarter) * sizeof *places);
  }
  free(places);
}

static void bad_pivots_still_sort_and_select(void **state) {
  (void)state;
  enum { LENGTH = 5000, K = 100 };
  SnugCandidate *sorted = calloc(LENGTH, sizeof *sorted);
  SnugCandidate *selected = calloc(LENGTH, sizeof *selected);
  make_hostile(sorted, LENGTH);
  make_hostile(selected, LENGTH);
  snug_sort_best(sorted, LENGTH, NULL);
  for (int i = 1; i < LENGTH; i++) {
    assert_true(sorted[i - 1].key > sorted[i].key ||
                (sorted[i - 1].key == sorted[i].key && sorted[i - 1].place < sorted[i].place));
  }
  snug_select_best(selected, LENGTH, K, NULL);
  assert_int_equal(selected[K - 1].place, sorted[K - 1].place);
  snug_sort_best(selected, K, NULL);
  assert_memory_equal(selected, sorted, K * sizeof *sorted);
  free(sorted);
  free(selected);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems_match_a_sort),
      cmocka_unit_test(threads_share_the_rows),
      cmocka_unit_test(sorts_give_the_wanted_ranks),
      cmocka_unit_test(bad_pivots_still_sort_and_select),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
