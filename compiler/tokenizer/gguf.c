// Describes the tokenizer of a GGUF file. Its metadata have the vocabulary, and for all the rest
// only names: that of a kind, and for byte-level BPE that of a way to split words.
#include <string.h>

#include "compiler/tokenizer/builder.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_UNKNOWN = 2, TYPE_CONTROL = 3, TYPE_USER_DEFINED = 4 };

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define CAPITAL "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define SMALL "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define WORDS(digits)                                                                              \
  CONTRACTION "|" LEAD "\\p{L}+|\\p{N}" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" SPACES
#define CASED_WORDS(ending, digits)                                                                \
  LEAD CAPITAL "*" SMALL "+" ending "|" LEAD CAPITAL "+" SMALL "*" ending "|\\p{N}" digits         \
               "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES

typedef struct Splitting {
  const char *names; // Each between spaces.
  const char *patterns[5];
  bool takes_whole_words; // These also begin a text with a token, unless the file says otherwise.
  bool composes;
} Splitting;

static const Splitting splittings[] = {
    {" gpt-2 phi-2 roberta-bpe jina-v2-code jina-v2-de jina-v2-es ", .patterns = {NULL}},
    {" mpt olmo ", {NULL}, .composes = true},
    {" smollm starcoder refact codeshell command-r ", .patterns = {"\\p{N}", BYTE_LEVEL_WORDS}},
    {" llama-bpe llama3 llama-v3 ", {WORDS("{1,3}")}, .takes_whole_words = true},
    {" dbrx smaug-bpe ", .patterns = {WORDS("{1,3}")}},
    {" qwen2 deepseek-r1-qwen ", {WORDS("")}, .composes = true},
    {" stablelm2 ", .patterns = {WORDS("")}},
    {" gpt-4o llama4 ", .patterns = {CASED_WORDS(CONTRACTION "?", "{1,3}")}},
    {" tekken ", {CASED_WORDS("", "")}, .takes_whole_words = true},
    {" default ", .patterns = {"[\\p{P}$+<=>^~|]+", BYTE_LEVEL_WORDS, "\\p{N}+", "[0-9]{3}"}},
};

typedef struct Gguf {
  TableBuilder *builder;
  json_t *metadata;
  json_t *tokens;
  json_t *description;
} Gguf;

static json_t *get(const Gguf *gguf, const char *key) {
  return json_object_get(gguf->metadata, key);
}

static json_t *get_either(const Gguf *gguf, const char *key, const char *other) {
  return get(gguf, key) ? get(gguf, key) : get(gguf, other);
}

static void set(const Gguf *gguf, const char *key, json_t *value) {
  json_object_set_new(gguf->description, key, value);
}

static json_int_t type_of(const Gguf *gguf, size_t id) {
  return json_integer_value(json_array_get(get(gguf, KEY("token_type")), id));
}

static json_t *unknown_id(const Gguf *gguf) {
  for (size_t id = 0; !get(gguf, KEY("unknown_token_id")) && id < json_array_size(gguf->tokens);
       id++) {
    if (type_of(gguf, id) == TYPE_UNKNOWN) {
      json_object_set_new(gguf->metadata, KEY("unknown_token_id"), json_integer((json_int_t)id));
    }
  }
  return get(gguf, KEY("unknown_token_id"));
}

static json_t *unknown_token(const Gguf *gguf) {
  json_t *id = unknown_id(gguf);
  return id ? json_array_get(gguf->tokens, (size_t)tables_id(gguf->builder, id)) : NULL;
}

static void describe_added_tokens(const Gguf *gguf) {
  for (size_t id = 0; id < json_array_size(gguf->tokens); id++) {
    json_int_t type = type_of(gguf, id);
    if (type == TYPE_UNKNOWN || type == TYPE_CONTROL || type == TYPE_USER_DEFINED) {
      json_array_append_new(json_object_get(gguf->description, "added_tokens"),
                            json_pack("{s:I, s:O, s:b, s:b}", "id", (json_int_t)id, "content",
                                      json_array_get(gguf->tokens, id), "special",
                                      type != TYPE_USER_DEFINED, "normalized", false));
    }
  }
}

