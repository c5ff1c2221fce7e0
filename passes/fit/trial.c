// Makes trial plans, each in a child process.
//
// The arena frees nothing, and a search makes dozens of plans that each take as much memory as the
// rest of the compilation. A child gives all of that back, and several children can run at once.
// They leave their results in a page that they share with the parent.
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "passes/fit/fit.h"

typedef struct TrialJob {
  PlanMaker maker;
  TrialPlan *trial;
} TrialJob;

TrialPlan trial_of(const Compilation *compilation) {
  TrialPlan trial = {.levels = compilation->levels, .plan = compilation->program->plan};
  memcpy(trial.is_spent, compilation->is_spent, sizeof trial.is_spent);
  return trial;
}

static void run_job(void *data) {
  const TrialJob *job = data;
  Compilation compilation = job->maker.run(job->maker.start, job->trial->levels);
  TrialPlan trial = trial_of(&compilation);
  // The flag is cleared last, so that a child which is killed leaves no half of a result.
  trial.is_pending = true;
  *(volatile TrialPlan *)job->trial = trial;
  ((volatile TrialPlan *)job->trial)->is_pending = false;
}

static void run_in_children(PlanMaker maker, TrialPlan *shared) {
  pid_t children[DIAL_COUNT];
  for (int i = 0; i < DIAL_COUNT; i++) {
    children[i] = shared[i].is_pending ? fork() : -1;
    if (children[i] == 0) {
      _exit(!context_try(maker.start->module->context, run_job, &(TrialJob){maker, &shared[i]}));
    }
  }
  for (int i = 0; i < DIAL_COUNT; i++) {
    while (children[i] > 0 && waitpid(children[i], NULL, 0) < 0 && errno == EINTR) {
    }
  }
}

// A trial whose child fails, or cannot be started, is made here, where its error can be reported.
void trials_run(PlanMaker maker, TrialPlan trials[DIAL_COUNT]) {
  size_t bytes = DIAL_COUNT * sizeof(TrialPlan);
  TrialPlan *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared != MAP_FAILED) {
    memcpy(shared, trials, bytes);
    run_in_children(maker, shared);
    memcpy(trials, shared, bytes);
    munmap(shared, bytes);
  }
  for (int i = 0; i < DIAL_COUNT; i++) {
    if (trials[i].is_pending) {
      run_job(&(TrialJob){maker, &trials[i]});
    }
  }
}
