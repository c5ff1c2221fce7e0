// The one form in which block-quantised weights are stored, whichever file or option they come
// from.
//
// A row of weights is a series of blocks, and a block is a few u32 words: a header, and then a code
// for each weight.
//
//     weight = scale * (subscale - subscale_zero) * level + min * submin
//     level = code - zero, or table[code]
//
// A *span* of weights shares a scale, a min and a zero. With two-level scales, each *group* in the
// span has a subscale and a submin too. A format leaves out what it does not need.
//
// The header is a stream of bits, lowest first: the scales, the mins, the subscales, the submins
// and, from the next whole word, the zeros. The codes follow in *chunks* of 32. A chunk has the low
// 2, 4 or 8 bits of its codes in as many words, and then any high bits in one or two more. Within
// such a *plane* each *quad*, four neighbours, lies at one shift in the four bytes of one word. So
// a shift and a mask give the four bytes that an instruction for dot products takes.
#ifndef SNUG_CORE_BLOCK_FORMAT_H
#define SNUG_CORE_BLOCK_FORMAT_H

#include "runtime/core/dialect.h"

enum {
  SNUG_QUAD = 4,
  SNUG_CHUNK = 32,
  SNUG_SHORTEST_GROUP = 16,
  SNUG_LONGEST_BLOCK = 256,
  SNUG_TABLE_LEVELS = 16,
};

typedef enum SnugScaleType {
  SNUG_SCALE_F16,
  SNUG_SCALE_BF16,
  SNUG_SCALE_F32,
  SNUG_SCALE_POWER, // A byte e, which stands for 2^(e - 128).
} SnugScaleType;

// Every field is an int, so that two records are equal exactly if their bytes are.
typedef struct SnugBlockFormat {
  int length; // The weights of a block: whole chunks and whole spans, up to SNUG_LONGEST_BLOCK.
  int bits;   // Of a code: 2, 3, 4, 5, 6 or 8.
  int span;   // 16, or a multiple of 32.
  int scale_type;
  int zero;          // The code of level 0, unless
  int zero_bits;     // each span has its own, of 2, 4 or 8 bits. Such a format has no mins.
  int has_min;       // Mins have the type of the scales.
  int group;         // 16 or 32 with two-level scales, and otherwise 0.
  int subscale_bits; // Up to 8. Submins, if there are mins, have as many.
  int subscale_zero;
  int has_table; // Only codes of 4 bits can have one. It takes the place of the zero.
  int table[SNUG_TABLE_LEVELS]; // From -128 to 127.
} SnugBlockFormat;

typedef enum SnugField {
  SNUG_FIELD_SCALE,
  SNUG_FIELD_MIN,
  SNUG_FIELD_SUBSCALE,
  SNUG_FIELD_SUBMIN,
  SNUG_FIELD_ZERO,
} SnugField;

enum { SNUG_HEADER_FIELDS = SNUG_FIELD_ZERO + 1 };

// Of one entry of a field of the header, or 0 if the format lacks the field.
SNUG_INLINE int snug_field_bits(const SnugBlockFormat *format, SnugField field) {
  int type = format->scale_type;
  int scale_bits = type == SNUG_SCALE_F32 ? 32 : (type == SNUG_SCALE_POWER ? 8 : 16);
  switch (field) {
  case SNUG_FIELD_SCALE:
    return scale_bits;
  case SNUG_FIELD_MIN:
    return format->has_min ? scale_bits : 0;
  case SNUG_FIELD_SUBSCALE:
    return format->subscale_bits;
  case SNUG_FIELD_SUBMIN:
    return format->has_min ? format->subscale_bits : 0;
  case SNUG_FIELD_ZERO:
    break;
  }
  return format->zero_bits;
}

// The weights that share an entry.
SNUG_INLINE int snug_field_span(const SnugBlockFormat *format, SnugField field) {
  bool is_second_level = field == SNUG_FIELD_SUBSCALE || field == SNUG_FIELD_SUBMIN;
  return is_second_level && format->group ? format->group : format->span;
}

SNUG_INLINE int snug_field_total_bits(const SnugBlockFormat *format, SnugField field) {
  return format->length / snug_field_span(format, field) * snug_field_bits(format, field);
}

// The bit of the header at which the field starts. An entry may run on into the next word.
SNUG_INLINE int snug_field_start(const SnugBlockFormat *format, SnugField field) {
  int start = (field > SNUG_FIELD_SCALE) * snug_field_total_bits(format, SNUG_FIELD_SCALE) +
              (field > SNUG_FIELD_MIN) * snug_field_total_bits(format, SNUG_FIELD_MIN) +
              (field > SNUG_FIELD_SUBSCALE) * snug_field_total_bits(format, SNUG_FIELD_SUBSCALE) +
              (field > SNUG_FIELD_SUBMIN) * snug_field_total_bits(format, SNUG_FIELD_SUBMIN);
  return field == SNUG_FIELD_ZERO ? (start + 31) / 32 * 32 : start;
}

SNUG_INLINE int snug_header_words(const SnugBlockFormat *format) {
  int end =
      snug_field_start(format, SNUG_FIELD_ZERO) + snug_field_total_bits(format, SNUG_FIELD_ZERO);
  return (end + 31) / 32;
}

SNUG_INLINE int snug_block_words(const SnugBlockFormat *format) {
  return snug_header_words(format) + format->length / SNUG_CHUNK * format->bits;
}

// The bits of a code that lie in the first plane of its chunk, which has as many words.
SNUG_INLINE int snug_low_bits(const SnugBlockFormat *format) {
  return format->bits == 8 ? 8 : (format->bits >= 4 ? 4 : 2);
}

// Where a plane of so many bits has a quad of its chunk: in which of its words, and at which shift.
SNUG_INLINE int snug_quad_word(int plane_bits, int quad) {
  return quad * plane_bits / 8;
}

SNUG_INLINE int snug_quad_shift(int plane_bits, int quad) {
  return quad * plane_bits % 8;
}

// The weights that a kernel sums before it scales the sum.
SNUG_INLINE int snug_sum_length(const SnugBlockFormat *format) {
  return snug_field_span(format, SNUG_FIELD_SUBSCALE) == SNUG_SHORTEST_GROUP ? SNUG_SHORTEST_GROUP
                                                                             : SNUG_CHUNK;
}

#endif
