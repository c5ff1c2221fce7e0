// Catches SIGINT and SIGTERM, and treats them as a request to end, so that a run can finish its
// step and save.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <signal.h>

#include "io/guard.h"
#include "runner/ranks.h"
#include "runner/train/run.h"

// Signals belong to the process, so these cannot be part of a run.
static volatile sig_atomic_t received_signal;
static volatile sig_atomic_t interrupt_count;

static void receive_signal(int number) {
  if (number == SIGINT && interrupt_count++ > 0) {
    snug_end_by_signal(number);
  }
  received_signal = number;
}

bool snug_is_interrupted(const SnugTrainingRun *run) {
  int number = (int)snug_most_of_ranks(run->caller.model, received_signal);
  if (number != 0) {
    received_signal = number;
  }
  return number != 0;
}

// A second Ctrl-C ends the process at once. Schedulers may send SIGTERM more than once.
void snug_catch_signals(void) {
  struct sigaction action = {.sa_handler = receive_signal, .sa_flags = SA_RESTART};
  sigaction(SIGTERM, &action, NULL);
  sigaction(SIGINT, &action, NULL);
}

// Ending by the signal tells a shell or a scheduler that the run is not complete.
void snug_pass_signal_on(const SnugTrainingRun *run) {
  fprintf(stderr, "interrupted at step %" PRIu64 "; %s%s\n", run->record.step,
          run->is_saved ? "saved as " : "no checkpoint is saved",
          run->is_saved ? snug_folder_file(&run->folder, run->folder.last).text : "");
  snug_most_of_ranks(run->caller.model, 0); // The first rank to end takes the others with it.
  snug_end_by_signal(received_signal);
}
