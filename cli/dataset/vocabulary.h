// The tokens of a text and their ids, and the JSON file that keeps them.
#ifndef CLI_DATASET_VOCABULARY_H
#define CLI_DATASET_VOCABULARY_H

#include "codegen/toolchain/cleanup.h"
#include "runner/tokenizer/tokenizer.h"
#include "support/map.h"

typedef struct VocabularyToken {
  const char *text;
  int32_t index; // In the order of arrival, which is known while the text is still being read.
  int32_t id;    // What the data calls it. One that a limit left out has the unknown token's.
  int64_t count;
  bool is_reserved; // It has an id, but is in no text.
} VocabularyToken;

typedef enum TokenMark { MARK_BEGIN, MARK_END, MARK_UNKNOWN, MARK_COUNT } TokenMark;

// Their keys in the file, which are also their options.
extern const char *const mark_names[MARK_COUNT];

typedef struct Vocabulary {
  Context *context;
  SnugTokenizer *tokenizer; // If not null, it has the tokens, and only the marks are here.
  bool by_words;
  bool is_closed;                     // It has its ids, and takes no more tokens.
  VocabularyToken *marks[MARK_COUNT]; // Each may be null, and they may be the same.
  Map by_text;
  Vector(VocabularyToken *) by_index;
  Vector(VocabularyToken *) by_id;
} Vocabulary;

// The token with this text. An open vocabulary adds it if need be; a closed one gives null.
VocabularyToken *vocabulary_token(Vocabulary *vocabulary, const char *text);

// Gives out at most `most` ids: to the reserved tokens, to the marks, then to the tokens that were
// seen at least `least_count` times, the commonest first.
void vocabulary_close(Vocabulary *vocabulary, int64_t most, int64_t least_count);

Vocabulary vocabulary_read(Cleanups *cleanups, const char *path);

// `path` is the name that errors give the draft.
void vocabulary_write(const Vocabulary *vocabulary, Cleanups *cleanups, const char *draft,
                      const char *path);

// Whether the file begins as those of `vocabulary_write` do.
bool vocabulary_was_written(Context *context, const char *path);

#endif
