// Tells JSON Lines from plain text, reads either in bounded memory, and gathers the examples.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/text/tuning/examples.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/characters.h"
#include "io/scratch.h"
#include "io/stream.h"
#include "io/writer.h"
#include "runner/arguments.h"
#include "runner/data/rows.h"
#include "runner/text/tuning/encoders.h"
#include "runner/text/workspace.h"

// Jansson's tree takes some hundred bytes for each value, so their number has a limit of its own.
enum { MOST_LINE_BYTES = 2 << 20, MOST_LINE_VALUES = 1 << 15, BLOCK_BYTES = 256 << 10 };
enum { SCALAR_COUNT = 4 };

typedef struct Reader {
  const SnugArguments *arguments;
  const SnugTuningRecord *record;
  SnugCharacters characters;
  char *text; // A line, or a block of running text.
  size_t length;
  SnugLineVisitor *visit;
  void *owner;
  SnugExample example;
  SnugExampleCounts counts;
  bool keeps_rows;
  SnugRows rows[SNUG_EXAMPLE_FIELD_COUNT];
  SnugTensor tensors[2 * SNUG_EXAMPLE_FIELD_COUNT + SCALAR_COUNT]; // With their offsets.
  FILE *sources[2 * SNUG_EXAMPLE_FIELD_COUNT];
} Reader;

// Gathering

static bool keep_row(Reader *reader, SnugExampleField field, SnugIoError *error) {
  const SnugFieldInfo *info = &snug_fields[field];
  const SnugFieldValues *values = &reader->example.fields[field];
  SnugRows *rows = &reader->rows[field];
  SnugShape shape = {info->rank, {values->count}};
  return (rows->values != NULL ||
          snug_rows_open(rows, info->element, &shape, info->is_sequence, BUFSIZ, error)) &&
         snug_rows_add(rows, reader->counts.examples, values->data, &shape, &shape, error);
}

static bool is_idle(const Reader *reader, int64_t length) {
  SnugOverlong overlong = reader->arguments->overlong;
  if (length <= reader->record->context || overlong == SNUG_OVERLONG_SPLIT) {
    return !snug_example_teaches(&reader->example, length);
  }
  return overlong == SNUG_OVERLONG_DROP ||
         !snug_example_teaches(&reader->example, reader->record->context);
}

static bool keep_example(Reader *reader, SnugIoError *error) {
  int64_t length = 0;
  for (SnugExampleField field = 0; field < SNUG_EXAMPLE_FIELD_COUNT; field++) {
    int64_t count = reader->example.fields[field].count;
    length = snug_fields[field].is_sequence && count > length ? count : length;
    if (count > 0 && reader->keeps_rows && !keep_row(reader, field, error)) {
      return false;
    }
  }
  int64_t frame = length > 0 ? reader->record->frame_tokens : 0;
  if (length > reader->record->context && reader->arguments->overlong == SNUG_OVERLONG_ERROR) {
    return snug_io_fail(error,
                        "the example has %" PRId64 " tokens, beyond the context of %" PRId64
                        "; --overlong split, cut or drop says what to do with such examples, and "
                        "--context sets the limit",
                        length + frame, reader->record->context + frame);
  }
  length += frame;
  SnugExampleCounts *counts = &reader->counts;
  counts->idle += length > 0 && is_idle(reader, length - frame);
  counts->examples += length > 0;
  counts->tokens += length;
  counts->longest = length > counts->longest ? length : counts->longest;
  snug_example_clear(&reader->example);
  return true;
}

static const void *fetch(void *owner, const SnugTensor *tensor, int64_t offset, int64_t bytes,
                         SnugIoError *error) {
  const Reader *reader = owner;
  if (tensor->data != NULL) {
    return tensor->data;
  }
  int source = fileno(reader->sources[tensor - reader->tensors]);
  return snug_read_at(source, offset, reader->text, bytes, error) ? reader->text : NULL;
}

