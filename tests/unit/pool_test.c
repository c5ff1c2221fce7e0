// Launches: every task runs once, on a thread with its own scratch and the right float mode.
#include "runtime/core/launch.h"

#include "runtime/core/host.h"
#include "tests/unit/core_fixture.h"

#include <stdatomic.h>

enum { THREADS = 4, SCRATCH_BYTES = 128, MOST_TASKS = 40 };

typedef struct Tally {
  int64_t tasks;
  bool are_rounds;
  int runs[MOST_TASKS];
} Tally;

static void count_run(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  ((Tally *)arguments)->runs[task]++;
}

static void launch_tally(SnugWorker *worker, const SnugCall *call) {
  const Tally *tally = call->inputs[0];
  if (tally->are_rounds) {
    snug_rounds(worker, count_run, tally, tally->tasks, tally->tasks % 4 ? 0.25 : 1);
  } else {
    snug_parallel(worker, count_run, tally, tally->tasks);
  }
}

// The pauses let the helpers fall asleep.
static void every_task_runs_once(void **state) {
  (void)state;
  for (int threads = 1; threads <= THREADS; threads++) {
    Harness harness;
    harness_start(&harness, launch_tally, threads, 0, false);
    for (int round = 0; round < 20000; round++) {
      Tally tally = {.tasks = round % MOST_TASKS, .are_rounds = round % 3 == 0};
      assert_int_equal(harness_call(&harness, &tally), SNUG_OK);
      for (int task = 0; task < MOST_TASKS; task++) {
        assert_int_equal(tally.runs[task], task < tally.tasks);
      }
      if (round % 1001 == 0) {
        usleep(500);
      }
    }
    snug_destroy(harness.context);
  }
}

// Tasks that wait for each other, so each has a thread to itself.
typedef struct Meeting {
  atomic_int arrived;
  volatile float tiny;
  float products[THREADS];
  char *scratch[THREADS];
  bool inner_tasks_stayed[THREADS];
} Meeting;

static void note_worker(SnugWorker *worker, const void *arguments, int64_t task) {
  ((SnugWorker **)arguments)[task] = worker;
}

static void meet(SnugWorker *worker, const void *arguments, int64_t task) {
  Meeting *meeting = (Meeting *)arguments;
  meeting->arrived++;
  while (meeting->arrived < THREADS) {
    usleep(100);
  }
  meeting->products[task] = meeting->tiny * 1e30F;
  meeting->scratch[task] = worker->scratch;
  SnugWorker *inner[2] = {NULL, NULL};
  snug_launch(worker, 1, note_worker, inner, 2);
  meeting->inner_tasks_stayed[task] =
      worker->is_sharing && inner[0] == worker && inner[1] == worker;
  usleep(1000 * (unsigned)task);
}

static void call_meeting(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)task;
  snug_launch(worker, 0, meet, arguments, THREADS);
}

// A single task leaves the threads free for what it launches.
static void launch_meeting(SnugWorker *worker, const SnugCall *call) {
  snug_parallel(worker, call_meeting, call->inputs[0], 1);
}

static void every_thread_has_its_scratch_and_mode(void **state) {
  (void)state;
  for (int keep = 0; keep < 2; keep++) {
    Meeting meeting = {.tiny = 1e-40F};
    uint64_t original = snug_set_float_mode(!keep);
    Harness harness;
    harness_start(&harness, launch_meeting, THREADS, SCRATCH_BYTES, keep);
    usleep(2000);
    assert_int_equal(harness_call(&harness, &meeting), SNUG_OK);
    volatile float callers_product = meeting.tiny * 1e30F;
    snug_restore_float_mode(original);
    assert_int_equal(callers_product != 0, !keep);
    for (int i = 0; i < THREADS; i++) {
      assert_int_equal(meeting.products[i] != 0, keep);
      assert_true(meeting.inner_tasks_stayed[i]);
      assert_int_equal((uintptr_t)meeting.scratch[i] % 64, 0);
      for (int j = 0; j < i; j++) {
        assert_true(labs(meeting.scratch[i] - meeting.scratch[j]) >= SCRATCH_BYTES);
      }
    }
    snug_destroy(harness.context);
  }
}

static void a_profile_charges_each_site(void **state) {
  (void)state;
  Harness harness;
  harness_start(&harness, launch_meeting, THREADS, 0, false);
  SnugSiteCost costs[2] = {{0, 0}, {0, 0}};
  snug_profile(harness.context, costs);
  int64_t start = snug_nanoseconds();
  assert_int_equal(harness_call(&harness, &(Meeting){0}), SNUG_OK);
  assert_in_range(costs[0].nanoseconds, (THREADS - 1) * INT64_C(1000000),
                  snug_nanoseconds() - start);
  snug_profile(harness.context, NULL);
  assert_int_equal(harness_call(&harness, &(Meeting){0}), SNUG_OK);
  assert_int_equal(costs[0].launches, 1);
  assert_int_equal(costs[1].launches, THREADS);
  snug_destroy(harness.context);
}

static void fail_task(SnugWorker *worker, const void *message, int64_t task) {
  (void)task;
  snug_fail(worker, message, -7, 1000000);
}

static void launch_failures(SnugWorker *worker, const SnugCall *call) {
  snug_parallel(worker, fail_task, call->inputs[0], MOST_TASKS);
  snug_fail(worker, "a later failure", 0, 0);
}

static void the_first_failure_is_kept(void **state) {
  (void)state;
  Harness harness;
  harness_start(&harness, launch_failures, THREADS, 0, false);
  assert_int_equal(harness_call(&harness, "{1} %s {0} {2} {"), SNUG_BAD_DATA);
  assert_string_equal(snug_error(harness.context), "1000000 %s -7 {2} {");

  char long_message[2 * SNUG_ERROR_BYTES + 3] = "";
  for (size_t i = 0; i + 3 < sizeof long_message; i += 3) {
    memcpy(long_message + i, "{1}", sizeof "{1}");
  }
  assert_int_equal(harness_call(&harness, long_message), SNUG_BAD_DATA);
  assert_int_equal(strlen(snug_error(harness.context)), SNUG_ERROR_BYTES - 1);
  snug_destroy(harness.context);
}

// Of each round's checks, all but the first fail.
static void check_task(SnugWorker *worker, const void *arguments, int64_t task) {
  atomic_fetch_add(*(atomic_int *const *)arguments, 1);
  if (task > 0) {
    snug_fail(worker, "task {0}", task, 0);
  }
}

static void check_round(SnugWorker *worker, const void *arguments, int64_t round) {
  (void)round;
  snug_launch_check(worker, 0, check_task, arguments, THREADS);
}

static void launch_checks_in_rounds(SnugWorker *worker, const SnugCall *call) {
  snug_parallel(worker, check_round, (const void *)call->inputs, THREADS);
}

// Running them again would clear the failure while other rounds look for it.
static void checks_in_shared_rounds_run_once(void **state) {
  (void)state;
  Harness harness;
  atomic_int runs = 0;
  harness_start(&harness, launch_checks_in_rounds, THREADS, 0, false);
  assert_int_equal(harness_call(&harness, &runs), SNUG_BAD_DATA);
  assert_string_equal(snug_error(harness.context), "task 1");
  assert_int_equal(runs, THREADS * THREADS);
  snug_destroy(harness.context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_task_runs_once),
      cmocka_unit_test(every_thread_has_its_scratch_and_mode),
      cmocka_unit_test(a_profile_charges_each_site),
      cmocka_unit_test(the_first_failure_is_kept),
      cmocka_unit_test(checks_in_shared_rounds_run_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
