// Feeds the writer of tensor files from a corpus on disk, one piece at a time.
#include "cli/dataset/examples.h"

#include "cli/checkpoint.h"
#include "runtime/io/stream.h"
#include "runtime/io/writer.h"
#include "support/sizes.h"
#include "support/text.h"

typedef struct Feeder {
  const Examples *examples;
  int64_t first_token;
  void *piece;
} Feeder;

int64_t examples_count(const Examples *examples) {
  if (examples->window == 0) {
    return examples->length;
  }
  int64_t room = examples->length - examples->window;
  return room < 0 ? 0 : room / examples->stride + 1;
}

int64_t examples_left_over(const Examples *examples) {
  return examples->window == 0 ? 0 : (examples->length - examples->window) % examples->stride;
}

static bool read_offsets(const Examples *examples, int64_t line, int64_t count, int64_t *offsets,
                         SnugIoError *error) {
  const int64_t bytes = sizeof *offsets;
  return snug_read_at(fileno(examples->corpus->offsets), (examples->first + line) * bytes, offsets,
                      count * bytes, error);
}

static bool fetch_offsets(const Feeder *feeder, int64_t start, int64_t count, SnugIoError *error) {
  int64_t *offsets = feeder->piece;
  if (!read_offsets(feeder->examples, start, count, offsets, error)) {
    return false;
  }
  for (int64_t i = 0; i < count; i++) {
    offsets[i] -= feeder->first_token;
  }
  return true;
}

// Joined lines are one endless window.
static bool fetch_ids(const Feeder *feeder, int64_t start, int64_t count, SnugIoError *error) {
  const Examples *examples = feeder->examples;
  int32_t *ids = feeder->piece;
  const int64_t bytes = sizeof *ids;
  int64_t window = examples->window ? examples->window : INT64_MAX;
  for (int64_t done = 0; done < count;) {
    int64_t row = (start + done) / window;
    int64_t column = (start + done) % window;
    int64_t place = feeder->first_token + row * examples->stride + column;
    int64_t run = size_min(window - column, count - done);
    if (!snug_read_at(fileno(examples->corpus->tokens), place * bytes, ids + done, run * bytes,
                      error)) {
      return false;
    }
    done += run;
  }
  for (int64_t i = 0; i < count; i++) {
    ids[i] = examples->corpus->vocabulary->by_index.items[ids[i]]->id;
  }
  return true;
}

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const Feeder *feeder = owner;
  bool is_read = tensor->element == SNUG_I64 ? fetch_offsets(feeder, offset / 8, bytes / 8, error)
                                             : fetch_ids(feeder, offset / 4, bytes / 4, error);
  return is_read ? feeder->piece : NULL;
}

void examples_write(const Examples *examples, const Output *output, const char *path) {
  Context *context = output->context;
  Feeder feeder = {examples, examples->first, context_allocate(context, SNUG_PIECE_BYTES, 1)};
  int64_t count = examples_count(examples);
  SnugTensor tensors[] = {
      {examples->name, SNUG_I32, {2, {count, examples->window}}, NULL},
      {string_format(context, "%s.offsets", examples->name), SNUG_I64, {1, {count + 1}}, NULL},
  };
  SnugContents contents = {tensors, 1, .fetch = fetch, .owner = &feeder};
  SnugIoError error;
  if (examples->window == 0) {
    int64_t end = 0;
    if (!read_offsets(examples, 0, 1, &feeder.first_token, &error) ||
        !read_offsets(examples, count, 1, &end, &error)) {
      fail_with_io(context, &error);
    }
    tensors[0].shape = (SnugShape){1, {end - feeder.first_token}};
    contents.tensor_count = 2;
  }
  if (!snug_file_write(output->draft, snug_format_of_path(path, SNUG_SAFETENSORS), &contents,
                       &error)) {
    fail_with_io(context, &error);
  }
}
