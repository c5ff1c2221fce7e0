// Reads normalisers and pre-tokenizers. Most are a few steps of a more general kind.
#include <string.h>
#include <utf8proc.h>

#include "compiler/tokenizer/builder.h"

#define PUNCTUATION "!-/:-@\\[-`{-~\\p{P}"
#define WORD "\\w\\x{200C}\\x{200D}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}"

static bool is(const char *type, const char *name) {
  return strcmp(type, name) == 0;
}

void tables_add_step(TableBuilder *builder, SnugStep step) {
  if (builder->steps.count == SNUG_MOST_STEPS) {
    tables_fail(builder, "the tokenizer has more than %d steps", SNUG_MOST_STEPS);
  }
  PUSH(builder->context, builder->steps, step);
}

static void add_plain(TableBuilder *builder, SnugStepKind kind, uint32_t option) {
  tables_add_step(builder, (SnugStep){.kind = kind, .option = option});
}

static void add_prefix(TableBuilder *builder, SnugString text, SnugPrefixRule rule) {
  tables_add_step(builder,
                  (SnugStep){SNUG_STEP_PREFIX, rule, .text = tables_add_string(builder, text)});
}

static SnugStep literal_step(TableBuilder *builder, SnugString pattern) {
  if (pattern.length == 0) {
    tables_fail(builder, "the tokenizer has an empty pattern");
  }
  return (SnugStep){.pattern = tables_add_string(builder, pattern)};
}

static SnugStep regex_step(TableBuilder *builder, const char *pattern) {
  SnugArray regex = tables_add_regex(builder, (SnugString){pattern, strlen(pattern)});
  return (SnugStep){.pattern = regex, .is_regex = true};
}

static SnugStep pattern_step(TableBuilder *builder, const json_t *component) {
  const json_t *pattern = json_object_get(component, "pattern");
  if (json_object_get(pattern, "Regex") == NULL) {
    return literal_step(builder, tables_member(builder, pattern, "String", NULL));
  }
  SnugArray regex = tables_add_regex(builder, tables_member(builder, pattern, "Regex", NULL));
  return (SnugStep){.pattern = regex, .is_regex = true};
}

static void add_replace(TableBuilder *builder, SnugStep step, SnugString text) {
  step.kind = SNUG_STEP_REPLACE;
  step.text = tables_add_string(builder, text);
  tables_add_step(builder, step);
}

static void add_split(TableBuilder *builder, SnugStep step, SnugSplitRule rule, bool is_inverted) {
  step.kind = SNUG_STEP_SPLIT;
  step.option = rule;
  step.is_inverted = is_inverted;
  tables_add_step(builder, step);
}

static SnugString decode_base64(TableBuilder *builder, const char *text) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  char *bytes = NEW_ARRAY(builder->context, char, strlen(text) + 1);
  size_t length = 0;
  for (uint32_t bits = 0, count = 0; *text != '\0' && *text != '='; text++) {
    const char *digit = strchr(digits, *text);
    if (digit == NULL) {
      tables_fail(builder, "the tokenizer's 'precompiled_charsmap' is not Base64");
    }
    bits = bits << 6 | (uint32_t)(digit - digits);
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes[length++] = (char)(bits >> count);
    }
  }
  return (SnugString){bytes, length};
}

// It is Base64 in JSON, and a list of numbers in GGUF. A zero byte follows the result.
static SnugString charsmap_bytes(TableBuilder *builder, const json_t *value) {
  if (json_is_string(value)) {
    return decode_base64(builder, json_string_value(value));
  }
  char *bytes = NEW_ARRAY(builder->context, char, json_array_size(value) + 1);
  for (size_t i = 0; i < json_array_size(value); i++) {
    bytes[i] = (char)json_integer_value(json_array_get(value, i));
  }
  return (SnugString){bytes, json_array_size(value)};
}