// A list of the token's id, or an empty one if it is not to be added.
static json_t *ids_to_add(const Gguf *gguf, const char *flag, bool by_default, const char *key) {
  return json_pack("[O*]", tables_flag(gguf->metadata, flag, by_default) ? get(gguf, key) : NULL);
}

static json_t *template_for(const char *text, int type) {
  return json_pack("[{s:{s:s, s:i}}, {s:{s:s, s:i}}, {s:{s:s, s:i}}]", "SpecialToken", "id",
                   "first", "type_id", type, "Sequence", "id", text, "type_id", type,
                   "SpecialToken", "id", "last", "type_id", type);
}

// A model with a separator is an encoder of RoBERTa's kind.
static void describe_template(const Gguf *gguf, bool adds_first, bool adds_last) {
  json_t *first = ids_to_add(gguf, KEY("add_bos_token"), adds_first, KEY("bos_token_id"));
  json_t *last = ids_to_add(gguf, KEY("add_eos_token"), adds_last, KEY("eos_token_id"));
  json_t *pair = template_for("A", 0);
  json_t *second = template_for("B", 1);
  json_array_extend(pair, second);
  json_decref(second);
  set(gguf, "post_processor",
      json_pack("{s:s, s:o, s:o, s:{s:{s:o}, s:{s:o}}}", "type", "TemplateProcessing", "single",
                template_for("A", 0), "pair", pair, "special_tokens", "first", "ids", first, "last",
                "ids", last));
  if (get(gguf, KEY("seperator_token_id")) && json_array_size(first) && json_array_size(last)) {
    describe_encoder_template(gguf->description, false, json_array_get(first, 0),
                              json_array_get(last, 0));
  }
}

static void describe_byte_level(const Gguf *gguf) {
  const char *name = tables_member(gguf->builder, gguf->metadata, KEY("pre"), "gpt-2").bytes;
  const char *word = string_format(gguf->builder->context, " %s ", name);
  const Splitting *splitting = splittings;
  while (!strstr(splitting->names, word)) {
    if (++splitting == splittings + COUNT_OF(splittings)) {
      tables_fail(gguf->builder,
                  "the pre-tokenizer '%s' is not supported; give the model's tokenizer.json with "
                  "--tokenizer",
                  name);
    }
  }
  describe_byte_level_parts(gguf->description, splitting->patterns,
                            tables_flag(gguf->metadata, KEY("add_space_prefix"), false));
  set(gguf, "normalizer", splitting->composes ? json_pack("{s:s}", "type", "NFC") : json_null());
  set(gguf, "model",
      json_pack("{s:s, s:O, s:O?, s:b}", "type", "BPE", "vocab", gguf->tokens, "merges",
                get(gguf, KEY("merges")), "ignore_merges", splitting->takes_whole_words));
  describe_template(gguf, splitting->takes_whole_words, false);
}

static json_t *replacement(const char *kind, const char *pattern, const char *content) {
  return json_pack("{s:s, s:{s:s}, s:s}", "type", "Replace", "pattern", kind, pattern, "content",
                   content);
}

static void describe_sentencepiece_bpe(const Gguf *gguf) {
  bool adds_space = tables_flag(gguf->metadata, KEY("add_space_prefix"), true);
  set(gguf, "normalizer",
      json_pack("{s:s, s:[{s:s, s:s}, o]}", "type", "Sequence", "normalizers", "type", "Prepend",
                "prepend", adds_space ? SPACE_MARK : "", replacement("String", " ", SPACE_MARK)));
  set(gguf, "decoder",
      json_pack("{s:s, s:[o, {s:s}, {s:s}, {s:s, s:s, s:i}]}", "type", "Sequence", "decoders",
                replacement("String", SPACE_MARK, " "), "type", "ByteFallback", "type", "Fuse",
                "type", "Strip", "content", " ", "start", adds_space));
  set(gguf, "model",
      json_pack("{s:s, s:O, s:O?, s:O?, s:b, s:b}", "type", "BPE", "vocab", gguf->tokens, "scores",
                get(gguf, KEY("scores")), "unk_token", unknown_token(gguf), "byte_fallback", true,
                "fuse_unk", true));
  describe_template(gguf, true, false);
}

