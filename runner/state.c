// The saved state of a model, as a .safetensors or .npz file.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/state.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/digest.h"
#include "io/saved.h"
#include "runner/frozen.h"
#include "runner/status.h"
#include "runtime/core/context.h"

#define CALLS_PREFIX "snug.calls."

enum { MOST_LISTED = 8 };

// It has its name in a file, and no data.
static SnugTensor state_tensor(const SnugModel *model, int index) {
  const SnugStateInfo *state = &model->states[index];
  SnugTensor tensor = {
      .name = state->file_name != NULL ? state->file_name : state->tensor.name,
      .element = state->tensor.element,
      .shape.rank = state->tensor.rank,
  };
  for (int axis = 0; axis < tensor.shape.rank; axis++) {
    tensor.shape.axes[axis] = state->tensor.axes[axis].bound;
  }
  return tensor;
}

// A context whose states pass through the host in pieces, as they must if they are on a device.
typedef struct StateSource {
  const SnugModel *model;
  SnugContext *context;
  SnugTensor *tensors; // One for each state.
  void *piece;
} StateSource;

typedef struct StateDestination {
  SnugContext *context;
  const char *name;
} StateDestination;

// No rank has room for a divided state. So the first, which writes the file, tells the others each
// piece that it is about to read, and they read it with it. Their own numbers are 0.
enum { ASKED_STATE, ASKED_OFFSET, ASKED_BYTES, ASKED_NUMBERS };

static bool is_divided(const SnugModel *model) {
  for (int i = 0; i < model->state_count; i++) {
    if (model->states[i].units > 0) {
      return true;
    }
  }
  return false;
}

// A piece of no bytes is the end.
static void ask_for_piece(const SnugModel *model, int64_t state, int64_t offset, int64_t bytes) {
  model->exchange->agree((int64_t[ASKED_NUMBERS]){state, offset, bytes}, ASKED_NUMBERS);
}

static bool serve_pieces(const StateSource *source, SnugIoError *error) {
  for (;;) {
    int64_t asked[ASKED_NUMBERS] = {0};
    source->model->exchange->agree(asked, ASKED_NUMBERS);
    if (asked[ASKED_BYTES] == 0) {
      return true;
    }
    SnugStatus status =
        snug_read_state(source->context, source->model->states[asked[ASKED_STATE]].tensor.name,
                        asked[ASKED_OFFSET], source->piece, asked[ASKED_BYTES]);
    if (!snug_succeeded(status, snug_error(source->context), error)) {
      return false;
    }
  }
}

// Null unless the whole state lies in this process's memory.
static char *storage_of(const SnugModel *model, SnugContext *context, const SnugStateInfo *state) {
  return snug_is_for_device(model) ? NULL : snug_state(context, state->tensor.name, NULL);
}

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const StateSource *source = owner;
  const SnugStateInfo *state = &source->model->states[tensor - source->tensors];
  if (bytes == 0) {
    return source->piece;
  }
  const char *storage = storage_of(source->model, source->context, state);
  if (storage != NULL) {
    return storage + offset;
  }
  if (state->units > 0) {
    ask_for_piece(source->model, tensor - source->tensors, offset, bytes);
  }
  SnugStatus status =
      snug_read_state(source->context, state->tensor.name, offset, source->piece, bytes);
  return snug_succeeded(status, snug_error(source->context), error) ? source->piece : NULL;
}

static bool deliver(void *owner, const SnugFileTensor *tensor, int64_t offset, const void *data,
                    int64_t bytes, SnugIoError *error) {
  (void)tensor;
  const StateDestination *destination = owner;
  SnugStatus status =
      snug_write_state(destination->context, destination->name, offset, data, bytes);
  return snug_succeeded(status, snug_error(destination->context), error);
}

bool snug_check_state_path(const char *path, SnugIoError *error) {
  if (snug_format_of_path(path, SNUG_SAFETENSORS) == SNUG_NPY) {
    return snug_io_misuse(error, "%s: state is saved as .safetensors or .npz, not as .npy", path);
  }
  return snug_file_check_writable(path, error);
}

// Records which declarations are `state` rather than `weight`. The leaves of one declaration are
// adjacent.
static void record_plain_states(const SnugModel *model, SnugMetadataList *metadata) {
  size_t room = 1;
  for (int i = 0; i < model->state_count; i++) {
    room += strlen(model->states[i].tensor.name) + 1;
  }
  char *list = calloc(room, 1);
  metadata->is_incomplete = metadata->is_incomplete || list == NULL;
  const char *previous = "";
  size_t used = 0;
  for (int i = 0; list != NULL && i < model->state_count; i++) {
    const char *name = model->states[i].tensor.name;
    size_t root = strcspn(name, ".");
    if (model->states[i].file_name == NULL && strncmp(name, previous, root + 1) != 0) {
      used += (size_t)snprintf(list + used, room - used, "%s%.*s", used > 0 ? " " : "", (int)root,
                               name);
      previous = name;
    }
  }
  snug_metadata_add(metadata, SNUG_STATES_KEY, "", "%s", list != NULL ? list : "");
  free(list);
}