static SnugFile *make_arrays(Reader *reader, SnugIoError *error) {
  SnugShortText offsets[SNUG_EXAMPLE_FIELD_COUNT];
  int count = 0;
  for (SnugExampleField field = 0; field < SNUG_EXAMPLE_FIELD_COUNT; field++) {
    SnugRows *rows = &reader->rows[field];
    if (rows->values == NULL) {
      continue;
    }
    if (!snug_rows_finish(rows, error)) {
      return NULL;
    }
    reader->sources[count] = rows->values;
    reader->tensors[count++] =
        (SnugTensor){snug_fields[field].name, rows->element, snug_rows_shape(rows), NULL};
    if (rows->is_ragged) {
      offsets[field] = snug_short_text("%s.offsets", snug_fields[field].name);
      reader->sources[count] = rows->offsets;
      reader->tensors[count++] =
          (SnugTensor){offsets[field].text, SNUG_I64, {1, {rows->count + 1}}, NULL};
    }
  }
  float rate = (float)reader->arguments->rate;
  reader->tensors[count++] = (SnugTensor){"rate", SNUG_F32, .data = &rate};
  const SnugTuningRecord *record = reader->record;
  reader->tensors[count++] = (SnugTensor){"begin_token", SNUG_I64, .data = &record->begin_token};
  reader->tensors[count++] = (SnugTensor){"end_token", SNUG_I64, .data = &record->end_token};
  reader->tensors[count++] = (SnugTensor){"mask_token", SNUG_I64, .data = &record->mask_token};
  SnugContents contents = {reader->tensors, count, .fetch = fetch, .owner = reader};
  int scratch = snug_scratch_open(error);
  if (scratch >= 0 && !snug_file_write(snug_short_text("/proc/self/fd/%d", scratch).text,
                                       SNUG_SAFETENSORS, &contents, error)) {
    snug_io_locate(error, "a temporary file in $TMPDIR");
    close(scratch);
    return NULL;
  }
  return scratch >= 0 ? snug_file_adopt(scratch, reader->characters.path, error) : NULL;
}

// Characters

static bool is_at_end(const Reader *reader) {
  return reader->characters.current[0] == '\0';
}

// Moves the current character to the text, which has room.
static bool take_character(Reader *reader, SnugIoError *error) {
  reader->length =
      (size_t)(stpcpy(reader->text + reader->length, reader->characters.current) - reader->text);
  return snug_characters_next(&reader->characters, error);
}

static bool take_space(Reader *reader, SnugIoError *error) {
  bool ok = true;
  while (ok && isspace((unsigned char)reader->characters.current[0]) &&
         reader->length < BLOCK_BYTES) {
    ok = take_character(reader, error);
  }
  return ok;
}

static bool take_bracket(Reader *reader, SnugIoError *error) {
  return take_character(reader, error) && take_space(reader, error);
}

// A name such as data.jsonl says so. Any other file has JSON Lines if it starts with `{"`, or with
// `[{"`, which is then refused. What was read to find out stays in the text, except for blank
// lines.
static bool find_format(Reader *reader, bool *has_lines, SnugIoError *error) {
  const char *current = reader->characters.current;
  const char *path = reader->characters.path;
  *has_lines = fnmatch("*.json", path, FNM_CASEFOLD) == 0 ||
               fnmatch("*.jsonl", path, FNM_CASEFOLD) == 0 ||
               fnmatch("*.ndjson", path, FNM_CASEFOLD) == 0;
  if (!snug_characters_next(&reader->characters, error) || !take_space(reader, error)) {
    return false;
  }
  size_t start = reader->length;
  if (!*has_lines && *current == '[' && !take_bracket(reader, error)) {
    return false;
  }
  if (!*has_lines && *current == '{') {
    if (!take_bracket(reader, error)) {
      return false;
    }
    *has_lines = *current == '"';
  }
  while (start > 0 && reader->text[start - 1] != '\n') {
    start--;
  }
  reader->length -= start;
  memmove(reader->text, reader->text + start, reader->length);
  return true;
}

// JSON Lines

static bool has_too_many_values(const char *text, size_t length) {
  int64_t count = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < length; i++) {
    is_in_string ^= text[i] == '"';
    count += !is_in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{');
    i += text[i] == '\\';
  }
  return count > MOST_LINE_VALUES;
}

