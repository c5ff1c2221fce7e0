// Tables in the making, and what the parts of the builder share.
//
// Every kind of file is first described as a tokenizer.json would have it, and only that is read.
// Two liberties save copying: a vocabulary may be a list in the order of its ids, and BPE may have
// "scores" in the place of "merges", as SentencePiece does.
#ifndef COMPILER_TOKENIZER_BUILDER_H
#define COMPILER_TOKENIZER_BUILDER_H

#include "compiler/pretrained/pretrained.h"
#include "runner/tokenizer/tables.h"
#include "runner/tokenizer/text.h"
#include "support/text.h"

#define SPACE_MARK "\xE2\x96\x81" // U+2581, which SentencePiece writes for a space.

// The words of GPT-2, which are those of every byte-level tokenizer that names no pattern.
#define BYTE_LEVEL_WORDS                                                                           \
  "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef struct VocabularyEntry {
  SnugString spelling;
  uint8_t flags;
} VocabularyEntry;

typedef struct TrieKey {
  SnugString bytes;
  int32_t value;
} TrieKey;

typedef Vector(TrieKey) TrieKeys;
typedef Vector(SnugStep) TokenizerSteps;

typedef struct TableBuilder {
  Context *context;
  const char *path; // For messages.
  Text block;       // It starts with room for `tables`.
  SnugTables tables;
  TokenizerSteps steps;
  Vector(VocabularyEntry) tokens; // By id.
  size_t regex_bytes;
  bool joins_tokens; // The decoder does, by the step that was read last.
} TableBuilder;

// block.c
TableBuilder tables_new(Context *context, const char *path);
_Noreturn void tables_fail(const TableBuilder *builder, const char *format, ...) PRINTF_LIKE(2);
SnugArray tables_add(TableBuilder *builder, const void *items, size_t count, size_t size);
SnugArray tables_add_string(TableBuilder *builder, SnugString string);
SnugTrie tables_add_trie(TableBuilder *builder,
                         TrieKeys keys);                 // Of equal keys, the greatest value.
SnugWalk tables_vocabulary(const TableBuilder *builder); // Until something is added.
const SnugTables *tables_finish(TableBuilder *builder);  // Likewise.

// These return what they are given, if it is within the limits. A zero byte follows a string.
SnugString tables_check_string(const TableBuilder *builder, SnugString string, const char *name);
int32_t tables_check_id(const TableBuilder *builder, json_int_t id);

// The members of an object. Those without a default must be there.
SnugString tables_string(const TableBuilder *builder, const json_t *value, const char *name);
SnugString tables_member(const TableBuilder *builder, const json_t *object, const char *key,
                         const char *default_text);
bool tables_flag(const json_t *object, const char *key, bool default_value);
int32_t tables_id(const TableBuilder *builder, const json_t *value);

// Calls `read` for a component such as a normaliser, or for each part of a "Sequence" of them,
// which are listed under `parts`. It returns false for a type that it does not know.
typedef bool ComponentReader(TableBuilder *builder, const json_t *component, const char *type);
void tables_read(TableBuilder *builder, const json_t *component, const char *role,
                 const char *parts, ComponentReader *read);

// regex.c: a pattern for Oniguruma, which `tokenizers` uses, as one for PCRE2.
SnugArray tables_add_regex(TableBuilder *builder, SnugString pattern);

// steps.c, decoders.c and templates.c. The component may be null. The decoder is read first.
void tables_add_step(TableBuilder *builder, SnugStep step);
void tables_read_normalizer(TableBuilder *builder, const json_t *normalizer);
void tables_read_pre_tokenizer(TableBuilder *builder, const json_t *pre_tokenizer);
void tables_read_decoder(TableBuilder *builder, const json_t *decoder);
void tables_read_post_processor(TableBuilder *builder, const json_t *post_processor);
SnugPrefixRule tables_metaspace_rule(const TableBuilder *builder, const json_t *metaspace,
                                     bool *has_prefix);

// models.c
void tables_set_token(TableBuilder *builder, int32_t id, SnugString spelling, uint8_t flags);
void tables_read_model(TableBuilder *builder, const json_t *model);

// gguf.c and folder.c give the description of another kind of file, or null if there is none.
json_t *describe_gguf_tokenizer(TableBuilder *builder, Pretrained *model);
json_t *describe_older_tokenizer(TableBuilder *builder, Pretrained *model);

// describe.c has their common parts. The patterns end with a null; none stands for GPT-2's words.
json_t *describe_new(Pretrained *model);
void describe_bert_parts(json_t *description, bool lowercases, json_t *strips_accents);
void describe_byte_level_parts(json_t *description, const char *const *patterns, bool adds_space);
void describe_encoder_template(json_t *description, bool is_bert, json_t *first, json_t *last);

#endif
