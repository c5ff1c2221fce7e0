// A checkpoint is saved state with more metadata: the run's record, which is read back, and its
// settings, which a run that resumes must share. docs/formats.md lists the keys.
#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "runtime/driver/ranks.h"
#include "runtime/driver/state.h"
#include "runtime/driver/status.h"
#include "runtime/driver/train/run.h"
#include "runtime/io/convert.h"
#include "runtime/io/saved.h"

#define PREFIX "snug.train."
#define SETTING PREFIX "setting."
#define RUN_COUNTER(name, member)                                                                  \
  { name, false, offsetof(SnugRecord, member) }
#define FEED_COUNTER(name, member)                                                                 \
  { name, true, offsetof(SnugFeed, member) }

typedef struct Counter {
  const char *name;
  bool is_of_feed;
  size_t offset;
} Counter;

static const Counter counters[] = {
    RUN_COUNTER("step", step),
    FEED_COUNTER("epoch", position.epoch),
    FEED_COUNTER("item", position.item),
    FEED_COUNTER("batch", position.batch),
    RUN_COUNTER("due_step", due_step),
    RUN_COUNTER("validated_step", validated_step),
    RUN_COUNTER("best_step", best_step),
    RUN_COUNTER("stopped_step", stopped_step),
    FEED_COUNTER("epoch_items", means.items),
    {0},
};

// Where there are several feeds, a key of each has its entry's name before `name`.
static SnugShortText feed_key(const SnugFeeds *feeds, int index, const char *prefix,
                              const char *name) {
  bool are_several = feeds->count > 1;
  return snug_short_text("%s%s%s%s", prefix, are_several ? feeds->items[index].entry->name : "",
                         are_several ? "." : "", name);
}

static int copies_of(const SnugRun *run, const Counter *counter) {
  return counter->is_of_feed ? run->training.count : 1;
}

static uint64_t *find_counter(SnugRun *run, const Counter *counter, int copy, SnugShortText *key) {
  if (counter->is_of_feed) {
    *key = feed_key(&run->training, copy, PREFIX, counter->name);
    return (uint64_t *)((char *)&run->training.items[copy] + counter->offset);
  }
  snprintf(key->text, sizeof key->text, PREFIX "%s", counter->name);
  return (uint64_t *)((char *)&run->record + counter->offset);
}

static void add_data_settings(SnugNotes *notes, const char *option, const SnugFeeds *feeds) {
  if (feeds->count != 1) {
    snug_notes_add(notes, SETTING, option, feeds->count > 0 ? "%d files" : "none", feeds->count);
  }
  for (int i = 0; i < feeds->count; i++) {
    const SnugColumns *columns = &feeds->items[i].batcher.dataset.columns;
    snug_notes_add(notes, feed_key(feeds, i, SETTING, option).text, "",
                   "%" PRId64 " examples for '%s' with the digest %08" PRIx32,
                   columns->example_count, columns->entry->name, columns->digest);
  }
}

static void add_limit_setting(SnugNotes *notes, const char *name, uint64_t limit) {
  snug_notes_add(notes, SETTING, name, limit > 0 ? "%" PRIu64 : "none", limit);
}

static void add_bound_settings(SnugNotes *notes, const SnugFeeds *feeds, int index) {
  const SnugEntryInfo *entry = feeds->items[index].entry;
  for (const SnugSizeInfo *size = entry->sizes; size < entry->sizes + entry->size_count; size++) {
    snug_notes_add(notes, feed_key(feeds, index, SETTING, "dim ").text, size->name,
                   "from %" PRId64 " to %" PRId64, size->low, size->high);
  }
  for (int i = 0; i < entry->joint_count; i++) {
    snug_notes_add(notes, feed_key(feeds, index, SETTING, "joint ").text, entry->joints[i].text,
                   "up to %" PRId64, entry->joints[i].bound);
  }
}

// Everything that decides which batch a step stands for, or which validation is best.
static void add_settings(const SnugRun *run, SnugNotes *notes) {
  const SnugTrainArguments *train = &run->arguments->train;
  const SnugFeeds *feeds = &run->training;
  add_data_settings(notes, "--data", feeds);
  add_data_settings(notes, "--valid", &run->validation);
  snug_notes_add(notes, SETTING, "--seed", "%" PRIu64, run->arguments->seed);
  for (int i = 0; i < feeds->count; i++) {
    snug_notes_add(notes, feed_key(feeds, i, SETTING, "--batch").text, "", "%" PRId64,
                   feeds->items[i].batcher.most_rows);
  }
  add_limit_setting(notes, "--batch-tokens", train->batch_tokens);
  add_limit_setting(notes, "--bucket", train->bucket);
  snug_notes_add(notes, SETTING, "--overlong", "%s", snug_overlong_names[train->overlong]);
  for (int i = 0; i < feeds->count; i++) {
    add_bound_settings(notes, feeds, i);
    if (feeds->count > 1) {
      snug_notes_add(notes, feed_key(feeds, i, SETTING, "--share").text, "", "%.17g",
                     feeds->items[i].share);
    }
  }
}

