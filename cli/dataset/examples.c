// Feeds the writer of tensor files from columns on disk, one piece at a time.
#include "cli/dataset/examples.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/tensor_file.h"
#include "io/stream.h"
#include "io/writer.h"
#include "support/sizes.h"
#include "support/text.h"

typedef struct ColumnReader {
  const Examples *examples;
  SnugTensor *tensors;   // For each column, its values and then its offsets.
  int64_t *first_values; // For each column.
  void *piece;
  char *text; // Windows are cut from this part of their column: the bytes from `text_start` on.
  int64_t text_start;
  int64_t text_end;
} ColumnReader;

static int64_t count_examples(const Examples *examples) {
  if (examples->window == 0) {
    return examples->length;
  }
  int64_t room = examples->length - examples->window;
  return room < 0 ? 0 : room / examples->stride + 1;
}

static bool read_offsets(const Column *column, int64_t row, int64_t count, int64_t *offsets,
                         SnugIoError *error) {
  const int64_t bytes = sizeof *offsets;
  return snug_read_at(fileno(column->offsets), row * bytes, offsets, count * bytes, error);
}

static bool fetch_offsets(ColumnReader *feeder, int64_t index, int64_t start, int64_t count,
                          SnugIoError *error) {
  const Examples *examples = feeder->examples;
  int64_t *offsets = feeder->piece;
  if (!read_offsets(examples->columns.items[index], examples->first + start, count, offsets,
                    error)) {
    return false;
  }
  for (int64_t i = 0; i < count; i++) {
    offsets[i] -= feeder->first_values[index];
  }
  return true;
}

static bool read_values(ColumnReader *feeder, const Column *column, int64_t start, int64_t bytes,
                        char *destination, SnugIoError *error) {
  if (!feeder->examples->window) {
    return snug_read_at(fileno(column->values), start, destination, bytes, error);
  }
  if (start < feeder->text_start || start + bytes > feeder->text_end) {
    int64_t all = column->value_count * snug_element_bytes(column->element);
    feeder->text_start = start;
    feeder->text_end = size_min(start + SNUG_PIECE_BYTES, all);
    if (!snug_read_at(fileno(column->values), start, feeder->text, feeder->text_end - start,
                      error)) {
      return false;
    }
  }
  memcpy(destination, feeder->text + (start - feeder->text_start), (size_t)bytes);
  return true;
}

// Joined lines are one endless window.
static bool fetch_values(ColumnReader *feeder, int64_t index, int64_t start, int64_t count,
                         SnugIoError *error) {
  const Examples *examples = feeder->examples;
  const Column *column = examples->columns.items[index];
  int64_t bytes = snug_element_bytes(column->element);
  int64_t window = examples->window ? examples->window : INT64_MAX;
  for (int64_t done = 0; done < count;) {
    int64_t row = (start + done) / window;
    int64_t position = (start + done) % window;
    int64_t place = feeder->first_values[index] + row * examples->stride + position;
    int64_t run = size_min(window - position, count - done);
    if (!read_values(feeder, column, place * bytes, run * bytes,
                     (char *)feeder->piece + done * bytes, error)) {
      return false;
    }
    done += run;
  }
  int32_t *ids = feeder->piece;
  for (int64_t i = 0; column->vocabulary && i < count; i++) {
    ids[i] = column->vocabulary->by_index.items[ids[i]]->id;
  }
  return true;
}

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  ColumnReader *feeder = owner;
  int64_t index = tensor - feeder->tensors;
  int64_t size = snug_element_bytes(tensor->element);
  bool is_read = (index % 2 ? fetch_offsets : fetch_values)(feeder, index / 2, offset / size,
                                                            bytes / size, error);
  return is_read ? feeder->piece : NULL;
}

static void describe_ragged(Context *context, ColumnReader *feeder, int64_t index) {
  const Examples *examples = feeder->examples;
  const Column *column = examples->columns.items[index];
  int64_t *first = &feeder->first_values[index];
  int64_t end = 0;
  SnugIoError error;
  if (!read_offsets(column, examples->first, 1, first, &error) ||
      !read_offsets(column, examples->first + examples->length, 1, &end, &error)) {
    fail_with_io(context, &error);
  }
  SnugTensor *pair = &feeder->tensors[2 * index];
  pair[0] = (SnugTensor){column->name, column->element, {1, {end - *first}}, NULL};
  pair[1] = (SnugTensor){string_format(context, "%s.offsets", column->name),
                         SNUG_I64,
                         {1, {examples->length + 1}},
                         NULL};
}

static void write_file(const Examples *examples, const Output *output, SnugFormat format) {
  Context *context = output->context;
  int64_t count = examples->columns.count;
  ColumnReader feeder = {examples, NEW_ARRAY(context, SnugTensor, 2 * count),
                         NEW_ARRAY(context, int64_t, count),
                         .piece = context_allocate(context, SNUG_PIECE_BYTES, 1),
                         .text = context_allocate(context, SNUG_PIECE_BYTES, 1)};
  if (examples->window) {
    const Column *column = examples->columns.items[0];
    SnugShape shape = {2, {count_examples(examples), examples->window}};
    feeder.tensors[0] = (SnugTensor){column->name, column->element, shape, NULL};
    feeder.first_values[0] = examples->first;
  }
  for (int i = 0; !examples->window && i < count; i++) {
    describe_ragged(context, &feeder, i);
  }
  SnugContents contents = {feeder.tensors, examples->window ? 1 : 2 * count, .fetch = fetch,
                           .owner = &feeder};
  SnugIoError error;
  if (!snug_file_write(output->draft, format, &contents, &error)) {
    fail_with_io(context, &error);
  }
}

const char *examples_write(const Examples *examples, const Output *output, const char *path) {
  Context *context = output->context;
  int64_t count = count_examples(examples);
  if (count == 0) {
    const char *wanted =
        examples->window ? string_format(context, "a window of %" PRId64, examples->window) : "it";
    fail_with(context, STATUS_BAD_INPUT, "'%s' has %" PRId64 " %s for '%s', too few for %s",
              examples->columns.items[0]->path, examples->length,
              examples->window ? "tokens" : "lines", path, wanted);
  }
  write_file(examples, output, snug_format_of_path(path, SNUG_SAFETENSORS));
  if (!examples->window) {
    return string_format(context, "%s: %" PRId64 " lines\n", path, count);
  }
  int64_t left_over = (examples->length - examples->window) % examples->stride;
  return string_format(context,
                       "%s: %" PRId64 " windows of %" PRId64 " tokens, and %" PRId64 " left over\n",
                       path, count, examples->window, left_over);
}