static void describe_unigram(const Gguf *gguf) {
  bool adds_space = tables_flag(gguf->metadata, KEY("add_space_prefix"), true);
  bool trims = tables_flag(gguf->metadata, KEY("remove_extra_whitespaces"), false);
  set(gguf, "normalizer",
      json_pack("{s:s, s:[{s:s, s:O?}, o?]}", "type", "Sequence", "normalizers", "type",
                "Precompiled", "precompiled_charsmap", get(gguf, KEY("precompiled_charsmap")),
                trims ? replacement("Regex", "\\A +| +\\z| +(?= )", "") : NULL));
  json_t *metaspace = json_pack("{s:s, s:b}", "type", "Metaspace", "add_prefix_space", adds_space);
  set(gguf, "pre_tokenizer", json_incref(metaspace));
  set(gguf, "decoder", metaspace);
  set(gguf, "model",
      json_pack("{s:s, s:O, s:O?, s:O?}", "type", "Unigram", "vocab", gguf->tokens, "scores",
                get(gguf, KEY("scores")), "unk_id", unknown_id(gguf)));
  describe_template(gguf, false, true);
}

// The converter marks the tokens that start a word, and no longer those that continue one.
static void describe_wordpiece(const Gguf *gguf) {
  for (size_t id = 0; id < json_array_size(gguf->tokens); id++) {
    json_t *token = json_array_get(gguf->tokens, id);
    SnugString text = tables_string(gguf->builder, token, "token");
    bool is_bracketed =
        text.length > 2 && text.bytes[0] == '[' && text.bytes[text.length - 1] == ']';
    // The mark alone starts no word: it is that character inside one.
    if (snug_has_prefix(text, SNUG_LITERAL(SPACE_MARK)) &&
        text.length > SNUG_LITERAL(SPACE_MARK).length) {
      json_string_set(token, text.bytes + strlen(SPACE_MARK));
    } else if (!is_bracketed && type_of(gguf, id) <= 1) {
      json_string_set(token, string_format(gguf->builder->context, "##%s", text.bytes));
    }
  }
  describe_bert_parts(gguf->description,
                      tables_flag(gguf->metadata, KEY("normalizer.lowercase"), true),
                      get(gguf, KEY("normalizer.strip_accents")));
  set(gguf, "model",
      json_pack("{s:s, s:O, s:O?}", "type", "WordPiece", "vocab", gguf->tokens, "unk_token",
                unknown_token(gguf)));
  describe_encoder_template(gguf->description, true,
                            get_either(gguf, KEY("cls_token_id"), KEY("bos_token_id")),
                            get_either(gguf, KEY("seperator_token_id"), KEY("eos_token_id")));
}

json_t *describe_gguf_tokenizer(TableBuilder *builder, Pretrained *model) {
  json_t *metadata = pretrained_gguf_metadata(model, true);
  const char *kind = tables_member(builder, metadata, KEY("model"), "none").bytes;
  if (strcmp(kind, "none") == 0 || strcmp(kind, "no_vocab") == 0) {
    return NULL;
  }
  Gguf gguf = {builder, metadata, json_object_get(metadata, KEY("tokens")), describe_new(model)};
  if (!json_is_array(gguf.tokens)) {
    tables_fail(builder, "the metadata lack '" KEY("tokens") "'");
  }
  if (strcmp(kind, "gpt2") == 0) {
    describe_byte_level(&gguf);
  } else if (strcmp(kind, "llama") == 0) {
    describe_sentencepiece_bpe(&gguf);
  } else if (strcmp(kind, "t5") == 0) {
    describe_unigram(&gguf);
  } else if (strcmp(kind, "bert") == 0) {
    describe_wordpiece(&gguf);
  } else {
    tables_fail(builder, "the kind of tokenizer '%s' is not supported", kind);
  }
  describe_added_tokens(&gguf);
  return gguf.description;
}