static bool parse_line(Reader *reader, SnugIoError *error) {
  const char *text = reader->text;
  size_t space = 0;
  while (space < reader->length && isspace((unsigned char)text[space])) {
    space++;
  }
  if (space == reader->length) {
    return true;
  }
  if (text[space] != '{') {
    return snug_io_fail(error, "the line is no JSON object%s",
                        text[space] == '[' ? "; `jq -c '.[]'` turns an array into JSON Lines" : "");
  }
  if (reader->length > MOST_LINE_BYTES || has_too_many_values(text, reader->length)) {
    return snug_io_fail(error,
                        "the line has more than %d MiB or %d values; plain text has no limit",
                        MOST_LINE_BYTES >> 20, MOST_LINE_VALUES);
  }
  json_error_t problem;
  json_t *line = json_loadb(text, reader->length, JSON_ALLOW_NUL, &problem);
  // Only a huge integer makes them all reals, since a label of 1.0 is a score and 1 is a class.
  if (line == NULL && json_error_code(&problem) == json_error_numeric_overflow) {
    line = json_loadb(text, reader->length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
  }
  bool ok = line != NULL
                ? reader->visit(reader->owner, line, error)
                : snug_io_fail(error, "the line is not valid JSON: %s%s", problem.text,
                               json_error_code(&problem) == json_error_premature_end_of_input
                                   ? "; `jq -c .` puts each object on one line"
                                   : "");
  json_decref(line);
  return ok;
}

static bool read_example(void *owner, json_t *line, SnugIoError *error) {
  Reader *reader = owner;
  return snug_example_read(&reader->example, line, error) && keep_example(reader, error);
}

static bool read_lines(Reader *reader, SnugIoError *error) {
  SnugCharacters *characters = &reader->characters;
  do {
    while (!is_at_end(reader) && characters->current[0] != '\n' &&
           reader->length <= MOST_LINE_BYTES) {
      if (!take_character(reader, error)) {
        return false;
      }
    }
    if (!parse_line(reader, error)) {
      return snug_io_locate(error, "%s:%" PRId64, characters->path, characters->line);
    }
    reader->length = 0;
    if (!is_at_end(reader) && !snug_characters_next(characters, error)) {
      return false;
    }
  } while (!is_at_end(reader));
  return true;
}

// Running text

// Each piece has the begin token, since some models cannot work without it. A step that frames its
// texts adds that itself.
static int32_t begin_token(const Reader *reader) {
  return reader->record->frame_tokens > 0 ? SNUG_NO_TOKEN : (int32_t)reader->record->begin_token;
}

static bool keep_piece(Reader *reader, const int32_t *ids, int64_t count, SnugIoError *error) {
  SnugExample *example = &reader->example;
  int32_t begin = begin_token(reader);
  int64_t length = count + (begin >= 0);
  return length < 2 ||
         (snug_example_append(example, SNUG_EXAMPLE_TOKENS, &begin, begin >= 0, error) &&
          snug_example_append(example, SNUG_EXAMPLE_TOKENS, ids, count, error) &&
          (reader->record->frame_tokens > 0 || snug_example_count(example, 0, length, error)) &&
          keep_example(reader, error));
}

// Takes pieces off the front of the ids. A step on a few tokens would be all noise, so where the
// last piece would be short, the last two share their tokens. Until the end, that many are held
// back.
static bool keep_pieces(Reader *reader, SnugFieldValues *ids, SnugIoError *error) {
  uint64_t batch = reader->arguments->batch_tokens;
  int64_t most = batch > 1 && batch < (uint64_t)reader->record->context ? (int64_t)batch
                                                                        : reader->record->context;
  most -= most > 1 && begin_token(reader) >= 0;
  const int32_t *next = ids->data;
  bool ok = true;
  while (ok && ids->count > (is_at_end(reader) ? 0 : 2 * most)) {
    int64_t count = ids->count <= most             ? ids->count
                    : ids->count < most + most / 4 ? ids->count / 2
                                                   : most;
    ok = keep_piece(reader, next, count, error);
    next += count;
    ids->count -= count;
  }
  if (ids->count > 0) {
    memmove(ids->data, next, (size_t)ids->count * sizeof *next);
  }
  return ok;
}

static bool is_between_words(const Reader *reader) {
  return reader->characters.current[0] == ' ' &&
         isalpha((unsigned char)reader->text[reader->length - 1]);
}

// A block ends after a word, where no token spans, or before the white space that ends the file.
static bool fill_block(Reader *reader, SnugIoError *error) {
  while (!is_at_end(reader) && reader->length < 2 * (size_t)BLOCK_BYTES &&
         (reader->length < BLOCK_BYTES || !is_between_words(reader))) {
    if (!take_character(reader, error)) {
      return false;
    }
  }
  while (is_at_end(reader) && reader->length > 0 &&
         isspace((unsigned char)reader->text[reader->length - 1])) {
    reader->length--;
  }
  return true;
}

// A tokenizer may treat the start of a text specially. So a block's last letter stays to begin the
// next, and the ids that it has by itself are left out.
static bool read_block(Reader *reader, SnugExample *pending, bool is_first, SnugIoError *error) {
  SnugFieldValues *ids = &pending->fields[SNUG_EXAMPLE_TOKENS];
  int64_t held = ids->count;
  SnugEncoding encoding = {.text = {reader->text, is_first ? 0 : reader->length}};
  bool ok = snug_example_encode(pending, SNUG_EXAMPLE_TOKENS, encoding, error);
  int64_t repeated = ids->count - held;
  if (!ok || !fill_block(reader, error)) {
    return false;
  }
  ids->count = held;
  encoding.text.length = reader->length;
  if (!snug_example_encode(pending, SNUG_EXAMPLE_TOKENS, encoding, error)) {
    return snug_io_locate(error, "%s, before line %" PRId64, reader->characters.path,
                          reader->characters.line + 1);
  }
  if (repeated > 0 && ids->count - held >= repeated) {
    int32_t *added = (int32_t *)ids->data + held;
    ids->count -= repeated;
    memmove(added, added + repeated, (size_t)(ids->count - held) * sizeof *added);
  }
  size_t kept = is_between_words(reader);
  memmove(reader->text, reader->text + reader->length - kept, kept);
  reader->length = kept;
  return keep_pieces(reader, ids, error);
}

static bool read_running_text(Reader *reader, SnugIoError *error) {
  const char *task = snug_text_at(reader->example.record, reader->record->task);
  if (strcmp(task, SNUG_NEXT_TOKEN_TASK) != 0 && strcmp(task, SNUG_BARE_TEXT_TASK) != 0) {
    return snug_io_fail(
        error, "%s: this is plain text, but the step learns from JSON Lines with labels or pairs",
        reader->characters.path);
  }
  reader->counts.is_running_text = true;
  SnugExample pending = {.record = reader->example.record, .tokenizer = reader->example.tokenizer};
  bool ok = read_block(reader, &pending, true, error);
  while (ok && !is_at_end(reader)) {
    ok = read_block(reader, &pending, false, error);
  }
  snug_example_free(&pending);
  return ok;
}

static bool check_examples(const Reader *reader, SnugIoError *error) {
  const char *path = reader->characters.path;
  int64_t context = reader->record->context + reader->record->frame_tokens;
  if (reader->counts.examples == 0) {
    return snug_io_fail(error, "%s: there are no examples", path);
  }
  if (reader->counts.idle < reader->counts.examples) {
    return true;
  }
  snug_io_fail(error, "%s: no token counts for the loss", path);
  SnugOverlong overlong = reader->arguments->overlong;
  if (reader->counts.longest > context && overlong != SNUG_OVERLONG_SPLIT) {
    snug_io_append(error,
                   " in what --overlong %s leaves at a context of %" PRId64
                   "; give a larger --context, or --overlong split",
                   snug_overlong_names[overlong], context);
  }
  return false;
}

static bool read_file(Reader *reader, SnugIoError *error) {
  bool has_lines = false;
  return find_format(reader, &has_lines, error) &&
         (has_lines ? read_lines : read_running_text)(reader, error) &&
         check_examples(reader, error);
}

// The reader is to be closed whether or not this succeeds.
static bool open_reader(Reader *reader, const char *path, const char *name, SnugIoError *error) {
  _Static_assert((int)MOST_LINE_BYTES >= (int)SNUG_PIECE_BYTES,
                 "the text's memory also holds pieces");
  FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
  if (file == NULL) {
    return snug_io_fail(error, "cannot read '%s': %s", name, strerror(errno));
  }
  reader->characters = (SnugCharacters){name, file, .line = 1};
  reader->text = malloc(MOST_LINE_BYTES + sizeof reader->characters.current);
  return reader->text != NULL || snug_io_no_memory(error);
}

static void close_reader(Reader *reader) {
  for (SnugExampleField field = 0; field < SNUG_EXAMPLE_FIELD_COUNT; field++) {
    snug_rows_close(&reader->rows[field]);
  }
  snug_example_free(&reader->example);
  free(reader->text);
  if (reader->characters.file != NULL && reader->characters.file != stdin) {
    fclose(reader->characters.file);
  }
}

bool snug_visit_lines(const char *path, const char *name, SnugLineVisitor *visit, void *owner,
                      SnugIoError *error) {
  Reader reader = {.visit = visit, .owner = owner};
  bool has_lines = false;
  bool ok = open_reader(&reader, path, name, error) && find_format(&reader, &has_lines, error) &&
            (!has_lines || read_lines(&reader, error));
  close_reader(&reader);
  return ok;
}

bool snug_read_examples(const SnugTextRecord *record, const SnugArguments *arguments,
                        const char *path, const char *name, SnugExampleCounts *counts,
                        SnugFile **arrays, SnugIoError *error) {
  Reader reader = {arguments, &record->tuning, .visit = read_example, .owner = &reader,
                   .keeps_rows = arrays != NULL};
  SnugTextWorkspace workspace;
  bool ok = snug_text_workspace_open(&workspace, record, error) &&
            open_reader(&reader, path, name, error);
  reader.example = (SnugExample){.record = record,
                                 .tokenizer = workspace.tokenizer,
                                 .cuts = arguments->overlong == SNUG_OVERLONG_CUT};
  ok = ok && read_file(&reader, error) &&
       (arrays == NULL || (*arrays = make_arrays(&reader, error)) != NULL);
  *counts = reader.counts;
  close_reader(&reader);
  snug_text_workspace_close(&workspace);
  return ok;
}
