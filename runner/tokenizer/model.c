// The last stage, which has a model turn each word into ids, and remembers those of short words.
#include "runner/tokenizer/pipeline.h"

static uint32_t cache_slot(SnugString word) {
  uint64_t hash = word.length;
  size_t at = 0;
  for (uint64_t bytes = 0; at + sizeof bytes <= word.length; at += sizeof bytes) {
    memcpy(&bytes, word.bytes + at, sizeof bytes);
    hash = (hash ^ bytes) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  for (; at < word.length; at++) {
    hash = (hash << 8 | hash >> 56) ^ (uint8_t)word.bytes[at];
  }
  return snug_pair_slot(hash ^ hash >> 29, SNUG_CACHED_WORDS);
}

size_t snug_run_model(SnugStage *stage, SnugWindow window) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  SnugString text = window.text;
  bool is_short = window.is_first && window.is_last && text.length <= SNUG_CACHED_BYTES;
  uint32_t slot = is_short ? cache_slot(text) : 0;
  SnugCachedWord *cached = &tokenizer->cache[slot];
  uint8_t tag = 1 + snug_guards_special(tokenizer);
  if (is_short && tokenizer->cache_tags[slot] == tag && cached->length == text.length &&
      memcmp(cached->bytes, text.bytes, text.length) == 0) {
    snug_emit(tokenizer, cached->ids, cached->count);
    return text.length;
  }
  SnugWord *word = &tokenizer->word;
  SnugStepKind kind = stage->step->kind;
  word->count = 0;
  size_t done = kind == SNUG_STEP_BPE         ? snug_bpe(stage, window)
                : kind == SNUG_STEP_WORDPIECE ? snug_wordpiece(stage, window)
                                              : snug_unigram(stage, window);
  if (is_short && word->count <= SNUG_CACHED_IDS && !tokenizer->is_stopped) {
    tokenizer->cache_tags[slot] = tag;
    cached->length = (uint8_t)text.length;
    cached->count = (uint8_t)word->count;
    memcpy(cached->bytes, text.bytes, text.length);
    memcpy(cached->ids, word->ids, word->count * sizeof *word->ids);
  }
  snug_emit(tokenizer, word->ids, word->count);
  return done;
}

void snug_word_add_unknown(SnugStage *stage, SnugString character) {
  const SnugTokenizer *tokenizer = stage->tokenizer;
  const SnugTables *tables = tokenizer->tables;
  SnugWord *word = &stage->tokenizer->word;
  const int32_t *byte_tokens = SNUG_ITEMS(int32_t, tables, tables->byte_tokens);
  bool has_bytes = tables->byte_tokens.count > 0;
  for (size_t i = 0; has_bytes && i < character.length; i++) {
    word->ids[word->count + i] = byte_tokens[(uint8_t)character.bytes[i]];
    has_bytes = snug_model_may_give(tokenizer, word->ids[word->count + i]);
  }
  if (has_bytes) {
    word->count += character.length;
  } else if (tables->unknown >= 0 && !(tables->fuses_unknown && stage->state)) {
    word->ids[word->count++] = tables->unknown;
  }
  stage->state = !has_bytes;
}

size_t snug_run_byte_values(SnugStage *stage, SnugWindow window) {
  for (size_t i = 0; i < window.text.length; i++) {
    snug_emit(stage->tokenizer, &(int32_t){(uint8_t)window.text.bytes[i]}, 1);
  }
  return window.text.length;
}
