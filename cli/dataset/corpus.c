// Cuts a text into characters or words.
#include "cli/dataset/corpus.h"

#include <inttypes.h>
#include <string.h>

#include "cli/dataset/characters.h"
#include "cli/dataset/streams.h"
#include "support/sizes.h"
#include "support/text.h"

// Unicode's, in UTF-8, where no character is found inside another.
static const char white_space[] = " \t\v\f\xC2\x85\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005"
                                  "\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F\u3000";

typedef struct Cutter {
  Corpus corpus;
  Characters characters;
  const char *output_path;
  Text word;
  int64_t line_start; // In tokens.
} Cutter;

static void spool(const Cutter *cutter, FILE *file, const void *number, size_t bytes) {
  if (fwrite(number, bytes, 1, file) != 1) {
    fail_on_file(cutter->characters.context, "write", cutter->output_path);
  }
}

static void add_token(Cutter *cutter, Token *token) {
  if (token) {
    token->count++;
    cutter->corpus.token_count++;
    spool(cutter, cutter->corpus.tokens, &token->index, sizeof token->index);
  }
}

static Token *known_token(Cutter *cutter, const char *text) {
  Vocabulary *vocabulary = cutter->corpus.vocabulary;
  Token *token = vocabulary_token(vocabulary, text);
  if (!token && !vocabulary->marks[MARK_UNKNOWN]) {
    fail_with(vocabulary->context, STATUS_BAD_INPUT,
              "%s:%" PRId64 ": '%s' is not in the vocabulary, which has no unknown token; "
              "make it with --unknown '<unk>'",
              cutter->corpus.path, cutter->characters.line, *text == '\n' ? "\\n" : text);
  }
  cutter->corpus.unknown_count += !token;
  return token ? token : vocabulary->marks[MARK_UNKNOWN];
}

static void add_text(Cutter *cutter, const char *text) {
  if (cutter->corpus.token_count == cutter->line_start) {
    add_token(cutter, cutter->corpus.vocabulary->marks[MARK_BEGIN]);
  }
  add_token(cutter, known_token(cutter, text));
}

static void end_word(Cutter *cutter) {
  if (cutter->word.length > 0) {
    add_text(cutter, text_string(&cutter->word));
    cutter->word.length = 0;
  }
}

// Returns whether the line had any tokens.
static bool end_line(Cutter *cutter) {
  Corpus *corpus = &cutter->corpus;
  end_word(cutter);
  if (corpus->token_count == cutter->line_start) {
    return false;
  }
  add_token(cutter, corpus->vocabulary->marks[MARK_END]);
  spool(cutter, corpus->offsets, &corpus->token_count, sizeof corpus->token_count);
  corpus->longest_line = size_max(corpus->longest_line, corpus->token_count - cutter->line_start);
  corpus->line_count++;
  cutter->line_start = corpus->token_count;
  return true;
}

static void take_character(Cutter *cutter, bool keeps_line_ends) {
  const char *character = cutter->characters.current;
  if (*character == '\n') {
    if (keeps_line_ends) {
      add_text(cutter, character);
    }
    cutter->corpus.blank_count += !end_line(cutter);
  } else if (!cutter->corpus.vocabulary->by_words) {
    add_text(cutter, character);
  } else if (strstr(white_space, character)) {
    end_word(cutter);
  } else {
    text_append(&cutter->word, character);
  }
}

Corpus corpus_read(Cleanups *cleanups, const char *path, Vocabulary *vocabulary, bool is_running,
                   const Output *output) {
  Context *context = cleanups->context;
  Cutter cutter = {.characters = characters_open(cleanups, path),
                   .output_path = output->path,
                   .word = text_new(context)};
  Corpus *corpus = &cutter.corpus;
  corpus->path = cutter.characters.path;
  corpus->vocabulary = vocabulary;
  corpus->tokens = stream_open(cleanups, path_join(context, output->workshop, "tokens"), "w+b");
  corpus->offsets = stream_open(cleanups, path_join(context, output->workshop, "offsets"), "w+b");
  spool(&cutter, corpus->offsets, &cutter.line_start, sizeof cutter.line_start);
  bool keeps_line_ends = is_running && !vocabulary->by_words && !vocabulary->marks[MARK_END];
  while (characters_next(&cutter.characters)) {
    take_character(&cutter, keeps_line_ends);
  }
  end_line(&cutter);
  stream_flush(context, corpus->tokens, output->path);
  stream_flush(context, corpus->offsets, output->path);
  if (corpus->token_count == 0) {
    fail_with(context, STATUS_BAD_INPUT, "'%s' has no text", corpus->path);
  }
  return *corpus;
}
