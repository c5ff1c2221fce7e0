// Encodes texts with a tokenizer: line by line, or as one running text for windows.
#include "cli/dataset/subwords.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/dataset/characters.h"
#include "cli/dataset/streams.h"
#include "compiler/tokenizer/build.h"

static VocabularyToken *find_mark(const DatasetTask *task, SnugTokenizer *tokenizer,
                                  const char *text) {
  if (!text) {
    return NULL;
  }
  VocabularyToken mark = {text,
                          .id = snug_tokenizer_find(tokenizer, (SnugString){text, strlen(text)})};
  task_refuse_if(task, mark.id < 0,
                 string_format(task->context, "the tokenizer has no token '%s'", text));
  return COPY_ARRAY(task->context, VocabularyToken, &mark, 1);
}

const Vocabulary *subwords_vocabulary(const DatasetTask *task) {
  const SnugArguments *given = task->given;
  task_refuse_if(
      task,
      given->by || given->unknown || given->max_vocabulary || given->min_count ||
          given->reserved.count || given->shared_vocabulary || given->new_vocabularies.count ||
          given->vocabularies.count,
      "--tokenizer brings its own vocabulary, so of the options for one only --begin and "
      "--end apply");
  Vocabulary *vocabulary = NEW(task->context, Vocabulary);
  vocabulary->context = task->context;
  vocabulary->tokenizer = tokenizer_open(task->cleanups, task->tokenizer);
  vocabulary->marks[MARK_BEGIN] = find_mark(task, vocabulary->tokenizer, given->begin);
  bool are_same = given->begin && given->end && strcmp(given->begin, given->end) == 0;
  vocabulary->marks[MARK_END] =
      are_same ? vocabulary->marks[MARK_BEGIN] : find_mark(task, vocabulary->tokenizer, given->end);
  return vocabulary;
}

static bool append_ids(void *column, const int32_t *ids, size_t count, int32_t type) {
  (void)type;
  column_append(column, ids, (int64_t)count);
  return true;
}

static void append_mark(Column *column, const VocabularyToken *mark) {
  if (mark) {
    column_append(column, &mark->id, 1);
  }
}

static void add_row(Column *column, const Vocabulary *vocabulary, SnugEncoding encoding) {
  append_mark(column, vocabulary->marks[MARK_BEGIN]);
  if (!snug_tokenizer_encode(vocabulary->tokenizer, &encoding, append_ids, column)) {
    fail_with(vocabulary->context, STATUS_BAD_INPUT, "%s: %s", column->path,
              snug_tokenizer_error(vocabulary->tokenizer));
  }
  append_mark(column, vocabulary->marks[MARK_END]);
  column_end_row(column);
}

// Returns how many lines were blank.
static int64_t read_lines(Column *column, const Vocabulary *vocabulary, Characters *characters) {
  bool has_marks = vocabulary->marks[MARK_BEGIN] || vocabulary->marks[MARK_END];
  Text line = text_new(vocabulary->context);
  int64_t blank_count = 0;
  for (bool has_more = true; has_more;) {
    has_more = characters_next(characters);
    if (has_more && *characters->text.current != '\n') {
      text_append(&line, characters->text.current);
      continue;
    }
    blank_count += has_more && line.length == 0;
    if (line.length > 0 || (has_more && characters->text.keeps_line_numbers)) {
      add_row(column, vocabulary,
              (SnugEncoding){{text_string(&line), line.length}, .uses_template = !has_marks});
    }
    line.length = 0;
  }
  return blank_count;
}

// A token may span lines, so the text is encoded whole. It is mapped from a copy on disk.
static void read_running(Cleanups *cleanups, Column *column, const Vocabulary *vocabulary,
                         Characters *characters) {
  FILE *copy = stream_open_scratch(cleanups, column->output);
  while (characters_next(characters)) {
    fputs_unlocked(characters->text.current, copy);
  }
  stream_flush(cleanups->context, copy, column->output->path);
  size_t length = (size_t)ftell(copy);
  if (length == 0) {
    return;
  }
  char *text = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fileno(copy), 0);
  if (text == MAP_FAILED) {
    fail_on_file(cleanups->context, "map a copy of", column->path);
  }
  add_row(column, vocabulary, (SnugEncoding){.text = {text, length}});
  munmap(text, length);
}

void subwords_read(DatasetTask *task, const Output *data, Columns *columns, Text *report) {
  const Vocabulary *vocabulary = subwords_vocabulary(task);
  const SnugArguments *given = task->given;
  FOR_EACH (text, task->operands) {
    Characters characters = characters_open(task->cleanups, text.path);
    characters.text.keeps_line_numbers = text.name && !given->window;
    Column *column = column_begin(task->cleanups, task_text_name(task, text), characters.text.path,
                                  SNUG_I32, data);
    int64_t blank_count = 0;
    if (given->window && !given->begin && !given->end) {
      read_running(task->cleanups, column, vocabulary, &characters);
    } else {
      blank_count = read_lines(column, vocabulary, &characters);
    }
    if (column->row_count == 0) {
      fail_with(task->context, STATUS_BAD_INPUT, "'%s' has no text", column->path);
    }
    text_format(report, "%s: %" PRId64 " tokens", column->path, column->value_count);
    if (!given->window) {
      text_format(report, ", at most %" PRId64 " to a line; %" PRId64 " blank lines %s",
                  column->longest_row, blank_count, text.name ? "kept" : "left out");
    }
    text_append(report, "\n");
    PUSH(task->context, *columns, column);
  }
}
