// Validates a run: calls each validation entry on its data in the file's order, and then
// `after_valid` on the averages.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/convert.h"
#include "io/sizes.h"
#include "runner/train/run.h"

// What an input of `after_valid` receives. A whole number may go to an input of any type.
static bool find_value(const SnugTrainingRun *run, const char *name, double *value,
                       bool *is_whole) {
  const SnugFigure *figure = snug_figures_find(&run->valid_figures, name);
  if (figure == NULL && strncmp(name, "valid_", strlen("valid_")) == 0) {
    figure = snug_figures_find(&run->valid_figures, name + strlen("valid_"));
  }
  bool is_step = strcmp(name, "step") == 0;
  *value = figure != NULL
               ? snug_figure_value(figure)
               : (double)(is_step ? run->record.step : snug_feeds_epochs(&run->training));
  *is_whole = figure == NULL || figure->is_whole;
  return figure != NULL || is_step || strcmp(name, "epoch") == 0;
}

static bool refuse_input(const SnugTrainingRun *run, const char *name, SnugIoError *error) {
  const SnugFigures *figures = &run->valid_figures;
  const SnugEntryInfo *valid = run->validation.items[0].entry;
  if (run->validation.count > 1) {
    snug_io_fail(error, "entry 'after_valid' takes '%s', which no entry with --valid gives", name);
    return snug_io_suggest(error, name, SNUG_NAMES(figures->items, figures->count), "figures");
  }
  snug_io_fail(error, "entry 'after_valid' takes '%s', which is no scalar output of entry '%s'",
               name, valid->name);
  return snug_io_list(error, SNUG_NAMES(valid->outputs, valid->output_count), "outputs");
}

bool snug_check_after_valid(const SnugTrainingRun *run, SnugIoError *error) {
  for (int i = 0; run->after_valid != NULL && i < run->after_valid->input_count; i++) {
    const SnugTensorInfo *input = &run->after_valid->inputs[i];
    double value = 0;
    bool is_whole = false;
    if (!find_value(run, input->name, &value, &is_whole)) {
      return refuse_input(run, input->name, error);
    }
    if (input->rank > 0 || !(is_whole || snug_element_is_float(input->element))) {
      return snug_io_fail(error, "input '%s' of entry 'after_valid' is %s, but receives a scalar%s",
                          input->name, snug_type_text(input).text, is_whole ? "" : " float");
    }
  }
  return true;
}

static bool call_after_valid(SnugTrainingRun *run, SnugIoError *error) {
  SnugCaller *caller = &run->caller;
  snug_caller_select(caller, run->after_valid);
  for (int i = 0; i < run->after_valid->input_count; i++) {
    const SnugTensorInfo *input = &run->after_valid->inputs[i];
    double value = 0;
    bool is_whole = false;
    find_value(run, input->name, &value, &is_whole);
    if (snug_element_is_float(input->element)) {
      snug_store_float(input->element, caller->inputs[i], 0, value);
    } else if (fabs(value) >= 0x1p64 ||
               !snug_store_integer(input->element, caller->inputs[i], 0,
                                   (SnugInteger){value < 0, (uint64_t)fabs(value)})) {
      return snug_io_fail(error, "%.0f does not fit in input '%s' of entry 'after_valid'", value,
                          input->name);
    }
  }
  if (!snug_caller_call(caller, error)) {
    return false;
  }
  int stop = snug_find_scalar(run->after_valid, "stop");
  if (stop >= 0 && snug_scalar_output(caller, stop) != 0) {
    run->record.stopped_step = run->record.step;
  }
  return true;
}

static uint64_t *call_count(const SnugTrainingRun *run, const SnugFeed *feed) {
  return snug_call_count(run->caller.context, (int)(feed->entry - run->caller.model->entries));
}

// A validation pass that has changed no state can be abandoned, by restoring the call counts.
static bool pass_over_data(SnugTrainingRun *run, bool *is_complete, SnugIoError *error) {
  SnugFeed *first = run->validation.items;
  SnugFeed *end = first + run->validation.count;
  SnugCaller *caller = &run->caller;
  bool writes_state = false;
  for (SnugFeed *feed = first; feed < end; feed++) {
    snug_means_clear(&feed->means);
    feed->position = (SnugPosition){0};
    feed->calls_before = *call_count(run, feed);
    writes_state |= feed->entry->writes_state;
  }
  SnugFeed *feed = first;
  while (feed < end && (writes_state || !snug_is_interrupted(run))) {
    SnugBatch batch;
    if (!snug_batcher_draw(&feed->batcher, &feed->position, caller, &batch, error) ||
        !snug_caller_call(caller, error) ||
        !snug_means_add(&feed->means, caller, &batch, false, error)) {
      return false;
    }
    feed += feed->position.epoch > 0 ? 1 : 0;
  }
  *is_complete = feed == end;
  for (feed = first; !*is_complete && feed < end; feed++) {
    *call_count(run, feed) = feed->calls_before;
  }
  return true;
}

static bool validate(SnugTrainingRun *run, bool steers, SnugIoError *error) {
  SnugRecord *record = &run->record;
  const SnugFigures *figures = &run->valid_figures;
  bool is_complete = false;
  bool ok = pass_over_data(run, &is_complete, error);
  if (!is_complete) {
    return ok;
  }
  double loss = snug_figures_loss(figures);
  if (steers) {
    run->is_saved = false;
    record->validated_step = record->step;
    if (loss < record->best_loss) {
      record->best_step = record->step;
      record->best_loss = loss;
    }
  }
  snug_progress_clear(&run->progress);
  fprintf(stderr, "valid at step %" PRIu64 ":", record->step);
  snug_figures_print(figures, stderr);
  fputs(record->best_step == record->step ? "  (best)\n" : "\n", stderr);
  snug_figures_print_entries(figures, stderr);
  bool calls_after = steers && run->after_valid != NULL;
  return (!calls_after || call_after_valid(run, error)) &&
         snug_log_validation(&run->log, record->step, figures, calls_after ? &run->caller : NULL,
                             error);
}

bool snug_validate(SnugTrainingRun *run, bool steers, SnugIoError *error) {
  return validate(run, steers, error) ||
         snug_io_locate(error, "validation after step %" PRIu64, run->record.step);
}