static void add_sums(const SnugFeeds *feeds, int index, SnugNotes *notes) {
  const SnugMeans *means = &feeds->items[index].means;
  SnugShortText prefix = feed_key(feeds, index, PREFIX, "epoch_sum.");
  snug_notes_add(notes, feed_key(feeds, index, PREFIX, "epoch_weight").text, "", "%.17g",
                 means->weight);
  for (int i = 0; i < means->entry->output_count; i++) {
    snug_notes_add(notes, prefix.text, means->entry->outputs[i].name, "%.17g", means->sums[i]);
  }
}

static void add_record(SnugRun *run, SnugNotes *notes) {
  for (const Counter *counter = counters; counter->name != NULL; counter++) {
    for (int i = 0; i < copies_of(run, counter); i++) {
      SnugShortText key;
      const uint64_t *value = find_counter(run, counter, i, &key);
      snug_notes_add(notes, key.text, "", "%" PRIu64, *value);
    }
  }
  snug_notes_add(notes, PREFIX, "best_loss", "%.17g", run->record.best_loss);
  for (int i = 0; i < run->training.count; i++) {
    add_sums(&run->training, i, notes);
  }
}

// An output that is new to the model has no sum yet, and so no mean for this epoch.
static double read_real(const SnugFile *file, const char *prefix, const char *name) {
  SnugShortText key = snug_short_text("%s%s", prefix, name);
  const char *text = snug_file_metadata(file, key.text);
  return text != NULL ? strtod(text, NULL) : NAN;
}

static void read_sums(SnugFeeds *feeds, int index, const SnugFile *file) {
  SnugMeans *means = &feeds->items[index].means;
  SnugShortText prefix = feed_key(feeds, index, PREFIX, "epoch_sum.");
  means->weight = read_real(file, feed_key(feeds, index, PREFIX, "epoch_weight").text, "");
  for (int i = 0; i < means->entry->output_count; i++) {
    means->sums[i] = read_real(file, prefix.text, means->entry->outputs[i].name);
  }
}

static bool read_record(SnugRun *run, const SnugFile *file, SnugIoError *error) {
  for (const Counter *counter = counters; counter->name != NULL; counter++) {
    for (int i = 0; i < copies_of(run, counter); i++) {
      SnugShortText key;
      uint64_t *value = find_counter(run, counter, i, &key);
      if (!snug_saved_number(file, key.text, value, error)) {
        return false;
      }
    }
  }
  run->record.best_loss = read_real(file, PREFIX, "best_loss");
  for (int i = 0; i < run->training.count; i++) {
    read_sums(&run->training, i, file);
  }
  return run->record.step == run->folder.last ||
         snug_io_fail(error, "%s: it holds step %" PRIu64 ", which its name does not say",
                      snug_file_path(file), run->record.step);
}

static bool check_settings(const SnugRun *run, const SnugFile *file, SnugIoError *error) {
  SnugNotes settings = {0};
  add_settings(run, &settings);
  bool ok = !settings.is_incomplete || snug_io_no_memory(error);
  for (int i = 0; ok && i < settings.count; i++) {
    const SnugMetadata *setting = &settings.items[i];
    const char *before = snug_file_metadata(file, setting->key);
    ok = (before != NULL && strcmp(before, setting->value) == 0) ||
         snug_io_fail(error,
                      "%s: cannot resume: %s was %s, and is now %s; to go on from its weights, "
                      "give it to --load and choose another folder",
                      snug_file_path(file), setting->key + strlen(SETTING),
                      before != NULL ? before : "none", setting->value);
  }
  snug_notes_free(&settings);
  return ok;
}

static bool is_whole(const SnugFile *file, SnugIoError *error) {
  return snug_saved_check(file, error) &&
         ((snug_file_metadata(file, SNUG_CHECKSUM_KEY) != NULL &&
           snug_file_metadata(file, PREFIX "step") != NULL) ||
          snug_io_fail(error, "%s: the file is damaged, or is no checkpoint: metadata is missing",
                       snug_file_path(file)));
}

// Going back to an earlier checkpoint loses work, so that is left to the user.
static bool load_checkpoint(SnugRun *run, SnugIoError *error) {
  SnugFile *file = snug_file_open(snug_folder_file(&run->folder, run->folder.last).text, error);
  bool ok = (file != NULL && is_whole(file, error)) ||
            snug_io_append(error, "; with it moved away, the run resumes from the checkpoint "
                                  "before it, or else starts anew");
  ok = ok && snug_restore_state(run->caller.model, run->caller.context, file, error) &&
       check_settings(run, file, error) && read_record(run, file, error);
  snug_file_close(file);
  run->is_saved = ok;
  return ok;
}

typedef void (*PieceVisitor)(void *result, SnugElement element, const void *data, int64_t bytes);

