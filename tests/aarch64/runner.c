// Calls the library that its argument names, whose prefix is `model`, for tests/harness/aarch64.py.
// It stands in for an executable, which would need Jansson and zlib to be built for aarch64.
//
// Numbers are i64, a block is its length and its bytes, and a tensor is two blocks: its axes and
// its data. The runner first describes the entries. Then each request on standard input is an
// entry's number and its inputs, and the reply is a block with a message, which is empty if the
// outputs follow. A call that fails leaves the state as it was, as a failed `run --save` does.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/sizes.h"

typedef struct Runner {
  const SnugModel *model;
  SnugContext *context;
  __typeof__(snug_call) *call;
  __typeof__(snug_error) *error;
  __typeof__(snug_read_state) *read_state;
  __typeof__(snug_write_state) *write_state;
  __typeof__(snug_mark_reloaded) *mark_reloaded;
} Runner;

static void require(bool condition, const char *complaint) {
  if (!condition) {
    fprintf(stderr, "runner: %s\n", complaint);
    exit(2);
  }
}

// The pattern is NaN in every float type, which exposes an output that is left unwritten.
static void *allocate(int64_t count, size_t size) {
  size_t bytes = (size_t)count * size + 1;
  void *memory = malloc(bytes);
  require(memory != NULL, "out of memory");
  return memset(memory, 0xFF, bytes);
}

static void free_all(void **blocks, int count) {
  for (int i = 0; i < count; i++) {
    free(blocks[i]);
  }
  free(blocks);
}

static void *read_block(int64_t *bytes) {
  require(fread(bytes, sizeof *bytes, 1, stdin) == 1, "a request ends early");
  void *block = allocate(*bytes, 1);
  require(fread(block, 1, (size_t)*bytes, stdin) == (size_t)*bytes, "a request ends early");
  return block;
}

static void write_number(int64_t number) {
  fwrite(&number, sizeof number, 1, stdout);
}

static void write_block(const void *block, int64_t bytes) {
  write_number(bytes);
  fwrite(block, 1, (size_t)bytes, stdout);
}

static void write_text(const char *text) {
  write_block(text, (int64_t)strlen(text));
}

static void describe_tensors(const SnugTensorInfo *tensors, int count) {
  write_number(count);
  for (int i = 0; i < count; i++) {
    write_text(tensors[i].name);
    write_text(snug_element_name(tensors[i].element));
  }
}

static void describe(const SnugModel *model) {
  write_number(model->entry_count);
  for (int i = 0; i < model->entry_count; i++) {
    const SnugEntryInfo *entry = &model->entries[i];
    write_text(entry->name);
    describe_tensors(entry->inputs, entry->input_count);
    describe_tensors(entry->outputs, entry->output_count);
  }
}

static void **save_state(const Runner *runner) {
  void **saved = allocate(runner->model->state_count, sizeof *saved);
  for (int i = 0; i < runner->model->state_count; i++) {
    const SnugTensorInfo *state = &runner->model->states[i].tensor;
    saved[i] = allocate(state->bytes, 1);
    runner->read_state(runner->context, state->name, 0, saved[i], state->bytes);
  }
  return saved;
}

static void restore_state(const Runner *runner, void *const *saved) {
  for (int i = 0; i < runner->model->state_count; i++) {
    const SnugTensorInfo *state = &runner->model->states[i].tensor;
    runner->write_state(runner->context, state->name, 0, saved[i], state->bytes);
  }
  runner->mark_reloaded(runner->context);
}

static void call(const Runner *runner, int number, const int64_t *sizes, void **inputs) {
  const SnugEntryInfo *entry = &runner->model->entries[number];
  int64_t *axes = allocate(snug_total_rank(entry->outputs, entry->output_count), sizeof *axes);
  void **outputs = allocate(entry->output_count, sizeof *outputs);
  for (int i = 0; i < entry->output_count; i++) {
    outputs[i] = allocate(entry->outputs[i].bytes, 1);
  }
  void **saved = save_state(runner);
  bool ok = runner->call(runner->context, number, sizes, (const void *const *)inputs, outputs,
                         axes) == SNUG_OK;
  write_text(runner->error(runner->context));
  if (!ok) {
    restore_state(runner, saved);
  }
  const int64_t *next = axes;
  for (int i = 0; ok && i < entry->output_count; i++) {
    SnugShape shape = snug_shape_of(entry->outputs[i].rank, next);
    write_block(next, shape.rank * (int64_t)sizeof *next);
    write_block(outputs[i], snug_shape_bytes(&shape, entry->outputs[i].element));
    next += shape.rank;
  }
  free_all(saved, runner->model->state_count);
  free_all(outputs, entry->output_count);
  free(axes);
}

static void serve(const Runner *runner, int number) {
  const SnugEntryInfo *entry = &runner->model->entries[number];
  SnugShape *given = allocate(entry->input_count, sizeof *given);
  SnugShape *solved = allocate(entry->input_count, sizeof *solved);
  int64_t *sizes = allocate(entry->size_count, sizeof *sizes);
  void **inputs = allocate(entry->input_count, sizeof *inputs);
  for (int i = 0; i < entry->input_count; i++) {
    int64_t bytes = 0;
    int64_t *axes = read_block(&bytes);
    given[i] = snug_shape_of((int)(bytes / (int64_t)sizeof *axes), axes);
    free(axes);
    inputs[i] = read_block(&bytes);
  }
  SnugIoError error = {0};
  if (snug_solve_sizes(entry, &(SnugSizeQuery){.shapes = given}, sizes, solved, &error)) {
    call(runner, number, sizes, inputs);
  } else {
    write_text(error.message);
  }
  free_all(inputs, entry->input_count);
  free(sizes);
  free(solved);
  free(given);
}

static void *find(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  require(symbol != NULL, dlerror());
  return symbol;
}

int main(int argc, char **argv) {
  require(argc == 2, "name one library");
  void *library = dlopen(argv[1], RTLD_NOW);
  require(library != NULL, dlerror());
  Runner runner = {
      .model = find(library, "model_model"),
      .call = find(library, "snug_call"),
      .error = find(library, "snug_error"),
      .read_state = find(library, "snug_read_state"),
      .write_state = find(library, "snug_write_state"),
      .mark_reloaded = find(library, "snug_mark_reloaded"),
  };
  __typeof__(snug_create) *create = find(library, "snug_create");
  char error[SNUG_ERROR_BYTES] = "";
  require(create(runner.model, NULL, &runner.context, error) == SNUG_OK, error);
  describe(runner.model);
  int64_t number = 0;
  while (fflush(stdout) == 0 && fread(&number, sizeof number, 1, stdin) == 1) {
    serve(&runner, (int)number);
  }
  return 0;
}
