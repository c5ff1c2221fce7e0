// Picks a pretrained model's architecture, and writes its configuration into it as records.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/pretrained/pretrained.h"
#include "frontend/library.h"
#include "ir/print/spell.h"

#define TYPES_LINE "\nconst MODEL_TYPES = "
#define FILE_CALL "JSON(\""

enum { ON_ONE_LINE = -1, LONGEST_ITEM = 72 };

// The strings on the architecture's line of types.
static Strings types_of(Context *context, const Source *architecture) {
  Strings types = {0};
  const char *at = strstr(architecture->text, TYPES_LINE) + 1;
  for (at += strcspn(at, "\"]"); *at == '"'; at += strcspn(at, "\"]")) {
    int length = (int)strcspn(++at, "\"");
    PUSH(context, types, string_format(context, "%.*s", length, at));
    at += length + 1;
  }
  return types;
}

static const Source *architecture_of(Pretrained *model) {
  Context *context = model->cleanups->context;
  const char *type =
      json_string_value(json_object_get(pretrained_json(model, "config.json"), "model_type"));
  if (!type) {
    fail_with(context, STATUS_BAD_INPUT, "'%s' does not name its architecture: it has no %s",
              model->path, model->is_gguf ? "general.architecture" : "model_type in config.json");
  }
  Text known = text_new(context);
  Sources architectures = library_architectures(context);
  FOR_EACH (architecture, architectures) {
    Strings types = types_of(context, architecture);
    if (string_is_among(type, types.items, types.count)) {
      return architecture;
    }
    FOR_EACH (other, types) {
      text_format(&known, "%s%s", known.length ? ", " : "", other);
    }
  }
  fail_with(context, STATUS_BAD_INPUT,
            "'%s' has the architecture %s, which is not supported; those that are: %s\n"
            "Another may work as an ONNX export, or as source that 'snug import' wrote for a "
            "similar one.",
            model->path, spell_string(context, type), text_string(&known));
}

// The fewest digits that give the same number.
static void write_real(Text *text, double real) {
  const char *digits = "";
  for (int count = 1; strtod(digits, NULL) != real || !*digits; count++) {
    digits = string_format(text->context, "%.*g", count, real);
  }
  text_format(text, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static void write_literal(Text *text, json_t *json, int indent);

static void write_item(Text *text, const char *key, json_t *item, int indent, bool is_first) {
  if (indent == ON_ONE_LINE) {
    text_append(text, is_first ? "" : ", ");
  } else {
    text_format(text, "%s\n%*s", is_first ? "" : ",", indent + 2, "");
  }
  if (key) {
    text_format(text, "%s: ", spell_string(text->context, key));
  }
  size_t start = text->length;
  write_literal(text, item, ON_ONE_LINE);
  if (indent != ON_ONE_LINE && text->length - start > LONGEST_ITEM) {
    text->length = start;
    write_literal(text, item, indent + 2);
  }
}

static void write_collection(Text *text, json_t *json, int indent) {
  text_append(text, json_is_array(json) ? "[" : "{");
  for (size_t i = 0; i < json_array_size(json); i++) {
    write_item(text, NULL, json_array_get(json, i), indent, i == 0);
  }
  for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
    write_item(text, json_object_iter_key(at), json_object_iter_value(at), indent,
               at == json_object_iter(json));
  }
  if (indent != ON_ONE_LINE) {
    text_format(text, "\n%*s", indent, "");
  }
  text_append(text, json_is_array(json) ? "]" : "}");
}

static void write_literal(Text *text, json_t *json, int indent) {
  if (json_is_array(json) || json_is_object(json)) {
    write_collection(text, json, indent);
  } else if (json_is_string(json)) {
    text_append(text, spell_string(text->context, json_string_value(json)));
  } else if (json_is_integer(json)) {
    text_format(text, "%" JSON_INTEGER_FORMAT, json_integer_value(json));
  } else if (json_is_real(json)) {
    write_real(text, json_real_value(json));
  } else {
    text_append(text, json_is_true(json) ? "true" : json_is_false(json) ? "false" : "none");
  }
}

// `call` is JSON("name"), or JSON("name", without = "key"). Returns what follows it.
static const char *write_file(Pretrained *model, Text *text, const char *call, int indent) {
  char name[100] = "";
  char needless[100] = "";
  sscanf(call, FILE_CALL "%99[^\"]\", without = \"%99[^\"]", name, needless);
  json_t *json = pretrained_json(model, name);
  json_object_del(json, needless);
  write_literal(text, json, indent);
  return strchr(call, ')') + 1;
}

const Source *pretrained_source(Pretrained *model, bool is_for_editing) {
  Context *context = model->cleanups->context;
  const Source *architecture = architecture_of(model);
  Text text = text_new(context);
  const char *rest = architecture->text;
  for (const char *call = strstr(rest, FILE_CALL); call; call = strstr(rest, FILE_CALL)) {
    text_append_bytes(&text, rest, (size_t)(call - rest));
    rest = write_file(model, &text, call, is_for_editing ? 0 : ON_ONE_LINE);
  }
  text_append(&text, rest);
  Source source = {.path = architecture->path, .text = text_string(&text), .length = text.length};
  return COPY_ARRAY(context, Source, &source, 1);
}
