// A row for each type of GGUF. A quantised one has the format that holds its values exactly, and a
// function that finds the fields in one of its blocks. The comment on each lists the block's parts
// in order, with their bytes.
#include "io/gguf_types.h"

#include <stddef.h>
#include <string.h>

enum { SHORT_BLOCK = 32, LONG_BLOCK = 256, F16_SIGN = 0x8000, BYTE_SIGN = 0x80 };

// Where GGUF keeps some bits of each number in a list. Each `run` bytes serve 8 / `bits` runs of as
// many numbers: the lowest bits of the bytes serve the first run, the next bits the second.
typedef struct BitPlane {
  int bits;
  int run;
  int shift; // Of these bits in the number.
} BitPlane;

// Adds a plane to `count` numbers, up to eight of them at a time.
SNUG_INLINE void add_plane(uint8_t *numbers, int count, const uint8_t *bytes, BitPlane plane) {
  const int step = plane.run < 8 ? plane.run : 8;
  const uint64_t mask = UINT64_C(0x0101010101010101) * ((1U << plane.bits) - 1);
  for (const uint8_t *end = numbers + count; numbers < end; bytes += plane.run) {
    for (int low = 0; low < 8; low += plane.bits, numbers += plane.run) {
      for (int i = 0; i < plane.run; i += step) {
        uint64_t packed = 0;
        uint64_t unpacked = 0;
        memcpy(&packed, bytes + i, (size_t)step);
        memcpy(&unpacked, numbers + i, (size_t)step);
        unpacked |= (packed >> low & mask) << plane.shift;
        memcpy(numbers + i, &unpacked, (size_t)step);
      }
    }
  }
}

static uint32_t half_at(const uint8_t *bytes) {
  return bytes[0] | (uint32_t)bytes[1] << 8;
}

// Blocks of 32 weights.

static uint8_t *codes_of(SnugBlockFields *fields, int span) {
  return fields->codes + (ptrdiff_t)span * SHORT_BLOCK;
}

static void add_nibbles(SnugBlockFields *fields, int span, const uint8_t *bytes) {
  add_plane(codes_of(fields, span), SHORT_BLOCK, bytes, (BitPlane){.bits = 4, .run = 16});
}

static void add_fifth_bits(SnugBlockFields *fields, int span, const uint8_t *bytes) {
  add_plane(codes_of(fields, span), SHORT_BLOCK, bytes,
            (BitPlane){.bits = 1, .run = 1, .shift = 4});
}

// Scale 2, codes 16. IQ4_NL is laid out alike.
static void unpack_q4_0(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  add_nibbles(fields, span, block + 2);
}

// Scale 2, min 2, codes 16.
static void unpack_q4_1(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  fields->header[SNUG_FIELD_MIN][span] = half_at(block + 2);
  add_nibbles(fields, span, block + 4);
}

// Scale 2, high bits 4, low bits 16.
static void unpack_q5_0(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  add_fifth_bits(fields, span, block + 2);
  add_nibbles(fields, span, block + 6);
}

// Scale 2, min 2, high bits 4, low bits 16.
static void unpack_q5_1(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  fields->header[SNUG_FIELD_MIN][span] = half_at(block + 2);
  add_fifth_bits(fields, span, block + 4);
  add_nibbles(fields, span, block + 8);
}

// Scale 2, signed levels 32. Flipping the sign bit adds 128.
static void unpack_q8_0(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  uint8_t codes[SHORT_BLOCK];
  for (int i = 0; i < SHORT_BLOCK; i++) {
    codes[i] = block[2 + i] ^ BYTE_SIGN;
  }
  memcpy(codes_of(fields, span), codes, sizeof codes);
}

// Exponent 1, codes 16.
static void unpack_mxfp4(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = block[0];
  add_nibbles(fields, span, block + 1);
}

// Blocks of 256 weights, with scales on two levels. Each fills a block of Snug's, so its span is 0.

SNUG_INLINE void add_codes(SnugBlockFields *fields, const uint8_t *bytes, BitPlane plane) {
  add_plane(fields->codes, LONG_BLOCK, bytes, plane);
}

static void set_field(SnugBlockFields *fields, SnugField field, const uint8_t *entries, int count) {
  for (int i = 0; i < count; i++) {
    fields->header[field][i] = entries[i];
  }
}

// Scale 2, min 2. These types subtract their min.
static void set_scale_and_min(SnugBlockFields *fields, int span, const uint8_t *bytes) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(bytes);
  fields->header[SNUG_FIELD_MIN][span] = half_at(bytes + 2) ^ F16_SIGN;
}

