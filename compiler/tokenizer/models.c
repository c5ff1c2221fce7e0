// Reads the model: its vocabulary, and the merges of BPE or the scores of Unigram.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "compiler/tokenizer/builder.h"

// A word of more characters than this might not fit a window.
enum { LONGEST_WORD = SNUG_WINDOW_BYTES / 4 - 1, UNKNOWN_PENALTY = 10 };

void tables_set_token(TableBuilder *builder, int32_t id, SnugString spelling, uint8_t flags) {
  while (builder->tokens.count <= id) {
    PUSH(builder->context, builder->tokens, (VocabularyEntry){0});
  }
  builder->tokens.items[id] = (VocabularyEntry){spelling, flags | SNUG_TOKEN_EXISTS};
}

static void add_token(TableBuilder *builder, TrieKeys *keys, SnugString spelling, int32_t id) {
  if (id < builder->tokens.count && builder->tokens.items[id].flags != 0) {
    tables_fail(builder, "two of the tokenizer's tokens have the id %d", id);
  }
  tables_set_token(builder, id, spelling, 0);
  PUSH(builder->context, *keys, (TrieKey){spelling, id});
}

// An item of a list is a token, or a token and its score.
static void read_vocabulary(TableBuilder *builder, json_t *vocabulary) {
  TrieKeys keys = {0};
  for (size_t id = 0; id < json_array_size(vocabulary); id++) {
    const json_t *item = json_array_get(vocabulary, id);
    SnugString spelling =
        tables_string(builder, json_is_array(item) ? json_array_get(item, 0) : item, "token");
    add_token(builder, &keys, spelling, tables_check_id(builder, (json_int_t)id));
  }
  for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at)) {
    SnugString spelling = {json_object_iter_key(at), strlen(json_object_iter_key(at))};
    add_token(builder, &keys, tables_check_string(builder, spelling, "token"),
              tables_id(builder, json_object_iter_value(at)));
  }
  if (keys.count == 0) {
    tables_fail(builder, "the tokenizer's model has no vocabulary");
  }
  builder->tables.vocabulary = tables_add_trie(builder, keys);
}

static void read_unknown(TableBuilder *builder, const json_t *model, const char *default_name) {
  SnugString name = tables_member(builder, model, "unk_token", default_name);
  builder->tables.unknown = name.length ? snug_walk_find(tables_vocabulary(builder), name) : -1;
}

static void read_byte_fallback(TableBuilder *builder, const json_t *model) {
  int32_t ids[256];
  for (int byte = 0; byte < COUNT_OF(ids); byte++) {
    const char *name = string_format(builder->context, "<0x%02X>", byte);
    ids[byte] = snug_walk_find(tables_vocabulary(builder), (SnugString){name, strlen(name)});
  }
  if (tables_flag(model, "byte_fallback", false)) {
    builder->tables.byte_tokens = tables_add(builder, ids, COUNT_OF(ids), sizeof *ids);
  }
}

static double score_of(const TableBuilder *builder, const json_t *model, int id) {
  const json_t *scores = json_object_get(model, "scores");
  const json_t *entry = json_array_get(json_object_get(model, "vocab"), (size_t)id);
  const json_t *score = scores ? json_array_get(scores, (size_t)id) : json_array_get(entry, 1);
  if (!json_is_number(score)) {
    tables_fail(builder, "the tokenizer's token %d has no score", id);
  }
  return json_number_value(score);
}

typedef struct Merge {
  int32_t left;
  int32_t right;
  int32_t merged;
  uint32_t rank;
} Merge;

typedef Vector(Merge) Merges;

// A merge is two strings, or one with a space between them.
static Merge read_merge(TableBuilder *builder, const json_t *merge, SnugString prefix) {
  SnugString left =
      tables_string(builder, json_is_array(merge) ? json_array_get(merge, 0) : merge, "merge");
  SnugString right = {"", 0};
  const char *space = memchr(left.bytes, ' ', left.length);
  if (json_is_array(merge)) {
    right = tables_string(builder, json_array_get(merge, 1), "merge");
  } else if (space != NULL) {
    right = snug_slice(left, (size_t)(space + 1 - left.bytes), left.length);
    left.length = (size_t)(space - left.bytes);
  }
  SnugWalk root = tables_vocabulary(builder);
  SnugWalk after_left = snug_walk_string(root, left);
  size_t skipped = snug_has_prefix(right, prefix) ? prefix.length : 0;
  Merge result = {snug_walk_value(after_left), snug_walk_find(root, right),
                  snug_walk_find(after_left, snug_slice(right, skipped, right.length)), 0};
  if (result.left < 0 || result.right < 0 || result.merged < 0 || !left.length || !right.length) {
    tables_fail(builder, "the tokenizer merges '%.*s' and '%.*s', but has no token for %s",
                (int)left.length, left.bytes, (int)right.length, right.bytes,
                result.left < 0 || result.right < 0 ? "one of them" : "the result");
  }
  return result;
}

