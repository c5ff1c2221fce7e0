// The instructions that take one weight out of its quantised block, in any kernel that reads it.
// They follow runtime/core/block_codec.c, with the weight's place in its block as a dimension.
#include "passes/lower/lower.h"

typedef struct Decoder {
  Maker *maker;
  const Value *words;
  const SnugBlockFormat *format;
  Shape index;
  const Dim *place;
} Decoder;

static const Dim *plus(const Dim *dim, int constant) {
  return dim_add(dim, dim_constant(dim->table, constant));
}

static const Dim *over(const Dim *dim, int divisor) {
  return dim_floor_divide(dim, dim_constant(dim->table, divisor));
}

static const Dim *modulo(const Dim *dim, int divisor) {
  return dim_modulo(dim, dim_constant(dim->table, divisor));
}

static int constant(const Decoder *decoder, uint32_t value) {
  return maker_add(decoder->maker, (Instruction){.element = SNUG_U32, .constant.integer = value});
}

static int apply(const Decoder *decoder, const Op *op, int a, int b) {
  Element element =
      op->gives_bool ? SNUG_BOOL : decoder->maker->stage->instructions.items[a].element;
  return maker_apply(decoder->maker, op, element, (int[]){a, b}, 2);
}

static int choose(const Decoder *decoder, int condition, int a, int b) {
  return maker_apply(decoder->maker, &op_where, SNUG_U32, (int[]){condition, a, b}, 3);
}

static int word_at(const Decoder *decoder, const Dim *word) {
  return maker_read(decoder->maker, decoder->words,
                    shape_with(decoder->index, decoder->index.rank - 1, word));
}

static int shifted(const Decoder *decoder, const Op *shift, int word, const Dim *amount) {
  return dim_is(amount, 0)
             ? word
             : apply(decoder, shift, word, maker_index(decoder->maker, amount, SNUG_U32));
}

static int lowest_bits(const Decoder *decoder, int word, int bits) {
  return bits == 32 ? word : apply(decoder, &op_and, word, constant(decoder, (1U << bits) - 1));
}

static int header_entry(const Decoder *decoder, SnugField field) {
  int bits = snug_field_bits(decoder->format, field);
  int start = snug_field_start(decoder->format, field);
  const Dim *number = over(decoder->place, snug_field_span(decoder->format, field));
  const Dim *at = plus(dim_scale(number, bits), start);
  int entry = shifted(decoder, &op_shift_right, word_at(decoder, over(at, 32)), modulo(at, 32));
  if ((bits & (bits - 1)) != 0) { // The entry may run on into the next word.
    int rest = shifted(decoder, &op_shift_left, word_at(decoder, plus(over(at, 32), 1)),
                       plus(dim_scale(modulo(at, 32), -1), 32));
    entry = apply(decoder, &op_or, entry, rest);
  }
  return lowest_bits(decoder, entry, bits);
}

// The bits of the code that lie in a plane, which starts at this word of the chunk.
static int plane_part(const Decoder *decoder, int first_word, int bits) {
  const SnugBlockFormat *format = decoder->format;
  const Dim *chunk = dim_scale(over(decoder->place, SNUG_CHUNK), format->bits);
  const Dim *quad = over(modulo(decoder->place, SNUG_CHUNK), SNUG_QUAD);
  const Dim *word = dim_add(chunk, over(quad, 8 / bits));
  const Dim *shift = dim_add(dim_scale(modulo(decoder->place, SNUG_QUAD), 8),
                             dim_scale(modulo(quad, 8 / bits), bits));
  int loaded = word_at(decoder, plus(word, snug_header_words(format) + first_word));
  return lowest_bits(decoder, shifted(decoder, &op_shift_right, loaded, shift), bits);
}

static int code_of(const Decoder *decoder) {
  int low = snug_low_bits(decoder->format);
  int code = plane_part(decoder, 0, low);
  if (decoder->format->bits == low) {
    return code;
  }
  int high = plane_part(decoder, low, decoder->format->bits - low);
  return apply(decoder, &op_or, code, apply(decoder, &op_shift_left, high, constant(decoder, low)));
}

