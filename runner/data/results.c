// Decides from an output's declared shape what becomes of it, and cuts each row to its example.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/data/results.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"
#include "io/print.h"
#include "io/sizes.h"
#include "io/stream.h"
#include "runner/data/rows.h"

enum { FEW_OUTPUTS = 8, LARGE_BUFFER_BYTES = 64 * 1024 };

typedef enum Fate { FATE_ROWS, FATE_MEAN, FATE_TOTAL, FATE_LEFT_OUT } Fate;

struct SnugResult {
  const SnugTensorInfo *output;
  Fate fate;
  int lengths; // The output that says how long its rows are, or -1.
  SnugRows rows;
  char *offsets_name;
  double sum;
};

static const SnugColumns *columns_of(const SnugResults *results) {
  return &results->batcher->dataset.columns;
}

static bool is_constant(const SnugAxisInfo *axis) {
  return axis->text[strspn(axis->text, "0123456789")] == '\0';
}

// Whether the axis grows with that on which the column is padded.
static bool follows(const SnugAxisInfo *axis, const SnugColumn *column) {
  return column->kind == SNUG_COLUMN_SEQUENCE && axis->size >= 0 && axis->scale > 0 &&
         column->input->axes[1].size == axis->size;
}

static bool follows_any(const SnugColumns *columns, const SnugAxisInfo *axis) {
  for (int i = 0; i < columns->count; i++) {
    if (follows(axis, &columns->items[i])) {
      return true;
    }
  }
  return false;
}

static Fate choose_fate(const SnugColumns *columns, const SnugTensorInfo *output) {
  if (output->rank == 0) {
    return strcmp(output->name, "count") == 0 ? FATE_TOTAL : FATE_MEAN;
  }
  const SnugAxisInfo *batch_axis = columns->batch_axis;
  for (int axis = 1; batch_axis->size >= 0 && axis < output->rank; axis++) {
    if (output->axes[axis].size == batch_axis->size) {
      return FATE_LEFT_OUT;
    }
  }
  return strcmp(output->axes[0].text, batch_axis->text) == 0 ? FATE_ROWS : FATE_LEFT_OUT;
}

// The output `y_len` for one named `y`, or -1.
static int find_lengths(const SnugColumns *columns, const SnugTensorInfo *output) {
  size_t length = strlen(output->name);
  for (int i = 0; output->rank >= 2 && i < columns->entry->output_count; i++) {
    const SnugTensorInfo *other = &columns->entry->outputs[i];
    if (other->rank == 1 && choose_fate(columns, other) == FATE_ROWS &&
        strncmp(other->name, output->name, length) == 0 &&
        strcmp(other->name + length, "_len") == 0) {
      return i;
    }
  }
  return -1;
}

// What is known of a row before any call. An axis that is not known is 0.
static SnugShape declared_row(const SnugColumns *columns, const SnugTensorInfo *output) {
  SnugShape shape = {.rank = output->rank - 1};
  for (int i = 0; i < shape.rank; i++) {
    const SnugAxisInfo *axis = &output->axes[i + 1];
    if (is_constant(axis)) {
      shape.axes[i] = axis->bound;
    } else if (axis->size >= 0 && !follows_any(columns, axis)) {
      int64_t length = axis->scale * columns->sizes[axis->size] + axis->offset;
      shape.axes[i] = length > 0 ? length : 0;
    }
  }
  return shape;
}

// Where the examples differ in length, an axis that nothing explains is taken to differ too, so
// that the form of the file does not depend on how they fell into batches.
static bool is_ragged(const SnugResults *results, const SnugResult *result) {
  const SnugTensorInfo *output = result->output;
  if (output->rank < 2) {
    return false;
  }
  const SnugAxisInfo *axis = &output->axes[1];
  if (result->lengths >= 0 || follows_any(columns_of(results), axis)) {
    return true;
  }
  if (!results->batcher->dataset.has_sequences || is_constant(axis) || axis->size >= 0) {
    return false;
  }
  fprintf(stderr,
          "note: only examples of equal lengths share a batch, since output '%s', %s, would keep "
          "their padding; an output '%s_len' would cut it to its example\n",
          output->name, snug_type_text(output).text, output->name);
  return true;
}

// Whether what padding adds to each axis of a row can be cut off again.
static bool can_be_cut(const SnugResult *result) {
  for (int i = result->lengths >= 0 ? 2 : 1; i < result->output->rank; i++) {
    const SnugAxisInfo *axis = &result->output->axes[i];
    if (!is_constant(axis) && (axis->size < 0 || axis->scale < 0)) {
      return false;
    }
  }
  return true;
}