// The checksum lies in the header, so the states are read twice. A .npz file has its own CRCs.
static bool write_states(StateSource *source, const char *path, SnugMetadataList *metadata,
                         SnugIoError *error) {
  const SnugModel *model = source->model;
  SnugFormat format = snug_format_of_path(path, SNUG_SAFETENSORS);
  for (int i = 0; i < model->state_count; i++) {
    source->tensors[i] = state_tensor(model, i);
  }
  snug_metadata_add(metadata, SNUG_VERSION_KEY, "", "%d", SNUG_SAVED_VERSION);
  record_plain_states(model, metadata);
  snug_record_frozen(model, metadata);
  for (int i = 0; i < model->entry_count; i++) {
    snug_metadata_add(metadata, CALLS_PREFIX, model->entries[i].name, "%" PRIu64,
                      *snug_call_count(source->context, i));
  }
  SnugContents contents = {
      source->tensors, model->state_count, metadata->items, metadata->count, fetch, source};
  if (format == SNUG_SAFETENSORS) {
    uint32_t digest = 0;
    if (!snug_digest_contents(&contents, &digest, error)) {
      return false;
    }
    snug_metadata_add(metadata, SNUG_CHECKSUM_KEY, "", "%" PRIu32, digest);
    contents.metadata = metadata->items;
    contents.metadata_count = metadata->count;
  }
  return metadata->is_incomplete ? snug_io_no_memory(error)
                                 : snug_file_write(path, format, &contents, error);
}

bool snug_save_state(const SnugModel *model, SnugContext *context, const char *path,
                     SnugMetadataList *metadata, SnugIoError *error) {
  if (path == NULL && !is_divided(model)) {
    return true;
  }
  SnugMetadataList own = {0};
  StateSource source = {model, context, calloc((size_t)model->state_count + 1, sizeof(SnugTensor)),
                        malloc(SNUG_PIECE_BYTES)};
  bool ok = source.tensors != NULL && source.piece != NULL;
  if (!ok) {
    snug_io_no_memory(error);
  }
  if (is_divided(model) && context->ranks.own > 0) {
    ok = ok && serve_pieces(&source, error);
  } else {
    ok = ok &&
         (path == NULL || write_states(&source, path, metadata != NULL ? metadata : &own, error));
    if (is_divided(model)) {
      ask_for_piece(model, 0, 0, 0);
    }
  }
  free(source.piece);
  free(source.tensors);
  snug_metadata_free(&own);
  return ok;
}

static bool read_call_counts(const SnugModel *model, const SnugFile *file, uint64_t *counts,
                             SnugIoError *error) {
  for (int i = 0; i < model->entry_count; i++) {
    char *key = NULL;
    if (asprintf(&key, CALLS_PREFIX "%s", model->entries[i].name) < 0) {
      return snug_io_no_memory(error);
    }
    bool ok = snug_saved_number(file, key, &counts[i], error);
    free(key);
    if (!ok) {
      return false;
    }
  }
  return true;
}

static const SnugFileTensor *find_state(const SnugFile *file, const SnugStateInfo *state) {
  return snug_saved_find(file, state->tensor.name, state->file_name);
}

// Marks the file's tensors that are states.
static bool check_states(const SnugModel *model, const SnugFile *file, bool *used,
                         SnugIoError *error) {
  for (int i = 0; i < model->state_count; i++) {
    SnugTensor state = state_tensor(model, i);
    const SnugFileTensor *tensor = find_state(file, &model->states[i]);
    if (tensor == NULL) {
      snug_io_fail(error, "%s: the state '%s', %s%s, is missing", snug_file_path(file), state.name,
                   snug_element_name(state.element), snug_shape_text(&state.shape).text);
      return snug_io_list(error, snug_file_names(file), "tensors in the file");
    }
    if (!snug_file_check(file, tensor, state.element, error)) {
      return false;
    }
    if (!snug_shape_equal(&tensor->shape, &state.shape)) {
      return snug_io_fail(error, "%s: '%s' has the shape %s, but the model's is %s",
                          snug_file_path(file), state.name, snug_shape_text(&tensor->shape).text,
                          snug_shape_text(&state.shape).text);
    }
    used[tensor->index] = true;
  }
  if (model->state_count == 0 && snug_file_count(file) > 0) {
    return snug_io_fail(error,
                        "%s: this model has no state to load; weights that no entry assigns "
                        "are fixed by `snug compile --weights`",
                        snug_file_path(file));
  }
  return true;
}

