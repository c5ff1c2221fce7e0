// WordPiece: the longest token that the word starts with, and so on with the rest. A word that is
// too long, or has a part without a token, is unknown as a whole.
#include "runner/tokenizer/pipeline.h"

static bool is_too_long(SnugString word, size_t most_characters) {
  size_t count = 0;
  for (size_t at = 0; word.length > most_characters && at < word.length; count++) {
    at += snug_character_bytes(word.bytes[at]);
  }
  return count > most_characters;
}

static bool add_tokens(SnugTokenizer *tokenizer, SnugString text) {
  const SnugTables *tables = tokenizer->tables;
  SnugWord *word = &tokenizer->word;
  SnugWalk root = tokenizer->vocabulary;
  SnugWalk inside = snug_walk_string(root, snug_tables_string(tables, tables->prefix));
  for (size_t at = 0, end = 0; at < text.length; at = end, word->count++) {
    SnugWalk walk = at == 0 ? root : inside;
    for (size_t i = at; i < text.length && snug_walk_byte(&walk, text.bytes[i]); i++) {
      if (snug_model_may_give(tokenizer, snug_walk_value(walk))) {
        word->ids[word->count] = snug_walk_value(walk);
        end = i + 1;
      }
    }
    if (end == at) {
      return false;
    }
  }
  return true;
}

// The limit is such that a word which fills a window is too long.
size_t snug_wordpiece(SnugStage *stage, SnugWindow window) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  if (window.is_first && (is_too_long(window.text, tokenizer->tables->longest_word) ||
                          !add_tokens(tokenizer, window.text))) {
    tokenizer->word.ids[0] = tokenizer->tables->unknown;
    tokenizer->word.count = tokenizer->tables->unknown >= 0;
    if (tokenizer->word.count == 0) {
      snug_tokenizer_fail(tokenizer, "'%.*s' is none of the model's tokens",
                          (int)window.text.length, window.text.bytes);
    }
  }
  return window.text.length;
}
