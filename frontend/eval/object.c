// Compares objects, and describes them in text for `str` and for messages.
#include "frontend/eval/object.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/eval/collection.h"

static bool collections_same(Budget *budget, Object a, Object b) {
  if (a.collection == b.collection) {
    return true;
  }
  if (count_of(a) != count_of(b)) {
    return false;
  }
  for (int i = 0; i < count_of(a); i++) {
    int other = a.kind == OBJECT_RECORD ? record_find(b, key_at(a, i)) : i;
    if (other < 0 || !object_same(budget, item_at(a, i), item_at(b, other))) {
      return false;
    }
  }
  return true;
}

bool object_same(Budget *budget, Object a, Object b) {
  budget_spend(budget, 1);
  if (a.kind != b.kind) {
    return false;
  }
  switch (a.kind) {
  case OBJECT_NONE:
  case OBJECT_ELLIPSIS:
    return true;
  case OBJECT_BOOL:
  case OBJECT_INTEGER:
  case OBJECT_FLOAT:
    return a.integer == b.integer && a.is_large == b.is_large;
  case OBJECT_DIM:
    return a.dim == b.dim;
  case OBJECT_FORMULA:
  case OBJECT_TENSOR:
    return a.value == b.value;
  case OBJECT_STRING:
    budget_spend_on(budget, a.string);
    return strcmp(a.string, b.string) == 0;
  case OBJECT_ELEMENT:
    return a.element == b.element;
  case OBJECT_TYPE:
    return type_equal(*a.type, *b.type);
  case OBJECT_LIST:
  case OBJECT_RECORD:
    return collections_same(budget, a, b);
  case OBJECT_SLICE:
    return a.slice == b.slice;
  case OBJECT_CLOSURE:
    return a.closure == b.closure;
  case OBJECT_BUILTIN:
    return a.builtin == b.builtin;
  case OBJECT_MODULE:
    return a.module == b.module;
  }
  return false;
}

const char *object_kind_name(Object object) {
  static const char *const names[] = {
      [OBJECT_NONE] = "none",        [OBJECT_BOOL] = "boolean",      [OBJECT_INTEGER] = "integer",
      [OBJECT_FLOAT] = "float",      [OBJECT_DIM] = "dimension",     [OBJECT_FORMULA] = "float",
      [OBJECT_TENSOR] = "tensor",    [OBJECT_STRING] = "string",     [OBJECT_ELEMENT] = "dtype",
      [OBJECT_TYPE] = "type",        [OBJECT_LIST] = "list",         [OBJECT_RECORD] = "record",
      [OBJECT_SLICE] = "slice",      [OBJECT_ELLIPSIS] = "ellipsis", [OBJECT_CLOSURE] = "function",
      [OBJECT_BUILTIN] = "function", [OBJECT_MODULE] = "module",
  };
  return names[object.kind];
}

// The shortest digits that read back to the same number, and that show it to be a float.
static const char *float_text(Context *context, double real) {
  const char *digits = "nan";
  for (int precision = 15; precision <= 17 && !isnan(real); precision++) {
    digits = string_format(context, "%.*g", precision, real);
    if (strtod(digits, NULL) == real) {
      break;
    }
  }
  return strpbrk(digits, ".en") ? digits : string_format(context, "%s.0", digits);
}

static const char *collection_text(Budget *budget, Object object) {
  bool is_record = object.kind == OBJECT_RECORD;
  Text text = text_new(budget->context);
  text_append(&text, is_record ? "{" : "[");
  for (int i = 0; i < count_of(object); i++) {
    Object item = item_at(object, i);
    const char *quote = item.kind == OBJECT_STRING ? "\"" : "";
    size_t before = text.length;
    text_append(&text, i ? ", " : "");
    if (is_record) {
      text_format(&text, "%s: ", key_at(object, i));
    }
    text_format(&text, "%s%s%s", quote, object_text(budget, item), quote);
    budget_reserve(budget, 4 * (text.length - before) + sizeof(Text));
  }
  text_append(&text, is_record ? "}" : "]");
  return text_string(&text);
}

const char *object_text(Budget *budget, Object object) {
  Context *context = budget->context;
  switch (object.kind) {
  case OBJECT_BOOL:
    return object.integer ? "true" : "false";
  case OBJECT_INTEGER:
    return object.is_large ? string_format(context, "%" PRIu64, (uint64_t)object.integer)
                           : string_format(context, "%" PRId64, object.integer);
  case OBJECT_FLOAT:
    return float_text(context, object.real);
  case OBJECT_DIM:
    return dim_text(object.dim);
  case OBJECT_TENSOR:
    return type_text(context, object.value->type);
  case OBJECT_STRING:
    return object.string;
  case OBJECT_ELEMENT:
    return snug_element_name(object.element);
  case OBJECT_TYPE:
    return type_text(context, *object.type);
  case OBJECT_LIST:
  case OBJECT_RECORD:
    return collection_text(budget, object);
  case OBJECT_NONE:
  case OBJECT_FORMULA:
  case OBJECT_SLICE:
  case OBJECT_ELLIPSIS:
  case OBJECT_CLOSURE:
  case OBJECT_BUILTIN:
  case OBJECT_MODULE:
    break;
  }
  return object_kind_name(object);
}

static const char *describe_record(Context *context, Object record) {
  enum { MOST_SHOWN = 8 };
  Text text = text_new(context);
  text_append(&text, "a record {");
  for (int i = 0; i < count_of(record) && i <= MOST_SHOWN; i++) {
    text_format(&text, "%s%.40s", i ? ", " : "", i < MOST_SHOWN ? key_at(record, i) : "...");
  }
  text_append(&text, "}");
  return text_string(&text);
}

const char *object_describe(Budget *budget, Object object) {
  Context *context = budget->context;
  switch (object.kind) {
  case OBJECT_NONE:
  case OBJECT_TENSOR:
    return object_text(budget, object);
  case OBJECT_BOOL:
  case OBJECT_INTEGER:
  case OBJECT_FLOAT:
  case OBJECT_DIM:
  case OBJECT_ELEMENT:
  case OBJECT_TYPE:
    return string_format(context, "the %s %s", object_kind_name(object),
                         object_text(budget, object));
  case OBJECT_FORMULA:
    return "a float that depends on a dimension";
  case OBJECT_STRING:
    return string_format(context, "the string \"%.60s\"", object.string);
  case OBJECT_LIST:
    return string_format(context, "a list of %d item%s", count_of(object),
                         count_of(object) == 1 ? "" : "s");
  case OBJECT_RECORD:
    return describe_record(context, object);
  case OBJECT_ELLIPSIS:
    return "`...`";
  case OBJECT_SLICE:
  case OBJECT_CLOSURE:
  case OBJECT_BUILTIN:
  case OBJECT_MODULE:
    break;
  }
  return string_format(context, "a %s", object_kind_name(object));
}