// The table is four constants of four bytes, which hold its levels plus 128.
static int table_entry(const Decoder *decoder, int code) {
  int word = -1;
  for (int first = 0; first < SNUG_TABLE_LEVELS; first += 4) {
    uint32_t bytes = 0;
    for (int i = 0; i < 4; i++) {
      bytes |= (uint32_t)(decoder->format->table[first + i] + 128) << 8 * i;
    }
    int next = constant(decoder, bytes);
    word = first == 0 ? next
                      : choose(decoder, apply(decoder, &op_less, code, constant(decoder, first)),
                               word, next);
  }
  int shift = apply(decoder, &op_shift_left, lowest_bits(decoder, code, 2), constant(decoder, 3));
  return lowest_bits(decoder, apply(decoder, &op_shift_right, word, shift), 8);
}

// The difference of two small u32, as an f32.
static int centred(const Decoder *decoder, int code, int zero) {
  int difference = maker_cast(decoder->maker, apply(decoder, &op_subtract, code, zero), SNUG_I32);
  return maker_cast(decoder->maker, difference, SNUG_F32);
}

static int level_of(const Decoder *decoder) {
  const SnugBlockFormat *format = decoder->format;
  int code = code_of(decoder);
  if (format->has_table) {
    return centred(decoder, table_entry(decoder, code), constant(decoder, 128));
  }
  int zero = format->zero_bits ? header_entry(decoder, SNUG_FIELD_ZERO)
                               : constant(decoder, (uint32_t)format->zero);
  return centred(decoder, code, zero);
}

static int float_entry(const Decoder *decoder, SnugField field) {
  Maker *maker = decoder->maker;
  int type = decoder->format->scale_type;
  int bits = header_entry(decoder, field);
  if (type == SNUG_SCALE_F16) {
    return maker_cast(maker, maker_bitcast(maker, maker_cast(maker, bits, SNUG_U16), SNUG_F16),
                      SNUG_F32);
  }
  if (type == SNUG_SCALE_BF16) {
    bits = apply(decoder, &op_shift_left, bits, constant(decoder, 16));
  } else if (type == SNUG_SCALE_POWER) {
    int exponent = apply(decoder, &op_subtract, bits, constant(decoder, 1));
    bits = choose(decoder, apply(decoder, &op_less, bits, constant(decoder, 2)),
                  apply(decoder, &op_shift_left, constant(decoder, 1U << 21), bits),
                  apply(decoder, &op_shift_left, exponent, constant(decoder, 23)));
  }
  return maker_bitcast(maker, bits, SNUG_F32);
}

static int times(const Decoder *decoder, int a, int b) {
  int product = apply(decoder, &op_multiply, a, b);
  decoder->maker->stage->instructions.items[product].is_rounded = true;
  return product;
}

// A scale or a min, with its second level.
static int factor_of(const Decoder *decoder, SnugField field, SnugField second, int zero) {
  int factor = float_entry(decoder, field);
  if (!decoder->format->group) {
    return factor;
  }
  return times(decoder, factor,
               centred(decoder, header_entry(decoder, second), constant(decoder, (uint32_t)zero)));
}

int maker_dequantize(Maker *maker, const Node *node, Shape index) {
  const SnugBlockFormat *format = node->attributes->format;
  Decoder decoder = {maker, node->inputs[0], format, index, index.dims[index.rank - 1]};
  int scale = factor_of(&decoder, SNUG_FIELD_SCALE, SNUG_FIELD_SUBSCALE, format->subscale_zero);
  int weight = times(&decoder, scale, level_of(&decoder));
  return format->has_min ? apply(&decoder, &op_add, weight,
                                 factor_of(&decoder, SNUG_FIELD_MIN, SNUG_FIELD_SUBMIN, 0))
                         : weight;
}
