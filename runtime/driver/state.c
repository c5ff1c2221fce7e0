// The saved state of a model, as a .safetensors or .npz file.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/driver/state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/driver/status.h"
#include "runtime/io/literal.h"
#include "runtime/io/reader.h"
#include "runtime/io/writer.h"

#define VERSION_KEY "snug.version"
#define CALLS_KEY "snug.calls.%s"

enum { VERSION = 1, MOST_LISTED = 8 };

static char *new_string(const char *format, ...) SNUG_PRINTF_LIKE(1);

static char *new_string(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  return length < 0 ? NULL : text;
}

// It has no data.
static SnugTensor state_tensor(const SnugModel *model, int index) {
  const SnugTensorInfo *info = &model->states[index].tensor;
  SnugTensor tensor = {.name = info->name, .element = info->element, .shape.rank = info->rank};
  for (int axis = 0; axis < info->rank; axis++) {
    tensor.shape.axes[axis] = info->axes[axis].bound;
  }
  return tensor;
}

// A context whose states pass through the host in pieces, as they must if they are on a device.
typedef struct Source {
  SnugContext *context;
  void *piece;
} Source;

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const Source *source = owner;
  SnugStatus status = snug_read_state(source->context, tensor->name, offset, source->piece, bytes);
  return snug_succeeded(status, snug_error(source->context), error) ? source->piece : NULL;
}

static bool deliver(void *context, const SnugFileTensor *tensor, int64_t offset, const void *data,
                    int64_t bytes, SnugIoError *error) {
  SnugStatus status = snug_write_state(context, tensor->name, offset, data, bytes);
  return snug_succeeded(status, snug_error(context), error);
}

bool snug_check_state_path(const char *path, SnugIoError *error) {
  if (snug_format_of_path(path, SNUG_SAFETENSORS) == SNUG_NPY) {
    return snug_io_misuse(error, "%s: state is saved as .safetensors or .npz, not as .npy", path);
  }
  return snug_file_check_writable(path, error);
}

// Fills in one item for each entry, and one more.
static bool make_metadata(const SnugModel *model, SnugContext *context, SnugMetadata *metadata) {
  metadata[0] = (SnugMetadata){new_string("%s", VERSION_KEY), new_string("%d", VERSION)};
  bool ok = metadata[0].key != NULL && metadata[0].value != NULL;
  for (int i = 0; ok && i < model->entry_count; i++) {
    SnugMetadata *item = &metadata[i + 1];
    item->key = new_string(CALLS_KEY, model->entries[i].name);
    item->value = new_string("%" PRIu64, *snug_call_count(context, i));
    ok = item->key != NULL && item->value != NULL;
  }
  return ok;
}

bool snug_save_state(const SnugModel *model, SnugContext *context, const char *path,
                     SnugIoError *error) {
  SnugTensor *tensors = calloc((size_t)model->state_count + 1, sizeof *tensors);
  SnugMetadata *metadata = calloc((size_t)model->entry_count + 1, sizeof *metadata);
  Source source = {context, malloc(SNUG_PIECE_BYTES)};
  bool ok = tensors != NULL && metadata != NULL && source.piece != NULL &&
            make_metadata(model, context, metadata);
  if (ok) {
    for (int i = 0; i < model->state_count; i++) {
      tensors[i] = state_tensor(model, i);
    }
    SnugContents contents = {tensors, model->state_count, metadata, model->entry_count + 1, fetch,
                             &source};
    ok = snug_file_write(path, snug_format_of_path(path, SNUG_SAFETENSORS), &contents, error);
  } else {
    snug_io_no_memory(error);
  }
  for (int i = 0; metadata != NULL && i <= model->entry_count; i++) {
    free((char *)metadata[i].key);
    free((char *)metadata[i].value);
  }
  free(source.piece);
  free(metadata);
  free(tensors);
  return ok;
}

// A key that is absent gives 0.
static bool read_number(const SnugFile *file, const char *key, uint64_t *number,
                        SnugIoError *error) {
  const char *text = snug_file_metadata(file, key);
  *number = 0;
  return text == NULL || snug_parse_unsigned(text, number) ||
         snug_io_fail(error, "%s: the metadata is corrupt: %s is '%s', not a whole number",
                      snug_file_path(file), key, text);
}

static bool check_version(const SnugFile *file, SnugIoError *error) {
  uint64_t version = 0;
  return read_number(file, VERSION_KEY, &version, error) &&
         (version <= VERSION ||
          snug_io_fail(error,
                       "%s: the state was saved in format version %" PRIu64 " by a newer "
                       "Snug; this executable reads version %d",
                       snug_file_path(file), version, VERSION));
}

static bool read_call_counts(const SnugModel *model, const SnugFile *file, uint64_t *counts,
                             SnugIoError *error) {
  for (int i = 0; i < model->entry_count; i++) {
    char *key = new_string(CALLS_KEY, model->entries[i].name);
    bool ok = key != NULL ? read_number(file, key, &counts[i], error) : snug_io_no_memory(error);
    free(key);
    if (!ok) {
      return false;
    }
  }
  return true;
}

// Marks the file's tensors that are states.
static bool check_states(const SnugModel *model, const SnugFile *file, bool *used,
                         SnugIoError *error) {
  for (int i = 0; i < model->state_count; i++) {
    SnugTensor state = state_tensor(model, i);
    const SnugFileTensor *tensor = snug_file_find(file, state.name);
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
    if (!used[i] && ++count <= MOST_LISTED) {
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
    const SnugFileTensor *tensor = snug_file_find(file, info->name);
    bool ok = model->backend != NULL
                  ? snug_file_deliver(file, tensor, info->element, deliver, context, error)
                  : snug_file_read(file, tensor, info->element,
                                   snug_state(context, info->name, NULL), error);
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

bool snug_load_state(const SnugModel *model, SnugContext *context, const char *path, bool notes,
                     SnugIoError *error) {
  SnugFile *file = snug_file_open(path, error);
  if (file == NULL) {
    return false;
  }
  bool *used = calloc((size_t)snug_file_count(file) + 1, sizeof *used);
  uint64_t *counts = calloc((size_t)model->entry_count + 1, sizeof *counts);
  bool ok = used != NULL && counts != NULL;
  if (!ok) {
    snug_io_no_memory(error);
  }
  ok = ok && check_version(file, error) && read_call_counts(model, file, counts, error) &&
       check_states(model, file, used, error) &&
       (context == NULL || read_states(model, context, file, counts, error));
  if (ok && notes) {
    note_unused(file, used);
  }
  free(counts);
  free(used);
  snug_file_close(file);
  return ok;
}