static bool open_result(SnugResults *results, SnugResult *result, SnugIoError *error) {
  const SnugColumns *columns = columns_of(results);
  const SnugTensorInfo *output = result->output;
  result->fate = choose_fate(columns, output);
  if (result->fate == FATE_LEFT_OUT) {
    fprintf(stderr,
            "note: output '%s', %s, is left out, since %s is not its first axis and no other\n",
            output->name, snug_type_text(output).text, columns->batch_axis->text);
  }
  if (result->fate != FATE_ROWS) {
    return true;
  }
  result->lengths = find_lengths(columns, output);
  const SnugTensorInfo *lengths =
      result->lengths >= 0 ? &columns->entry->outputs[result->lengths] : NULL;
  if (lengths != NULL && snug_element_is_float(lengths->element)) {
    return snug_io_fail(error, "output '%s' is %s, but the lengths of '%s' must be integers",
                        lengths->name, snug_type_text(lengths).text, output->name);
  }
  if (!can_be_cut(result) && !snug_batcher_make_unpaddable(results->batcher, error)) {
    return false;
  }
  size_t bytes = strlen(output->name) + sizeof ".offsets";
  result->offsets_name = malloc(bytes);
  if (result->offsets_name == NULL) {
    return snug_io_no_memory(error);
  }
  snprintf(result->offsets_name, bytes, "%s.offsets", output->name);
  SnugShape shape = declared_row(columns, output);
  int buffer_bytes = columns->entry->output_count <= FEW_OUTPUTS ? LARGE_BUFFER_BYTES : BUFSIZ / 2;
  return snug_rows_open(&result->rows, output->element, &shape, is_ragged(results, result),
                        buffer_bytes, error);
}

bool snug_results_open(SnugResults *results, SnugBatcher *batcher, SnugIoError *error) {
  const SnugEntryInfo *entry = batcher->dataset.columns.entry;
  size_t count = (size_t)entry->output_count + 1;
  *results = (SnugResults){
      .batcher = batcher,
      .items = calloc(count, sizeof *results->items),
      .tensors = calloc(2 * count, sizeof *results->tensors),
      .descriptors = calloc(2 * count, sizeof *results->descriptors),
      .piece = malloc(SNUG_PIECE_BYTES),
  };
  if (results->items == NULL || results->tensors == NULL || results->descriptors == NULL ||
      results->piece == NULL) {
    return snug_io_no_memory(error);
  }
  bool keeps_any = entry->output_count == 0;
  for (int i = 0; i < entry->output_count; i++) {
    SnugResult *result = &results->items[results->count++];
    result->output = &entry->outputs[i];
    if (!open_result(results, result, error)) {
      return false;
    }
    keeps_any |= result->fate != FATE_LEFT_OUT;
    results->has_ragged |= result->rows.is_ragged;
  }
  return keeps_any ||
         snug_io_fail(error, "no output of entry '%s' has a row for each example", entry->name);
}

void snug_results_close(SnugResults *results) {
  for (int i = 0; i < results->count; i++) {
    snug_rows_close(&results->items[i].rows);
    free(results->items[i].offsets_name);
  }
  free(results->items);
  free(results->tensors);
  free(results->descriptors);
  free(results->piece);
}

// How much of an axis belongs to the example that was found last.
static int64_t unpadded_length(const SnugDataset *dataset, const SnugAxisInfo *axis,
                               int64_t whole) {
  int64_t kept = -1;
  for (int i = 0; i < dataset->columns.count; i++) {
    const SnugColumn *column = &dataset->columns.items[i];
    if (follows(axis, column)) {
      int64_t size = snug_size_for(&column->input->axes[1], dataset->spans[i].length);
      int64_t length = axis->scale * size + axis->offset;
      kept = length > kept ? length : kept;
      kept = kept > 0 ? kept : 0;
    }
  }
  return kept >= 0 && kept < whole ? kept : whole;
}

static bool read_length(const SnugResult *result, const SnugCaller *caller, int64_t row,
                        int64_t whole, int64_t *length, SnugIoError *error) {
  const SnugTensorInfo *lengths = &caller->entry->outputs[result->lengths];
  const void *data = caller->outputs[result->lengths];
  SnugInteger value = snug_load_integer(lengths->element, data, row);
  *length = (int64_t)value.magnitude;
  return (!value.negative && value.magnitude <= (uint64_t)whole) ||
         snug_io_fail(error,
                      "output '%s' is %s, but must be from 0 to %" PRId64 ", the length of '%s'",
                      lengths->name, snug_element_text(lengths->element, data, row).text, whole,
                      result->output->name);
}

