// The parts that several kinds of tokenizer have, written as in a tokenizer.json.
#include "compiler/tokenizer/builder.h"

static void release_json(void *json) {
  json_decref(json);
}

json_t *describe_new(Pretrained *model) {
  json_t *description = json_pack("{s:[]}", "added_tokens");
  cleanups_add(model->cleanups, release_json, description);
  return description;
}

void describe_bert_parts(json_t *description, bool lowercases, json_t *strips_accents) {
  json_object_update_new(description,
                         json_pack("{s:{s:s, s:b, s:O?}, s:{s:s}, s:{s:s}}", "normalizer", "type",
                                   "BertNormalizer", "lowercase", lowercases, "strip_accents",
                                   strips_accents, "pre_tokenizer", "type", "BertPreTokenizer",
                                   "decoder", "type", "WordPiece"));
}

void describe_byte_level_parts(json_t *description, const char *const *patterns, bool adds_space) {
  json_t *steps = json_array();
  for (; *patterns != NULL; patterns++) {
    json_array_append_new(
        steps, json_pack("{s:s, s:{s:s}}", "type", "Split", "pattern", "Regex", *patterns));
  }
  json_t *bytes = json_pack("{s:s, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", adds_space,
                            "use_regex", json_array_size(steps) == 0);
  json_array_append(steps, bytes);
  json_object_update_new(description,
                         json_pack("{s:{s:s, s:o}, s:o}", "pre_tokenizer", "type", "Sequence",
                                   "pretokenizers", steps, "decoder", bytes));
}

void describe_encoder_template(json_t *description, bool is_bert, json_t *first, json_t *last) {
  json_object_set_new(description, "post_processor",
                      json_pack("{s:s, s:[n, O?], s:[n, O?]}", "type",
                                is_bert ? "BertProcessing" : "RobertaProcessing", "cls", first,
                                "sep", last));
}
