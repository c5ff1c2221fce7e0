// The protobuf encoding: a field is a tag, and then a varint, a fixed number, or a length and
// bytes.
#include "frontend/onnx/wire.h"

WireStatus wire_take_varint(WireSpan *rest, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (rest->start == rest->end) {
      return WIRE_CUT_SHORT;
    }
    uint8_t byte = *rest->start++;
    *value |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80) {
      return WIRE_READ;
    }
  }
  return WIRE_DAMAGED;
}

static WireStatus take_bytes(WireSpan *rest, uint64_t length, WireSpan *taken) {
  if (length > span_length(*rest)) {
    return WIRE_CUT_SHORT;
  }
  *taken = (WireSpan){rest->start, rest->start + length};
  rest->start = taken->end;
  return WIRE_READ;
}

WireStatus wire_take_field(WireSpan *rest, WireField *field) {
  const uint8_t *start = rest->start;
  uint64_t number = 0;
  WireStatus status = wire_take_varint(rest, &number);
  if (status != WIRE_READ) {
    return status;
  }
  if (number >> 3 == 0 || number > UINT32_MAX) {
    return WIRE_DAMAGED;
  }
  *field = (WireField){(uint32_t)(number >> 3), number & 7, .tag = {start, rest->start}};
  switch (field->type) {
  case PROTOBUF_C_WIRE_TYPE_VARINT:
    status = wire_take_varint(rest, &number);
    field->payload = (WireSpan){field->tag.end, rest->start};
    return status;
  case PROTOBUF_C_WIRE_TYPE_64BIT:
    return take_bytes(rest, 8, &field->payload);
  case PROTOBUF_C_WIRE_TYPE_32BIT:
    return take_bytes(rest, 4, &field->payload);
  case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
    status = wire_take_varint(rest, &number);
    return status == WIRE_READ ? take_bytes(rest, number, &field->payload) : status;
  }
  return WIRE_DAMAGED;
}