static bool visit_state(SnugContext *context, const SnugTensorInfo *state, PieceVisitor visit,
                        void *result, SnugIoError *error) {
  _Alignas(8) char piece[128 * 1024];
  for (int64_t done = 0; done < state->bytes;) {
    int64_t left = state->bytes - done;
    int64_t bytes = left < (int64_t)sizeof piece ? left : (int64_t)sizeof piece;
    SnugStatus status = snug_read_state(context, state->name, done, piece, bytes);
    if (!snug_succeeded(status, snug_error(context), error)) {
      return false;
    }
    visit(result, state->element, piece, bytes);
    done += bytes;
  }
  return true;
}

static void note_finite(void *result, SnugElement element, const void *data, int64_t bytes) {
  bool finite = true;
  for (int64_t i = 0, count = bytes / snug_element_bytes(element); i < count; i++) {
    finite &= element == SNUG_F32 ? isfinite(((const float *)data)[i]) != 0
                                  : isfinite(snug_load_float(element, data, i)) != 0;
  }
  *(bool *)result &= finite;
}

static bool is_state_finite(SnugContext *context, const SnugTensorInfo *state, bool *finite,
                            SnugIoError *error) {
  *finite = true;
  return !snug_element_is_float(state->element) ||
         visit_state(context, state, note_finite, finite, error);
}

static void add_to_digest(void *digest, SnugElement element, const void *data, int64_t bytes) {
  (void)element;
  *(uint32_t *)digest = (uint32_t)crc32(*(uint32_t *)digest, data, (unsigned)bytes);
}

static bool check_alike(const SnugRun *run, uint32_t digest, const char *what, SnugIoError *error) {
  return snug_ranks_agree(run->caller.model, digest) ||
         snug_io_fail(error, "the ranks differ in %s; each needs the same files and command", what);
}

bool snug_run_check_ranks(SnugRun *run, SnugIoError *error) {
  if (!run->caller.has_peers) {
    return true;
  }
  const SnugModel *model = run->caller.model;
  const SnugTrainArguments *train = &run->arguments->train;
  SnugNotes notes = {0};
  add_settings(run, &notes);
  snug_notes_add(&notes, SETTING, "--steps, --epochs or --valid-every",
                 "%" PRIu64 " %" PRIu64 " %" PRIu64, train->steps, train->epochs,
                 train->valid_every);
  bool ok = (!notes.is_incomplete || snug_io_no_memory(error)) &&
            check_alike(run, (uint32_t)notes.count, "their entries", error);
  for (const SnugMetadata *note = notes.items; ok && note < notes.items + notes.count; note++) {
    uint32_t digest = 0;
    add_to_digest(&digest, SNUG_U8, note->value, (int64_t)strlen(note->value));
    ok = check_alike(run, digest, note->key + strlen(SETTING), error);
  }
  snug_notes_free(&notes);
  uint32_t digest = 0;
  for (int i = 0; ok && i < model->state_count; i++) {
    ok = visit_state(run->caller.context, &model->states[i].tensor, add_to_digest, &digest, error);
  }
  return ok && check_alike(run, digest, "their first weights or state", error);
}

// A state that starts out infinite, as the best loss so far may, is so by design.
static bool excuse_infinite_states(SnugRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    bool finite = true;
    if (!is_state_finite(run->caller.context, &model->states[i].tensor, &finite, error)) {
      return false;
    }
    run->may_be_infinite[i] = run->may_be_infinite[i] || !finite;
  }
  return true;
}

bool snug_run_check_state(SnugRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  for (int i = 0; i < model->state_count; i++) {
    const SnugTensorInfo *state = &model->states[i].tensor;
    bool finite = true;
    if (!run->may_be_infinite[i] && !is_state_finite(run->caller.context, state, &finite, error)) {
      return false;
    }
    if (!finite) {
      return snug_io_fail(error, "after step %" PRIu64 ", '%s' has a value that is not finite",
                          run->record.step, state->name);
    }
  }
  return true;
}

bool snug_run_resume(SnugRun *run, SnugIoError *error) {
  const SnugModel *model = run->caller.model;
  const char *load = run->arguments->load;
  run->may_be_infinite = calloc((size_t)model->state_count + 1, sizeof *run->may_be_infinite);
  if (run->may_be_infinite == NULL) {
    return snug_io_no_memory(error);
  }
  if (!excuse_infinite_states(run, error)) {
    return false;
  }
  if (run->folder.last == 0 && load == NULL) {
    return true;
  }
  return (run->folder.last > 0 ? load_checkpoint(run, error)
                               : snug_load_state(model, run->caller.context, load, true, error)) &&
         excuse_infinite_states(run, error);
}

// A step's loss is from before its update, so a finite one does not vouch for the state.
bool snug_run_save(SnugRun *run, SnugIoError *error) {
  SnugNotes notes = {0};
  add_record(run, &notes);
  add_settings(run, &notes);
  run->is_saved =
      snug_run_check_state(run, error) && snug_log_sync(&run->log, error) &&
      snug_save_state(run->caller.model, run->caller.context,
                      snug_folder_file(&run->folder, run->record.step).text, &notes, error);
  snug_notes_free(&notes);
  run->folder.last = run->is_saved ? run->record.step : run->folder.last;
  return run->is_saved &&
         snug_folder_tidy(&run->folder, run->record.best_step, run->arguments->train.keep, error);
}
