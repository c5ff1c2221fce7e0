// The layout of a tokenizer's tables, which compiler/tokenizer/ writes and this folder reads.
//
// The block starts with a SnugTables. All else is found by offsets from there, so it may lie at any
// address. Numbers are little-endian. The tables are trusted, as the code beside them is.
#ifndef SNUG_RUNNER_TOKENIZER_TABLES_H
#define SNUG_RUNNER_TOKENIZER_TABLES_H

#include <string.h>

#include "runner/tokenizer/tokenizer.h"

enum { SNUG_TABLES_MAGIC = 0x4b4f5453, SNUG_TABLES_VERSION = 1 };

enum {
  SNUG_ID_BITS = 21,
  SNUG_RANK_BITS = 64 - 2 * SNUG_ID_BITS,
  SNUG_MOST_STEPS = 48,
  SNUG_WINDOW_BYTES = 16384,   // The most text that a step sees at once.
  SNUG_LOOKAHEAD_BYTES = 4096, // What it can count on seeing ahead. No token is longer.
  SNUG_HELD_BYTES = 1024,      // The most that the decoder holds back.
};

typedef struct SnugArray {
  uint32_t offset;
  uint32_t count; // Of items.
} SnugArray;

// The nodes are in breadth-first order, with the root at 0 and a spare one at the end. So the
// children of a node reach up to the first child of the next.
typedef struct SnugTrieNode {
  uint32_t first_child;
  int32_t value; // Of the key that ends here, or -1.
} SnugTrieNode;

typedef struct SnugTrie {
  SnugArray nodes;
  SnugArray labels; // For each node, the byte that leads to it.
} SnugTrie;

typedef enum SnugStepKind {
  // These take added tokens out of the text.
  SNUG_STEP_RAW_TOKENS,
  SNUG_STEP_NORMALIZED_TOKENS,
  // These rewrite it.
  SNUG_STEP_UNICODE_FORM,     // `option` has the flags of utf8proc.
  SNUG_STEP_CLEAN_BERT,       // Drops control characters, and makes all white space a space.
  SNUG_STEP_CLEAN_NMT,        // The same, by SentencePiece's lists.
  SNUG_STEP_SPACE_IDEOGRAPHS, // Puts a space on each side.
  SNUG_STEP_DROP_NONSPACING_MARKS,
  SNUG_STEP_DROP_MARKS,
  SNUG_STEP_LOWERCASE,
  SNUG_STEP_CHARSMAP, // SentencePiece's rules: a double array in `pattern`, and strings in `text`.
  SNUG_STEP_STRIP,    // `option` has SNUG_STRIPS_LEFT and SNUG_STRIPS_RIGHT.
  SNUG_STEP_PREFIX,   // Puts `text` in front; `option` is a SnugPrefixRule.
  SNUG_STEP_REPLACE,  // Puts `text` in place of `pattern`.
  SNUG_STEP_SPELL_BYTES,
  // These split it into words.
  SNUG_STEP_SPLIT, // At `pattern`; `option` is a SnugSplitRule.
  SNUG_STEP_SPLIT_UNMERGED,
  // One of these comes last, and gives ids.
  SNUG_STEP_BPE,
  SNUG_STEP_WORDPIECE,
  SNUG_STEP_UNIGRAM,
  SNUG_STEP_BYTE_VALUES, // Each byte is its own id, which shows what the steps before made.
} SnugStepKind;

typedef enum SnugPrefixRule {
  SNUG_PREFIX_ALWAYS,
  SNUG_PREFIX_IF_MISSING,
  SNUG_PREFIX_IF_MISSING_AT_START, // Only where the whole text starts.
} SnugPrefixRule;

// What becomes of a delimiter.
typedef enum SnugSplitRule {
  SNUG_SPLIT_REMOVED,
  SNUG_SPLIT_ISOLATED,
  SNUG_SPLIT_MERGED_WITH_PREVIOUS,
  SNUG_SPLIT_MERGED_WITH_NEXT,
  SNUG_SPLIT_CONTIGUOUS,
} SnugSplitRule;

// What the decoder does to each token.
typedef enum SnugDecoderKind {
  SNUG_DECODER_REPLACE,       // Puts `text` in place of `pattern`; `option` is for the first only.
  SNUG_DECODER_JOIN,          // Takes the prefix `pattern` off, or else puts a space in front.
  SNUG_DECODER_END_WORD,      // The suffix `pattern` becomes a space before the next token.
  SNUG_DECODER_STRIP,         // Takes `pattern` off the start of the text, up to `option` times.
  SNUG_DECODER_SPELLED_BYTES, // Undoes SNUG_STEP_SPELL_BYTES.
  SNUG_DECODER_BYTE_TOKENS,   // Makes text of a run of tokens such as <0x0A>.
} SnugDecoderKind;

typedef struct SnugStep {
  uint32_t kind;
  uint32_t option;
  SnugArray pattern;
  SnugArray text;
  bool is_regex;    // Or else the pattern stands for itself.
  bool is_inverted; // The delimiters are what does not match.
} SnugStep;

