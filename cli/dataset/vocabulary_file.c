// A vocabulary as a JSON object: `format`, `version`, `by`, the marks and reserved tokens that it
// has, and `tokens`, in which a token's place is its id.
#include <jansson.h>
#include <string.h>

#include "cli/dataset/characters.h"
#include "cli/dataset/streams.h"
#include "cli/dataset/vocabulary.h"
#include "io/json.h"
#include "support/text.h"

#define FORMAT "snug vocabulary"
#define OPENING "{\n  \"format\": \"" FORMAT "\",\n"
enum { VERSION = 1 };

static void release_json(void *json) {
  json_decref(json);
}

static _Noreturn void refuse(Context *context, const char *path, const char *reason) {
  fail_with(context, STATUS_BAD_INPUT, "'%s' is not a vocabulary: %s", path, reason);
}

// It is read as a text is, since an editor may have saved it.
static json_t *read_json(Cleanups *cleanups, const char *path) {
  Context *context = cleanups->context;
  Characters characters = characters_open(cleanups, path);
  Text text = text_new(context);
  while (characters_next(&characters)) {
    text_append(&text, characters.text.current);
  }
  json_error_t problem;
  json_t *json = json_loads(text_string(&text), JSON_REJECT_DUPLICATES, &problem);
  if (!json) {
    refuse(context, path, string_format(context, "line %d: %s", problem.line, problem.text));
  }
  cleanups_add(cleanups, release_json, json);
  return json;
}

static bool says(const json_t *json, const char *key, const char *wanted) {
  const char *found = json_string_value(json_object_get(json, key));
  return found && strcmp(found, wanted) == 0;
}

static void check_version(Context *context, const char *path, const json_t *json) {
  const json_t *version = json_object_get(json, "version");
  if (!says(json, "format", FORMAT) || !json_is_number(version)) {
    refuse(context, path, "it needs \"format\": \"" FORMAT "\" and a number as its \"version\"");
  }
  if (json_number_value(version) != VERSION) {
    fail_with(context, STATUS_BAD_INPUT,
              "'%s' is a vocabulary of version %g, but this Snug reads version %d", path,
              json_number_value(version), VERSION);
  }
}

static void read_tokens(Vocabulary *vocabulary, const char *path, const json_t *tokens) {
  Context *context = vocabulary->context;
  if (json_array_size(tokens) == 0) {
    refuse(context, path, "it needs a list of \"tokens\"");
  }
  for (size_t id = 0; id < json_array_size(tokens); id++) {
    const char *text = json_string_value(json_array_get(tokens, id));
    if (!text || !*text) {
      refuse(context, path, string_format(context, "token %zu is empty or not a string", id));
    }
    VocabularyToken *token = vocabulary_token(vocabulary, text);
    if (token->id >= 0) {
      refuse(context, path,
             string_format(context, "tokens %d and %zu are both '%s'", token->id, id, text));
    }
    token->id = token->index;
    PUSH(context, vocabulary->by_id, token);
  }
  vocabulary->is_closed = true;
}

static void read_reserved(Vocabulary *vocabulary, const char *path, const json_t *reserved) {
  if (reserved && !json_is_array(reserved)) {
    refuse(vocabulary->context, path, "its \"reserved\" must be a list");
  }
  for (size_t i = 0; i < json_array_size(reserved); i++) {
    const char *text = json_string_value(json_array_get(reserved, i));
    VocabularyToken *token = text ? vocabulary_token(vocabulary, text) : NULL;
    if (!token) {
      refuse(vocabulary->context, path, "one of its \"reserved\" is none of its tokens");
    }
    token->is_reserved = true;
  }
}

Vocabulary vocabulary_read(Cleanups *cleanups, const char *path) {
  Context *context = cleanups->context;
  const json_t *json = read_json(cleanups, path);
  check_version(context, path, json);
  Vocabulary vocabulary = {.context = context, .by_words = says(json, "by", "words")};
  if (!vocabulary.by_words && !says(json, "by", "characters")) {
    refuse(context, path, "its \"by\" must be \"characters\" or \"words\"");
  }
  read_tokens(&vocabulary, path, json_object_get(json, "tokens"));
  read_reserved(&vocabulary, path, json_object_get(json, "reserved"));
  for (int mark = 0; mark < MARK_COUNT; mark++) {
    const json_t *given = json_object_get(json, mark_names[mark]);
    const char *text = json_string_value(given);
    vocabulary.marks[mark] = text ? vocabulary_token(&vocabulary, text) : NULL;
    if (given && !json_is_null(given) && !vocabulary.marks[mark]) {
      refuse(context, path,
             string_format(context, "its \"%s\" is none of its tokens", mark_names[mark]));
    }
  }
  return vocabulary;
}

bool vocabulary_was_written(Context *context, const char *path) {
  return strcmp(file_read_start(context, path, strlen(OPENING)), OPENING) == 0;
}

static void write_reserved(const Vocabulary *vocabulary, SnugJson *json) {
  bool has_any = false;
  FOR_EACH (token, vocabulary->by_id) {
    if (token->is_reserved) {
      if (!has_any) {
        snug_json_open(json, "reserved", "[");
      }
      snug_json_string(json, NULL, token->text);
      has_any = true;
    }
  }
  if (has_any) {
    snug_json_close(json, "]");
  }
}

void vocabulary_write(const Vocabulary *vocabulary, Cleanups *cleanups, const char *draft,
                      const char *path) {
  SnugJson json = {.stream = stream_open(cleanups, draft, "wb")};
  snug_json_open(&json, NULL, "{\n");
  snug_json_string(&json, "format", FORMAT);
  snug_json_integer(&json, "version", VERSION);
  snug_json_string(&json, "by", vocabulary->by_words ? "words" : "characters");
  for (int mark = 0; mark < MARK_COUNT; mark++) {
    if (vocabulary->marks[mark]) {
      snug_json_string(&json, mark_names[mark], vocabulary->marks[mark]->text);
    }
  }
  write_reserved(vocabulary, &json);
  snug_json_open(&json, "tokens", "[\n");
  FOR_EACH (token, vocabulary->by_id) {
    snug_json_string(&json, NULL, token->text);
  }
  snug_json_close(&json, "]");
  snug_json_close(&json, "}\n");
  stream_flush(cleanups->context, json.stream, path);
}
