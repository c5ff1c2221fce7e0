// Steps over the fields of a protobuf message in place. protobuf-c copies all that it unpacks, so
// this is how the importer finds a model's tensors without holding them.
#ifndef FRONTEND_ONNX_WIRE_H
#define FRONTEND_ONNX_WIRE_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef struct WireSpan {
  const uint8_t *start;
  const uint8_t *end;
} WireSpan;

typedef struct WireField {
  uint32_t number;
  ProtobufCWireType type;
  WireSpan tag;
  WireSpan payload; // Without its length, if it has one.
} WireField;

typedef enum WireStatus { WIRE_READ, WIRE_CUT_SHORT, WIRE_DAMAGED } WireStatus;

static inline size_t span_length(WireSpan span) {
  return (size_t)(span.end - span.start);
}

// These take from the start of `rest`.
WireStatus wire_take_varint(WireSpan *rest, uint64_t *value);
WireStatus wire_take_field(WireSpan *rest, WireField *field);

#endif
