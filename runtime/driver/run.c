// The `run` command: calls an entry, and prints or saves its outputs.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/caller.h"
#include "runtime/driver/commands.h"
#include "runtime/driver/state.h"
#include "runtime/io/inputs.h"
#include "runtime/io/json.h"
#include "runtime/io/print.h"
#include "runtime/io/writer.h"

static bool has_unknown_extension(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot != NULL && strchr(dot, '/') == NULL &&
         snug_format_of_path(path, SNUG_NPY) != snug_format_of_path(path, SNUG_NPZ);
}

static bool check_output_path(const SnugEntryInfo *entry, const SnugArguments *arguments,
                              SnugIoError *error) {
  const char *path = arguments->output;
  if (has_unknown_extension(path)) {
    return snug_io_misuse(error, "%s: outputs are saved as .npz, .safetensors or .npy", path);
  }
  if (snug_format_of_path(path, SNUG_NPZ) == SNUG_NPY && entry->output_count != 1) {
    return snug_io_misuse(error,
                          "%s: a .npy file holds one tensor, but entry '%s' has %d outputs; "
                          "use .npz",
                          path, entry->name, entry->output_count);
  }
  if (arguments->save != NULL && strcmp(path, arguments->save) == 0) {
    return snug_io_misuse(error, "-o and --save both name %s", path);
  }
  return snug_file_check_writable(path, error);
}

static bool call_repeatedly(SnugCaller *caller, uint64_t count, SnugIoError *error) {
  for (uint64_t i = 0; i < count; i++) {
    if (!snug_caller_call(caller, error)) {
      return count > 1 && snug_io_locate(error, "call %" PRIu64 " of %" PRIu64, i + 1, count);
    }
  }
  return true;
}

static void print_text(const SnugTensor *tensors, int count, bool full) {
  for (const SnugTensor *tensor = tensors; tensor < tensors + count; tensor++) {
    printf("%s: %s%s = ", tensor->name, snug_element_name(tensor->element),
           snug_shape_text(&tensor->shape).text);
    snug_print_values(stdout, tensor, full ? SNUG_PRINT_FULL : SNUG_PRINT_BRIEF);
    printf("\n");
  }
}

static void print_json(const SnugTensor *tensors, int count) {
  printf("{");
  for (const SnugTensor *tensor = tensors; tensor < tensors + count; tensor++) {
    printf("%s\n  ", tensor > tensors ? "," : "");
    snug_print_json_string(stdout, tensor->name);
    printf(": {\"type\": \"%s\", \"shape\": %s, \"values\": ", snug_element_name(tensor->element),
           snug_shape_text(&tensor->shape).text);
    snug_print_values(stdout, tensor, SNUG_PRINT_JSON);
    printf("}");
  }
  printf("\n}\n");
}

// The state is saved after the outputs, so that a command that fails to save them can be repeated.
static bool deliver(const SnugCaller *caller, const SnugTensor *tensors,
                    const SnugArguments *arguments, SnugIoError *error) {
  int count = caller->entry->output_count;
  const char *path = arguments->output;
  SnugContents contents = {.tensors = tensors, .tensor_count = count};
  if ((path != NULL &&
       !snug_file_write(path, snug_format_of_path(path, SNUG_NPZ), &contents, error)) ||
      (arguments->save != NULL &&
       !snug_save_state(caller->model, caller->context, arguments->save, NULL, error))) {
    return false;
  }
  if (arguments->json) {
    print_json(tensors, count);
  } else if (path == NULL) {
    print_text(tensors, count, arguments->full);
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
  bool ok = deliver(caller, tensors, arguments, error);
  free(tensors);
  return ok;
}

bool snug_command_run(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error) {
  int index = snug_choose_entry(model, arguments->entry, error);
  if (index < 0) {
    return false;
  }
  const SnugEntryInfo *entry = &model->entries[index];
  if ((arguments->output != NULL && !check_output_path(entry, arguments, error)) ||
      (arguments->save != NULL && !snug_check_state_path(arguments->save, error))) {
    return false;
  }
  SnugCaller caller;
  bool ok = snug_caller_open(&caller, model, entry, arguments, error) &&
            call_repeatedly(&caller, arguments->repeat, error) && report(&caller, arguments, error);
  snug_caller_close(&caller);
  return ok;
}