// Subscales and submins 16, codes 64, scale and min 4.
static void unpack_q2_k(const uint8_t *block, int span, SnugBlockFields *fields) {
  uint8_t entries[32] = {0};
  add_plane(entries, 32, block, (BitPlane){.bits = 4, .run = 16});
  set_field(fields, SNUG_FIELD_SUBSCALE, entries, 16);
  set_field(fields, SNUG_FIELD_SUBMIN, entries + 16, 16);
  add_codes(fields, block + 16, (BitPlane){.bits = 2, .run = 32});
  set_scale_and_min(fields, span, block + 80);
}

// High bits 32, low bits 64, the subscales' low bits 8 and high bits 4, scale 2.
static void unpack_q3_k(const uint8_t *block, int span, SnugBlockFields *fields) {
  add_codes(fields, block, (BitPlane){.bits = 1, .run = 32, .shift = 2});
  add_codes(fields, block + 32, (BitPlane){.bits = 2, .run = 32});
  uint8_t subscales[16] = {0};
  add_plane(subscales, 16, block + 96, (BitPlane){.bits = 4, .run = 8});
  add_plane(subscales, 16, block + 104, (BitPlane){.bits = 2, .run = 4, .shift = 4});
  set_field(fields, SNUG_FIELD_SUBSCALE, subscales, 16);
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block + 108);
}

// Eight subscales and eight submins of 6 bits, in 12 bytes. The first four of each have a byte of
// their own. The last four share bytes for their low bits, and borrow the top of the others'.
static void set_six_bit_pairs(SnugBlockFields *fields, const uint8_t *bytes) {
  uint32_t *subscales = fields->header[SNUG_FIELD_SUBSCALE];
  uint32_t *submins = fields->header[SNUG_FIELD_SUBMIN];
  for (int i = 0; i < 4; i++) {
    subscales[i] = bytes[i] % 64;
    submins[i] = bytes[4 + i] % 64;
    subscales[4 + i] = bytes[i] / 64 * 16 + bytes[8 + i] % 16;
    submins[4 + i] = bytes[4 + i] / 64 * 16 + bytes[8 + i] / 16;
  }
}

// Scale and min 4, subscales and submins 12, codes 128.
static void unpack_q4_k(const uint8_t *block, int span, SnugBlockFields *fields) {
  set_scale_and_min(fields, span, block);
  set_six_bit_pairs(fields, block + 4);
  add_codes(fields, block + 16, (BitPlane){.bits = 4, .run = 32});
}

// Scale and min 4, subscales and submins 12, high bits 32, low bits 128.
static void unpack_q5_k(const uint8_t *block, int span, SnugBlockFields *fields) {
  set_scale_and_min(fields, span, block);
  set_six_bit_pairs(fields, block + 4);
  add_codes(fields, block + 16, (BitPlane){.bits = 1, .run = 32, .shift = 4});
  add_codes(fields, block + 48, (BitPlane){.bits = 4, .run = 32});
}

// Low bits 128, high bits 64, signed subscales 16, scale 2.
static void unpack_q6_k(const uint8_t *block, int span, SnugBlockFields *fields) {
  add_codes(fields, block, (BitPlane){.bits = 4, .run = 64});
  add_codes(fields, block + 128, (BitPlane){.bits = 2, .run = 32, .shift = 4});
  for (int i = 0; i < 16; i++) {
    fields->header[SNUG_FIELD_SUBSCALE][i] = block[192 + i] ^ BYTE_SIGN;
  }
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block + 208);
}

// Scale 2, the subscales' high bits 2 and low bits 4, codes 128.
static void unpack_iq4_xs(const uint8_t *block, int span, SnugBlockFields *fields) {
  fields->header[SNUG_FIELD_SCALE][span] = half_at(block);
  uint8_t subscales[8] = {0};
  add_plane(subscales, 8, block + 2, (BitPlane){.bits = 2, .run = 1, .shift = 4});
  add_plane(subscales, 8, block + 4, (BitPlane){.bits = 4, .run = 1});
  set_field(fields, SNUG_FIELD_SUBSCALE, subscales, 8);
  add_codes(fields, block + 8, (BitPlane){.bits = 4, .run = 16});
}

// clang-format off
#define ONE_LEVEL(code_bits) .bits = (code_bits), .span = SHORT_BLOCK
#define TWO_LEVELS(code_bits, weights, entry_bits) \
  .bits = (code_bits), .span = LONG_BLOCK, .group = (weights), .subscale_bits = (entry_bits)
#define NONLINEAR .has_table = 1, \
  .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
// Twice the values of a float with two bits of exponent and one of fraction.
#define FLOAT4 .has_table = 1, .scale_type = SNUG_SCALE_POWER, \
  .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
#define PLAIN(text, type, size) {.name = (text), .element = (type), .bytes = (size)}

