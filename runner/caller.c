// Sets up the context and the memory for an entry's inputs and outputs.
#include "runner/caller.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"
#include "io/inputs.h"
#include "io/print.h"
#include "io/sizes.h"
#include "runner/state.h"
#include "runner/status.h"
#include "runtime/core/pages.h"

enum { ALIGNMENT = 64 };

static bool create_context(SnugCaller *caller, const SnugArguments *arguments, SnugIoError *error) {
  SnugOptions options = {
      .threads = arguments->threads < INT_MAX ? (int)arguments->threads : INT_MAX,
      .seed = arguments->seed,
      .device = (int)arguments->device,
      .offload_folder = arguments->offload_folder,
  };
  char reason[SNUG_ERROR_BYTES] = "";
  SnugStatus status = snug_create(caller->model, &options, &caller->context, reason);
  return snug_succeeded(status, reason, error);
}

static bool shortage(const SnugPlanInfo *plan, SnugIoError *error) {
  snug_io_no_memory(error);
  return snug_io_append(error, ": cannot reserve %s for inputs and outputs, of %s in all",
                        snug_bytes_text(plan->port_bytes).text,
                        snug_bytes_text(plan->total_bytes).text);
}

// The system lends pages only when they are written, so all are written now. The pattern is NaN in
// every float type, which exposes an output that a kernel leaves unwritten.
static bool reserve_ports(SnugCaller *caller, SnugIoError *error) {
  const SnugPlanInfo *plan = &caller->model->plan;
  if (plan->port_bytes <= snug_pages_available()) {
    caller->ports = snug_pages_reserve(plan->port_bytes + ALIGNMENT);
  }
  if (caller->ports == NULL) {
    return shortage(plan, error);
  }
  memset(caller->ports, 0xFF, (size_t)plan->port_bytes);
  return true;
}

static int64_t place(const SnugCaller *caller, const SnugTensorInfo *tensors, int count,
                     void **buffers, int64_t offset) {
  for (int i = 0; i < count; i++) {
    buffers[i] = caller->ports + offset;
    offset += (tensors[i].bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  }
  return offset;
}

static int64_t lay_out_ports(SnugCaller *caller, const SnugEntryInfo *entry) {
  int64_t end = place(caller, entry->inputs, entry->input_count, caller->inputs, 0);
  return place(caller, entry->outputs, entry->output_count, caller->outputs, end);
}

void snug_caller_select(SnugCaller *caller, const SnugEntryInfo *entry) {
  caller->entry = entry;
  lay_out_ports(caller, entry);
}

// Each list is long enough for any entry.
static bool make_lists(SnugCaller *caller, SnugIoError *error) {
  const SnugModel *model = caller->model;
  const SnugEntryInfo *end = model->entries + model->entry_count;
  int64_t longest = 0;
  for (const SnugEntryInfo *entry = model->entries; entry < end; entry++) {
    int64_t length = snug_total_rank(entry->outputs, entry->output_count) + entry->size_count +
                     entry->input_count + entry->output_count;
    longest = length > longest ? length : longest;
  }
  caller->sizes = calloc((size_t)longest + 1, sizeof *caller->sizes);
  caller->inputs = calloc((size_t)longest + 1, sizeof *caller->inputs);
  caller->outputs = calloc((size_t)longest + 1, sizeof *caller->outputs);
  caller->output_axes = calloc((size_t)longest + 1, sizeof *caller->output_axes);
  if (caller->sizes == NULL || caller->inputs == NULL || caller->outputs == NULL ||
      caller->output_axes == NULL) {
    return snug_io_no_memory(error);
  }
  for (const SnugEntryInfo *entry = model->entries; entry < end; entry++) {
    if (lay_out_ports(caller, entry) > model->plan.port_bytes) {
      return snug_io_fail(error, "internal error: the plan has no room for entry '%s'",
                          entry->name);
    }
  }
  return true;
}

bool snug_caller_reserve(SnugCaller *caller, const SnugModel *model, const SnugArguments *arguments,
                         SnugIoError *error) {
  *caller = (SnugCaller){.model = model, .has_peers = arguments->rank_count > 1};
  // The context comes first, because no code of the model's may run on a CPU that it does not suit.
  return create_context(caller, arguments, error) && reserve_ports(caller, error) &&
         make_lists(caller, error);
}

bool snug_caller_open(SnugCaller *caller, const SnugModel *model, const SnugEntryInfo *entry,
                      const SnugArguments *arguments, SnugIoError *error) {
  if (!snug_caller_reserve(caller, model, arguments, error)) {
    return false;
  }
  snug_caller_select(caller, entry);
  SnugInputRequest request = {
      .arguments = arguments->inputs.items,
      .argument_count = arguments->inputs.count,
      .dims = arguments->dims.items,
      .dim_count = arguments->dims.count,
      .random = arguments->command == SNUG_EXECUTABLE_BENCH,
      .seed = arguments->seed,
  };
  return snug_gather_inputs(entry, &request, caller->inputs, caller->sizes, error) &&
         (arguments->load == NULL ||
          snug_load_state(model, caller->context, arguments->load, true, error));
}

// Ending a context may wait for the other ranks, which one that has failed must not.
void snug_caller_close(SnugCaller *caller) {
  if (caller->context != NULL && !caller->has_peers) {
    snug_destroy(caller->context);
  }
  free(caller->sizes);
  free(caller->inputs);
  free(caller->outputs);
  free(caller->output_axes);
  if (caller->ports != NULL) {
    snug_pages_release(caller->ports, caller->model->plan.port_bytes + ALIGNMENT);
  }
}

bool snug_caller_call(SnugCaller *caller, SnugIoError *error) {
  SnugStatus status =
      snug_call(caller->context, (int)(caller->entry - caller->model->entries), caller->sizes,
                (const void *const *)caller->inputs, caller->outputs, caller->output_axes);
  return snug_succeeded(status, snug_error(caller->context), error);
}

double snug_scalar_output(const SnugCaller *caller, int output) {
  double value = 0;
  snug_convert(caller->entry->outputs[output].element, caller->outputs[output], SNUG_F64, &value,
               1);
  return value;
}
