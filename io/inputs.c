// Turns arguments into an entry's inputs. Each is read into its buffer as soon as it is named, so
// only one file is open at a time. One that is too large for its buffer leaves just its shape, for
// which the check of the sizes then gives the reason.
#include "io/inputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/convert.h"
#include "io/literal.h"
#include "io/random.h"
#include "io/reader.h"
#include "io/sizes.h"

// How an input was given. One that is named overrides one in a file of several.
typedef struct InputSource {
  bool named;
  const char *bundle;
} InputSource;

typedef struct InputReader {
  const SnugEntryInfo *entry;
  void *const *buffers;
  InputSource *sources;
  SnugShape *given;
  SnugShape *solved;
  const char *last_bundle;
  SnugIoError *error;
} InputReader;

static SnugNames input_names(const SnugEntryInfo *entry) {
  return SNUG_NAMES(entry->inputs, entry->input_count);
}

// The input that an argument begins with, or -1. A name may itself hold an equals sign.
static int named_input(const SnugEntryInfo *entry, const char *argument) {
  int best = -1;
  for (int i = 0; i < entry->input_count; i++) {
    const char *name = entry->inputs[i].name;
    size_t length = strlen(name);
    if (strncmp(argument, name, length) == 0 && argument[length] == '=' &&
        (best < 0 || length > strlen(entry->inputs[best].name))) {
      best = i;
    }
  }
  return best;
}

const char *snug_input_file(const SnugEntryInfo *entry, const char *argument) {
  int index = named_input(entry, argument);
  const char *value = index >= 0 ? argument + strlen(entry->inputs[index].name) + 1 : argument;
  return index >= 0 && snug_is_literal(value) ? NULL : value;
}

static bool fits(const SnugTensorInfo *input, const SnugShape *shape) {
  int64_t bytes = snug_shape_bytes(shape, input->element);
  return bytes >= 0 && bytes <= input->bytes;
}

static bool take_tensor(InputReader *gatherer, int index, const SnugFile *file,
                        const SnugFileTensor *tensor) {
  const SnugTensorInfo *input = &gatherer->entry->inputs[index];
  gatherer->given[index] = tensor->shape;
  if (!fits(input, &tensor->shape)) {
    return snug_file_check(file, tensor, input->element, gatherer->error);
  }
  return snug_file_read(file, tensor, input->element, gatherer->buffers[index], gatherer->error);
}

static bool take_file(InputReader *gatherer, int index, const char *path) {
  SnugFile *file = snug_file_open(path, gatherer->error);
  if (file == NULL) {
    return false;
  }
  const SnugFileTensor *tensor =
      snug_file_choose(file, gatherer->entry->inputs[index].name, gatherer->error);
  bool ok = tensor != NULL && take_tensor(gatherer, index, file, tensor);
  snug_file_close(file);
  return ok;
}

static bool take_literal(InputReader *gatherer, int index, const char *text) {
  const SnugTensorInfo *input = &gatherer->entry->inputs[index];
  SnugShape *shape = &gatherer->given[index];
  if (!snug_parse_literal(text, input->element, gatherer->buffers[index], input->bytes, shape,
                          gatherer->error)) {
    return false;
  }
  // An empty list has no way to show the axes within it.
  if (snug_shape_count(shape) == 0) {
    while (shape->rank < input->rank) {
      shape->axes[shape->rank++] = SNUG_UNKNOWN;
    }
  }
  return true;
}

static bool take_named(InputReader *gatherer, int index, const char *argument) {
  const char *name = gatherer->entry->inputs[index].name;
  const char *value = argument + strlen(name) + 1;
  if (gatherer->sources[index].named) {
    return snug_io_misuse(gatherer->error, "input '%s' is given twice", name);
  }
  if (*value == '\0') {
    return snug_io_misuse(gatherer->error, "expected a file or a literal after '%s'", argument);
  }
  gatherer->sources[index].named = true;
  return (snug_is_literal(value) ? take_literal : take_file)(gatherer, index, value) ||
         snug_io_locate(gatherer->error, "input '%s'", name);
}

