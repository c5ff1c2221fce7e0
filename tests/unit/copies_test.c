// The plan's checker on copies that race, and the load that offload plans with.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "ir/build.h"
#include "passes/offload/load.h"
#include "passes/passes.h"
#include "support/sizes.h"

enum { BYTES = 64 };

typedef struct Script {
  Context *context;
  const char *next;
  DimTable *dims;
  Buffer window;
  Buffer other; // It lies where the window does.
  Buffer home;
} Script;

static void add_operand(const Script *script, Step *step, Buffer *buffer, bool is_written) {
  PUSH(script->context, step->operands,
       (Operand){buffer, SNUG_U8, dim_constant(script->dims, 0), .is_written = is_written});
}

// A letter is a step: fetch, store, wait, use the window, use the other buffer, or use the home.
// Round brackets are a loop, and square ones a loop that threads share.
static Steps read_steps(Script *script) {
  Steps steps = {0};
  for (char letter = *script->next++; !strchr(")]", letter); letter = *script->next++) {
    Step *step = NEW(script->context, Step);
    PUSH(script->context, steps, step);
    if (strchr("([", letter)) {
      *step = (Step){.kind = STEP_LOOP, .is_parallel = letter == '['};
      step->bodies[0] = read_steps(script);
      continue;
    }
    Buffer *buffer = letter == 'o' ? &script->other : &script->window;
    add_operand(script, step, letter == 'h' ? &script->home : buffer, letter == 'f');
    step->kind = letter == 'w' ? STEP_WAIT : STEP_KERNEL;
    if (strchr("fs", letter)) {
      step->kind = STEP_COPY;
      step->copy_bytes = dim_constant(script->dims, BYTES);
      add_operand(script, step, &script->home, letter == 's');
    }
  }
  return steps;
}

static void check(void *data) {
  pass_check_plan(data);
}

static void expect_verdict(const char *text, const char *complaint) {
  Context context = {0};
  Program program = {.module = module_new(&context),
                     .target.alignment = BYTES,
                     .buffer_count = 3,
                     .ticket_count = 1,
                     .plan = {.arena_bytes = BYTES, .offloaded_bytes = BYTES}};
  Script script = {
      &context,
      text,
      program.module->dims,
      {.id = 0, .name = "window", .space = SPACE_ARENA, .bytes = BYTES},
      {.id = 1, .name = "other", .space = SPACE_ARENA, .bytes = BYTES},
      {.id = 2, .name = "home", .space = SPACE_SPILL, .bytes = BYTES, .is_offloaded = true}};
  Routine routine = {.steps = read_steps(&script)};
  PUSH(&context, routine.buffers, &script.window);
  PUSH(&context, routine.buffers, &script.other);
  PUSH(&context, routine.buffers, &script.home);
  PUSH(&context, program.routines, &routine);
  bool is_accepted = context_try(&context, check, &(Compilation){.program = &program});
  if (complaint ? is_accepted || !strstr(context.message, complaint) : !is_accepted) {
    fail_msg("%s: %s", text, is_accepted ? "accepted" : context.message);
  }
  context_destroy(&context);
}

static void orderly_copies_pass(void **state) {
  (void)state;
  expect_verdict("ofwusw", NULL);
  expect_verdict("fw[u]swo", NULL);
  expect_verdict("(fwuswo)", NULL);
}

static void races_are_found(void **state) {
  (void)state;
  expect_verdict("fuw", "used while");
  expect_verdict("us(u)w", "used while");
  expect_verdict("h", "used while");
  expect_verdict("usow", "overlaps");
  expect_verdict("fowu", "overlaps");
  expect_verdict("usfw", "is taken");
  expect_verdict("uw", "not with the ticket");
  expect_verdict("us", "not waited for");
  expect_verdict("(us)w", "not waited for");
  expect_verdict("f(wu)", "another body");
  expect_verdict("[fwu]", "threads share");
}

static void a_load_agrees_with_an_array(void **state) {
  (void)state;
  enum { MOST = 37 };
  Context context = {0};
  for (int count = 1; count <= MOST; count += 6) {
    Load load = load_new(&context, count);
    int64_t array[MOST] = {0};
    for (int round = 0; round < 200; round++) {
      uint64_t random = hash_bytes(&round, sizeof round);
      int first = (int)(random % (uint64_t)count);
      int last = first + (int)((random >> 16) % (uint64_t)(count - first));
      int64_t bytes = (int64_t)((random >> 32) % 100) - 50;
      int64_t peak = -INT64_MAX;
      for (int at = first; at <= last; at++) {
        peak = size_max(peak, array[at]);
        array[at] += bytes;
      }
      assert_int_equal(load_peak(&load, first, last), peak);
      load_add(&load, first, last, bytes);
    }
  }
  context_destroy(&context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(orderly_copies_pass),
      cmocka_unit_test(races_are_found),
      cmocka_unit_test(a_load_agrees_with_an_array),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
