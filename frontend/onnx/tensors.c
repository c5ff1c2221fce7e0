// The tensors of a model: their types, and their elements, which are decoded from the mapped file
// straight into their destination.
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "frontend/onnx/wire.h"
#include "support/sizes.h"

enum { FLOAT_DATA = 4, INT32_DATA, INT64_DATA = 7, RAW_DATA = 9, DOUBLE_DATA, UINT64_DATA };
enum { LOCATION_EXTERNAL = 1, PIECE_BYTES = 16 << 20 };

const char *onnx_element(Context *context, int64_t data_type, Element *element) {
  static const int numbers[SNUG_ELEMENT_COUNT] = {
      [SNUG_F32] = 1,  [SNUG_U8] = 2,   [SNUG_I8] = 3,    [SNUG_U16] = 4,  [SNUG_I16] = 5,
      [SNUG_I32] = 6,  [SNUG_I64] = 7,  [SNUG_BOOL] = 9,  [SNUG_F16] = 10, [SNUG_F64] = 11,
      [SNUG_U32] = 12, [SNUG_U64] = 13, [SNUG_BF16] = 16,
  };
  static const char *const others[] = {
      [0] = "undefined",   [8] = "string",      [14] = "complex64",
      [15] = "complex128", [27] = "float6e2m3", [28] = "float6e3m2",
  };
  const OnnxSmallType *small = onnx_small_type(data_type);
  if (small) {
    *element = small->carrier;
    return NULL;
  }
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    if (numbers[i] == data_type) {
      *element = (Element)i;
      return NULL;
    }
  }
  if (data_type < 0 || data_type >= COUNT_OF(others)) {
    return string_format(context, "the element type number %" PRId64, data_type);
  }
  return string_format(context, "the element type %s", others[data_type]);
}

// The field that holds a type's elements where they are not raw bytes.
static uint32_t typed_field(Element element) {
  static const uint32_t fields[SNUG_ELEMENT_COUNT] = {
      [SNUG_F32] = FLOAT_DATA,  [SNUG_F64] = DOUBLE_DATA, [SNUG_I64] = INT64_DATA,
      [SNUG_U32] = UINT64_DATA, [SNUG_U64] = UINT64_DATA,
  };
  return fields[element] ? fields[element] : INT32_DATA;
}

typedef struct TensorDecoder {
  const OnnxModel *model;
  char *destination; // Null to count the bytes only.
  int64_t room;
  int64_t bytes;
} TensorDecoder;

static void put(TensorDecoder *decoder, const void *source, int64_t bytes) {
  if (decoder->destination && decoder->bytes + bytes <= decoder->room) {
    memcpy(decoder->destination + decoder->bytes, source, (size_t)bytes);
  }
  decoder->bytes += bytes;
}

static void put_bytes(TensorDecoder *decoder, WireSpan rest) {
  for (; span_length(rest) > PIECE_BYTES; rest.start += PIECE_BYTES) {
    put(decoder, rest.start, PIECE_BYTES);
    onnx_drop_pages(decoder->model);
  }
  put(decoder, rest.start, (int64_t)span_length(rest));
}

// An element is a varint's low bytes, also where it is a 16-bit float.
static void put_varints(TensorDecoder *decoder, WireSpan rest, Element element) {
  uint64_t value = 0;
  while (wire_take_varint(&rest, &value) == WIRE_READ) {
    put(decoder, &value, snug_element_bytes(element));
  }
}

int64_t onnx_file_bytes(const OnnxTensor *tensor) {
  int64_t bytes = snug_shape_bytes(&tensor->shape, tensor->element);
  return tensor->bits ? size_ceil_divide(bytes, 8 / tensor->bits) : bytes;
}

static void decode(const OnnxModel *model, const char *name, const OnnxTensor *tensor,
                   void *destination) {
  TensorDecoder decoder = {model, destination, onnx_file_bytes(tensor), 0};
  uint32_t typed = typed_field(tensor->element);
  WireSpan rest = {model->bytes + tensor->proto->start, model->bytes + tensor->proto->end};
  WireField field;
  while (wire_take_field(&rest, &field) == WIRE_READ) {
    bool is_float = field.number == FLOAT_DATA || field.number == DOUBLE_DATA;
    if (field.number == RAW_DATA || (field.number == typed && is_float)) {
      put_bytes(&decoder, field.payload);
    } else if (field.number == typed) {
      put_varints(&decoder, field.payload, tensor->element);
    }
  }
  onnx_drop_pages(model);
  if (decoder.bytes != decoder.room) {
    onnx_fail(model, "the tensor %s is %s%s, which takes %" PRId64 " bytes, but has %" PRId64,
              onnx_quote(model->context, name), snug_element_name(tensor->element),
              snug_shape_text(&tensor->shape).text, decoder.room, decoder.bytes);
  }
}