static bool take_from_bundle(InputReader *gatherer, const char *path, const SnugFile *file) {
  const SnugEntryInfo *entry = gatherer->entry;
  bool nameless = snug_file_count(file) == 1 && snug_file_find(file, "") != NULL;
  if (nameless && entry->input_count != 1) {
    snug_io_misuse(gatherer->error, "say which input %s is for, as in NAME=%s", path, path);
    return snug_io_list(gatherer->error, input_names(entry), "inputs");
  }
  bool useful = snug_file_count(file) == 0 && entry->input_count == 0;
  for (int i = 0; i < entry->input_count; i++) {
    const char *name = entry->inputs[i].name;
    const SnugFileTensor *tensor = snug_file_find(file, nameless ? "" : name);
    InputSource *source = &gatherer->sources[i];
    useful = useful || tensor != NULL;
    if (tensor == NULL || source->named) {
      continue;
    }
    if (source->bundle != NULL) {
      return snug_io_misuse(gatherer->error, "input '%s' is given twice, in %s and in %s", name,
                            source->bundle, path);
    }
    source->bundle = path;
    if (!take_tensor(gatherer, i, file, tensor)) {
      return snug_io_locate(gatherer->error, "input '%s'", name);
    }
  }
  if (!useful) {
    snug_io_fail(gatherer->error, "%s holds no input of entry '%s'", path, entry->name);
    snug_io_list(gatherer->error, input_names(entry), "inputs");
    return snug_io_list(gatherer->error, snug_file_names(file), "tensors in the file");
  }
  return true;
}

// An argument that names no input is a file of inputs, or else a misspelling.
static bool take_bundle(InputReader *gatherer, const char *argument) {
  const SnugEntryInfo *entry = gatherer->entry;
  const char *equals = strchr(argument, '=');
  if (equals != NULL && access(argument, F_OK) != 0) {
    SnugShortText name = snug_short_text("%.*s", (int)(equals - argument), argument);
    snug_io_misuse(gatherer->error, "entry '%s' has no input '%s'", entry->name, name.text);
    return snug_io_suggest(gatherer->error, name.text, input_names(entry), "inputs");
  }
  if (snug_is_literal(argument) && access(argument, F_OK) != 0) {
    snug_io_misuse(gatherer->error, "say which input %.40s is for, as in NAME=%.40s", argument,
                   argument);
    return snug_io_list(gatherer->error, input_names(entry), "inputs");
  }
  SnugFile *file = snug_file_open(argument, gatherer->error);
  bool ok = file != NULL && take_from_bundle(gatherer, argument, file);
  snug_file_close(file);
  gatherer->last_bundle = argument;
  return ok;
}

static bool take_arguments(InputReader *gatherer, const SnugInputRequest *request) {
  for (int i = 0; i < request->argument_count; i++) {
    int index = named_input(gatherer->entry, request->arguments[i]);
    if (index >= 0 && !take_named(gatherer, index, request->arguments[i])) {
      return false;
    }
  }
  for (int i = 0; i < request->argument_count; i++) {
    if (named_input(gatherer->entry, request->arguments[i]) < 0 &&
        !take_bundle(gatherer, request->arguments[i])) {
      return false;
    }
  }
  return true;
}

static bool check_all_given(const InputReader *gatherer) {
  for (int i = 0; i < gatherer->entry->input_count; i++) {
    const SnugTensorInfo *input = &gatherer->entry->inputs[i];
    if (gatherer->given[i].rank != SNUG_UNKNOWN) {
      continue;
    }
    if (gatherer->last_bundle != NULL) {
      return snug_io_fail(gatherer->error, "input '%s', %s, is missing from %s", input->name,
                          snug_type_text(input).text, gatherer->last_bundle);
    }
    return snug_io_misuse(gatherer->error, "input '%s', %s, is missing; give %s=FILE or %s=LITERAL",
                          input->name, snug_type_text(input).text, input->name, input->name);
  }
  return true;
}

