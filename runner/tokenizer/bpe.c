// Byte-pair encoding. A word starts as a list of symbols, one for each character. A heap gives the
// neighbours whose merge has the lowest rank, the leftmost first, until no merge applies.
#include "runner/tokenizer/pipeline.h"

#define NO_RANK UINT32_MAX

enum { NO_SYMBOL = -1, INDEX_BITS = 16 };

typedef struct Merger {
  const SnugTokenizer *tokenizer;
  SnugSymbol *symbols;
  uint64_t *heap; // Of ranks, each with the index of its left symbol below it.
  size_t heap_count;
} Merger;

static void heap_push(Merger *merger, uint64_t entry) {
  size_t place = merger->heap_count++;
  for (; place > 0 && merger->heap[(place - 1) / 2] > entry; place = (place - 1) / 2) {
    merger->heap[place] = merger->heap[(place - 1) / 2];
  }
  merger->heap[place] = entry;
}

static uint64_t heap_pop(Merger *merger) {
  uint64_t *heap = merger->heap;
  uint64_t least = heap[0];
  size_t count = --merger->heap_count;
  size_t place = 0;
  for (size_t child = 1; child < count; child = 2 * place + 1) {
    child += heap[child + 1] < heap[child];
    if (heap[child] >= heap[count]) {
      break;
    }
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = heap[count];
  return least;
}

// Finds the merge of a symbol with its successor. Older entries of the heap are thereby stale.
static void offer_merge(Merger *merger, int index) {
  const SnugTables *tables = merger->tokenizer->tables;
  SnugSymbol *symbol = &merger->symbols[index];
  symbol->rank = NO_RANK;
  if (symbol->next == NO_SYMBOL) {
    return;
  }
  const uint64_t *slots = SNUG_ITEMS(uint64_t, tables, tables->merges);
  uint64_t key = snug_pair_key(symbol->id, merger->symbols[symbol->next].id);
  if (!snug_filter_may_have(tables, tables->mergeable, key)) {
    return;
  }
  uint32_t slot = snug_merge_slot(slots, tables->merges.count, key);
  if (slots[slot] == 0) {
    return;
  }
  symbol->merged = SNUG_ITEMS(int32_t, tables, tables->merged)[slot];
  if (snug_model_may_give(merger->tokenizer, symbol->merged)) {
    symbol->rank = slots[slot] & ((1U << SNUG_RANK_BITS) - 1);
    heap_push(merger, (uint64_t)symbol->rank << INDEX_BITS | (uint64_t)index);
  }
}

static void merge_all(SnugTokenizer *tokenizer, int count) {
  SnugSymbol *symbols = tokenizer->symbols;
  Merger merger = {tokenizer, symbols, tokenizer->heap, 0};
  symbols[count - 1].next = NO_SYMBOL;
  for (int i = 0; i < count; i++) {
    offer_merge(&merger, i);
  }
  while (merger.heap_count > 0) {
    uint64_t entry = heap_pop(&merger);
    int16_t index = (int16_t)(entry & ((1U << INDEX_BITS) - 1));
    SnugSymbol *left = &symbols[index];
    if (left->rank != entry >> INDEX_BITS) {
      continue;
    }
    symbols[left->next].rank = NO_RANK;
    left->id = left->merged;
    left->next = symbols[left->next].next;
    if (left->next != NO_SYMBOL) {
      symbols[left->next].previous = index;
    }
    offer_merge(&merger, index);
    if (left->previous != NO_SYMBOL) {
      offer_merge(&merger, left->previous);
    }
  }
}

static inline int32_t token_of_character(const SnugTokenizer *tokenizer, const char *bytes) {
  const SnugTables *tables = tokenizer->tables;
  uint32_t character = (uint32_t)snug_character(bytes);
  return character < tables->characters.count
             ? SNUG_ITEMS(int32_t, tables, tables->characters)[character]
             : snug_walk_find(tokenizer->vocabulary,
                              (SnugString){bytes, snug_character_bytes(*bytes)});
}

// Some vocabularies mark the tokens that continue a word, or those that end it.
static int32_t marked_token(const SnugTokenizer *tokenizer, SnugWindow window, size_t at,
                            size_t end) {
  const SnugTables *tables = tokenizer->tables;
  SnugWalk walk = tokenizer->vocabulary;
  if (at > 0 || !window.is_first) {
    walk = snug_walk_string(walk, snug_tables_string(tables, tables->prefix));
  }
  walk = snug_walk_string(walk, snug_slice(window.text, at, end));
  if (end == window.text.length && window.is_last) {
    walk = snug_walk_string(walk, snug_tables_string(tables, tables->suffix));
  }
  return snug_walk_value(walk);
}

// Returns how many symbols there are.
static int make_symbols(SnugStage *stage, SnugWindow window) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  const SnugTables *tables = tokenizer->tables;
  SnugWord *word = &tokenizer->word;
  bool has_marks = tables->prefix.count > 0 || tables->suffix.count > 0;
  int count = 0;
  for (size_t at = 0, end = 0; at < window.text.length; at = end) {
    end = at + snug_character_bytes(window.text.bytes[at]);
    int32_t id = has_marks ? marked_token(tokenizer, window, at, end)
                           : token_of_character(tokenizer, window.text.bytes + at);
    if (snug_model_may_give(tokenizer, id)) {
      word->ids[word->count++] = id;
      stage->state = false;
    } else {
      snug_word_add_unknown(stage, snug_slice(window.text, at, end));
    }
    for (; count < (int)word->count; count++) {
      tokenizer->symbols[count] = (SnugSymbol){word->ids[count], .previous = (int16_t)(count - 1),
                                               .next = (int16_t)(count + 1), .start = (uint16_t)at};
    }
  }
  word->count = 0;
  return count;
}

