// Unigram: of all ways to spell a word with tokens, the one whose scores have the greatest sum,
// found by Viterbi's algorithm. Among equals, the way that was found first wins.
#include "runner/tokenizer/pipeline.h"

static void offer(SnugPath *paths, size_t start, size_t end, int32_t id, double score) {
  score += paths[start].score;
  if (paths[end].length == 0 || score > paths[end].score) {
    paths[end] = (SnugPath){score, id, (uint16_t)(end - start), 0};
  }
}

static void find_paths(SnugTokenizer *tokenizer, SnugString text) {
  const SnugTables *tables = tokenizer->tables;
  const double *scores = SNUG_ITEMS(double, tables, tables->scores);
  SnugPath *paths = memset(tokenizer->paths, 0, (text.length + 1) * sizeof *paths);
  for (size_t at = 0, next = 0; at < text.length; at = next) {
    next = at + snug_character_bytes(text.bytes[at]);
    bool is_known = false;
    SnugWalk walk = tokenizer->vocabulary;
    for (size_t i = at; i < text.length && snug_walk_byte(&walk, text.bytes[i]); i++) {
      int32_t id = snug_walk_value(walk);
      if (snug_model_may_give(tokenizer, id)) {
        offer(paths, at, i + 1, id, scores[id]);
        is_known = is_known || i + 1 == next;
      }
    }
    if (!is_known) {
      offer(paths, at, next, SNUG_NO_TOKEN, tables->unknown_score);
    }
  }
  for (size_t end = text.length; end > 0; end -= paths[end].length) {
    paths[end - paths[end].length].next = (uint16_t)end;
  }
}

size_t snug_unigram(SnugStage *stage, SnugWindow window) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  SnugWord *word = &tokenizer->word;
  int32_t unknown = tokenizer->tables->unknown;
  find_paths(tokenizer, window.text);
  size_t at = 0;
  for (size_t end = 0; at < window.limit; at = end) {
    end = tokenizer->paths[at].next;
    int32_t id = tokenizer->paths[end].id;
    if (id >= 0) {
      word->ids[word->count] = id;
      word->count += !(id == unknown && stage->state);
      stage->state = id == unknown;
    } else if (unknown >= 0) {
      snug_word_add_unknown(stage, snug_slice(window.text, at, end));
    } else {
      snug_tokenizer_fail(tokenizer, "the tokenizer has no token for U+%04X, and no unknown token",
                          (unsigned)snug_character(window.text.bytes + at));
    }
  }
  return at;
}