static bool is_external(const OnnxTensor *tensor) {
  return tensor->proto && tensor->proto->data_location == LOCATION_EXTERNAL;
}

const OnnxTensor *onnx_tensor(const OnnxModel *model, const char *name, const TensorProto *proto) {
  Context *context = model->context;
  OnnxTensor *tensor = NEW(context, OnnxTensor);
  tensor->proto = proto;
  tensor->small = onnx_small_type(proto->data_type);
  tensor->bits = tensor->small && tensor->small->bits < 8 ? tensor->small->bits : 0;
  tensor->unsupported = onnx_element(context, proto->data_type, &tensor->element);
  if (onnx_is_small_float(tensor->small)) {
    tensor->element = SNUG_U8;
  }
  if (proto->n_dims > MAX_RANK) {
    tensor->unsupported = string_format(context, "tensors of more than %d axes", MAX_RANK);
  }
  if (tensor->unsupported) {
    return tensor;
  }
  int64_t bytes = snug_element_bytes(tensor->element);
  for (size_t axis = 0; axis < proto->n_dims; axis++) {
    int64_t size = proto->dims[axis];
    bytes = size_multiply(bytes, size_max(size, 1));
    if (size < 0 || bytes > MAX_TENSOR_BYTES) {
      onnx_fail(model, "the tensor %s has an axis of %" PRId64 ", which is %s",
                onnx_quote(context, name), size, size < 0 ? "negative" : "too large");
    }
    tensor->shape.axes[tensor->shape.rank++] = size;
  }
  if (!is_external(tensor)) {
    decode(model, name, tensor, NULL);
  }
  return tensor;
}

void onnx_locate_tensor(const OnnxModel *model, const OnnxValue *value) {
  if (value->constant->blocks) {
    onnx_locate_blocks(model, value->constant);
  } else if (is_external(value->constant)) {
    onnx_read_external(model, value, NULL);
  }
}

// Gives each element a byte, in place, and so from the last to the first.
static void unpack(const OnnxTensor *tensor, uint8_t *bytes) {
  int bits = tensor->bits;
  int sign = tensor->element == SNUG_I8 ? 1 << (bits - 1) : 0;
  for (int64_t i = snug_shape_count(&tensor->shape) - 1; i >= 0; i--) {
    int code = bytes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    bytes[i] = (uint8_t)((code ^ sign) - sign);
  }
}

void onnx_read_tensor(const OnnxModel *model, const OnnxValue *value, void *destination) {
  const OnnxTensor *tensor = value->constant;
  int64_t bytes = snug_shape_bytes(&tensor->shape, tensor->element);
  if (tensor->blocks) {
    onnx_encode_blocks(model, tensor, destination);
  } else if (is_external(tensor)) {
    onnx_read_external(model, value, destination);
  } else if (tensor->proto) {
    decode(model, value->name, tensor, destination);
  } else if (bytes > 0) {
    memcpy(destination, tensor->data, (size_t)bytes);
  }
  if (tensor->proto && tensor->bits) {
    unpack(tensor, destination);
  }
  for (int64_t i = 0; tensor->element == SNUG_BOOL && i < bytes; i++) {
    ((uint8_t *)destination)[i] = ((uint8_t *)destination)[i] != 0;
  }
}

// External data may be absent where only a plan is wanted.
bool onnx_is_uniform(const OnnxModel *model, const OnnxValue *value, Scalar *element) {
  const OnnxTensor *tensor = value->constant;
  int64_t count = snug_shape_count(&tensor->shape);
  if ((tensor->element != SNUG_I8 && tensor->element != SNUG_U8) || tensor->shape.rank != 1 ||
      count < 2 || is_external(tensor)) {
    return false;
  }
  Context *scratch = context_child(model->context);
  uint8_t *bytes = NEW_ARRAY(scratch, uint8_t, count);
  onnx_read_tensor(model, value, bytes);
  *element = scalar_load(tensor->element, bytes, 0);
  bool is_uniform = memcmp(bytes, bytes + 1, (size_t)count - 1) == 0;
  context_release(scratch);
  return is_uniform;
}