// The size of a double array, that array, and strings that each end with a zero byte.
static void add_charsmap(TableBuilder *builder, const json_t *normalizer) {
  SnugString map = charsmap_bytes(builder, json_object_get(normalizer, "precompiled_charsmap"));
  if (map.length == 0) {
    return;
  }
  uint32_t size = 0;
  memcpy(&size, map.bytes, map.length < sizeof size ? 0 : sizeof size);
  size_t end = sizeof size + size;
  if (size < sizeof size || end > map.length ||
      snug_valid_bytes(snug_slice(map, end, map.length)) != map.length - end) {
    tables_fail(builder, "the tokenizer's 'precompiled_charsmap' is corrupt");
  }
  SnugStep step = {SNUG_STEP_CHARSMAP, .pattern = tables_add(builder, map.bytes + 4, size, 1)};
  step.text = tables_add_string(builder, snug_slice(map, end, map.length + 1));
  tables_add_step(builder, step);
}

static void add_bert_normalizer(TableBuilder *builder, const json_t *normalizer) {
  bool lowercases = tables_flag(normalizer, "lowercase", true);
  if (tables_flag(normalizer, "clean_text", true)) {
    add_plain(builder, SNUG_STEP_CLEAN_BERT, 0);
  }
  if (tables_flag(normalizer, "handle_chinese_chars", true)) {
    add_plain(builder, SNUG_STEP_SPACE_IDEOGRAPHS, 0);
  }
  if (tables_flag(normalizer, "strip_accents", lowercases)) {
    add_plain(builder, SNUG_STEP_UNICODE_FORM, UTF8PROC_DECOMPOSE);
    add_plain(builder, SNUG_STEP_DROP_NONSPACING_MARKS, 0);
  }
  if (lowercases) {
    add_plain(builder, SNUG_STEP_LOWERCASE, 0);
  }
}

static const struct {
  const char *type;
  SnugStepKind kind;
  uint32_t option;
} plain_normalizers[] = {
    {"NFD", SNUG_STEP_UNICODE_FORM, UTF8PROC_DECOMPOSE},
    {"NFC", SNUG_STEP_UNICODE_FORM, UTF8PROC_STABLE | UTF8PROC_COMPOSE},
    {"NFKD", SNUG_STEP_UNICODE_FORM, UTF8PROC_COMPAT | UTF8PROC_DECOMPOSE},
    {"NFKC", SNUG_STEP_UNICODE_FORM, UTF8PROC_COMPAT | UTF8PROC_STABLE | UTF8PROC_COMPOSE},
    {"Lowercase", SNUG_STEP_LOWERCASE, 0},
    {"StripAccents", SNUG_STEP_DROP_MARKS, 0},
    {"Nmt", SNUG_STEP_CLEAN_NMT, 0},
    {"ByteLevel", SNUG_STEP_SPELL_BYTES, 0},
};

static bool read_normalizer(TableBuilder *builder, const json_t *normalizer, const char *type) {
  for (int i = 0; i < COUNT_OF(plain_normalizers); i++) {
    if (is(type, plain_normalizers[i].type)) {
      add_plain(builder, plain_normalizers[i].kind, plain_normalizers[i].option);
      return true;
    }
  }
  if (is(type, "BertNormalizer")) {
    add_bert_normalizer(builder, normalizer);
  } else if (is(type, "Precompiled")) {
    add_charsmap(builder, normalizer);
  } else if (is(type, "Prepend")) {
    add_prefix(builder, tables_member(builder, normalizer, "prepend", NULL), SNUG_PREFIX_ALWAYS);
  } else if (is(type, "Replace")) {
    add_replace(builder, pattern_step(builder, normalizer),
                tables_member(builder, normalizer, "content", NULL));
  } else if (is(type, "Strip")) {
    add_plain(builder, SNUG_STEP_STRIP,
              (tables_flag(normalizer, "strip_left", true) ? SNUG_STRIPS_LEFT : 0) |
                  (tables_flag(normalizer, "strip_right", true) ? SNUG_STRIPS_RIGHT : 0));
  } else {
    return false;
  }
  return true;
}

void tables_read_normalizer(TableBuilder *builder, const json_t *normalizer) {
  tables_read(builder, normalizer, "normalizer", "normalizers", read_normalizer);
}

