// Takes added tokens out of the text: the leftmost first, and of those the longest. The stage runs
// before the normalisers for the tokens that are sought as written, and after them for the others.
#include <utf8proc.h>

#include "runner/tokenizer/pipeline.h"

static bool is_raw(const SnugStage *stage) {
  return stage->step->kind == SNUG_STEP_RAW_TOKENS;
}

static bool is_sought(const SnugStage *stage, int32_t id) {
  uint8_t flags = stage->tokenizer->flags[id];
  SnugSearch search = stage->tokenizer->search;
  if (!(flags & SNUG_TOKEN_IS_NORMALIZED)) {
    return true;
  }
  if (!(flags & SNUG_TOKEN_IS_SPECIAL)) {
    return !is_raw(stage);
  }
  return search != (is_raw(stage) ? SNUG_SEARCH_NORMALIZED : SNUG_SEARCH_RAW);
}

static bool touches_plain_range(const SnugEncoding *encoding, size_t start, size_t end) {
  const SnugByteRange *ranges = encoding->plain_ranges;
  size_t low = 0;
  for (size_t high = encoding->plain_range_count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (ranges[middle].end <= start) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < encoding->plain_range_count && ranges[low].start < end;
}

// The longest token that starts at `at`, and where it ends.
static int32_t longest_token(const SnugStage *stage, SnugString text, size_t at, size_t *end) {
  const SnugTokenizer *tokenizer = stage->tokenizer;
  const SnugTables *tables = tokenizer->tables;
  SnugWalk walk = snug_walk(tables, is_raw(stage) ? tables->added : tables->normalized);
  int32_t longest = SNUG_NO_TOKEN;
  for (size_t i = at; i < text.length && snug_walk_byte(&walk, text.bytes[i]); i++) {
    int32_t id = snug_walk_value(walk);
    if (id < 0 || !is_sought(stage, id)) {
      continue;
    }
    if (!is_raw(stage) || !(tokenizer->flags[id] & SNUG_TOKEN_IS_SPECIAL) ||
        !touches_plain_range(&tokenizer->encoding, stage->done + at, stage->done + i + 1)) {
      longest = id;
      *end = i + 1;
    }
  }
  return longest;
}

static bool is_word_character(const char *bytes) {
  int32_t character = snug_character(bytes);
  utf8proc_category_t category = utf8proc_category(character);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || character == 0x200C || character == 0x200D;
}

static bool is_within_word(SnugWindow window, size_t start, size_t end) {
  const char *bytes = window.text.bytes;
  bool has_previous = start > 0 || !window.is_first;
  return (has_previous && is_word_character(snug_character_start(bytes + start - 1))) ||
         (end < window.text.length && is_word_character(bytes + end));
}

// Passes on the text from `from` up to the token, gives its id, and returns where text resumes.
static size_t take_token(SnugStage *stage, SnugString text, size_t from, SnugByteRange place,
                         int32_t id) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  uint8_t flags = tokenizer->flags[id];
  if (flags & SNUG_STRIPS_LEFT) {
    place.start = snug_skip_white_space_backward(text, place.start, from);
  }
  snug_stage_end(stage + 1, snug_slice(text, from, place.start > from ? place.start : from));
  snug_emit(tokenizer, &id, 1);
  tokenizer->has_left_start = true;
  if (!is_raw(stage) && flags & SNUG_TOKEN_IS_SPECIAL) {
    tokenizer->has_found_normalized_special = true;
  }
  return flags & SNUG_STRIPS_RIGHT ? snug_skip_white_space(text, place.end) : place.end;
}

size_t snug_run_added_tokens(SnugStage *stage, SnugWindow window) {
  const SnugTokenizer *tokenizer = stage->tokenizer;
  const bool *starts_token = tokenizer->starts_added_token[!is_raw(stage)];
  SnugString text = window.text;
  size_t limit = window.limit;
  if (!window.is_last) { // A token in the next window may want to strip this white space.
    limit = snug_skip_white_space_backward(text, limit, limit - SNUG_LOOKAHEAD_BYTES);
  }
  size_t from = 0;
  size_t at = 0;
  while (at < limit) {
    size_t end = at + 1;
    int32_t id = starts_token[(uint8_t)text.bytes[at]] ? longest_token(stage, text, at, &end)
                                                       : SNUG_NO_TOKEN;
    if (id >= 0) {
      uint8_t flags = tokenizer->flags[id];
      if (!(flags & SNUG_TOKEN_IS_SPECIAL && tokenizer->encoding.is_plain) &&
          !(flags & SNUG_TOKEN_IS_WHOLE_WORD && is_within_word(window, at, end))) {
        from = take_token(stage, text, from, (SnugByteRange){at, end}, id);
      }
    }
    at = end;
  }
  size_t done = at > from ? at : from;
  snug_stage_pass(stage, window, snug_slice(text, from, done));
  return done;
}