static const SnugGgufType types[] = {
  [0] = PLAIN("F32", SNUG_F32, 4),
  [1] = PLAIN("F16", SNUG_F16, 2),
  [24] = PLAIN("I8", SNUG_I8, 1),
  [25] = PLAIN("I16", SNUG_I16, 2),
  [26] = PLAIN("I32", SNUG_I32, 4),
  [27] = PLAIN("I64", SNUG_I64, 8),
  [28] = PLAIN("F64", SNUG_F64, 8),
  [30] = PLAIN("BF16", SNUG_BF16, 2),

  [2] = {"Q4_0", SNUG_F32, 18, unpack_q4_0, {ONE_LEVEL(4), .zero = 8}},
  [3] = {"Q4_1", SNUG_F32, 20, unpack_q4_1, {ONE_LEVEL(4), .has_min = 1}},
  [6] = {"Q5_0", SNUG_F32, 22, unpack_q5_0, {ONE_LEVEL(5), .zero = 16}},
  [7] = {"Q5_1", SNUG_F32, 24, unpack_q5_1, {ONE_LEVEL(5), .has_min = 1}},
  [8] = {"Q8_0", SNUG_F32, 34, unpack_q8_0, {ONE_LEVEL(8), .zero = 128}},
  [10] = {"Q2_K", SNUG_F32, 84, unpack_q2_k, {TWO_LEVELS(2, 16, 4), .has_min = 1}},
  [11] = {"Q3_K", SNUG_F32, 110, unpack_q3_k,
          {TWO_LEVELS(3, 16, 6), .zero = 4, .subscale_zero = 32}},
  [12] = {"Q4_K", SNUG_F32, 144, unpack_q4_k, {TWO_LEVELS(4, 32, 6), .has_min = 1}},
  [13] = {"Q5_K", SNUG_F32, 176, unpack_q5_k, {TWO_LEVELS(5, 32, 6), .has_min = 1}},
  [14] = {"Q6_K", SNUG_F32, 210, unpack_q6_k,
          {TWO_LEVELS(6, 16, 8), .zero = 32, .subscale_zero = 128}},
  [20] = {"IQ4_NL", SNUG_F32, 18, unpack_q4_0, {ONE_LEVEL(4), NONLINEAR}},
  [23] = {"IQ4_XS", SNUG_F32, 136, unpack_iq4_xs,
          {TWO_LEVELS(4, 32, 6), .subscale_zero = 32, NONLINEAR}},
  [39] = {"MXFP4", SNUG_F32, 17, unpack_mxfp4, {ONE_LEVEL(4), FLOAT4}},

  // These are only named, for the message that refuses them.
  [4].name = "Q4_2",        [5].name = "Q4_3",        [9].name = "Q8_1",
  [15].name = "Q8_K",       [16].name = "IQ2_XXS",    [17].name = "IQ2_XS",
  [18].name = "IQ3_XXS",    [19].name = "IQ1_S",      [21].name = "IQ3_S",
  [22].name = "IQ2_S",      [29].name = "IQ1_M",      [31].name = "Q4_0_4_4",
  [32].name = "Q4_0_4_8",   [33].name = "Q4_0_8_8",   [34].name = "TQ1_0",
  [35].name = "TQ2_0",      [36].name = "IQ4_NL_4_4", [37].name = "IQ4_NL_4_8",
  [38].name = "IQ4_NL_8_8", [40].name = "NVFP4",      [41].name = "Q1_0",
};
// clang-format on

const SnugGgufType *snug_gguf_type(uint64_t number) {
  return number < sizeof types / sizeof *types ? &types[number] : NULL;
}

static void unpack_spans(const SnugGgufType *type, const SnugBlockFormat *format,
                         const uint8_t *blocks, SnugBlockFields *fields) {
  memset(fields->codes, 0, sizeof fields->codes);
  for (int span = 0; span * format->span < format->length; span++, blocks += type->bytes) {
    type->unpack(blocks, span, fields);
  }
}

void snug_gguf_convert(const SnugGgufType *type, const SnugBlockFormat *format,
                       const uint8_t *blocks, uint32_t *words) {
  SnugBlockFields fields;
  unpack_spans(type, format, blocks, &fields);
  snug_block_encode(format, &fields, words);
}

int snug_gguf_decode(const SnugGgufType *type, const uint8_t *blocks, int64_t count,
                     float *values) {
  SnugBlockFormat format = type->format;
  int most = SNUG_LONGEST_BLOCK / format.span;
  int taken = count < most ? (int)count : most;
  format.length = taken * format.span;
  SnugBlockFields fields;
  unpack_spans(type, &format, blocks, &fields);
  snug_block_evaluate(&format, &fields, values);
  return taken;
}
