// The `train` command. A round is a step, the end of an epoch, a validation and a checkpoint, in
// that order and each if it is due. Only when to save depends on the clock, and saving changes
// nothing, so a run has the same bits however often it is stopped and resumed.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/driver/commands.h"
#include "runtime/driver/process.h"
#include "runtime/driver/ranks.h"
#include "runtime/driver/state.h"
#include "runtime/driver/train/run.h"

#define MOST_UNSAVED_SECONDS 300.0
#define LEAST_UNSAVED_SECONDS 1.0

// Signals belong to the process, so this cannot be part of a run.
static volatile sig_atomic_t received_signal;

// What one process has seen of an epoch, and when it last saved.
typedef struct Clock {
  double epoch_started_at;
  int64_t items;
  int64_t repeats;
  double saved_at;
  bool has_saved;
} Clock;

static void receive_signal(int number) {
  received_signal = number;
}

bool snug_is_interrupted(const SnugRun *run) {
  int number = (int)snug_most_of_ranks(run->caller.model, received_signal);
  if (number != 0) {
    received_signal = number;
  }
  return number != 0;
}

// A second Ctrl-C ends the process at once. Schedulers may send SIGTERM more than once.
static void catch_signals(void) {
  struct sigaction action = {.sa_handler = receive_signal, .sa_flags = SA_RESTART};
  sigaction(SIGTERM, &action, NULL);
  action.sa_flags |= (int)SA_RESETHAND;
  sigaction(SIGINT, &action, NULL);
}

static bool choose_entries(SnugRun *run, const SnugModel *model, SnugIoError *error) {
  const SnugTrainArguments *train = &run->arguments->train;
  const char *entry = run->arguments->entry != NULL ? run->arguments->entry : "train";
  if (train->data.count == 0) {
    return snug_io_misuse(error, "'train' needs --data FILE");
  }
  if (!snug_feeds_choose(&run->training, model, "--data", train->data, entry, error) ||
      !snug_figures_init(&run->epoch_figures, &run->training, "train_", error)) {
    return false;
  }
  if (run->arguments->entry != NULL && snug_feeds_find(&run->training, entry) == NULL) {
    return snug_io_misuse(error, "--entry is '%s', but every --data names another entry", entry);
  }
  if (train->valid.count == 0) {
    return train->valid_every == 0 || snug_io_misuse(error, "--valid-every needs --valid FILE");
  }
  for (int i = 0; i < model->entry_count; i++) {
    if (strcmp(model->entries[i].name, "after_valid") == 0) {
      run->after_valid = &model->entries[i];
    }
  }
  return snug_feeds_choose(&run->validation, model, "--valid", train->valid, "valid", error) &&
         snug_figures_init(&run->valid_figures, &run->validation, "valid_", error) &&
         snug_check_after_valid(run, error);
}

// The largest batch of any entry must be what --batch says.
static bool check_batch(const SnugRun *run, SnugIoError *error) {
  const SnugFeed *widest = run->training.items;
  for (int i = 1; i < run->training.count; i++) {
    const SnugFeed *feed = &run->training.items[i];
    widest = feed->batcher.most_rows > widest->batcher.most_rows ? feed : widest;
  }
  const SnugDataset *dataset = &widest->batcher.dataset;
  uint64_t batch = run->arguments->train.batch;
  return batch == 0 || batch == (uint64_t)widest->batcher.most_rows ||
         snug_io_misuse(error,
                        "--batch is %" PRIu64 ", but the bounds of entry '%s' allow from %" PRId64
                        " to %" PRId64 " examples",
                        batch, widest->entry->name, dataset->fewest_rows,
                        dataset->columns.batch_axis->bound);
}

static bool open_data(SnugRun *run, SnugIoError *error) {
  return snug_feeds_open(&run->training, run->arguments, true, error) && check_batch(run, error) &&
         snug_feeds_share(&run->training, run->arguments->train.shares, error) &&
         snug_feeds_open(&run->validation, run->arguments, false, error);
}

// The first rank holds the folder. The others only learn which checkpoint to read.
static bool open_folder(SnugRun *run, SnugIoError *error) {
  SnugFolder *folder = &run->folder;
  folder->path = run->arguments->train.checkpoint;
  if (folder->path != NULL && run->arguments->rank == 0 &&
      !snug_folder_open(folder, folder->path, error)) {
    return false;
  }
  folder->last = (uint64_t)snug_most_of_ranks(run->caller.model, (int64_t)folder->last);
  return true;
}

// Nothing that is on disk changes until the data and the checkpoint have passed every check.
static bool open_run(SnugRun *run, const SnugModel *model, SnugIoError *error) {
  const SnugArguments *arguments = run->arguments;
  const SnugTrainArguments *train = &arguments->train;
  const SnugRecord *record = &run->record;
  if (train->checkpoint == NULL && train->save_every > 0) {
    return snug_io_misuse(error, "--save-every needs --checkpoint DIR");
  }
  return choose_entries(run, model, error) &&
         snug_caller_reserve(&run->caller, model, arguments, error) && open_data(run, error) &&
         open_folder(run, error) &&
         (arguments->save == NULL || snug_check_state_path(arguments->save, error)) &&
         snug_run_resume(run, error) && snug_run_check_ranks(run, error) &&
         (train->log == NULL || snug_log_open(&run->log, train->log, record->step,
                                              record->validated_step == record->step, error)) &&
         (run->folder.listing == NULL ||
          snug_folder_tidy(&run->folder, record->best_step, train->keep, error));
}

