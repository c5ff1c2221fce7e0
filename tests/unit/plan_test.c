// The packer on random lives, and the plan's checker on plans that are wrong.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "ir/build.h"
#include "passes/passes.h"
#include "passes/plan/packer.h"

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

static void check(void *data) {
  pass_check_plan(data);
}

// A program that reads `kept` at the start of each round of a loop, and then uses `passing`.
static bool plan_is_accepted(int64_t passing_offset, int64_t arena_bytes, const char *complaint) {
  Context context = {0};
  Buffer kept = {.id = 0, .name = "kept", .space = SPACE_ARENA, .bytes = 128};
  Buffer passing = {
      .id = 1, .name = "passing", .space = SPACE_ARENA, .bytes = 64, .offset = passing_offset};
  Step uses[3] = {0};
  Step loop = {.kind = STEP_LOOP};
  Routine routine = {0};
  PUSH(&context, routine.buffers, &kept);
  PUSH(&context, routine.buffers, &passing);
  for (int i = 0; i < 3; i++) {
    PUSH(&context, uses[i].operands, (Operand){.buffer = i < 2 ? &kept : &passing});
  }
  PUSH(&context, routine.steps, &uses[0]);
  PUSH(&context, routine.steps, &loop);
  PUSH(&context, loop.bodies[0], &uses[1]);
  PUSH(&context, loop.bodies[0], &uses[2]);
  Program program = {.module = module_new(&context),
                     .target.alignment = 64,
                     .buffer_count = 2,
                     .plan.arena_bytes = arena_bytes};
  PUSH(&context, program.routines, &routine);
  bool is_accepted = context_try(&context, check, &(Compilation){.program = &program});
  assert_true(is_accepted || strstr(context.message, complaint));
  context_destroy(&context);
  return is_accepted;
}

static void the_checker_knows_that_loops_come_round_again(void **state) {
  (void)state;
  assert_true(plan_is_accepted(128, 192, ""));
  assert_false(plan_is_accepted(0, 192, "overlaps"));
  assert_false(plan_is_accepted(64, 192, "overlaps"));
  assert_false(plan_is_accepted(128, 128, "outside its space"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(live_items_never_overlap),
      cmocka_unit_test(the_checker_knows_that_loops_come_round_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