static Merges listed_merges(TableBuilder *builder, const json_t *model, SnugString prefix) {
  const json_t *list = json_object_get(model, "merges");
  Merges merges = {0};
  for (size_t i = 0; i < json_array_size(list); i++) {
    PUSH(builder->context, merges, read_merge(builder, json_array_get(list, i), prefix));
    LAST(merges).rank = (uint32_t)i;
  }
  return merges;
}

typedef struct ScoredToken {
  double score;
  int32_t id;
} ScoredToken;

static int compare_scores(const void *first, const void *second) {
  const ScoredToken *a = first;
  const ScoredToken *b = second;
  return a->score > b->score ? -1 : a->score < b->score ? 1 : a->id - b->id;
}

// SentencePiece merges any two neighbours that spell a token, the one with the best score first.
static Merges scored_merges(TableBuilder *builder, const json_t *model) {
  Vector(ScoredToken) tokens = {0};
  for (int id = 0; id < builder->tokens.count; id++) {
    PUSH(builder->context, tokens, (ScoredToken){score_of(builder, model, id), id});
  }
  SORT(tokens, compare_scores);
  Merges merges = {0};
  SnugWalk root = tables_vocabulary(builder);
  for (int i = 0, rank = 0; i < tokens.count; i++) {
    rank += i > 0 && tokens.items[i].score != tokens.items[i - 1].score;
    SnugString text = builder->tokens.items[tokens.items[i].id].spelling;
    SnugWalk walk = root;
    for (size_t cut = 1; cut < text.length && snug_walk_byte(&walk, text.bytes[cut - 1]); cut++) {
      int32_t left = snug_walk_value(walk);
      int32_t right = left < 0 ? left : snug_walk_find(root, snug_slice(text, cut, text.length));
      if (right >= 0) {
        PUSH(builder->context, merges, (Merge){left, right, tokens.items[i].id, (uint32_t)rank});
      }
    }
  }
  return merges;
}

static void add_merges(TableBuilder *builder, Merges merges) {
  if (merges.count >= 1 << SNUG_RANK_BITS) {
    tables_fail(builder, "the tokenizer has over %d merges", (1 << SNUG_RANK_BITS) - 1);
  }
  uint32_t count = (uint32_t)(merges.count + merges.count / 2 + 1);
  uint64_t *slots = NEW_ARRAY(builder->context, uint64_t, count);
  int32_t *merged = NEW_ARRAY(builder->context, int32_t, count);
  uint8_t *mergeable = NEW_ARRAY(builder->context, uint8_t, 2 * count);
  FOR_EACH (merge, merges) {
    uint64_t key = snug_pair_key(merge.left, merge.right);
    uint32_t slot = snug_merge_slot(slots, count, key);
    slots[slot] = key << SNUG_RANK_BITS | merge.rank;
    merged[slot] = merge.merged;
    snug_filter_add(mergeable, 2 * count, key);
  }
  builder->tables.mergeable = tables_add(builder, mergeable, 2 * (size_t)count, 1);
  builder->tables.merges = tables_add(builder, slots, count, sizeof *slots);
  builder->tables.merged = tables_add(builder, merged, count, sizeof *merged);
}

// The table ends with the last character of the basic plane that is a token.
static void add_characters(TableBuilder *builder) {
  enum { PLANE = 0x10000 };
  int32_t *ids = NEW_ARRAY(builder->context, int32_t, PLANE);
  size_t count = 0;
  for (int32_t character = 0; character < PLANE; character++) {
    char bytes[4];
    size_t length = (size_t)utf8proc_encode_char(character, (utf8proc_uint8_t *)bytes);
    ids[character] = snug_walk_find(tables_vocabulary(builder), (SnugString){bytes, length});
    count = ids[character] >= 0 ? (size_t)character + 1 : count;
  }
  builder->tables.characters = tables_add(builder, ids, count, sizeof *ids);
}

static void add_split_unmerged(TableBuilder *builder, Merges merges) {
  uint32_t bytes = (uint32_t)merges.count / 2 + 4096;
  uint8_t *joined = NEW_ARRAY(builder->context, uint8_t, bytes);
  FOR_EACH (merge, merges) {
    SnugString left = builder->tokens.items[merge.left].spelling;
    SnugString right = builder->tokens.items[merge.right].spelling;
    int32_t last = snug_character(snug_character_start(left.bytes + left.length - 1));
    snug_filter_add(joined, bytes, snug_pair_key(last, snug_character(right.bytes)));
  }
  builder->tables.joined = tables_add(builder, joined, bytes, 1);
  tables_add_step(builder, (SnugStep){.kind = SNUG_STEP_SPLIT_UNMERGED});
}

// If so, a pattern has made short words already.
static bool spells_bytes(const TableBuilder *builder) {
  FOR_EACH (step, builder->steps) {
    if (step.kind == SNUG_STEP_SPELL_BYTES) {
      return true;
    }
  }
  return false;
}

