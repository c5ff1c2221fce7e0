// Prints ids as they stream out of a tensor file.
#include "cli/dataset/decode.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/toolchain/files.h"
#include "compiler/tensor_file.h"
#include "support/text.h"

typedef struct TextDecoder {
  const Vocabulary *vocabulary;
  FILE *stream;
  int64_t row_count;
  const int64_t *offsets; // Null unless the rows are ragged.
  int64_t width;          // Of those that are not.
  const int64_t *lengths; // Null unless they are padded.
  int64_t row;
  bool is_in_line;
  bool has_line;  // The row has given a whole line.
  bool has_ended; // The example's end mark has passed.
} TextDecoder;

static bool has_examples(const TextDecoder *decoder) {
  return decoder->offsets || decoder->lengths;
}

static void end_line(TextDecoder *decoder) {
  putc_unlocked('\n', decoder->stream);
  decoder->is_in_line = false;
  decoder->has_line = true;
}

static void print_text(TextDecoder *decoder, const char *text) {
  if (decoder->vocabulary->by_words && decoder->is_in_line) {
    putc_unlocked(' ', decoder->stream);
  }
  for (; *text; text++) {
    putc_unlocked(*text, decoder->stream);
  }
  decoder->is_in_line = true;
}

static bool is_mark(const TextDecoder *decoder, const VocabularyToken *token) {
  VocabularyToken *const *marks = decoder->vocabulary->marks;
  return token == marks[MARK_BEGIN] || token == marks[MARK_END];
}

static void print_running(TextDecoder *decoder, const VocabularyToken *token) {
  if (is_mark(decoder, token) ? decoder->is_in_line : strcmp(token->text, "\n") == 0) {
    end_line(decoder);
  } else if (!is_mark(decoder, token) && !token->is_reserved) {
    print_text(decoder, token->text);
  }
}

// The begin and end marks may be one token, which then ends a row anywhere but at its start.
static void print_in_example(TextDecoder *decoder, const VocabularyToken *token, int64_t place) {
  VocabularyToken *const *marks = decoder->vocabulary->marks;
  if (is_mark(decoder, token)) {
    decoder->has_ended = token == marks[MARK_END] && (place > 0 || token != marks[MARK_BEGIN]);
  } else if (!token->is_reserved) {
    print_text(decoder, strcmp(token->text, "\n") == 0 ? "\\n" : token->text);
  }
}

static void print_subword_text(TextDecoder *decoder, SnugString text) {
  for (size_t i = 0; i < text.length; i++) {
    if (text.bytes[i] != '\n') {
      putc_unlocked(text.bytes[i], decoder->stream);
      decoder->is_in_line = true;
    } else if (has_examples(decoder)) {
      print_text(decoder, "\\n");
    } else {
      end_line(decoder);
    }
  }
}

// Prints what the tokenizer held back, and begins its next text.
static void restart_subwords(TextDecoder *decoder) {
  SnugTokenizer *tokenizer = decoder->vocabulary->tokenizer;
  if (tokenizer) {
    print_subword_text(decoder, snug_tokenizer_decode_end(tokenizer));
    snug_tokenizer_decode_begin(tokenizer, (SnugDecoding){.skips_special = has_examples(decoder)});
  }
}

// Null for an id of the tokenizer's that is no mark.
static const VocabularyToken *token_of(const Vocabulary *vocabulary, int64_t id) {
  if (!vocabulary->tokenizer) {
    return vocabulary->by_id.items[id];
  }
  const VocabularyToken *begin = vocabulary->marks[MARK_BEGIN];
  const VocabularyToken *end = vocabulary->marks[MARK_END];
  return end && end->id == id ? end : begin && begin->id == id ? begin : NULL;
}

static void print_id(TextDecoder *decoder, int64_t id, int64_t place) {
  const VocabularyToken *token = token_of(decoder->vocabulary, id);
  if (!token) {
    print_subword_text(decoder, snug_tokenizer_decode(decoder->vocabulary->tokenizer, id));
    return;
  }
  restart_subwords(decoder);
  if (has_examples(decoder)) {
    print_in_example(decoder, token, place);
  } else {
    print_running(decoder, token);
  }
}

static int64_t row_start(const TextDecoder *decoder, int64_t row) {
  return decoder->offsets ? decoder->offsets[row] : row * decoder->width;
}

static void end_rows_before(TextDecoder *decoder, int64_t position) {
  while (decoder->row < decoder->row_count && row_start(decoder, decoder->row + 1) <= position) {
    restart_subwords(decoder);
    if (decoder->is_in_line || !decoder->has_line) {
      end_line(decoder);
    }
    decoder->has_line = false;
    decoder->has_ended = false;
    decoder->row++;
  }
}

