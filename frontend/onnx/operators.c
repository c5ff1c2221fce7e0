// Learns the operators from the syntax of the library module `onnx`, so that one is added by
// writing its function and nothing else. Their names are the ones that start with a capital.
#include <ctype.h>
#include <string.h>

#include "frontend/library.h"
#include "frontend/onnx/model.h"

static const char table_ending[] = "SHAPE_INPUTS";

static bool is_table(const Syntax *statement) {
  const char *ending =
      statement->kind == SYNTAX_CONST ? strstr(statement->text, table_ending) : NULL;
  return ending && strcmp(ending, table_ending) == 0;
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
    OnnxOperator *op = map_get_string(&operators, row->first->text);
    if (op) {
      op->shape_inputs = row->second;
    }
  }
  return operators;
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
  static const char *const names[] = {"to", "dtype", "output_dtype", "output_datatype"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (strcmp(attribute->name, names[i]) == 0) {
      return attribute->proto->type == ATTRIBUTE_INT;
    }
  }
  return false;
}