static void read_bpe(TableBuilder *builder, const json_t *model) {
  SnugTables *tables = &builder->tables;
  if (json_number_value(json_object_get(model, "dropout")) > 0) {
    tables_fail(builder, "the tokenizer's 'dropout' is not supported");
  }
  SnugString prefix = tables_member(builder, model, "continuing_subword_prefix", "");
  SnugString suffix = tables_member(builder, model, "end_of_word_suffix", "");
  tables->prefix = tables_add_string(builder, prefix);
  tables->suffix = tables_add_string(builder, suffix);
  tables->fuses_unknown = tables_flag(model, "fuse_unk", false);
  tables->takes_whole_words = tables_flag(model, "ignore_merges", false);
  read_unknown(builder, model, "");
  read_byte_fallback(builder, model);
  Merges merges = json_object_get(model, "scores") ? scored_merges(builder, model)
                                                   : listed_merges(builder, model, prefix);
  add_merges(builder, merges);
  add_characters(builder);
  bool minds_words = prefix.length > 0 || suffix.length > 0 || tables->takes_whole_words;
  if (!minds_words && !spells_bytes(builder)) {
    add_split_unmerged(builder, merges);
  }
  tables_add_step(builder, (SnugStep){.kind = SNUG_STEP_BPE});
}

static void read_wordpiece(TableBuilder *builder, const json_t *model) {
  const json_t *limit = json_object_get(model, "max_input_chars_per_word");
  json_int_t longest = limit != NULL ? json_integer_value(limit) : 100;
  if (longest < 0 || longest > LONGEST_WORD) {
    tables_fail(builder, "the tokenizer's 'max_input_chars_per_word' may be at most %d",
                LONGEST_WORD);
  }
  builder->tables.longest_word = (uint32_t)longest;
  builder->tables.prefix =
      tables_add_string(builder, tables_member(builder, model, "continuing_subword_prefix", "##"));
  read_unknown(builder, model, "[UNK]");
  if (builder->tables.unknown < 0 && tables_member(builder, model, "unk_token", "[UNK]").length) {
    tables_fail(builder, "the tokenizer's vocabulary lacks its 'unk_token'");
  }
  tables_add_step(builder, (SnugStep){.kind = SNUG_STEP_WORDPIECE});
}

// Ways to spell a run such as "000000" tie but for rounding, so the scores' last bits choose among
// them. The JSON parser of `tokenizers` rounds twice: the digits, and their quotient by a power
// of 10.
static double as_tokenizers_reads(double score) {
  enum { FEWEST_DECIMALS = 14, MOST_DECIMALS = 16 };
  char text[32];
  int decimals = FEWEST_DECIMALS;
  for (;; decimals++) {
    snprintf(text, sizeof text, "%.*e", decimals, fabs(score));
    if (decimals == MOST_DECIMALS || strtod(text, NULL) == fabs(score)) {
      break;
    }
  }
  text[1] = text[0]; // In the place of the point.
  char *exponent = NULL;
  uint64_t digits = strtoull(text + 1, &exponent, 10);
  double divisor = pow(10, decimals - (double)strtol(exponent + 1, NULL, 10));
  return decimals == FEWEST_DECIMALS || !isnormal(divisor)
             ? score
             : copysign((double)digits / divisor, score);
}

static void read_unigram(TableBuilder *builder, const json_t *model) {
  SnugTables *tables = &builder->tables;
  int count = builder->tokens.count;
  double *scores = NEW_ARRAY(builder->context, double, count);
  double least = INFINITY;
  for (int id = 0; id < count; id++) {
    scores[id] = score_of(builder, model, id);
    scores[id] = json_object_get(model, "scores") ? scores[id] : as_tokenizers_reads(scores[id]);
    least = fmin(least, scores[id]);
  }
  tables->scores = tables_add(builder, scores, (size_t)count, sizeof *scores);
  tables->unknown_score = least - UNKNOWN_PENALTY;
  tables->fuses_unknown = true;
  const json_t *unknown = json_object_get(model, "unk_id");
  tables->unknown = json_is_integer(unknown) ? tables_id(builder, unknown) : SNUG_NO_TOKEN;
  if (tables->unknown >= count) {
    tables_fail(builder, "the tokenizer's vocabulary lacks its 'unk_id'");
  }
  read_byte_fallback(builder, model);
  tables_add_step(builder, (SnugStep){.kind = SNUG_STEP_UNIGRAM});
}

// Older files do not say.
static const char *usual_type(const json_t *model) {
  return json_object_get(model, "merges")                     ? "BPE"
         : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
         : json_is_array(json_object_get(model, "vocab"))     ? "Unigram"
                                                              : "WordLevel";
}

void tables_read_model(TableBuilder *builder, const json_t *model) {
  if (!json_is_object(model)) {
    tables_fail(builder, "it is no tokenizer: it has no \"model\"");
  }
  const char *type = tables_member(builder, model, "type", usual_type(model)).bytes;
  void (*read)(TableBuilder *, const json_t *) = strcmp(type, "BPE") == 0         ? read_bpe
                                                 : strcmp(type, "WordPiece") == 0 ? read_wordpiece
                                                 : strcmp(type, "Unigram") == 0   ? read_unigram
                                                                                  : NULL;
  if (read == NULL) {
    tables_fail(builder, "the tokenizer's model '%s' is not supported", type);
  }
  read_vocabulary(builder, json_object_get(model, "vocab"));
  read(builder, model);
}
