// Appends arrays and tries to the block of tables, and reads the members of a description.
#include <string.h>

#include "compiler/tokenizer/builder.h"
#include "runner/tokenizer/pipeline.h"

enum { MOST_BLOCK_BYTES = 1 << 30 };

TableBuilder tables_new(Context *context, const char *path) {
  TableBuilder builder = {context, path, .block = text_new(context)};
  builder.tables.magic = SNUG_TABLES_MAGIC;
  builder.tables.version = SNUG_TABLES_VERSION;
  builder.tables.unknown = SNUG_NO_TOKEN;
  tables_add(&builder, &builder.tables, 1, sizeof builder.tables);
  return builder;
}

void tables_fail(const TableBuilder *builder, const char *format, ...) {
  Text text = text_new(builder->context);
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  fail_with(builder->context, STATUS_BAD_INPUT, "%s: %s", builder->path, text_string(&text));
}

SnugArray tables_add(TableBuilder *builder, const void *items, size_t count, size_t size) {
  static const char padding[sizeof(uint64_t)];
  if (builder->block.length + count * size > MOST_BLOCK_BYTES) {
    tables_fail(builder, "the tokenizer is too large: its tables would take over 1 GiB");
  }
  text_append_bytes(&builder->block, padding, -builder->block.length % sizeof padding);
  SnugArray array = {(uint32_t)builder->block.length, (uint32_t)count};
  text_append_bytes(&builder->block, count > 0 ? items : padding, count * size);
  return array;
}

SnugArray tables_add_string(TableBuilder *builder, SnugString string) {
  return tables_add(builder, string.bytes, string.length, 1);
}

static int compare_keys(const void *first, const void *second) {
  const TrieKey *a = first;
  const TrieKey *b = second;
  size_t common = a->bytes.length < b->bytes.length ? a->bytes.length : b->bytes.length;
  int order = memcmp(a->bytes.bytes, b->bytes.bytes, common);
  order = order != 0 ? order : (int)a->bytes.length - (int)b->bytes.length;
  return order != 0 ? order : a->value - b->value;
}

// How many nodes the sorted keys need: one for each byte that a key does not share with the last.
static size_t count_nodes(TrieKeys keys) {
  size_t count = 1;
  SnugString last = {"", 0};
  FOR_EACH (key, keys) {
    size_t shared = 0;
    while (shared < last.length && last.bytes[shared] == key.bytes.bytes[shared]) {
      shared++;
    }
    count += key.bytes.length - shared;
    last = key.bytes;
  }
  return count;
}

// A node stands for the run of sorted keys that share its prefix. Until its turn comes, its two
// fields hold the ends of that run.
SnugTrie tables_add_trie(TableBuilder *builder, TrieKeys keys) {
  SORT(keys, compare_keys);
  size_t total = count_nodes(keys);
  SnugTrieNode *nodes = NEW_ARRAY(builder->context, SnugTrieNode, total + 1);
  char *labels = NEW_ARRAY(builder->context, char, total + 1);
  nodes[0] = (SnugTrieNode){0, keys.count};
  uint32_t count = 1;
  for (size_t node = 0, depth = 0, level_end = 1; node < count; node++) {
    if (node == level_end) {
      depth++;
      level_end = count;
    }
    int32_t at = (int32_t)nodes[node].first_child;
    int32_t end = nodes[node].value;
    nodes[node] = (SnugTrieNode){count, SNUG_NO_TOKEN};
    for (; at < end && keys.items[at].bytes.length == depth; at++) {
      nodes[node].value = keys.items[at].value;
    }
    for (; at < end; count++) {
      labels[count] = keys.items[at].bytes.bytes[depth];
      nodes[count].first_child = (uint32_t)at;
      while (at < end && keys.items[at].bytes.bytes[depth] == labels[count]) {
        at++;
      }
      nodes[count].value = at;
    }
  }
  nodes[count] = (SnugTrieNode){count, SNUG_NO_TOKEN};
  SnugTrie trie = {.nodes = tables_add(builder, nodes, total + 1, sizeof *nodes)};
  trie.labels = tables_add(builder, labels, total + 1, 1);
  return trie;
}

