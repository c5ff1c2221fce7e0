// A large model takes seconds to plan, so the search follows the bytes of each bound that it tries,
// which lie nearly on a line.
#include "compiler/bound_search.h"

#include <math.h>

#include "support/sizes.h"

typedef struct BoundSearch {
  BoundQuestion question;
  BoundProbe fitting;
  BoundProbe failing;
  BoundProbe previous;
  BoundProbe latest;
  int slow_probes; // In a row, that have not halved what is left.
} BoundSearch;

typedef struct ProbeRun {
  Session session;
  const BoundQuestion *question;
  BoundProbe probe;
} ProbeRun;

static void run_probe(void *data) {
  ProbeRun *run = data;
  run->probe.bytes = run->question->measure(&run->session, run->probe.bound, run->question->data);
}

// Each has an arena of its own, so that the search takes no more memory than one plan.
static BoundProbe probe_at(const Session *session, const BoundQuestion *question, int64_t bound) {
  Context context = {.available_bytes = session->context->available_bytes,
                     .listener = session->context->listener};
  context.listener.note = NULL;
  Cleanups cleanups = {.context = &context};
  ProbeRun run = {{&context, &cleanups, session->options, .tokenizer = session->tokenizer,
                   .compared = session->compared, .is_quiet = true},
                  question,
                  {bound, BOUND_REFUSED}};
  bool is_short = !context_try(&context, run_probe, &run) && context.status == STATUS_DOES_NOT_FIT;
  cleanups_run(&cleanups, 0);
  context_destroy(&context);
  if (is_short) {
    fail_out_of_memory(session->context);
  }
  return run.probe;
}

static int64_t lowest_open(const BoundSearch *search) {
  return size_max(search->fitting.bound + 1, search->question.least);
}

static int64_t highest_open(const BoundSearch *search) {
  return search->failing.bound < 0 ? search->question.most : search->failing.bound - 1;
}

static void record(BoundSearch *search, BoundProbe probe) {
  int64_t left = highest_open(search) - lowest_open(search);
  *(probe.bytes <= search->question.budget_bytes ? &search->fitting : &search->failing) = probe;
  bool is_slow = 2 * (highest_open(search) - lowest_open(search)) > left;
  search->slow_probes = is_slow ? search->slow_probes + 1 : 0;
  search->previous = search->latest;
  search->latest = probe;
}

// Where the line through the last two probes meets the budget, or NaN if it does not rise.
static double crossing(const BoundSearch *search) {
  BoundProbe a = search->previous;
  BoundProbe b = search->latest;
  double slope = (double)(b.bytes - a.bytes) / (double)(b.bound - a.bound);
  bool is_line = a.bound >= 0 && a.bytes != BOUND_REFUSED && b.bytes != BOUND_REFUSED && slope > 0;
  return is_line ? (double)b.bound + (double)(search->question.budget_bytes - b.bytes) / slope
                 : NAN;
}

// Where the line does not help, this doubles until a bound fails, and then bisects.
static int64_t next_bound(const BoundSearch *search) {
  enum { PATIENCE = 3 };
  int64_t low = lowest_open(search);
  int64_t high = highest_open(search);
  double guess = crossing(search);
  if (isnan(guess) || search->slow_probes >= PATIENCE) {
    return search->failing.bound < 0 ? size_min(2 * low, high) : low + (high - low) / 2;
  }
  return size_min(size_max((int64_t)fmax(fmin(guess, (double)high), 0), low), high);
}

BoundAnswer bound_search(const Session *session, BoundQuestion question) {
  BoundSearch search = {.question = question};
  search.fitting = search.failing = search.latest = (BoundProbe){.bound = -1};
  BoundProbe first = probe_at(session, &question, question.first);
  record(&search, first);
  while (lowest_open(&search) <= highest_open(&search)) {
    record(&search, probe_at(session, &question, next_bound(&search)));
  }
  return (BoundAnswer){search.fitting, search.failing, first};
}