static void close_run(SnugRun *run) {
  snug_figures_free(&run->epoch_figures);
  snug_figures_free(&run->valid_figures);
  snug_feeds_close(&run->training);
  snug_feeds_close(&run->validation);
  snug_log_close(&run->log);
  snug_folder_close(&run->folder);
  snug_caller_close(&run->caller);
  free(run->may_be_infinite);
}

// 0 for no limit.
static uint64_t epoch_limit(const SnugTrainArguments *train) {
  return train->epochs == 0 && train->steps == 0 ? 1 : train->epochs;
}

static bool is_finished(const SnugRun *run) {
  const SnugTrainArguments *train = &run->arguments->train;
  const SnugRecord *record = &run->record;
  return record->stopped_step > 0 || (train->steps > 0 && record->step >= train->steps) ||
         (epoch_limit(train) > 0 && snug_feeds_epochs(&run->training) >= epoch_limit(train));
}

static double part_done(const SnugRun *run) {
  const SnugTrainArguments *train = &run->arguments->train;
  double part = 1;
  for (int i = 0; i < run->training.count; i++) {
    const SnugFeed *feed = &run->training.items[i];
    part = fmin(part, (double)feed->means.items / (double)feed->batcher.dataset.item_count);
  }
  double epochs = (double)snug_feeds_epochs(&run->training) + part;
  return fmax(train->steps > 0 ? (double)run->record.step / (double)train->steps : 0,
              epoch_limit(train) > 0 ? epochs / (double)epoch_limit(train) : 0);
}

static bool is_between_epochs(const SnugRun *run) {
  for (int i = 0; i < run->training.count; i++) {
    if (run->training.items[i].means.items > 0) {
      return false;
    }
  }
  return true;
}

static bool end_epoch(SnugRun *run, Clock *clock, SnugIoError *error) {
  const SnugFigures *figures = &run->epoch_figures;
  uint64_t epoch = snug_feeds_epochs(&run->training);
  double now = snug_now_seconds();
  snug_progress_clear(&run->progress);
  fprintf(stderr, "epoch %" PRIu64 " ends at step %" PRIu64 ":", epoch, run->record.step);
  snug_figures_print(figures, stderr);
  fprintf(stderr, "  %.1f examples/s", (double)clock->items / (now - clock->epoch_started_at));
  if (clock->repeats > 0) {
    fprintf(stderr, "  (%" PRId64 " repeated to fill a batch)", clock->repeats);
  }
  fputs("\n", stderr);
  snug_figures_print_entries(figures, stderr);
  clock->epoch_started_at = now;
  clock->items = clock->repeats = 0;
  bool ok = snug_log_epoch(&run->log, run->record.step, epoch, figures, error);
  for (int i = 0; i < run->training.count; i++) {
    snug_means_clear(&run->training.items[i].means);
  }
  return ok;
}

static bool take_step(SnugRun *run, Clock *clock, SnugIoError *error) {
  SnugRecord *record = &run->record;
  SnugCaller *caller = &run->caller;
  uint64_t epoch = snug_feeds_epochs(&run->training) + 1;
  SnugBatch batch;
  run->is_saved = false;
  record->step++;
  SnugFeed *feed = snug_feeds_draw(&run->training, run->arguments->seed, record->step);
  if (!snug_batcher_draw(&feed->batcher, &feed->position, caller, &batch, error) ||
      !snug_caller_call(caller, error) ||
      !snug_log_step(&run->log, record->step, caller, run->training.count > 1, error) ||
      !snug_means_add(&feed->means, caller, batch.items, error)) {
    return snug_io_locate(error, "step %" PRIu64, record->step);
  }
  clock->items += batch.items;
  clock->repeats += batch.rows - batch.items;
  if (snug_feeds_epochs(&run->training) == epoch && !end_epoch(run, clock, error)) {
    return false;
  }
  int loss = feed->means.loss_output;
  snug_progress_step(&run->progress, epoch, record->step, part_done(run), batch.items,
                     loss >= 0 ? snug_scalar_output(caller, loss) : NAN);
  uint64_t every = run->arguments->train.valid_every;
  if (run->validation.count > 0 &&
      (is_between_epochs(run) || (every > 0 && record->step % every == 0))) {
    record->due_step = record->step;
  }
  return true;
}

