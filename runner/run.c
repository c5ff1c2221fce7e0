// The `run` command: calls an entry, and prints or saves its outputs.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/inputs.h"
#include "runner/commands.h"
#include "runner/deliver.h"

static bool call_repeatedly(SnugCaller *caller, uint64_t count, SnugIoError *error) {
  for (uint64_t i = 0; i < count; i++) {
    if (!snug_caller_call(caller, error)) {
      return count > 1 && snug_io_locate(error, "call %" PRIu64 " of %" PRIu64, i + 1, count);
    }
  }
  return true;
}

static bool report(const SnugCaller *caller, const SnugArguments *arguments, SnugIoError *error) {
  const SnugEntryInfo *entry = caller->entry;
  SnugTensor *tensors = calloc((size_t)entry->output_count + 1, sizeof *tensors);
  if (tensors == NULL) {
    return snug_io_no_memory(error);
  }
  const int64_t *axes = caller->output_axes;
  for (int i = 0; i < entry->output_count; i++) {
    const SnugTensorInfo *info = &entry->outputs[i];
    tensors[i] = (SnugTensor){info->name, info->element, snug_shape_of(info->rank, axes),
                              caller->outputs[i]};
    axes += info->rank;
  }
  SnugContents outputs = {.tensors = tensors, .tensor_count = entry->output_count};
  bool ok = snug_deliver(caller, &outputs, arguments, error);
  free(tensors);
  return ok;
}

static int choose_entry(const SnugModel *model, const SnugArguments *arguments,
                        SnugIoError *error) {
  const char *name = arguments->entry;
  SnugWords data = arguments->data;
  if (data.count == 0) {
    return snug_choose_entry(model, name, error);
  }
  int index = snug_choose_entry_in_word(model, data.items[0], name, error);
  if (index >= 0 && name != NULL && strcmp(model->entries[index].name, name) != 0) {
    snug_io_misuse(error, "--entry is '%s', but --data names another entry", name);
    return -1;
  }
  return index;
}

bool snug_command_run(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error) {
  int index = choose_entry(model, arguments, error);
  if (index < 0) {
    return false;
  }
  const SnugEntryInfo *entry = &model->entries[index];
  if (!snug_check_delivery(entry, arguments, error)) {
    return false;
  }
  if (arguments->data.count > 0) {
    return snug_run_on_data(model, entry, arguments, error);
  }
  if (arguments->batch > 0 || arguments->batch_tokens > 0 || arguments->bucket > 0 ||
      arguments->overlong != SNUG_OVERLONG_ERROR) {
    return snug_io_misuse(error,
                          "--batch, --batch-tokens, --bucket and --overlong need --data FILE");
  }
  SnugCaller caller;
  bool ok = snug_caller_open(&caller, model, entry, arguments, error) &&
            call_repeatedly(&caller, arguments->repeat, error) && report(&caller, arguments, error);
  snug_caller_close(&caller);
  return ok;
}
