// Steps over the fields of a protobuf message in place. protobuf-c copies all that it unpacks, so
// this is how the importer finds a model's tensors without holding them.
#ifndef FRONTEND_ONNX_WIRE_H
#define FRONTEND_ONNX_WIRE_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef struct Span {
  const uint8_t *start;
  const uint8_t *end;
} Span;

typedef struct WireField {
  uint32_t number;
  ProtobufCWireType type;
  Span tag;
  Span payload; // Without its length, if it has one.
} WireField;

typedef enum WireStatus { WIRE_READ, WIRE_CUT_SHORT, WIRE_DAMAGED } WireStatus;

static inline size_t span_length(Span span) {
  return (size_t)(span.end - span.start);
}

// These take from the start of `rest`.
WireStatus wire_take_varint(Span *rest, uint64_t *value);
WireStatus wire_take_field(Span *rest, WireField *field);

#endif
