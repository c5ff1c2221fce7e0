// The packer on random lives and on problems with known answers.
#include "passes/plan/search.h"
#include "support/map.h"
#include "support/sizes.h"
#include "tests/unit/assertions.h"

static int draw(uint64_t *counter, int count) {
  ++*counter;
  return (int)(hash_bytes(counter, sizeof *counter) % (uint64_t)count);
}

static void expect_packed(const PackItem *items, int count, Packing packing) {
  assert_true(packing.lower_bound <= packing.bytes);
  for (const PackItem *a = items; a < items + count; a++) {
    assert_true(a->offset >= 0 && a->offset + a->bytes <= packing.bytes);
    for (const PackItem *b = items; b < a; b++) {
      if (a->first <= b->last && b->first <= a->last && a->offset < b->offset + b->bytes &&
          b->offset < a->offset + a->bytes) {
        fail_msg("two live items overlap");
      }
    }
  }
}

// The last count is beyond the reach of the quadratic packer.
static void live_items_never_overlap(void **state) {
  (void)state;
  static const int counts[] = {0, 1, 2, 5, 30, 200, 9000};
  Context context = {0};
  uint64_t counter = 0;
  for (int i = 0; i < COUNT_OF(counts); i++) {
    int count = counts[i];
    PackItem *items = NEW_ARRAY(&context, PackItem, count);
    for (int j = 0; j < count; j++) {
      int first = draw(&counter, count);
      items[j] =
          (PackItem){first, first + draw(&counter, 20), (int64_t)64 * (1 + draw(&counter, 50)), 0};
    }
    Packing packing = pack_items(&context, items, count, count + 20);
    expect_packed(items, count, packing);
    assert_true(packing.bytes <= packing.lower_bound * 3 / 2);
  }
  context_destroy(&context);
}

// Some order of the items, each dropped on those before it, is a best packing.
static int64_t least_top(PackItem *items, int placed, int count, int64_t top, int64_t best) {
  for (int next = placed; next < count && top < best; next++) {
    PackItem item = items[next];
    items[next] = items[placed];
    item.offset = 0;
    for (const PackItem *other = items; other < items + placed; other++) {
      if (other->first <= item.last && item.first <= other->last) {
        item.offset = size_max(item.offset, other->offset + other->bytes);
      }
    }
    items[placed] = item;
    best = least_top(items, placed + 1, count, size_max(top, item.offset + item.bytes), best);
    items[placed] = items[next];
    items[next] = item;
  }
  return placed == count ? size_min(top, best) : best;
}

// Every step is full, which is where the lower bound is most often out of reach.
static int draw_full_steps(uint64_t *counter, PackItem *items, int most, int height) {
  int count = 0;
  for (int step = 0; count < most; step++) {
    int room = height;
    for (int i = 0; i < count; i++) {
      room -= items[i].last >= step ? (int)items[i].bytes : 0;
    }
    while (room > 0 && count < most) {
      int bytes = (int)size_min(room, 1 + draw(counter, height / 2 + 1));
      items[count++] = (PackItem){step, step + draw(counter, 3), bytes, 0};
      room -= bytes;
    }
  }
  return count;
}

static void expect_least_top(PackItem *items, int count, int64_t least) {
  Context context = {0};
  PackList list = pack_list(&context, items, count);
  int64_t effort = PACK_EFFORT_OF_A_SECOND;
  assert_false(search_offsets(&context, list, least - 1, &effort));
  assert_true(search_offsets(&context, list, least, &effort));
  expect_packed(items, count, (Packing){.bytes = least});
  context_destroy(&context);
}

static void the_search_agrees_with_brute_force(void **state) {
  (void)state;
  uint64_t counter = 0;
  for (int i = 0; i < 1000; i++) {
    PackItem items[8];
    int count = draw_full_steps(&counter, items, 1 + i % COUNT_OF(items), 4 + draw(&counter, 8));
    expect_least_top(items, count, least_top(items, 0, count, 0, INT64_MAX));
  }
}