SnugWalk tables_vocabulary(const TableBuilder *builder) {
  return snug_walk((const SnugTables *)builder->block.bytes, builder->tables.vocabulary);
}

const SnugTables *tables_finish(TableBuilder *builder) {
  SnugTables *tables = &builder->tables;
  tables->steps =
      tables_add(builder, builder->steps.items, (size_t)builder->steps.count, sizeof(SnugStep));
  tables->workspace_bytes = (uint32_t)snug_tokenizer_needed_bytes(tables, builder->regex_bytes);
  return memcpy(builder->block.bytes, tables, sizeof *tables);
}

static SnugString restore_zeros(Context *context, SnugString string) {
  SnugString hidden = SNUG_LITERAL(HIDDEN_ZERO);
  char *bytes = NEW_ARRAY(context, char, string.length + 1);
  size_t length = 0;
  for (size_t at = 0; at < string.length; length++) {
    bool is_zero = snug_has_prefix(snug_slice(string, at, string.length), hidden);
    memcpy(bytes + length, is_zero ? "" : string.bytes + at, 1);
    at += is_zero ? hidden.length : 1;
  }
  return (SnugString){bytes, length};
}

SnugString tables_check_string(const TableBuilder *builder, SnugString string, const char *name) {
  if (string.bytes == NULL) {
    tables_fail(builder, "the tokenizer needs a string for '%s'", name);
  }
  if (string.length > SNUG_LOOKAHEAD_BYTES) {
    tables_fail(builder, "the tokenizer has %zu bytes for '%s', and the limit is %d", string.length,
                name, SNUG_LOOKAHEAD_BYTES);
  }
  if (snug_valid_bytes(string) < string.length) {
    tables_fail(builder, "the tokenizer has a string for '%s' that is not UTF-8", name);
  }
  return strstr(string.bytes, HIDDEN_ZERO) ? restore_zeros(builder->context, string) : string;
}

SnugString tables_string(const TableBuilder *builder, const json_t *value, const char *name) {
  SnugString string = {json_string_value(value), json_string_length(value)};
  return tables_check_string(builder, string, name);
}

SnugString tables_member(const TableBuilder *builder, const json_t *object, const char *key,
                         const char *default_text) {
  const json_t *value = json_object_get(object, key);
  if (default_text != NULL && (value == NULL || json_is_null(value))) {
    return (SnugString){default_text, strlen(default_text)};
  }
  return tables_string(builder, value, key);
}

bool tables_flag(const json_t *object, const char *key, bool default_value) {
  const json_t *value = json_object_get(object, key);
  return json_is_boolean(value) ? json_is_true(value) : default_value;
}

int32_t tables_check_id(const TableBuilder *builder, json_int_t id) {
  enum { GREATEST = (1 << SNUG_ID_BITS) - 2 };
  if (id < 0 || id > GREATEST) {
    tables_fail(builder, "the tokenizer has an id that is no whole number from 0 to %d", GREATEST);
  }
  return (int32_t)id;
}

int32_t tables_id(const TableBuilder *builder, const json_t *value) {
  return tables_check_id(builder, json_is_integer(value) ? json_integer_value(value) : -1);
}

void tables_read(TableBuilder *builder, const json_t *component, const char *role,
                 const char *parts, ComponentReader *read) {
  if (component == NULL || json_is_null(component)) {
    return;
  }
  const char *type = json_string_value(json_object_get(component, "type"));
  if (type == NULL) {
    tables_fail(builder, "the tokenizer has a %s without a \"type\"", role);
  }
  const json_t *list = json_object_get(component, parts);
  if (strcmp(type, "Sequence") == 0 && json_is_array(list)) {
    for (size_t i = 0; i < json_array_size(list); i++) {
      tables_read(builder, json_array_get(list, i), role, parts, read);
    }
  } else if (!read(builder, component, type)) {
    tables_fail(builder, "the tokenizer's %s '%.100s' is not supported", role, type);
  }
}
