// Mutates one field of an ONNX model, and corrects the lengths of the messages around it.
#include <string.h>

#include "frontend/onnx/wire.h"
#include "support/text.h"
#include "tests/fuzz/common/mutate.h"

extern const ProtobufCMessageDescriptor model_proto__descriptor;

enum { KEPT_FIELDS = 2048, LONGEST_FIELD = 256, DEEPEST = 16 };

typedef struct Kept {
  const ProtobufCMessageDescriptor *schema; // Of the message that it was in.
  uint32_t number;
  size_t length;
  uint8_t bytes[LONGEST_FIELD];
} Kept;

typedef struct Mutation {
  Context context;
  uint64_t random;
  WireSpan model;
  Text result;
} Mutation;

static Kept kept[KEPT_FIELDS];

static void append_span(Text *text, const uint8_t *start, const uint8_t *end) {
  text_append_bytes(text, start, (size_t)(end - start));
}

static void append_varint(Text *text, uint64_t value) {
  do {
    uint8_t byte = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
    text_append_bytes(text, &byte, 1);
    value >>= 7;
  } while (value > 0);
}

static int64_t edge_number(Mutation *mutation) {
  static const int64_t edges[] = {
      65,
      4097,
      65536,
      INT32_MAX,
      INT32_MIN,
      INT64_C(1) << 32,
      INT64_MAX,
      INT64_MAX - 1,
      INT64_C(1) << 62,
      INT64_MIN,
      INT64_C(1) << 40,
  };
  size_t way = fuzz_random(&mutation->random, 4);
  return way == 0   ? edges[fuzz_random(&mutation->random, COUNT_OF(edges))]
         : way == 1 ? (int64_t)fuzz_random(&mutation->random, 28)
                    : (int64_t)fuzz_random(&mutation->random, 8) - 3;
}

// Chooses a field, the longer ones more often. False if the message is empty or damaged.
static bool choose_field(Mutation *mutation, WireSpan message, WireField *chosen) {
  size_t total = 0;
  WireField field;
  while (message.start < message.end && wire_take_field(&message, &field) == WIRE_READ) {
    size_t weight = 8 + span_length(field.payload);
    total += weight;
    if (fuzz_random(&mutation->random, total) < weight) {
      *chosen = field;
    }
  }
  return chosen->tag.start != NULL;
}

// Appends a field that was seen in such a message before: one of that number, unless it is 0.
static void append_kept(Mutation *mutation, Text *text, const ProtobufCMessageDescriptor *schema,
                        uint32_t number) {
  size_t first = fuzz_random(&mutation->random, KEPT_FIELDS);
  for (size_t i = 0; i < KEPT_FIELDS; i++) {
    const Kept *field = &kept[(first + i) % KEPT_FIELDS];
    if (field->schema == schema && (number == 0 || field->number == number)) {
      text_append_bytes(text, field->bytes, field->length);
      return;
    }
  }
}

static void keep(Mutation *mutation, const ProtobufCMessageDescriptor *schema, WireField field) {
  size_t length = (size_t)(field.payload.end - field.tag.start);
  if (length <= LONGEST_FIELD) {
    Kept *slot = &kept[fuzz_random(&mutation->random, KEPT_FIELDS)];
    *slot = (Kept){.schema = schema, .number = field.number, .length = length};
    memcpy(slot->bytes, field.tag.start, length);
  }
}

// Bytes whose count is a multiple of 8 may be the elements of a shape, or a list of axes.
static Text changed_bytes(Mutation *mutation, WireSpan bytes) {
  Text text = text_new(&mutation->context);
  size_t length = span_length(bytes);
  append_span(&text, bytes.start, bytes.end);
  text_append(&text, "room for more");
  if (length > 0 && length % 8 == 0) {
    int64_t number = edge_number(mutation);
    memcpy(text.bytes + fuzz_random(&mutation->random, length / 8) * 8, &number, sizeof number);
    text.length = length;
  } else {
    text.length = LLVMFuzzerMutate((uint8_t *)text.bytes, length, text.length);
  }
  return text;
}

static Text mutate_message(Mutation *mutation, const ProtobufCMessageDescriptor *schema,
                           WireSpan message, int depth);

static void append_changed(Mutation *mutation, Text *text, WireField field,
                           const ProtobufCMessageDescriptor *inner, int depth) {
  static const float reals[] = {
      0, -1, 0.5F, 3, 1e-40F, 3e38F, __builtin_inff(), __builtin_nanf("")};
  append_span(text, field.tag.start, field.tag.end);
  if (field.type == PROTOBUF_C_WIRE_TYPE_VARINT) {
    append_varint(text, (uint64_t)edge_number(mutation));
  } else if (field.type == PROTOBUF_C_WIRE_TYPE_32BIT) {
    text_append_bytes(text, &reals[fuzz_random(&mutation->random, COUNT_OF(reals))], sizeof *reals);
  } else if (field.type == PROTOBUF_C_WIRE_TYPE_64BIT) {
    text_append_bytes(text, &(int64_t){edge_number(mutation)}, sizeof(int64_t));
  } else {
    Text payload = inner && depth < DEEPEST
                       ? mutate_message(mutation, inner, field.payload, depth + 1)
                       : changed_bytes(mutation, field.payload);
    append_varint(text, payload.length);
    text_append_bytes(text, text_string(&payload), payload.length);
  }
}

static Text mutate_message(Mutation *mutation, const ProtobufCMessageDescriptor *schema,
                           WireSpan message, int depth) {
  Text text = text_new(&mutation->context);
  WireField field = {0};
  if (!choose_field(mutation, message, &field)) {
    append_kept(mutation, &text, schema, 0);
    return text;
  }
  const ProtobufCFieldDescriptor *known =
      protobuf_c_message_descriptor_get_field(schema, field.number);
  const ProtobufCMessageDescriptor *inner =
      known && known->type == PROTOBUF_C_TYPE_MESSAGE ? known->descriptor : NULL;
  enum { DROP, REPEAT, EXCHANGE, ADD };
  size_t way = fuzz_random(&mutation->random, inner ? 32 : 7);
  append_span(&text, message.start,
              way == REPEAT || way == ADD ? field.payload.end : field.tag.start);
  if (way == REPEAT) {
    append_span(&text, field.tag.start, field.payload.end);
  } else if (way == EXCHANGE || way == ADD) {
    append_kept(mutation, &text, schema, way == ADD ? 0 : field.number);
  } else if (way != DROP) {
    append_changed(mutation, &text, field, inner, depth);
  }
  append_span(&text, field.payload.end, message.end);
  keep(mutation, schema, field);
  return text;
}

static void mutate_model(void *data) {
  Mutation *mutation = data;
  mutation->result = mutate_message(mutation, &model_proto__descriptor, mutation->model, 0);
}

size_t mutate_onnx(uint8_t *data, size_t size, size_t room, unsigned seed) {
  Mutation mutation = {.random = seed, .model = {data, data + size}};
  bool is_done = seed % 10 != 0 && context_try(&mutation.context, mutate_model, &mutation) &&
                 mutation.result.length > 0 && mutation.result.length <= room;
  if (is_done) {
    memcpy(data, mutation.result.bytes, mutation.result.length);
  }
  context_destroy(&mutation.context);
  return is_done ? mutation.result.length : LLVMFuzzerMutate(data, size, room);
}
