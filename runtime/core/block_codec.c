// Encodes and decodes one quantised block, a word at a time.
#include "runtime/core/block_codec.h"

#include <string.h>

#include "runtime/core/half.h"

enum { CHUNK_QUADS = SNUG_CHUNK / SNUG_QUAD, EACH_BYTE = 0x01010101 };

SnugBlockFormat snug_format_for_depth(SnugBlockFormat format, int64_t depth) {
  int step = format.span < SNUG_CHUNK ? SNUG_CHUNK : format.span;
  SnugBlockFormat best = format;
  int64_t fewest = INT64_MAX;
  for (format.length = step; format.length <= SNUG_LONGEST_BLOCK; format.length += step) {
    int64_t words = (depth + format.length - 1) / format.length * snug_block_words(&format);
    // A padded block costs time too, in every product.
    bool is_padded = depth % format.length != 0;
    if (words < fewest && (!is_padded || depth % step != 0)) {
      fewest = words;
      best = format;
    }
  }
  return best;
}

// A plane holds the bits of a chunk's codes from `first_bit` on.
static void encode_plane(const uint8_t *codes, int first_bit, int bits, uint32_t *plane) {
  for (int quad = 0; bits > 0 && quad < CHUNK_QUADS; quad++, codes += SNUG_QUAD) {
    uint32_t bytes = codes[0] | codes[1] << 8 | codes[2] << 16 | (uint32_t)codes[3] << 24;
    uint32_t part = bytes >> first_bit & ((1U << bits) - 1) * EACH_BYTE;
    plane[snug_quad_word(bits, quad)] |= part << snug_quad_shift(bits, quad);
  }
}

void snug_block_encode(const SnugBlockFormat *format, const SnugBlockFields *fields,
                       uint32_t *words) {
  memset(words, 0, sizeof *words * (size_t)snug_block_words(format));
  for (int field = 0; field < SNUG_HEADER_FIELDS; field++) {
    int bits = snug_field_bits(format, field);
    int at = snug_field_start(format, field);
    int end = at + snug_field_total_bits(format, field);
    for (const uint32_t *entry = fields->header[field]; at < end; at += bits, entry++) {
      uint64_t shifted = (uint64_t)*entry << at % 32;
      words[at / 32] |= (uint32_t)shifted;
      words[at / 32 + 1] |= (uint32_t)(shifted >> 32);
    }
  }
  int low = snug_low_bits(format);
  uint32_t *chunk = words + snug_header_words(format);
  for (int first = 0; first < format->length; first += SNUG_CHUNK, chunk += format->bits) {
    encode_plane(fields->codes + first, 0, low, chunk);
    encode_plane(fields->codes + first, low, format->bits - low, chunk + low);
  }
}

static float scale_of(const SnugBlockFormat *format, uint32_t bits) {
  switch ((SnugScaleType)format->scale_type) {
  case SNUG_SCALE_F16:
    return snug_f16_to_f32((uint16_t)bits);
  case SNUG_SCALE_BF16:
    return snug_bf16_to_f32((uint16_t)bits);
  case SNUG_SCALE_POWER:
    return snug_f32_bits(bits < 2 ? 0x00200000U << bits : (bits - 1) << 23);
  case SNUG_SCALE_F32:
    break;
  }
  return snug_f32_bits(bits);
}

// Without mins, `min` is -0, which leaves every number as it is, even a zero's sign.
typedef struct GroupScaling {
  float scale;
  float min;
  int zero;
} GroupScaling;

static GroupScaling scaling_of_span(const SnugBlockFormat *format, const SnugBlockFields *fields,
                                    int span) {
  return (GroupScaling){
      .scale = scale_of(format, fields->header[SNUG_FIELD_SCALE][span]),
      .min = format->has_min ? scale_of(format, fields->header[SNUG_FIELD_MIN][span]) : -0.0F,
      .zero = format->zero_bits ? (int)fields->header[SNUG_FIELD_ZERO][span] : format->zero,
  };
}

static GroupScaling with_second_level(const SnugBlockFormat *format, const SnugBlockFields *fields,
                                      int group, GroupScaling scaling) {
  scaling.scale *= (float)((int)fields->header[SNUG_FIELD_SUBSCALE][group] - format->subscale_zero);
  scaling.min *= format->has_min ? (float)fields->header[SNUG_FIELD_SUBMIN][group] : 1;
  return scaling;
}

// The loops have a fixed length, so that the C compiler makes vector code of them.
static void evaluate_group(const SnugBlockFormat *format, const uint8_t *codes,
                           GroupScaling scaling, float *weights) {
  int levels[SNUG_SHORTEST_GROUP];
  for (int i = 0; i < SNUG_SHORTEST_GROUP; i++) {
    levels[i] = codes[i] - scaling.zero;
  }
  for (int i = 0; format->has_table && i < SNUG_SHORTEST_GROUP; i++) {
    levels[i] = format->table[codes[i]];
  }
  for (int i = 0; i < SNUG_SHORTEST_GROUP; i++) {
    weights[i] = scaling.scale * (float)levels[i] + scaling.min;
  }
}

void snug_block_evaluate(const SnugBlockFormat *format, const SnugBlockFields *fields,
                         float *weights) {
  for (int span = 0, first = 0; first < format->length; span++) {
    GroupScaling outer = scaling_of_span(format, fields, span);
    for (int end = first + format->span; first < end; first += SNUG_SHORTEST_GROUP) {
      GroupScaling scaling =
          format->group ? with_second_level(format, fields, first / format->group, outer) : outer;
      evaluate_group(format, fields->codes + first, scaling, weights + first);
    }
  }
}

static void decode_plane(const uint32_t *plane, int first_bit, int bits, uint8_t *codes) {
  for (int i = 0; bits > 0 && i < SNUG_CHUNK; i++) {
    int quad = i / SNUG_QUAD;
    int shift = i % SNUG_QUAD * 8 + snug_quad_shift(bits, quad);
    codes[i] |= (plane[snug_quad_word(bits, quad)] >> shift & ((1U << bits) - 1)) << first_bit;
  }
}

void snug_block_decode(const SnugBlockFormat *format, const uint32_t *words, float *weights) {
  SnugBlockFields fields = {0};
  for (int field = 0; field < SNUG_HEADER_FIELDS; field++) {
    int bits = snug_field_bits(format, field);
    int at = snug_field_start(format, field);
    int end = at + snug_field_total_bits(format, field);
    for (uint32_t *entry = fields.header[field]; at < end; at += bits, entry++) {
      uint64_t pair = (uint64_t)words[at / 32 + 1] << 32 | words[at / 32];
      *entry = (uint32_t)(pair >> at % 32 & (((uint64_t)1 << bits) - 1));
    }
  }
  int low = snug_low_bits(format);
  const uint32_t *chunk = words + snug_header_words(format);
  for (int first = 0; first < format->length; first += SNUG_CHUNK, chunk += format->bits) {
    decode_plane(chunk, 0, low, fields.codes + first);
    decode_plane(chunk + low, low, format->bits - low, fields.codes + first);
  }
  snug_block_evaluate(format, &fields, weights);
}