// Floats lie between -1 and 1. An index takes any valid value. Other integers are 0 or 1, which is
// the likeliest to be valid for whatever the model does with them.
static void fill_randomly(const SnugTensorInfo *input, void *data, int64_t count, uint64_t state) {
  if (snug_element_is_float(input->element)) {
    for (int64_t i = 0; i < count; i++) {
      double value = (double)(snug_next_random(&state) >> 11) * 0x1p-52 - 1;
      snug_store_float(input->element, data, i, value);
    }
    return;
  }
  uint64_t largest = input->index_limit > 0 ? (uint64_t)input->index_limit - 1 : 1;
  if (largest > snug_largest_integer(input->element)) {
    largest = snug_largest_integer(input->element);
  }
  for (int64_t i = 0; i < count; i++) {
    SnugInteger value = {false, snug_next_random(&state) % (largest + 1)};
    snug_store_integer(input->element, data, i, value);
  }
}

static bool gather(InputReader *gatherer, const SnugInputRequest *request, int64_t *sizes) {
  const SnugEntryInfo *entry = gatherer->entry;
  for (int i = 0; i < entry->input_count; i++) {
    gatherer->given[i].rank = SNUG_UNKNOWN;
  }
  SnugSizeQuery query = {gatherer->given, request->dims, request->dim_count, request->random};
  if (!take_arguments(gatherer, request) || !(request->random || check_all_given(gatherer)) ||
      !snug_solve_sizes(entry, &query, sizes, gatherer->solved, gatherer->error)) {
    return false;
  }
  uint64_t state = request->seed;
  for (int i = 0; i < entry->input_count; i++) {
    const SnugShape *shape = &gatherer->solved[i];
    uint64_t seed = snug_next_random(&state);
    if (!fits(&entry->inputs[i], shape)) {
      return snug_io_fail(gatherer->error, "input '%s' of shape %s is larger than was planned",
                          entry->inputs[i].name, snug_shape_text(shape).text);
    }
    if (gatherer->given[i].rank == SNUG_UNKNOWN) {
      fill_randomly(&entry->inputs[i], gatherer->buffers[i], snug_shape_count(shape), seed);
    }
  }
  return true;
}

bool snug_gather_inputs(const SnugEntryInfo *entry, const SnugInputRequest *request,
                        void *const *buffers, int64_t *sizes, SnugIoError *error) {
  size_t count = (size_t)entry->input_count + 1;
  InputReader gatherer = {
      .entry = entry,
      .buffers = buffers,
      .sources = calloc(count, sizeof(InputSource)),
      .given = calloc(count, sizeof(SnugShape)),
      .solved = calloc(count, sizeof(SnugShape)),
      .error = error,
  };
  bool ok = gatherer.sources != NULL && gatherer.given != NULL && gatherer.solved != NULL
                ? gather(&gatherer, request, sizes)
                : snug_io_no_memory(error);
  free(gatherer.sources);
  free(gatherer.given);
  free(gatherer.solved);
  return ok;
}

int snug_choose_entry(const SnugModel *model, const char *name, SnugIoError *error) {
  SnugNames names = SNUG_NAMES(model->entries, model->entry_count);
  if (name == NULL) {
    if (model->entry_count == 1) {
      return 0;
    }
    snug_io_misuse(error, "choose an entry with --entry");
    snug_io_list(error, names, "entries");
    return -1;
  }
  for (int i = 0; i < model->entry_count; i++) {
    if (strcmp(model->entries[i].name, name) == 0) {
      return i;
    }
  }
  snug_io_misuse(error, "there is no entry '%s'", name);
  snug_io_suggest(error, name, names, "entries");
  return -1;
}

const char *snug_path_in_word(const char *word) {
  size_t length = strcspn(word, "=/");
  return word[length] == '=' && access(word, F_OK) != 0 ? word + length + 1 : word;
}

int snug_choose_entry_in_word(const SnugModel *model, const char *word, const char *otherwise,
                              SnugIoError *error) {
  const char *path = snug_path_in_word(word);
  if (path == word) {
    return snug_choose_entry(model, otherwise, error);
  }
  return snug_choose_entry(model, snug_short_text("%.*s", (int)(path - 1 - word), word).text,
                           error);
}