size_t snug_bpe(SnugStage *stage, SnugWindow window) {
  SnugTokenizer *tokenizer = stage->tokenizer;
  SnugWord *word = &tokenizer->word;
  if (tokenizer->tables->takes_whole_words && window.is_first) {
    word->ids[0] = snug_walk_find(tokenizer->vocabulary, window.text);
    if (snug_model_may_give(tokenizer, word->ids[0])) {
      word->count = 1;
      return window.text.length;
    }
  }
  int count = make_symbols(stage, window);
  if (count == 0) {
    return window.text.length;
  }
  merge_all(tokenizer, count);
  for (int i = 0; i != NO_SYMBOL; i = tokenizer->symbols[i].next) {
    if (tokenizer->symbols[i].start >= window.limit) {
      stage->state = false;
      return tokenizer->symbols[i].start;
    }
    word->ids[word->count++] = tokenizer->symbols[i].id;
  }
  return window.text.length;
}

static bool is_token(const SnugTokenizer *tokenizer, const char *character) {
  return snug_model_may_give(tokenizer, token_of_character(tokenizer, character));
}

// Many tokenizers give BPE a whole text as one word. No token spans two characters that no merge
// joins, so the text can be split there without changing its ids, into words that the cache knows.
size_t snug_run_split_unmerged(SnugStage *stage, SnugWindow window) {
  const SnugTokenizer *tokenizer = stage->tokenizer;
  const SnugTables *tables = tokenizer->tables;
  const char *bytes = window.text.bytes;
  size_t from = 0;
  for (size_t left = 0, right = 0; left < window.limit; left = right) {
    right = left + snug_character_bytes(bytes[left]);
    if (right == window.text.length) {
      break;
    }
    uint64_t key = snug_pair_key(snug_character(bytes + left), snug_character(bytes + right));
    if (!snug_filter_may_have(tables, tables->joined, key) && is_token(tokenizer, bytes + left) &&
        is_token(tokenizer, bytes + right)) {
      snug_stage_end(stage + 1, snug_slice(window.text, from, right));
      from = right;
    }
  }
  snug_stage_pass(stage, window, snug_slice(window.text, from, window.limit));
  return window.limit;
}
