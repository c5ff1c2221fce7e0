// The `info` command. It reads only the model's description, so it reserves nothing and works on a
// machine that cannot run the model.
#include <inttypes.h>
#include <string.h>

#include "io/inputs.h"
#include "io/json.h"
#include "io/literal.h"
#include "io/print.h"
#include "io/sizes.h"
#include "runner/commands.h"
#include "runner/state.h"
#include "runtime/core/backend.h"

enum { MOST_STATES = 20 };

// Separated by spaces. The CPU has none.
static SnugShortText architectures_of(const SnugModel *model) {
  SnugShortText list = {""};
  if (snug_is_for_device(model)) {
    model->backend->list_architectures(model, list.text, sizeof list.text);
  }
  return list;
}

static void print_tensor(const char *role, const SnugTensorInfo *tensor) {
  printf("  %-8s%s: %s\n", role, tensor->name, snug_type_text(tensor).text);
}

static void print_entry(const SnugEntryInfo *entry) {
  printf("\nentry %s%s\n", entry->name, entry->writes_state ? " (changes state)" : "");
  for (int i = 0; i < entry->input_count; i++) {
    print_tensor("input", &entry->inputs[i]);
  }
  for (int i = 0; i < entry->output_count; i++) {
    print_tensor("output", &entry->outputs[i]);
  }
  for (int i = 0; i < entry->size_count; i++) {
    const SnugSizeInfo *size = &entry->sizes[i];
    printf("  dim     %" PRId64 " <= %s <= %" PRId64 "\n", size->low, size->name, size->high);
  }
  for (int i = 0; i < entry->joint_count; i++) {
    printf("  dim     %s <= %" PRId64 "\n", entry->joints[i].text, entry->joints[i].bound);
  }
}

static void print_states(const SnugModel *model, bool full) {
  int shown = full || model->state_count < MOST_STATES ? model->state_count : MOST_STATES;
  printf("%s", shown > 0 ? "\nweights and state that can change\n" : "");
  for (int i = 0; i < shown; i++) {
    const SnugTensorInfo *state = &model->states[i].tensor;
    printf("  %s: %s\n", state->name, snug_type_text(state).text);
  }
  if (shown < model->state_count) {
    printf("  and %d more, which --full lists\n", model->state_count - shown);
  }
}

static void print_plan(const SnugModel *model) {
  const SnugPlanInfo *plan = &model->plan;
  printf("\nplanned memory: %s (%" PRId64 " bytes)\n", snug_bytes_text(plan->total_bytes).text,
         plan->total_bytes);
  printf("  weights             %s\n", snug_bytes_text(plan->weight_bytes).text);
  printf("  state               %s\n", snug_bytes_text(plan->state_bytes).text);
  printf("  inputs and outputs  %s\n", snug_bytes_text(plan->port_bytes).text);
  printf("  arena               %s\n", snug_bytes_text(plan->arena_bytes).text);
  if (!snug_is_for_device(model)) {
    printf("  each thread         %s, for up to %d\n", snug_bytes_text(plan->thread_bytes).text,
           plan->max_threads);
  }
  if (plan->offloaded_bytes > 0) {
    printf("offloaded beside it: %s of weights, and %s of state and values\n",
           snug_bytes_text(plan->offloaded_weight_bytes).text,
           snug_bytes_text(plan->offloaded_bytes - plan->offloaded_weight_bytes).text);
  }
}

static void print_text(const SnugModel *model, int first, int end, bool full) {
  printf("model %s\n  built   %s\n", model->name, model->built);
  printf("  target  %s\n", snug_backend_of(model)->target);
  if (snug_is_for_device(model)) {
    printf("  arch    %s\n", architectures_of(model).text);
  } else {
    printf("  cpu     %s\n", model->cpu);
  }
  printf("  gemm    %s\n", model->gemm);
  if (model->exchange != NULL) {
    printf("  ranks   %d or more\n", model->fewest_ranks);
  }
  printf("  floats  subnormals %s\n", model->keep_subnormals ? "are kept" : "flush to zero");
  for (int i = first; i < end; i++) {
    print_entry(&model->entries[i]);
  }
  print_states(model, full);
  print_plan(model);
}

static void print_string_after(const char *prefix, const char *string) {
  printf("%s", prefix);
  snug_print_json_string(stdout, string);
}

static const char *comma_unless(bool first) {
  return first ? "" : ",";
}

