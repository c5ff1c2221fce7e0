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

// The entry that holds for a weight, or 0 if the format lacks the field.
static uint32_t entry_for(const SnugBlockFormat *format, const uint32_t *words, SnugField field,
                          int weight) {
  int bits = snug_field_bits(format, field);
  int at = snug_field_start(format, field) + weight / snug_field_span(format, field) * bits;
  uint64_t pair = (uint64_t)words[at / 32 + 1] << 32 | words[at / 32];
  return (uint32_t)(pair >> at % 32 & (((uint64_t)1 << bits) - 1));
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

static uint32_t plane_part(const uint32_t *plane, int bits, int place) {
  int quad = place / SNUG_QUAD;
  int shift = place % SNUG_QUAD * 8 + snug_quad_shift(bits, quad);
  return bits > 0 ? plane[snug_quad_word(bits, quad)] >> shift & ((1U << bits) - 1) : 0;
}

static void decode_group(const SnugBlockFormat *format, const uint32_t *words, int first,
                         float *weights) {
  float scale = scale_of(format, entry_for(format, words, SNUG_FIELD_SCALE, first));
  float min = scale_of(format, entry_for(format, words, SNUG_FIELD_MIN, first));
  if (format->group) {
    int subscale = (int)entry_for(format, words, SNUG_FIELD_SUBSCALE, first);
    scale *= (float)(subscale - format->subscale_zero);
    min *= (float)entry_for(format, words, SNUG_FIELD_SUBMIN, first);
  }
  int zero =
      format->zero_bits ? (int)entry_for(format, words, SNUG_FIELD_ZERO, first) : format->zero;
  int low = snug_low_bits(format);
  int chunk_start = snug_header_words(format) + first / SNUG_CHUNK * format->bits;
  const uint32_t *chunk = words + chunk_start;
  for (int i = first; i < first + SNUG_SHORTEST_GROUP; i++) {
    int code = (int)(plane_part(chunk, low, i % SNUG_CHUNK) |
                     plane_part(chunk + low, format->bits - low, i % SNUG_CHUNK) << low);
    float product = scale * (float)(format->has_table ? format->table[code] : code - zero);
    weights[i] = format->has_min ? product + min : product;
  }
}

void snug_block_decode(const SnugBlockFormat *format, const uint32_t *words, float *weights) {
  for (int first = 0; first < format->length; first += SNUG_SHORTEST_GROUP) {
    decode_group(format, words, first, weights);
  }
}