static bool is_save_due(const SnugRun *run, const Clock *clock) {
  const SnugRecord *record = &run->record;
  uint64_t every = run->arguments->train.save_every;
  if (record->best_step == record->step) {
    return true;
  }
  if (every > 0) {
    return record->step % every == 0;
  }
  double seconds = snug_now_seconds() - clock->saved_at;
  return is_between_epochs(run) ? !clock->has_saved || seconds >= LEAST_UNSAVED_SECONDS
                                : seconds >= MOST_UNSAVED_SECONDS;
}

static bool run_rounds(SnugRun *run, SnugIoError *error) {
  const SnugRecord *record = &run->record;
  Clock clock = {.epoch_started_at = snug_now_seconds(), .saved_at = snug_now_seconds()};
  snug_progress_start(&run->progress, part_done(run));
  for (;;) {
    if (record->due_step > record->validated_step && !snug_validate(run, true, error)) {
      return false;
    }
    bool ends = is_finished(run) || snug_is_interrupted(run);
    if (run->folder.listing != NULL && !run->is_saved && record->step > 0 &&
        (ends || is_save_due(run, &clock))) {
      if (!snug_run_save(run, error)) {
        return false;
      }
      clock.saved_at = snug_now_seconds();
      clock.has_saved = true;
    }
    if (ends) {
      return true;
    }
    if (!take_step(run, &clock, error)) {
      return false;
    }
  }
}

// A run that ends before its first validation gets one, which leaves no mark on what is saved.
static bool conclude(SnugRun *run, SnugIoError *error) {
  const char *save = run->arguments->save;
  return (run->is_saved || snug_run_check_state(run, error)) &&
         (save == NULL ||
          snug_save_state(run->caller.model, run->caller.context, save, NULL, error)) &&
         (run->validation.count == 0 || run->record.due_step > 0 ||
          snug_validate(run, false, error));
}

static SnugMisfits count_misfits(const SnugFeeds *feeds) {
  SnugMisfits total = {0};
  for (int i = 0; i < feeds->count; i++) {
    const SnugMisfits *misfits = &feeds->items[i].batcher.dataset.misfits;
    total.split += misfits->split;
    total.cut += misfits->cut;
    total.dropped += misfits->dropped;
    total.padded += misfits->padded;
  }
  return total;
}

static void report(const SnugRun *run) {
  const SnugRecord *record = &run->record;
  SnugMisfits misfits = count_misfits(&run->training);
  if (run->arguments->json) {
    printf("{\"steps\": %" PRIu64 ", \"epochs\": %" PRIu64 ", \"stopped\": %s, "
           "\"best_step\": %" PRIu64 ", \"split\": %" PRId64 ", \"cut\": %" PRId64
           ", \"dropped\": %" PRId64 ", \"padded\": %" PRId64 ", \"planned_bytes\": %" PRId64
           ", \"peak_rss_bytes\": %" PRId64 "}\n",
           record->step, snug_feeds_epochs(&run->training),
           record->stopped_step > 0 ? "true" : "false", record->best_step, misfits.split,
           misfits.cut, misfits.dropped, misfits.padded, run->caller.model->plan.total_bytes,
           snug_peak_resident_bytes());
    return;
  }
  printf("%s at step %" PRIu64, record->stopped_step > 0 ? "stopped by after_valid" : "finished",
         record->step);
  if (record->best_step > 0) {
    printf("; the best validation loss is %.5g, at step %" PRIu64, record->best_loss,
           record->best_step);
  }
  if (run->folder.last > 0) {
    printf("; saved as %s", snug_folder_file(&run->folder, run->folder.last).text);
  }
  printf("\n");
}

// Ending by the signal tells a shell or a scheduler that the run is not complete.
static void pass_signal_on(const SnugRun *run) {
  fprintf(stderr, "interrupted at step %" PRIu64 "; %s%s\n", run->record.step,
          run->is_saved ? "saved as " : "no checkpoint is saved",
          run->is_saved ? snug_folder_file(&run->folder, run->folder.last).text : "");
  snug_most_of_ranks(run->caller.model, 0); // The first rank to end takes the others with it.
  signal(received_signal, SIG_DFL);
  raise(received_signal);
  _exit(128 + received_signal); // The first process of a container outlives its own signal.
}

static bool train(SnugRun *run, SnugIoError *error) {
  if (run->folder.last > 0) {
    fprintf(stderr, "resuming from %s\n", snug_folder_file(&run->folder, run->folder.last).text);
  }
  catch_signals();
  bool ok = run_rounds(run, error) && conclude(run, error);
  snug_progress_clear(&run->progress);
  if (!ok) {
    return run->folder.last > 0 &&
           snug_io_append(error, "; the last good checkpoint is %s",
                          snug_folder_file(&run->folder, run->folder.last).text);
  }
  if (snug_is_interrupted(run)) {
    pass_signal_on(run);
  }
  report(run);
  return true;
}

bool snug_command_train(const SnugModel *model, const SnugArguments *arguments,
                        SnugIoError *error) {
  SnugRun run = {.arguments = arguments, .record.best_loss = INFINITY};
  bool ok = open_run(&run, model, error) && train(&run, error);
  close_run(&run);
  return ok;
}