// The batch's rows of one output, whose axes are given.
static bool add_rows(SnugResults *results, const SnugCaller *caller, const SnugBatch *batch,
                     int number, const int64_t *axes, SnugIoError *error) {
  const SnugDataset *dataset = &results->batcher->dataset;
  SnugResult *result = &results->items[number];
  const SnugTensorInfo *output = result->output;
  const SnugShape whole = snug_shape_of(output->rank - 1, axes + 1);
  int64_t row_bytes = snug_shape_bytes(&whole, output->element);
  SnugShape kept = whole;
  for (int64_t row = 0; row < batch->items; row++) {
    if (!snug_batcher_find(results->batcher, batch, row, error)) {
      return false;
    }
    for (int axis = 0; dataset->has_sequences && axis < kept.rank; axis++) {
      kept.axes[axis] = unpadded_length(dataset, &output->axes[axis + 1], whole.axes[axis]);
    }
    if (result->lengths >= 0 &&
        !read_length(result, caller, row, whole.axes[0], kept.axes, error)) {
      return snug_io_locate(error, "%s: example %" PRId64, snug_file_path(dataset->columns.file),
                            dataset->example);
    }
    const char *data = (char *)caller->outputs[number] + row * row_bytes;
    if (!snug_rows_add(&result->rows, dataset->example, data, &whole, &kept, error)) {
      return false;
    }
  }
  return true;
}

static void add_scalars(SnugResults *results, const SnugCaller *caller, const SnugBatch *batch) {
  double weight = (double)batch->items;
  for (int i = 0; i < results->count; i++) {
    if (results->items[i].fate == FATE_TOTAL) {
      weight = snug_batch_weight(batch, snug_scalar_output(caller, i));
    }
  }
  results->weight += weight;
  for (int i = 0; weight != 0 && i < results->count; i++) {
    SnugResult *result = &results->items[i];
    if (result->output->rank == 0) {
      result->sum += result->fate == FATE_TOTAL ? weight : weight * snug_scalar_output(caller, i);
    }
  }
}

bool snug_results_add(SnugResults *results, const SnugCaller *caller, const SnugBatch *batch,
                      SnugIoError *error) {
  add_scalars(results, caller, batch);
  bool ok = true;
  const int64_t *axes = caller->output_axes;
  for (int i = 0; ok && i < results->count; axes += results->items[i++].output->rank) {
    ok = results->items[i].fate != FATE_ROWS || add_rows(results, caller, batch, i, axes, error);
  }
  return ok;
}

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const SnugResults *results = owner;
  int descriptor = results->descriptors[tensor - results->tensors];
  if (descriptor < 0) {
    return (const char *)tensor->data + offset;
  }
  return snug_read_at(descriptor, offset, results->piece, bytes, error) ? results->piece : NULL;
}

static void add_tensor(SnugResults *results, SnugContents *contents, SnugTensor tensor,
                       FILE *file) {
  results->descriptors[contents->tensor_count] = file != NULL ? fileno(file) : -1;
  results->tensors[contents->tensor_count++] = tensor;
}

static bool finish_result(SnugResults *results, SnugResult *result, SnugContents *contents,
                          SnugIoError *error) {
  const char *name = result->output->name;
  SnugRows *rows = &result->rows;
  if (result->output->rank == 0) {
    result->sum /= result->fate == FATE_MEAN ? results->weight : 1;
    add_tensor(results, contents, (SnugTensor){name, SNUG_F64, .data = &result->sum}, NULL);
  } else if (result->fate == FATE_ROWS) {
    if (!snug_rows_finish(rows, error)) {
      return false;
    }
    SnugTensor values = {name, rows->element, snug_rows_shape(rows), NULL};
    add_tensor(results, contents, values, rows->values);
    if (rows->is_ragged) {
      SnugTensor offsets = {result->offsets_name, SNUG_I64, {1, {rows->count + 1}}, NULL};
      add_tensor(results, contents, offsets, rows->offsets);
    }
  }
  return true;
}

bool snug_results_finish(SnugResults *results, SnugContents *contents, SnugIoError *error) {
  *contents = (SnugContents){.tensors = results->tensors, .fetch = fetch, .owner = results};
  bool ok = true;
  for (int i = 0; ok && i < results->count; i++) {
    ok = finish_result(results, &results->items[i], contents, error);
  }
  return ok;
}
