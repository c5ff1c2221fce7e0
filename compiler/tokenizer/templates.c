// Reads the post-processor as two templates: what surrounds one text, and what surrounds a pair.
#include <string.h>

#include "compiler/tokenizer/builder.h"

typedef Vector(SnugTemplatePart) Parts;

enum { TEXT = SNUG_PART_TEXT, PAIR = SNUG_PART_PAIR };

static void set_template(TableBuilder *builder, bool is_pair, const SnugTemplatePart *parts,
                         int count) {
  if (builder->tables.templates[is_pair].count > 0) {
    tables_fail(builder, "two post-processors that add tokens are not supported");
  }
  builder->tables.templates[is_pair] = tables_add(builder, parts, (size_t)count, sizeof *parts);
}

#define SET_TEMPLATE(builder, is_pair, ...)                                                        \
  set_template(builder, is_pair, (SnugTemplatePart[]){__VA_ARGS__},                                \
               COUNT_OF(((SnugTemplatePart[]){__VA_ARGS__})))

static int32_t known_id(const TableBuilder *builder, const json_t *value) {
  int32_t id = tables_id(builder, value);
  if (id >= builder->tokens.count) {
    tables_fail(builder, "the tokenizer's template has the id %d, which no token has", id);
  }
  return id;
}

static void read_token(TableBuilder *builder, const json_t *processor, const json_t *token,
                       Parts *parts) {
  const char *name = tables_member(builder, token, "id", NULL).bytes;
  const json_t *definition = json_object_get(json_object_get(processor, "special_tokens"), name);
  const json_t *ids = json_object_get(definition, "ids");
  if (!json_is_array(ids)) {
    tables_fail(builder, "the tokenizer's template gives no ids for '%s'", name);
  }
  int32_t type = tables_id(builder, json_object_get(token, "type_id"));
  for (size_t i = 0; i < json_array_size(ids); i++) {
    PUSH(builder->context, *parts,
         (SnugTemplatePart){known_id(builder, json_array_get(ids, i)), type});
  }
}

static void read_template(TableBuilder *builder, const json_t *processor, bool is_pair) {
  const char *key = is_pair ? "pair" : "single";
  const json_t *items = json_object_get(processor, key);
  Parts parts = {0};
  int uses[2] = {0};
  for (size_t i = 0; i < json_array_size(items); i++) {
    const json_t *text = json_object_get(json_array_get(items, i), "Sequence");
    if (text == NULL) {
      read_token(builder, processor, json_object_get(json_array_get(items, i), "SpecialToken"),
                 &parts);
      continue;
    }
    bool is_second = strcmp(tables_member(builder, text, "id", NULL).bytes, "B") == 0;
    int32_t type = tables_id(builder, json_object_get(text, "type_id"));
    PUSH(builder->context, parts, (SnugTemplatePart){is_second ? PAIR : TEXT, type});
    uses[is_second]++;
  }
  if (uses[0] != 1 || uses[1] != is_pair) {
    tables_fail(builder, "the tokenizer's template '%s' must have each text once", key);
  }
  set_template(builder, is_pair, parts.items, parts.count);
}

static bool read_post_processor(TableBuilder *builder, const json_t *processor, const char *type) {
  bool is_bert = strcmp(type, "BertProcessing") == 0;
  if (is_bert || strcmp(type, "RobertaProcessing") == 0) {
    int32_t first = known_id(builder, json_array_get(json_object_get(processor, "cls"), 1));
    int32_t last = known_id(builder, json_array_get(json_object_get(processor, "sep"), 1));
    SET_TEMPLATE(builder, false, {first, 0}, {TEXT, 0}, {last, 0});
    if (is_bert) {
      SET_TEMPLATE(builder, true, {first, 0}, {TEXT, 0}, {last, 0}, {PAIR, 1}, {last, 1});
    } else {
      SET_TEMPLATE(builder, true, {first, 0}, {TEXT, 0}, {last, 0}, {last, 0}, {PAIR, 0},
                   {last, 0});
    }
    return true;
  }
  if (strcmp(type, "TemplateProcessing") == 0) {
    read_template(builder, processor, false);
    read_template(builder, processor, true);
    return true;
  }
  return strcmp(type, "ByteLevel") == 0; // It only moves offsets.
}

void tables_read_post_processor(TableBuilder *builder, const json_t *post_processor) {
  tables_read(builder, post_processor, "post-processor", "processors", read_post_processor);
  if (builder->tables.templates[0].count == 0) {
    SET_TEMPLATE(builder, false, {TEXT, 0});
    SET_TEMPLATE(builder, true, {TEXT, 0}, {PAIR, 1});
  }
}
