// Learns the operators from the syntax of the library module `onnx`, so that one is added by
// writing its function and nothing else. Their names are the ones that start with a capital. Those
// of other domains than the standard one have a prefix, such as "Microsoft".
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "frontend/library.h"
#include "frontend/onnx/model.h"

static const char table_ending[] = "SHAPE_INPUTS";

static bool is_table(const Syntax *statement) {
  const char *ending =
      statement->kind == SYNTAX_CONST ? strstr(statement->text, table_ending) : NULL;
  return ending && strcmp(ending, table_ending) == 0;
}

// A key such as "Resize-10" speaks of that opset alone.
static void add_shape_inputs(Context *context, Map *operators, const char *key,
                             const Syntax *positions) {
  const OnnxOperator *named =
      map_get_string(operators, string_format(context, "%.*s", (int)strcspn(key, "-"), key));
  if (named) {
    OnnxOperator *op = NEW(context, OnnxOperator);
    *op = (OnnxOperator){named->function, positions};
    map_put_string(context, operators, key, op);
  }
}

Map onnx_operators(Context *context) {
  Map operators = {0};
  Vector(const Syntax *) rows = {0};
  Trees trees = library_parse(context, "onnx");
  FOR_EACH (tree, trees) {
    FOR_EACH (statement, tree->items) {
      if (statement->kind == SYNTAX_FUNCTION && isupper((unsigned char)statement->text[0])) {
        OnnxOperator *op = NEW(context, OnnxOperator);
        op->function = statement;
        map_put_string(context, &operators, statement->text, op);
      }
      for (int i = 0; is_table(statement) && i < statement->first->items.count; i++) {
        PUSH(context, rows, statement->first->items.items[i]);
      }
    }
  }
  FOR_EACH (row, rows) {
    add_shape_inputs(context, &operators, row->first->text, row->second);
  }
  return operators;
}

const OnnxOperator *onnx_find_operator(Context *context, const Map *operators, const char *name,
                                       int64_t opset) {
  const OnnxOperator *op =
      map_get_string(operators, string_format(context, "%s-%" PRId64, name, opset));
  op = op ? op : map_get_string(operators, name);
  return op && strcmp(op->function->text, name) == 0 ? op : NULL;
}

int onnx_parameter(const OnnxOperator *op, const char *name) {
  FOR_EACH (parameter, op->function->items) {
    if (parameter->kind == SYNTAX_LABEL && strcmp(parameter->text, name) == 0) {
      return parameter_at;
    }
  }
  return -1;
}

bool onnx_names_element(const OnnxAttribute *attribute) {
  static const char *const names[] = {"to", "dtype", "output_dtype", "output_datatype",
                                      "output_type"};
  return string_is_among(attribute->name, names, COUNT_OF(names)) &&
         attribute->proto->type == ATTRIBUTE_INT;
}

const OnnxAttribute *onnx_attribute(const OnnxNode *node, const char *name) {
  for (int i = 0; i < node->attributes.count; i++) {
    if (strcmp(node->attributes.items[i].name, name) == 0) {
      return &node->attributes.items[i];
    }
  }
  return NULL;
}

OnnxAttribute onnx_take_attribute(OnnxNode *node, const char *name) {
  OnnxAttribute taken = {0};
  int kept = 0;
  FOR_EACH (attribute, node->attributes) {
    if (strcmp(attribute.name, name) == 0) {
      taken = attribute;
    } else {
      node->attributes.items[kept++] = attribute;
    }
  }
  node->attributes.count = kept;
  return taken;
}

int64_t onnx_integer(const OnnxNode *node, const char *name, int64_t otherwise) {
  const OnnxAttribute *attribute = onnx_attribute(node, name);
  return attribute && attribute->proto->type == ATTRIBUTE_INT ? attribute->proto->i : otherwise;
}