static void note_unused(const SnugFile *file, const bool *used) {
  int64_t count = 0;
  for (int64_t i = 0; i < snug_file_count(file); i++) {
    if (!used[i] && !snug_saved_is_state(file, snug_file_tensor(file, i)->name) &&
        ++count <= MOST_LISTED) {
      if (count == 1) {
        fprintf(stderr, "note: %s: unused, since no entry assigns them:", snug_file_path(file));
      }
      fprintf(stderr, "%s '%s'", count > 1 ? "," : "", snug_file_tensor(file, i)->name);
    }
  }
  if (count > MOST_LISTED) {
    fprintf(stderr, " and %" PRId64 " more", count - MOST_LISTED);
  }
  fputs(count > 0 ? "\n" : "", stderr);
}

static bool read_states(const SnugModel *model, SnugContext *context, const SnugFile *file,
                        const uint64_t *counts, SnugIoError *error) {
  for (int i = 0; i < model->state_count; i++) {
    const SnugTensorInfo *info = &model->states[i].tensor;
    const SnugFileTensor *tensor = find_state(file, &model->states[i]);
    void *storage = storage_of(model, context, &model->states[i]);
    bool ok = storage == NULL ? snug_file_deliver(file, tensor, info->element, deliver,
                                                  &(StateDestination){context, info->name}, error)
                              : snug_file_read(file, tensor, info->element, storage, error);
    if (!ok) {
      return false;
    }
  }
  for (int i = 0; i < model->entry_count; i++) {
    *snug_call_count(context, i) = counts[i];
  }
  snug_mark_reloaded(context);
  return true;
}

// To resume a run exactly, the file must hold this model's states and nothing else.
static bool check_exact(const SnugModel *model, const SnugFile *file, const bool *used,
                        SnugIoError *error) {
  for (int64_t i = 0; i < snug_file_count(file); i++) {
    if (!used[i]) {
      return snug_io_fail(error, "%s: the model has no state '%s'", snug_file_path(file),
                          snug_file_tensor(file, i)->name);
    }
  }
  for (const SnugStateInfo *state = model->states; state < model->states + model->state_count;
       state++) {
    const SnugFileTensor *tensor = find_state(file, state);
    if (tensor->element != state->tensor.element) {
      return snug_io_fail(error, "%s: '%s' is of type %s, but the model's is of type %s",
                          snug_file_path(file), tensor->name, snug_element_name(tensor->element),
                          snug_element_name(state->tensor.element));
    }
  }
  return true;
}

// What becomes of tensors that are no states of the model.
typedef enum Surplus { IGNORED, NOTED, REFUSED } Surplus;

static bool load_file(const SnugModel *model, SnugContext *context, const SnugFile *file,
                      Surplus surplus, SnugIoError *error) {
  bool *used = calloc((size_t)snug_file_count(file) + 1, sizeof *used);
  uint64_t *counts = calloc((size_t)model->entry_count + 1, sizeof *counts);
  bool ok = used != NULL && counts != NULL;
  if (!ok) {
    snug_io_no_memory(error);
  } else if (!check_states(model, file, used, error) ||
             (surplus == REFUSED && !check_exact(model, file, used, error))) {
    ok = false;
    snug_io_append(error, "%s", surplus == REFUSED ? "; it is from another model" : "");
  }
  ok = ok && snug_check_frozen(model, file, error) &&
       read_call_counts(model, file, counts, error) &&
       (context == NULL || read_states(model, context, file, counts, error));
  if (ok && surplus == NOTED) {
    note_unused(file, used);
  }
  free(counts);
  free(used);
  return ok;
}

bool snug_load_state(const SnugModel *model, SnugContext *context, const char *path, bool notes,
                     SnugIoError *error) {
  char last[PATH_MAX];
  SnugFile *file = snug_file_open(snug_saved_path(path, last), error);
  bool ok = file != NULL && snug_saved_check(file, error) &&
            load_file(model, context, file, notes ? NOTED : IGNORED, error);
  snug_file_close(file);
  return ok;
}

bool snug_restore_state(const SnugModel *model, SnugContext *context, const SnugFile *file,
                        SnugIoError *error) {
  return load_file(model, context, file, REFUSED, error);
}
