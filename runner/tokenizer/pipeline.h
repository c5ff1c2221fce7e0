// The inside of a tokenizer: a chain of stages, one for each step of the tables.
//
//     text -> added tokens -> normalisers -> added tokens -> pre-tokenizers -> model -> ids
//
// What flows is a series of pieces, which each stage treats apart from one another. A piece that
// arrives whole is handled where it lies. A longer one passes through the stage's window: whenever
// that is full, the stage handles the front of it, and keeps the rest for the next time. So memory
// is fixed, time is linear, and every decision sees at least SNUG_LOOKAHEAD_BYTES ahead.
#ifndef SNUG_RUNNER_TOKENIZER_PIPELINE_H
#define SNUG_RUNNER_TOKENIZER_PIPELINE_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "runner/tokenizer/tables.h"
#include "runner/tokenizer/text.h"

enum {
  SNUG_BEHIND_BYTES = 64, // Stay in front of a window, for patterns that look behind.
  SNUG_BATCH_IDS = 256,
  SNUG_CACHED_WORDS = 4096,
  SNUG_CACHED_BYTES = 62,
  SNUG_CACHED_IDS = 16,
};

// The part of a piece that a stage is to handle.
typedef struct SnugWindow {
  SnugString text;
  bool is_first;
  bool is_last; // If so, all of it must be handled.
  size_t limit; // What starts before this has enough text in sight.
} SnugWindow;

typedef struct SnugStage SnugStage;

// Passes its results to the next stage, and returns how many bytes it is done with, at least one.
typedef size_t SnugStageFunction(SnugStage *stage, SnugWindow window);

struct SnugStage {
  SnugTokenizer *tokenizer;
  const SnugStep *step;
  SnugStageFunction *run;
  SnugString pattern;
  SnugString text;
  pcre2_code *regex;
  bool is_regex_native;
  char *window;
  size_t held; // Bytes in the window.
  size_t done; // Bytes of this piece that came before them.
  int state;   // The step's own. It is zero when a piece starts.
};

// A token of the word that BPE is merging, at the index of its first initial symbol.
typedef struct SnugSymbol {
  int32_t id;
  uint32_t rank; // Of its merge with the next symbol, which gives `merged`.
  int32_t merged;
  int16_t previous;
  int16_t next;
  uint16_t start; // In the word's bytes.
} SnugSymbol;

// The best way for Unigram to reach a place in the word.
typedef struct SnugPath {
  double score;
  int32_t id;      // Of its last token,
  uint16_t length; // which has no bytes if there is no way yet.
  uint16_t next;   // On the best path, where the following token ends.
} SnugPath;

typedef struct SnugCachedWord {
  uint8_t length;
  uint8_t count;
  char bytes[SNUG_CACHED_BYTES];
  int32_t ids[SNUG_CACHED_IDS];
} SnugCachedWord;

// A model leaves a word's ids here.
typedef struct SnugWord {
  size_t count;
  int32_t ids[SNUG_WINDOW_BYTES];
} SnugWord;

// Where special tokens that are marked as normalised are sought; encode.c has the reason.
typedef enum SnugSearch { SNUG_SEARCH_NORMALIZED, SNUG_SEARCH_RAW, SNUG_SEARCH_BOTH } SnugSearch;

typedef struct SnugDecoder {
  SnugDecoding decoding;
  uint32_t seen[SNUG_MOST_STEPS]; // Each step's own count.
  size_t held_count;
  char held[SNUG_HELD_BYTES];
  char *pieces[2]; // A step reads one and writes the other.
} SnugDecoder;

struct SnugTokenizer {
  const SnugTables *tables;
  const uint8_t *flags;
  SnugWalk vocabulary;
  SnugStage stages[SNUG_MOST_STEPS];
  char *spare; // What is left of the workspace, up to `end`.
  char *end;
  pcre2_match_data *match;
  char error[160];
  bool starts_added_token[2][256]; // In raw and in normalised text.
  SnugDecoder decoder;

  // Of the text that is being encoded.
  SnugEncoding encoding;
  SnugSearch search;
  bool has_found_normalized_special;
  bool has_left_start;
  bool is_stopped;
  size_t room; // For more ids.
  SnugTokenSink *sink;
  void *sink_data;
  int32_t type;
  size_t batch_count;
  int32_t batch[SNUG_BATCH_IDS];

  uint8_t cache_tags[SNUG_CACHED_WORDS]; // Zero for a free entry.

  // Opening clears nothing from here on, so pages that are not needed are never touched.
  SnugWord word;
  SnugCachedWord cache[SNUG_CACHED_WORDS];
  union {
    struct {
      SnugSymbol symbols[SNUG_WINDOW_BYTES];
      uint64_t heap[2 * SNUG_WINDOW_BYTES];
    };
    SnugPath paths[SNUG_WINDOW_BYTES + 1];
  };
};

// Gives a stage more of its piece, or the rest of it. An empty piece is dropped.
void snug_stage_write(SnugStage *stage, SnugString text);
void snug_stage_end(SnugStage *stage, SnugString text);

// Gives the next stage the last of what was made from a window.
static inline void snug_stage_pass(SnugStage *stage, SnugWindow window, SnugString text) {
  (window.is_last ? snug_stage_end : snug_stage_write)(stage + 1, text);
}

// How many bytes of the piece can be read before the window's text.
size_t snug_stage_behind(const SnugStage *stage, SnugWindow window);

void snug_emit(SnugTokenizer *tokenizer, const int32_t *ids, size_t count);
void snug_flush(SnugTokenizer *tokenizer);

// Stops the encoding, and returns false.
bool snug_tokenizer_fail(SnugTokenizer *tokenizer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// The options with which a step's pattern is compiled.
#define SNUG_REGEX_OPTIONS (PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C)

// What the tables must ask for, if their compiled patterns have so many bytes.
size_t snug_tokenizer_needed_bytes(const SnugTables *tables, size_t regex_bytes);

SnugStageFunction snug_run_added_tokens;
SnugStageFunction snug_run_unicode_form, snug_run_character_map, snug_run_charsmap;
SnugStageFunction snug_run_strip, snug_run_prefix, snug_run_spell_bytes;
SnugStageFunction snug_run_replace, snug_run_split, snug_run_split_unmerged;
SnugStageFunction snug_run_model, snug_run_byte_values;

// The models. Each is a stage's function, but appends to the tokenizer's `word`.
SnugStageFunction snug_bpe, snug_wordpiece, snug_unigram;

// Appends the ids of a character that no token spells: its bytes', or else the unknown token.
// `stage->state` says whether that came last.
void snug_word_add_unknown(SnugStage *stage, SnugString character);

static inline bool snug_guards_special(const SnugTokenizer *tokenizer) {
  return tokenizer->encoding.is_plain || tokenizer->encoding.plain_range_count > 0;
}

// A vocabulary may list its special tokens too, and a model must not build them from plain text.
static inline bool snug_model_may_give(const SnugTokenizer *tokenizer, int32_t id) {
  return id >= 0 &&
         !(snug_guards_special(tokenizer) && tokenizer->flags[id] & SNUG_TOKEN_IS_SPECIAL);
}

#endif
