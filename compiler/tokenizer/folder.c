// Describes the tokenizer of a folder from before tokenizer.json. There the name of a class stands
// for the rules, so only the families of BERT, GPT-2 and RoBERTa are known.
#include <string.h>

#include "compiler/tokenizer/builder.h"
#include "frontend/syntax/parse.h"

#define CONVERT_HINT "; transformers' save_pretrained writes a tokenizer.json"

typedef struct Folder {
  TableBuilder *builder;
  Pretrained *model;
  json_t *settings; // tokenizer_config.json.
  json_t *description;
  json_t *vocabulary;
} Folder;

static bool has_file(const Folder *folder, const char *name) {
  return path_is_file(path_join(folder->builder->context, folder->model->path, name));
}

// Calls `take` for each line, without its ending.
static void read_lines(const Folder *folder, const char *name, json_t *target,
                       void (*take)(json_t *target, SnugString line, json_int_t number)) {
  Context *context = folder->model->cleanups->context;
  const char *path = path_join(context, folder->model->path, name);
  const Source *source = source_read(folder->builder->context, path, NULL);
  SnugString text = {source->text, source->length};
  if (snug_valid_bytes(text) < text.length) {
    tables_fail(folder->builder, "%s is not UTF-8", name);
  }
  PUSH(context, folder->model->files, path);
  json_int_t number = 0;
  for (const char *at = text.bytes; *at != '\0'; number++) {
    size_t length = strcspn(at, "\n");
    take(target, (SnugString){at, length - (length > 0 && at[length - 1] == '\r')}, number);
    at += length + (at[length] == '\n');
  }
}

static void take_token(json_t *vocabulary, SnugString line, json_int_t number) {
  json_t *spelling = json_stringn(line.bytes, line.length);
  json_object_set_new(vocabulary, json_string_value(spelling), json_integer(number));
  json_decref(spelling);
}

static void take_merge(json_t *merges, SnugString line, json_int_t number) {
  if (line.length > 0 && !(number == 0 && snug_has_prefix(line, SNUG_LITERAL("#version")))) {
    json_array_append_new(merges, json_stringn(line.bytes, line.length));
  }
}

// The spelling of such as "cls_token". It is a string, or an object with the content and flags.
static const char *special_spelling(const Folder *folder, const char *role, const char *usual) {
  const json_t *value = json_object_get(folder->settings, role);
  value = json_is_object(value) ? json_object_get(value, "content") : value;
  return json_is_string(value) ? json_string_value(value) : usual;
}

// Returns its id, or null.
static json_t *add_special(const Folder *folder, const char *role, const char *usual,
                           bool strips_left) {
  const char *spelling = special_spelling(folder, role, usual);
  json_t *id = json_object_get(folder->vocabulary, spelling);
  if (id != NULL) {
    json_array_append_new(json_object_get(folder->description, "added_tokens"),
                          json_pack("{s:O, s:s, s:b, s:b}", "id", id, "content", spelling,
                                    "special", true, "lstrip", strips_left));
  }
  return id;
}

static void describe_encoder(const Folder *folder, bool is_bert) {
  add_special(folder, "unk_token", is_bert ? "[UNK]" : "<unk>", false);
  add_special(folder, "pad_token", is_bert ? "[PAD]" : "<pad>", false);
  add_special(folder, "mask_token", is_bert ? "[MASK]" : "<mask>", !is_bert);
  json_t *first = add_special(folder, "cls_token", is_bert ? "[CLS]" : "<s>", false);
  json_t *last = add_special(folder, "sep_token", is_bert ? "[SEP]" : "</s>", false);
  if (first == NULL || last == NULL) {
    tables_fail(folder->builder, "the vocabulary lacks its 'cls_token' or 'sep_token'");
  }
  describe_encoder_template(folder->description, is_bert, first, last);
}