// An axis is a number if it is fixed, and otherwise its formula.
static void print_json_tensor(const SnugTensorInfo *tensor) {
  SnugShape bounds = {.rank = tensor->rank};
  print_string_after("{\"name\": ", tensor->name);
  printf(", \"type\": \"%s\", \"shape\": [", snug_element_name(tensor->element));
  for (int i = 0; i < tensor->rank; i++) {
    const SnugAxisInfo *axis = &tensor->axes[i];
    uint64_t length = 0;
    printf("%s", i > 0 ? ", " : "");
    if (snug_parse_unsigned(axis->text, &length) && length == (uint64_t)axis->bound) {
      printf("%" PRId64, axis->bound);
    } else {
      snug_print_json_string(stdout, axis->text);
    }
    bounds.axes[i] = axis->bound;
  }
  printf("], \"max_shape\": %s, \"max_bytes\": %" PRId64 "}", snug_shape_text(&bounds).text,
         tensor->bytes);
}

static void print_json_ports(const char *key, const SnugTensorInfo *tensors, int count) {
  printf(",\n      \"%s\": [", key);
  for (int i = 0; i < count; i++) {
    printf("%s\n        ", comma_unless(i == 0));
    print_json_tensor(&tensors[i]);
  }
  printf("%s]", count > 0 ? "\n      " : "");
}

static void print_json_entry(const SnugEntryInfo *entry) {
  print_string_after("\n    {\n      \"name\": ", entry->name);
  print_json_ports("inputs", entry->inputs, entry->input_count);
  print_json_ports("outputs", entry->outputs, entry->output_count);
  printf(",\n      \"dims\": [");
  for (int i = 0; i < entry->size_count; i++) {
    const SnugSizeInfo *size = &entry->sizes[i];
    print_string_after(i > 0 ? ", {\"name\": " : "{\"name\": ", size->name);
    printf(", \"min\": %" PRId64 ", \"max\": %" PRId64 "}", size->low, size->high);
  }
  printf("],\n      \"joint_bounds\": [");
  for (int i = 0; i < entry->joint_count; i++) {
    print_string_after(i > 0 ? ", {\"product\": " : "{\"product\": ", entry->joints[i].text);
    printf(", \"max\": %" PRId64 "}", entry->joints[i].bound);
  }
  printf("],\n      \"writes_state\": %s\n    }", entry->writes_state ? "true" : "false");
}

static void print_json_plan(const SnugPlanInfo *plan) {
  printf(",\n  \"planned_bytes\": %" PRId64, plan->total_bytes);
  printf(",\n  \"total_bytes\": %" PRId64, plan->total_bytes);
  printf(",\n  \"weight_bytes\": %" PRId64, plan->weight_bytes);
  printf(",\n  \"state_bytes\": %" PRId64, plan->state_bytes);
  printf(",\n  \"port_bytes\": %" PRId64, plan->port_bytes);
  printf(",\n  \"arena_bytes\": %" PRId64, plan->arena_bytes);
  printf(",\n  \"thread_bytes\": %" PRId64, plan->thread_bytes);
  printf(",\n  \"offloaded_bytes\": %" PRId64, plan->offloaded_bytes);
  printf(",\n  \"max_threads\": %d", plan->max_threads);
}

static void print_json_target(const SnugModel *model) {
  SnugShortText list = architectures_of(model);
  print_string_after(",\n  \"target\": ", snug_backend_of(model)->target);
  printf(",\n  \"architectures\": [");
  for (const char *word = list.text; *word != '\0'; word += strspn(word, " ")) {
    int length = (int)strcspn(word, " ");
    printf("%s\"%.*s\"", word > list.text ? ", " : "", length, word);
    word += length;
  }
  printf("]");
}

static void print_json(const SnugModel *model, int first, int end) {
  print_string_after("{\n  \"name\": ", model->name);
  print_string_after(",\n  \"built\": ", model->built);
  print_json_target(model);
  print_string_after(",\n  \"cpu\": ", model->cpu);
  print_string_after(",\n  \"gemm\": ", model->gemm);
  printf(",\n  \"min_ranks\": %d", model->fewest_ranks);
  printf(",\n  \"keep_subnormals\": %s", model->keep_subnormals ? "true" : "false");
  print_json_plan(&model->plan);
  printf(",\n  \"entries\": [");
  for (int i = first; i < end; i++) {
    printf("%s", comma_unless(i == first));
    print_json_entry(&model->entries[i]);
  }
  printf("\n  ],\n  \"states\": [");
  for (int i = 0; i < model->state_count; i++) {
    printf("%s\n    ", comma_unless(i == 0));
    print_json_tensor(&model->states[i].tensor);
  }
  printf("%s]\n}\n", model->state_count > 0 ? "\n  " : "");
}

bool snug_command_info(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error) {
  int first = arguments->entry != NULL ? snug_choose_entry(model, arguments->entry, error) : 0;
  int end = arguments->entry != NULL ? first + 1 : model->entry_count;
  if (first < 0 ||
      (arguments->load != NULL && !snug_load_state(model, NULL, arguments->load, true, error))) {
    return false;
  }
  if (arguments->json) {
    print_json(model, first, end);
  } else {
    print_text(model, first, end, arguments->full);
  }
  return true;
}