static int choice(const TableBuilder *builder, const json_t *component, const char *key,
                  const char *const *names, int count, int default_index) {
  const char *name = tables_member(builder, component, key, names[default_index]).bytes;
  for (int i = 0; i < count; i++) {
    if (is(name, names[i])) {
      return i;
    }
  }
  tables_fail(builder, "the tokenizer's %s '%s' is not supported", key, name);
}

static SnugSplitRule split_rule(const TableBuilder *builder, const json_t *component) {
  static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                                      "Contiguous"};
  return choice(builder, component, "behavior", names, COUNT_OF(names), SNUG_SPLIT_ISOLATED);
}

SnugPrefixRule tables_metaspace_rule(const TableBuilder *builder, const json_t *metaspace,
                                     bool *has_prefix) {
  enum { ALWAYS, FIRST, NEVER };
  static const char *const names[] = {"always", "first", "never"};
  int scheme = choice(builder, metaspace, "prepend_scheme", names, COUNT_OF(names), ALWAYS);
  *has_prefix = scheme != NEVER && tables_flag(metaspace, "add_prefix_space", true);
  return scheme == FIRST ? SNUG_PREFIX_IF_MISSING_AT_START : SNUG_PREFIX_IF_MISSING;
}

static void add_metaspace(TableBuilder *builder, const json_t *metaspace) {
  SnugString mark = tables_member(builder, metaspace, "replacement", SPACE_MARK);
  bool has_prefix = false;
  SnugPrefixRule rule = tables_metaspace_rule(builder, metaspace, &has_prefix);
  add_replace(builder, literal_step(builder, SNUG_LITERAL(" ")), mark);
  if (has_prefix) {
    add_prefix(builder, mark, rule);
  }
  if (tables_flag(metaspace, "split", true)) {
    add_split(builder, literal_step(builder, mark), SNUG_SPLIT_MERGED_WITH_NEXT, false);
  }
}

static void add_byte_level(TableBuilder *builder, const json_t *byte_level) {
  if (tables_flag(byte_level, "add_prefix_space", true)) {
    add_prefix(builder, SNUG_LITERAL(" "), SNUG_PREFIX_IF_MISSING);
  }
  if (tables_flag(byte_level, "use_regex", true)) {
    add_split(builder, regex_step(builder, BYTE_LEVEL_WORDS), SNUG_SPLIT_ISOLATED, false);
  }
  add_plain(builder, SNUG_STEP_SPELL_BYTES, 0);
}

// These keep only what their pattern matches.
static const char *pattern_of_words(const char *type) {
  return is(type, "BertPreTokenizer")  ? "[^\\s" PUNCTUATION "]+|\\S"
         : is(type, "Whitespace")      ? "[" WORD "]+|[^\\s" WORD "]+"
         : is(type, "WhitespaceSplit") ? "\\S+"
                                       : NULL;
}

static bool read_pre_tokenizer(TableBuilder *builder, const json_t *component, const char *type) {
  if (pattern_of_words(type)) {
    add_split(builder, regex_step(builder, pattern_of_words(type)), SNUG_SPLIT_REMOVED, true);
  } else if (is(type, "ByteLevel")) {
    add_byte_level(builder, component);
  } else if (is(type, "Metaspace")) {
    add_metaspace(builder, component);
  } else if (is(type, "Split")) {
    add_split(builder, pattern_step(builder, component), split_rule(builder, component),
              tables_flag(component, "invert", false));
  } else if (is(type, "Punctuation")) {
    add_split(builder, regex_step(builder, "[" PUNCTUATION "]"), split_rule(builder, component),
              false);
  } else if (is(type, "Digits")) {
    bool is_each = tables_flag(component, "individual_digits", false);
    add_split(builder, regex_step(builder, is_each ? "\\p{N}" : "\\p{N}+"), SNUG_SPLIT_ISOLATED,
              false);
  } else if (is(type, "CharDelimiterSplit")) {
    add_split(builder, literal_step(builder, tables_member(builder, component, "delimiter", NULL)),
              SNUG_SPLIT_REMOVED, false);
  } else {
    return false;
  }
  return true;
}

void tables_read_pre_tokenizer(TableBuilder *builder, const json_t *pre_tokenizer) {
  tables_read(builder, pre_tokenizer, "pre-tokenizer", "pretokenizers", read_pre_tokenizer);
}