static void describe_wordpiece(Folder *folder) {
  folder->vocabulary = json_object();
  json_object_set_new(folder->description, "model",
                      json_pack("{s:s, s:o, s:s}", "type", "WordPiece", "vocab", folder->vocabulary,
                                "unk_token", special_spelling(folder, "unk_token", "[UNK]")));
  read_lines(folder, "vocab.txt", folder->vocabulary, take_token);
  describe_bert_parts(folder->description, tables_flag(folder->settings, "do_lower_case", true),
                      json_object_get(folder->settings, "strip_accents"));
  json_object_set(json_object_get(folder->description, "normalizer"), "handle_chinese_chars",
                  json_object_get(folder->settings, "tokenize_chinese_chars"));
  describe_encoder(folder, true);
}

static void describe_byte_level(Folder *folder, bool is_roberta) {
  if (tables_flag(folder->settings, "add_bos_token", false) && !is_roberta) {
    tables_fail(folder->builder, "'add_bos_token' is not supported here" CONVERT_HINT);
  }
  folder->vocabulary = pretrained_json_of_tokens(folder->model, "vocab.json");
  json_t *merges = json_array();
  json_object_set_new(
      folder->description, "model",
      json_pack("{s:s, s:O?, s:o}", "type", "BPE", "vocab", folder->vocabulary, "merges", merges));
  read_lines(folder, "merges.txt", merges, take_merge);
  describe_byte_level_parts(folder->description, (const char *[]){NULL},
                            tables_flag(folder->settings, "add_prefix_space", false));
  if (is_roberta) {
    describe_encoder(folder, false);
  } else {
    add_special(folder, "eos_token", "<|endoftext|>", false);
  }
}

// The settings list them with their flags; before that, a file had only their ids.
static void describe_added_tokens(const Folder *folder) {
  json_t *list = json_object_get(folder->description, "added_tokens");
  json_t *plain = pretrained_json(folder->model, "added_tokens.json");
  json_t *flagged = json_object_get(folder->settings, "added_tokens_decoder");
  const char *key = NULL;
  json_t *value = NULL;
  json_object_foreach(plain, key, value) {
    json_array_append_new(list, json_pack("{s:O, s:s}", "id", value, "content", key));
  }
  json_object_foreach(flagged, key, value) {
    json_object_set_new(value, "id", json_integer(strtoll(key, NULL, 10)));
    json_array_append(list, value);
  }
}

// Such as "Bert" for BertTokenizerFast, or else the model's type.
static const char *family_name(const Folder *folder, const char *usual) {
  const char *name = json_string_value(json_object_get(folder->settings, "tokenizer_class"));
  if (name != NULL && strstr(name, "Tokenizer")) {
    return string_format(folder->builder->context, "%.*s", (int)(strstr(name, "Tokenizer") - name),
                         name);
  }
  const json_t *config = pretrained_json(folder->model, "config.json");
  return tables_member(folder->builder, config, "model_type", usual).bytes;
}

json_t *describe_older_tokenizer(TableBuilder *builder, Pretrained *model) {
  Folder folder = {.builder = builder, .model = model};
  builder->path = model->path;
  bool has_lines = has_file(&folder, "vocab.txt");
  if (!has_lines && !(has_file(&folder, "vocab.json") && has_file(&folder, "merges.txt"))) {
    if (has_file(&folder, "tokenizer.model") || has_file(&folder, "spiece.model") ||
        has_file(&folder, "sentencepiece.bpe.model")) {
      tables_fail(builder, "a SentencePiece .model file is not read" CONVERT_HINT);
    }
    return NULL;
  }
  folder.settings = pretrained_json(model, "tokenizer_config.json");
  folder.description = describe_new(model);
  const char *family = family_name(&folder, has_lines ? "bert" : "gpt2");
  const char *word = string_format(builder->context, " %s ", family);
  if (has_lines && strcasestr(" bert distilbert electra mobilebert ", word)) {
    describe_wordpiece(&folder);
  } else if (!has_lines && strcasestr(" gpt2 whisper roberta bart ", word)) {
    describe_byte_level(&folder, strcasestr(" roberta bart ", word) != NULL);
  } else {
    tables_fail(builder, "a tokenizer of the family '%s' needs a tokenizer.json" CONVERT_HINT,
                family);
  }
  describe_added_tokens(&folder);
  return folder.description;
}
