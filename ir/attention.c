// The shapes of fused attention, and its formula as text.
#include "ir/attention.h"

AttentionShape attention_shape(const Node *node) {
  Shape queries = node->inputs[OPERAND_QUERIES]->type.shape;
  Shape keys = node->inputs[OPERAND_KEYS]->type.shape;
  int batch_rank = keys.rank - 2;
  return (AttentionShape){shape_part(queries, 0, batch_rank),
                          shape_part(queries, batch_rank, queries.rank - 2),
                          shape_part(queries, queries.rank - 2, queries.rank - 1),
                          shape_part(keys, batch_rank, batch_rank + 1)};
}

Shape attention_result_order(DimTable *dims, AttentionResult result, Shape shape) {
  const Dim *moved[MAX_RANK];
  int position = shape.rank - 2;
  for (int axis = 0; axis < shape.rank; axis++) {
    bool is_shifted = axis > result.position_axis && axis <= position;
    moved[axis] = shape.dims[axis == result.position_axis ? position : axis - is_shifted];
  }
  return shape_new(dims, moved, shape.rank);
}

int64_t attention_depth(const Node *node) {
  int64_t depth = 0;
  for (int i = 0; i < 2; i++) {
    depth += attention_width(node->inputs[OPERAND_KEYS + i])->high +
             (node->op == &op_attention ? 0 : attention_width(node->results[i])->high);
  }
  return depth;
}

const char *formula_part_name(FormulaPart part) {
  static const char *const names[] = {"score", "factor", "kept", "product_gradient",
                                      "start", "end"};
  return names[part];
}

const char *formula_text(Context *context, const Attention *attention, const char *const *terms) {
  const char *names[MOST_LINES] = {"product", "score_gradient"};
  Text text = text_new(context);
  text_format(&text, "fn(%s, %s) {\n", names[LINE_PRODUCT], names[LINE_SCORE_GRADIENT]);
  for (int at = FIRST_OWN_LINE; at < attention->line_count; at++) {
    FormulaLine line = attention->lines[at];
    if (!line.op) {
      int term = line.arguments[0];
      names[at] = terms ? terms[term] : string_format(context, "terms[%d]", term);
      continue;
    }
    names[at] = string_format(context, "line%d", at);
    text_format(&text, "let %s = %s(", names[at], line.op->name);
    for (int i = 0; i < line.op->arity; i++) {
      text_format(&text, "%s%s", i > 0 ? ", " : "", names[line.arguments[i]]);
    }
    text_format(&text, "%s%s)\n", line.op == &op_cast ? ", " : "",
                line.op == &op_cast ? snug_element_name(line.element) : "");
  }
  for (FormulaPart part = PART_SCORE; part < PART_COUNT; part++) {
    if (attention->parts[part] != NO_LINE) {
      text_format(&text, "%s%s: %s", part == PART_SCORE ? "return {" : ", ",
                  formula_part_name(part), names[attention->parts[part]]);
    }
  }
  text_append(&text, "} }");
  return text_string(&text);
}