// No step holds more than 6 bytes.
static void the_lower_bound_may_be_out_of_reach(void **state) {
  (void)state;
  PackItem items[] = {{0, 0, 2, 0}, {0, 1, 4, 0}, {1, 2, 2, 0}, {2, 4, 1, 0}, {2, 3, 3, 0},
                      {3, 4, 1, 0}, {3, 3, 1, 0}, {4, 5, 4, 0}, {5, 5, 2, 0}};
  assert_int_equal(least_top(items, 0, COUNT_OF(items), 0, INT64_MAX), 7);
  expect_least_top(items, COUNT_OF(items), 7);
}

// Cuts a rectangle of steps and bytes into pieces, of which there is thus a packing with no gap.
static int cut_up(uint64_t *counter, PackItem whole, int count, PackItem *items) {
  PackItem other = whole;
  int steps = whole.last - whole.first;
  if (count > 1 && steps > 0 && draw(counter, 2)) {
    whole.last = whole.first + draw(counter, steps);
    other.first = whole.last + 1;
  } else if (count > 1 && whole.bytes > 1) {
    whole.bytes = 1 + draw(counter, (int)whole.bytes - 1);
    other.bytes -= whole.bytes;
  } else {
    *items = whole;
    return 1;
  }
  int made = cut_up(counter, whole, count / 2, items);
  return made + cut_up(counter, other, count - made, items + made);
}

static void perfect_packings_are_found_and_repeat(void **state) {
  (void)state;
  enum { COUNT = 80, STEPS = 200, BYTES = 4096 };
  Context context = {0};
  uint64_t counter = 0;
  int searched = 0;
  for (int i = 0; i < 20; i++) {
    PackItem items[COUNT];
    int count = cut_up(&counter, (PackItem){0, STEPS - 1, BYTES, 0}, COUNT, items);
    PackItem *again = COPY_ARRAY(&context, PackItem, items, count);
    searched += pack_items_within(&context, items, count, STEPS, BYTES, 0).bytes > BYTES;
    Packing packing =
        pack_items_within(&context, items, count, STEPS, BYTES, PACK_EFFORT_OF_A_SECOND);
    assert_int_equal(packing.bytes, BYTES);
    expect_packed(items, count, packing);
    pack_items_within(&context, again, count, STEPS, BYTES, PACK_EFFORT_OF_A_SECOND);
    assert_memory_equal(items, again, (size_t)count * sizeof(PackItem));
  }
  assert_true(searched >= 10);
  context_destroy(&context);
}

// The larger count is beyond the reach of the quadratic packer.
static void many_tiny_items_do_not_hide_the_large_ones(void **state) {
  (void)state;
  enum { LARGE = 30, STEPS = 10000, BYTES = 1 << 28 };
  static const int counts[] = {3000, 9000};
  Context context = {0};
  uint64_t counter = 0;
  for (int i = 0; i < COUNT_OF(counts); i++) {
    PackItem *items = NEW_ARRAY(&context, PackItem, counts[i]);
    int count = cut_up(&counter, (PackItem){0, STEPS - 1, BYTES, 0}, LARGE, items);
    items[count++] = (PackItem){0, STEPS - 1, 64, 0};
    while (count < counts[i]) {
      int first = draw(&counter, STEPS - 20);
      items[count++] = (PackItem){first, first + draw(&counter, 20), 1 + draw(&counter, 64), 0};
    }
    Packing packing = pack_items(&context, items, count, STEPS);
    expect_packed(items, count, packing);
    assert_true(packing.bytes <= packing.lower_bound + packing.lower_bound / 1000);
  }
  context_destroy(&context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(live_items_never_overlap),
      cmocka_unit_test(the_search_agrees_with_brute_force),
      cmocka_unit_test(the_lower_bound_may_be_out_of_reach),
      cmocka_unit_test(perfect_packings_are_found_and_repeat),
      cmocka_unit_test(many_tiny_items_do_not_hide_the_large_ones),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
