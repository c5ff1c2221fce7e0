// Splits a text into tokens, which are characters or words.
#include "cli/dataset/corpus.h"

#include <inttypes.h>
#include <string.h>

#include "cli/dataset/characters.h"
#include "support/text.h"

// Unicode's white space. `strstr` can search it, since no UTF-8 character occurs inside another.
static const char white_space[] =
    " \t\v\f\r\xC2\x85\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005"
    "\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F\u3000";

typedef struct Tokenizer {
  Corpus corpus;
  Vocabulary *vocabulary;
  Characters characters;
  Text word;
  VocabularyToken *by_byte[UINT8_MAX + 1]; // The tokens of one byte that have been seen.
} Tokenizer;

static bool is_white_space(const char *character) {
  return (character[1] || (unsigned char)*character <= ' ') && strstr(white_space, character);
}

static bool is_row_empty(const Tokenizer *cutter) {
  return cutter->corpus.column->value_count == cutter->corpus.column->row_start;
}

static void add_token(Tokenizer *cutter, VocabularyToken *token) {
  if (!token) {
    return;
  }
  Corpus *corpus = &cutter->corpus;
  while (corpus->counts.count <= token->index) {
    PUSH(cutter->characters.context, corpus->counts, 0);
  }
  corpus->counts.items[token->index]++;
  token->count++;
  column_append(corpus->column, &token->index, 1);
}

static VocabularyToken *known_token(Tokenizer *cutter, const char *text) {
  Vocabulary *vocabulary = cutter->vocabulary;
  VocabularyToken **seen = text[1] ? NULL : &cutter->by_byte[(unsigned char)*text];
  VocabularyToken *token = seen && *seen ? *seen : vocabulary_token(vocabulary, text);
  if (seen) {
    *seen = token;
  }
  if (token ? token->is_reserved : !vocabulary->marks[MARK_UNKNOWN]) {
    fail_with(vocabulary->context, STATUS_BAD_INPUT, "%s:%" PRId64 ": '%s' %s",
              cutter->characters.text.path, cutter->characters.text.line,
              *text == '\n' ? "\\n" : text,
              token ? "is reserved, so it cannot be in the text"
                    : "is not in the vocabulary, which has no unknown token; "
                      "make it with --unknown '<unk>'");
  }
  cutter->corpus.unknown_count += !token;
  return token ? token : vocabulary->marks[MARK_UNKNOWN];
}

static void add_text(Tokenizer *cutter, const char *text) {
  if (is_row_empty(cutter)) {
    add_token(cutter, cutter->vocabulary->marks[MARK_BEGIN]);
  }
  add_token(cutter, known_token(cutter, text));
}

static void end_word(Tokenizer *cutter) {
  if (cutter->word.length > 0) {
    add_text(cutter, text_string(&cutter->word));
    cutter->word.length = 0;
  }
}

static void end_line(Tokenizer *cutter) {
  end_word(cutter);
  if (is_row_empty(cutter)) {
    cutter->corpus.blank_count++;
    if (cutter->corpus.layout != LAYOUT_ALIGNED) {
      return;
    }
    add_token(cutter, cutter->vocabulary->marks[MARK_BEGIN]);
  }
  add_token(cutter, cutter->vocabulary->marks[MARK_END]);
  column_end_row(cutter->corpus.column);
}

static void take_character(Tokenizer *cutter) {
  const Vocabulary *vocabulary = cutter->vocabulary;
  const char *character = cutter->characters.text.current;
  if (*character == '\n') {
    if (cutter->corpus.layout == LAYOUT_RUNNING && !vocabulary->by_words &&
        !vocabulary->marks[MARK_END]) {
      add_text(cutter, character);
    }
    end_line(cutter);
  } else if (!vocabulary->by_words) {
    add_text(cutter, character);
  } else if (is_white_space(character)) {
    end_word(cutter);
  } else {
    text_append_bytes(&cutter->word, character, character[1] ? strlen(character) : 1);
  }
}

Corpus corpus_read(Cleanups *cleanups, const char *name, const char *path, Vocabulary *vocabulary,
                   RowLayout layout, const Output *output) {
  Context *context = cleanups->context;
  Characters characters = characters_open(cleanups, path);
  characters.text.keeps_line_numbers = layout == LAYOUT_ALIGNED;
  Column *column = column_begin(cleanups, name, characters.text.path, SNUG_I32, output);
  column->vocabulary = vocabulary;
  Tokenizer cutter = {
      {.column = column, .layout = layout}, vocabulary, characters, .word = text_new(context)};
  while (characters_next(&cutter.characters)) {
    take_character(&cutter);
  }
  // The last line may lack its end.
  if (cutter.characters.text.column > 1) {
    end_line(&cutter);
  }
  if (column->row_count == 0) {
    fail_with(context, STATUS_BAD_INPUT, "'%s' has no text", column->path);
  }
  return cutter.corpus;
}

static int64_t count_unknown(const Corpus *corpus) {
  const Vocabulary *vocabulary = corpus->column->vocabulary;
  int64_t count = corpus->unknown_count;
  for (int i = 0; i < corpus->counts.count; i++) {
    const VocabularyToken *token = vocabulary->by_index.items[i];
    count += vocabulary->by_id.items[token->id] != token ? corpus->counts.items[i] : 0;
  }
  return count;
}

const char *corpus_describe(const Corpus *corpus) {
  const Column *column = corpus->column;
  Text text = text_new(column->vocabulary->context);
  text_format(&text, "%s: %" PRId64 " tokens, %" PRId64 " unknown", column->path,
              column->value_count, count_unknown(corpus));
  if (corpus->layout != LAYOUT_RUNNING) {
    text_format(&text, ", at most %" PRId64 " to a line; %" PRId64 " blank lines %s",
                column->longest_row, corpus->blank_count,
                corpus->layout == LAYOUT_ALIGNED ? "kept" : "left out");
  }
  text_append(&text, "\n");
  return text_string(&text);
}
