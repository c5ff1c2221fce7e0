// The element types of 8 bits or fewer that ONNX has and the language lacks. A value of such a type
// is carried in a wider one that holds it exactly, so operators that only move elements need not
// know of it. This file finds the values whose type in the file is small, for the few operators
// that do need to. The arithmetic is in the library, in onnx/small_types.snug.
#include <string.h>

#include "frontend/onnx/model.h"

static const OnnxSmallType small_types[] = {
    {17, "float8e4m3fn", 8, SNUG_F32}, {18, "float8e4m3fnuz", 8, SNUG_F32},
    {19, "float8e5m2", 8, SNUG_F32},   {20, "float8e5m2fnuz", 8, SNUG_F32},
    {21, "uint4", 4, SNUG_U8},         {22, "int4", 4, SNUG_I8},
    {23, "float4e2m1", 4, SNUG_F32},   {24, "float8e8m0", 8, SNUG_F32},
    {25, "uint2", 2, SNUG_U8},         {26, "int2", 2, SNUG_I8},
};

const OnnxSmallType *onnx_small_type(int64_t data_type) {
  for (int i = 0; i < COUNT_OF(small_types); i++) {
    if (small_types[i].number == data_type) {
      return &small_types[i];
    }
  }
  return NULL;
}

bool onnx_is_small_float(const OnnxSmallType *type) {
  return type && type->carrier == SNUG_F32;
}

// The position of the input whose type the first output has, or -1. Only operators that convert
// elements are listed, since any other that takes a small type moves those of its first input.
static int input_of_same_type(const OnnxNode *node) {
  static const struct {
    const char *name;
    int position;
  } converters[] = {
      {"CastLike", 1},
      {"QuantizeLinear", 2},
      {"QLinearMatMul", 7},
      {"DequantizeLinear", -1},
      {"GatherBlockQuantized", -1},
      {"IsInf", -1},
      {"IsNaN", -1},
      {"OptionalHasElement", -1},
      {"Shape", -1},
      {"Size", -1},
  };
  for (int i = 0; i < COUNT_OF(converters); i++) {
    if (strcmp(node->proto->op_type, converters[i].name) == 0) {
      return converters[i].position;
    }
  }
  return 0;
}

const OnnxSmallType *onnx_small_result(const OnnxNode *node) {
  FOR_EACH (attribute, node->attributes) {
    if (onnx_names_element(&attribute) && attribute.proto->i) {
      return onnx_small_type(attribute.proto->i);
    }
    if (attribute.tensor) {
      return attribute.tensor->small;
    }
  }
  const OnnxValue *input = onnx_value_at(node->inputs, input_of_same_type(node));
  return input ? input->small : NULL;
}

// A constant of a small float holds codes, and one of under 8 bits may stay packed.
const char *onnx_small_expression(Context *context, const OnnxValue *value, bool is_packed) {
  const OnnxTensor *tensor = value->constant;
  const char *name = onnx_quote(context, value->small->name);
  if (is_packed) {
    return string_format(context, "onnx.unpacked(%s, %s, %s)", value->spelling, name,
                         snug_shape_text(&tensor->shape).text);
  }
  if (!onnx_is_small_float(value->small)) {
    return value->spelling;
  }
  return tensor && tensor->small
             ? string_format(context, "onnx.decoded(%s, %s)", value->spelling, name)
             : string_format(context, "onnx.Cast(%s, %s, saturate = 0, round_mode = \"nearest\")",
                             value->spelling, name);
}