static bool print_piece(void *owner, const SnugFileTensor *tensor, int64_t offset, const void *data,
                        int64_t bytes, SnugIoError *error) {
  TextDecoder *decoder = owner;
  const int64_t *ids = data;
  const SnugTokenizer *tokenizer = decoder->vocabulary->tokenizer;
  int count = tokenizer ? snug_tokenizer_size(tokenizer) : decoder->vocabulary->by_id.count;
  for (int64_t i = 0; i < bytes / 8; i++) {
    int64_t position = offset / 8 + i;
    end_rows_before(decoder, position);
    int64_t place = position - row_start(decoder, decoder->row);
    if (decoder->has_ended || (decoder->lengths && place >= decoder->lengths[decoder->row])) {
      continue;
    }
    if (ids[i] < 0 || ids[i] >= count) {
      return snug_io_fail(
          error, "the id at %s is %" PRId64 ", in row %" PRId64 ", but the vocabulary has 0 to %d",
          snug_position_text(&tensor->shape, position).text, ids[i], decoder->row, count - 1);
    }
    print_id(decoder, ids[i], place);
  }
  return true;
}

static const int64_t *read_integers(Context *context, const SnugFile *file,
                                    const SnugFileTensor *tensor) {
  SnugIoError error;
  if (!snug_file_check(file, tensor, SNUG_I64, &error)) {
    fail_with_io(context, &error);
  }
  int64_t *integers = NEW_ARRAY(context, int64_t, snug_shape_count(&tensor->shape) + 1);
  if (!snug_file_read(file, tensor, SNUG_I64, integers, &error)) {
    fail_with_io(context, &error);
  }
  return integers;
}

static const SnugFileTensor *find_companion(Context *context, const SnugFile *file,
                                            const SnugFileTensor *ids, const char *ending) {
  return snug_file_find(file, string_format(context, "%s%s", ids->name, ending));
}

static void find_ragged_rows(TextDecoder *decoder, const SnugFile *file, const SnugFileTensor *ids,
                             const SnugFileTensor *tensor) {
  Context *context = decoder->vocabulary->context;
  if (ids->shape.rank != 1) {
    fail_with(context, STATUS_BAD_INPUT, "%s: ragged ids have one axis, but '%s' has the shape %s",
              snug_file_path(file), ids->name, snug_shape_text(&ids->shape).text);
  }
  const int64_t *offsets = read_integers(context, file, tensor);
  int64_t count = snug_shape_count(&tensor->shape);
  bool is_sound = count > 0 && offsets[0] == 0 && offsets[count - 1] == ids->shape.axes[0];
  for (int64_t i = 1; i < count; i++) {
    is_sound &= offsets[i - 1] <= offsets[i];
  }
  if (!is_sound) {
    fail_with(context, STATUS_BAD_INPUT, "%s: '%s' must rise from 0 to the length of '%s'",
              snug_file_path(file), tensor->name, ids->name);
  }
  decoder->offsets = offsets;
  decoder->row_count = count - 1;
}

static void find_dense_rows(TextDecoder *decoder, const SnugFile *file, const SnugFileTensor *ids) {
  Context *context = decoder->vocabulary->context;
  SnugShape rows = ids->shape;
  decoder->width = rows.rank > 0 ? rows.axes[--rows.rank] : 1;
  decoder->row_count = snug_shape_count(&rows);
  const SnugFileTensor *tensor = find_companion(context, file, ids, "_len");
  if (!tensor) {
    return;
  }
  decoder->lengths = read_integers(context, file, tensor);
  bool is_sound = snug_shape_equal(&tensor->shape, &rows);
  for (int64_t row = 0; is_sound && row < decoder->row_count; row++) {
    is_sound = decoder->lengths[row] >= 0 && decoder->lengths[row] <= decoder->width;
  }
  if (!is_sound) {
    fail_with(context, STATUS_BAD_INPUT,
              "%s: '%s' must have a length from 0 to %" PRId64 " for each row of '%s'",
              snug_file_path(file), tensor->name, decoder->width, ids->name);
  }
}

// The one tensor that has lengths, or else the usual name.
static const char *guess_name(Context *context, const SnugFile *file) {
  Strings names = {0};
  for (int64_t i = 0; i < snug_file_count(file); i++) {
    const SnugFileTensor *ids = snug_file_tensor(file, i);
    if (find_companion(context, file, ids, ".offsets") ||
        find_companion(context, file, ids, "_len")) {
      PUSH(context, names, ids->name);
    }
  }
  return names.count == 1 && !snug_file_find(file, "text") ? names.items[0] : "text";
}

void decode_file(Cleanups *cleanups, const char *path, const char *name,
                 const Vocabulary *vocabulary, FILE *stream) {
  Context *context = cleanups->context;
  SnugIoError error;
  const SnugFile *file = tensor_file_open(cleanups, path);
  const SnugFileTensor *ids =
      snug_file_choose(file, name ? name : guess_name(context, file), &error);
  if (!ids) {
    fail_with_io(context, &error);
  }
  TextDecoder decoder = {.vocabulary = vocabulary, .stream = stream};
  const SnugFileTensor *offsets = find_companion(context, file, ids, ".offsets");
  if (offsets) {
    find_ragged_rows(&decoder, file, ids, offsets);
  } else {
    find_dense_rows(&decoder, file, ids);
  }
  restart_subwords(&decoder);
  if (!snug_file_deliver(file, ids, SNUG_I64, print_piece, &decoder, &error)) {
    fail_with_io(context, &error);
  }
  end_rows_before(&decoder, INT64_MAX);
}