enum {
  SNUG_STRIPS_LEFT = 1,
  SNUG_STRIPS_RIGHT = 2,
  SNUG_TOKEN_EXISTS = 4,
  SNUG_TOKEN_IS_SPECIAL = 8,
  SNUG_TOKEN_IS_WHOLE_WORD = 16,
  SNUG_TOKEN_IS_NORMALIZED = 32,
};

enum { SNUG_PART_TEXT = -1, SNUG_PART_PAIR = -2 };

typedef struct SnugTemplatePart {
  int32_t id; // Or one of the two above.
  int32_t type;
} SnugTemplatePart;

typedef struct SnugTables {
  uint32_t magic;
  uint32_t version;
  uint32_t workspace_bytes;
  uint32_t piece_bytes; // The most that one id can decode to.

  SnugArray steps;        // SnugStep.
  SnugArray decoder;      // SnugStep.
  SnugArray templates[2]; // SnugTemplatePart, for one text and for a pair.

  SnugArray flags;           // A byte for each id.
  SnugArray spelling_starts; // A uint32_t for each id, and one more.
  SnugArray spellings;
  SnugTrie vocabulary; // The model's tokens.
  SnugTrie added;      // All added tokens, as they are written.
  SnugTrie normalized; // Those that are sought in normalised text, normalised.
  bool has_normalized_special;

  bool fuses_unknown;
  bool takes_whole_words; // BPE does not merge a word that is a token.
  int32_t unknown;
  uint32_t longest_word; // WordPiece's limit, in characters.
  SnugArray prefix;      // Of a token that continues a word.
  SnugArray suffix;      // Of one that ends it.
  SnugArray byte_tokens; // 256 ids, or none without byte fallback.

  // An open-addressed table of uint64_t: a merge's key, and below it the rank. Zero is free.
  SnugArray merges;
  SnugArray merged; // For each slot, the id that results.
  // Bloom filters: of the merges' keys, since most pairs have none, and of the pairs of characters
  // that some merge joins.
  SnugArray mergeable;
  SnugArray joined;
  SnugArray characters; // The id of each of the first code points, as a shortcut.

  SnugArray scores; // A double for each id.
  double unknown_score;
} SnugTables;

#define SNUG_ITEMS(T, tables, array) ((const T *)((const char *)(tables) + (array).offset))

static inline SnugString snug_tables_string(const SnugTables *tables, SnugArray array) {
  return (SnugString){SNUG_ITEMS(char, tables, array), array.count};
}

// Never zero.
static inline uint64_t snug_pair_key(int32_t left, int32_t right) {
  return ((uint64_t)left << SNUG_ID_BITS | (uint64_t)right) + 1;
}

static inline uint32_t snug_pair_slot(uint64_t key, uint32_t slot_count) {
  return (uint32_t)((key * 0x9e3779b97f4a7c15 >> 32) * slot_count >> 32);
}

static inline void snug_filter_add(uint8_t *filter, uint32_t bytes, uint64_t key) {
  uint32_t bit = snug_pair_slot(key, 8 * bytes);
  filter[bit / 8] |= (uint8_t)(1 << bit % 8);
}

static inline bool snug_filter_may_have(const SnugTables *tables, SnugArray filter, uint64_t key) {
  uint32_t bit = snug_pair_slot(key, 8 * filter.count);
  return SNUG_ITEMS(uint8_t, tables, filter)[bit / 8] >> bit % 8 & 1;
}

// The slot that has the key, or else the free one where it belongs.
static inline uint32_t snug_merge_slot(const uint64_t *slots, uint32_t count, uint64_t key) {
  uint32_t slot = snug_pair_slot(key, count);
  while (slots[slot] != 0 && slots[slot] >> SNUG_RANK_BITS != key) {
    slot = slot + 1 < count ? slot + 1 : 0;
  }
  return slot;
}

// A walk down a trie. Once it has left the trie, it stays outside.
typedef struct SnugWalk {
  const SnugTrieNode *nodes;
  const uint8_t *labels;
  int64_t node; // Negative outside.
} SnugWalk;

static inline SnugWalk snug_walk(const SnugTables *tables, SnugTrie trie) {
  return (SnugWalk){SNUG_ITEMS(SnugTrieNode, tables, trie.nodes),
                    SNUG_ITEMS(uint8_t, tables, trie.labels), 0};
}

static inline bool snug_walk_byte(SnugWalk *walk, char byte) {
  if (walk->node >= 0) {
    uint32_t first = walk->nodes[walk->node].first_child;
    uint32_t count = walk->nodes[walk->node + 1].first_child - first;
    const uint8_t *label = memchr(walk->labels + first, byte, count);
    walk->node = label != NULL ? label - walk->labels : -1;
  }
  return walk->node >= 0;
}

static inline SnugWalk snug_walk_string(SnugWalk walk, SnugString string) {
  for (size_t i = 0; i < string.length && snug_walk_byte(&walk, string.bytes[i]); i++) {
  }
  return walk;
}

static inline int32_t snug_walk_value(SnugWalk walk) {
  return walk.node >= 0 ? walk.nodes[walk.node].value : SNUG_NO_TOKEN;
}

static inline int32_t snug_walk_find(SnugWalk walk, SnugString key) {
  return snug_walk_value(snug_walk_string(walk, key));
}

#endif
