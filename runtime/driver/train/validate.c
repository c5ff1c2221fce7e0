// Validation: the entry `valid` sees the data in its own order, and `after_valid` the averages.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "runtime/driver/train/run.h"
#include "runtime/io/convert.h"
#include "runtime/io/sizes.h"

// What an input of `after_valid` receives. A whole number may go to an input of any type.
static bool find_value(const SnugRun *run, const char *name, double *value, bool *is_whole) {
  const SnugMeans *means = &run->validation.means;
  int output = snug_find_scalar(means->entry, name);
  if (output < 0 && strncmp(name, "valid_", strlen("valid_")) == 0) {
    output = snug_find_scalar(means->entry, name + strlen("valid_"));
  }
  bool is_step = strcmp(name, "step") == 0;
  *value = output >= 0 ? snug_mean(means, output)
                       : (double)(is_step ? run->record.step : run->record.position.epoch);
  *is_whole = output < 0 || (output == means->count_output &&
                             !snug_element_is_float(means->entry->outputs[output].element));
  return output >= 0 || is_step || strcmp(name, "epoch") == 0;
}

bool snug_check_after_valid(const SnugRun *run, SnugIoError *error) {
  const SnugEntryInfo *valid = run->validation.entry;
  for (int i = 0; run->after_valid != NULL && i < run->after_valid->input_count; i++) {
    const SnugTensorInfo *input = &run->after_valid->inputs[i];
    double value = 0;
    bool is_whole = false;
    if (!find_value(run, input->name, &value, &is_whole)) {
      snug_io_fail(error, "entry 'after_valid' takes '%s', which is no scalar output of entry '%s'",
                   input->name, valid->name);
      return snug_io_list(error, SNUG_NAMES(valid->outputs, valid->output_count), "outputs");
    }
    if (input->rank > 0 || !(is_whole || snug_element_is_float(input->element))) {
      return snug_io_fail(error, "input '%s' of entry 'after_valid' is %s, but receives a scalar%s",
                          input->name, snug_type_text(input).text, is_whole ? "" : " float");
    }
  }
  return true;
}

static bool call_after_valid(SnugRun *run, SnugIoError *error) {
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

// A pass that has changed no state can be abandoned, by taking back its calls.
static bool pass_over_data(SnugRun *run, bool *is_complete, SnugIoError *error) {
  SnugFeed *feed = &run->validation;
  SnugCaller *caller = &run->caller;
  uint64_t *calls = snug_call_count(caller->context, (int)(feed->entry - caller->model->entries));
  uint64_t calls_before = *calls;
  snug_means_clear(&feed->means);
  for (SnugPosition position = {0}; position.epoch == 0;) {
    if (snug_is_interrupted() && !feed->entry->writes_state) {
      *calls = calls_before;
      return true;
    }
    SnugBatch batch;
    if (!snug_batcher_draw(&feed->batcher, &position, caller, &batch, error) ||
        !snug_caller_call(caller, error) ||
        !snug_means_add(&feed->means, caller, batch.items, error)) {
      return false;
    }
  }
  *is_complete = true;
  return true;
}

static bool validate(SnugRun *run, bool steers, SnugIoError *error) {
  SnugRecord *record = &run->record;
  const SnugMeans *means = &run->validation.means;
  bool is_complete = false;
  bool ok = pass_over_data(run, &is_complete, error);
  if (!is_complete) {
    return ok;
  }
  double loss = means->loss_output >= 0 ? snug_mean(means, means->loss_output) : NAN;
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
  snug_means_print(means, stderr);
  fputs(record->best_step == record->step ? "  (best)\n" : "\n", stderr);
  bool calls_after = steers && run->after_valid != NULL;
  return (!calls_after || call_after_valid(run, error)) &&
         snug_log_validation(&run->log, record->step, means, calls_after ? &run->caller : NULL,
                             error);
}

bool snug_validate(SnugRun *run, bool steers, SnugIoError *error) {
  return validate(run, steers, error) ||
         snug_io_locate(error, "validation after step %" PRIu64, run->record.step);
}
