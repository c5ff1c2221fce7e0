// Prints ids as they stream out of a tensor file.
#include "cli/dataset/decode.h"

#include <inttypes.h>
#include <string.h>

#include "cli/checkpoint.h"
#include "support/text.h"

typedef struct Decoder {
  const Vocabulary *vocabulary;
  FILE *stream;
  const int64_t *offsets; // Null unless the rows are ragged.
  int64_t row;
  bool is_in_line;
} Decoder;

static void end_line(Decoder *decoder) {
  if (decoder->is_in_line) {
    fputc('\n', decoder->stream);
  }
  decoder->is_in_line = false;
}

static void print_token(Decoder *decoder, const Token *token) {
  const Vocabulary *vocabulary = decoder->vocabulary;
  if (token == vocabulary->marks[MARK_BEGIN] || token == vocabulary->marks[MARK_END]) {
    end_line(decoder);
    return;
  }
  if (vocabulary->by_words && decoder->is_in_line) {
    fputc(' ', decoder->stream);
  }
  fputs(token->text, decoder->stream);
  decoder->is_in_line = strcmp(token->text, "\n") != 0;
}

static bool starts_row(Decoder *decoder, const SnugShape *shape, int64_t position) {
  if (!decoder->offsets) {
    return shape->rank > 0 && position % shape->axes[shape->rank - 1] == 0;
  }
  int64_t before = decoder->row;
  while (decoder->offsets[decoder->row + 1] <= position) {
    decoder->row++;
  }
  return decoder->row != before;
}

static bool print_piece(void *owner, const SnugFileTensor *tensor, int64_t offset, const void *data,
                        int64_t bytes, SnugIoError *error) {
  Decoder *decoder = owner;
  const int64_t *ids = data;
  int count = decoder->vocabulary->by_id.count;
  for (int64_t i = 0; i < bytes / 8; i++) {
    int64_t position = offset / 8 + i;
    if (ids[i] < 0 || ids[i] >= count) {
      return snug_io_fail(error, "the id at %s is %" PRId64 ", but the vocabulary has 0 to %d",
                          snug_position_text(&tensor->shape, position).text, ids[i], count - 1);
    }
    if (starts_row(decoder, &tensor->shape, position)) {
      end_line(decoder);
    }
    print_token(decoder, decoder->vocabulary->by_id.items[ids[i]]);
  }
  return true;
}

static const int64_t *read_offsets(Context *context, const SnugFile *file,
                                   const SnugFileTensor *ids) {
  const SnugFileTensor *tensor =
      snug_file_find(file, string_format(context, "%s.offsets", ids->name));
  if (!tensor) {
    return NULL;
  }
  SnugIoError error;
  if (!snug_file_check(file, tensor, SNUG_I64, &error)) {
    fail_with_io(context, &error);
  }
  int64_t count = snug_shape_count(&tensor->shape);
  int64_t *offsets = NEW_ARRAY(context, int64_t, count);
  if (!snug_file_read(file, tensor, SNUG_I64, offsets, &error)) {
    fail_with_io(context, &error);
  }
  bool is_sound =
      count > 0 && offsets[0] == 0 && offsets[count - 1] == snug_shape_count(&ids->shape);
  for (int64_t i = 1; i < count; i++) {
    is_sound &= offsets[i - 1] <= offsets[i];
  }
  if (!is_sound) {
    fail_with(context, STATUS_BAD_INPUT, "%s: '%s' must rise from 0 to the length of '%s'",
              snug_file_path(file), tensor->name, ids->name);
  }
  return offsets;
}

void decode_file(Cleanups *cleanups, const char *path, const char *name,
                 const Vocabulary *vocabulary, FILE *stream) {
  Context *context = cleanups->context;
  SnugIoError error;
  const SnugFile *file = tensor_file_open(cleanups, path);
  const SnugFileTensor *ids = snug_file_choose(file, name, &error);
  if (!ids) {
    fail_with_io(context, &error);
  }
  Decoder decoder = {vocabulary, stream, .offsets = read_offsets(context, file, ids)};
  if (!snug_file_deliver(file, ids, SNUG_I64, print_piece, &decoder, &error)) {
    fail_with_io(context, &error);
  }
  end_line(&decoder);
}
