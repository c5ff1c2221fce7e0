// Runs each trial in a child process. The arena frees nothing, and a search makes dozens of plans
// that each take as much as the rest of the compilation; a child returns it all, and several can
// run at once.
#include "passes/fit/trial.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Child {
  Attempt attempt;
  Figures *figures;
  pid_t process; // Negative if none could be started.
  int pipe;
} Child;

Figures figures_of(const Compilation *compilation) {
  Figures figures = {.levels = compilation->levels, .plan = compilation->program->plan};
  memcpy(figures.is_spent, compilation->is_spent, sizeof figures.is_spent);
  return figures;
}

static void run_here(void *data) {
  const Child *child = data;
  Compilation compilation = child->attempt.run(child->attempt.data, child->figures->levels);
  *child->figures = figures_of(&compilation);
}

// The figures are far smaller than a pipe's buffer, so they are written whole and at once.
static void start(Context *context, Child *child) {
  int ends[2];
  child->process = -1;
  if (pipe(ends) != 0) {
    return;
  }
  child->process = fork();
  if (child->process == 0) {
    bool is_done = context_try(context, run_here, child) &&
                   write(ends[1], child->figures, sizeof(Figures)) == sizeof(Figures);
    _exit(!is_done);
  }
  close(ends[1]);
  child->pipe = ends[0];
  if (child->process < 0) {
    close(ends[0]);
  }
}

static bool finish(const Child *child) {
  if (child->process < 0) {
    return false;
  }
  while (waitpid(child->process, NULL, 0) < 0 && errno == EINTR) {
  }
  bool is_read = read(child->pipe, child->figures, sizeof(Figures)) == sizeof(Figures);
  close(child->pipe);
  return is_read;
}

// A trial that gives nothing is repeated here, where its error can be reported.
void trials_run(Context *context, Attempt attempt, Figures *trials, int count) {
  Child *children = NEW_ARRAY(context, Child, count);
  bool *is_done = NEW_ARRAY(context, bool, count);
  for (int i = 0; i < count; i++) {
    children[i] = (Child){.attempt = attempt, .figures = &trials[i]};
    start(context, &children[i]);
  }
  for (int i = 0; i < count; i++) {
    is_done[i] = finish(&children[i]);
  }
  for (int i = 0; i < count; i++) {
    if (!is_done[i]) {
      run_here(&children[i]);
    }
  }
}
