// Decodes the headers and the codes of a panel's blocks, as runtime/core/block_codec.c does one's.
#include "runtime/core/kernels/quantized/stretch.h"

enum { VECTORS = 4 }; // Of columns whose headers are decoded side by side.

#define EACH_VECTOR SNUG_UNROLLED for (int64_t i = 0; i < VECTORS; i++)

static int zero_of(const SnugBlockFormat *format) {
  return format->has_table ? TABLE_ZERO : format->zero;
}

void snug_block_reader(BlockReader *reader, const SnugBlockFormat *format, int group_length,
                       bool is_centred) {
  reader->format = format;
  reader->block_words = snug_block_words(format);
  reader->header_words = snug_header_words(format);
  reader->group_halves = group_length / HALF;
  reader->block_groups = format->length / group_length;
  reader->stretch_blocks = SNUG_LONGEST_BLOCK / format->length;
  reader->centre = is_centred ? (format->has_table ? TABLE_ZERO : 1 << (format->bits - 1)) : 0;
  reader->has_offsets =
      format->has_min || (is_centred && (format->zero_bits || zero_of(format) != reader->centre));
  for (int number = 0; number < SNUG_HEADER_FIELDS; number++) {
    HeaderField *field = &reader->fields[number];
    field->bits = snug_field_bits(format, number);
    int span = snug_field_span(format, number);
    for (int group = 0, start = snug_field_start(format, number), place = 0;
         field->bits > 0 && group < reader->block_groups; group++) {
      field->starts[group] = start;
      place = place + group_length < span ? place + group_length : 0;
      start += place == 0 ? field->bits : 0;
    }
  }
  snug_bytes table = {0};
  for (int i = 0; format->has_table && i < (int)sizeof table; i++) {
    table[i] = (uint8_t)(format->table[i % SNUG_TABLE_LEVELS] + TABLE_ZERO);
  }
  reader->table = (snug_vi32)table;
}

// The entries in the lowest bits of the lanes, with whatever follows them.
SNUG_INLINE void load_entries(snug_vu32 *entries, const uint32_t *header, const HeaderField *field,
                              int group) {
  unsigned shift = (unsigned)field->starts[group] % 32;
  const uint32_t *words = header + (uint64_t)field->starts[group] / 32 * PANEL;
  EACH_VECTOR {
    entries[i] = snug_load_vu32(words + i * SNUG_LANES, SNUG_LANES) >> shift;
  }
  if (shift + (unsigned)field->bits > 32) {
    EACH_VECTOR {
      entries[i] |= snug_load_vu32(words + PANEL + i * SNUG_LANES, SNUG_LANES) << (32 - shift);
    }
  }
}

SNUG_INLINE void load_integers(snug_vf32 *values, const uint32_t *header, const HeaderField *field,
                               int group, int zero) {
  snug_vu32 entries[VECTORS];
  load_entries(entries, header, field, group);
  EACH_VECTOR {
    values[i] = snug_cast_vi32_vf32((snug_vi32)(entries[i] & ((1U << field->bits) - 1)) - zero);
  }
}

SNUG_INLINE snug_vf32 scale_of(snug_vu32 bits, SnugScaleType type) {
  switch (type) {
  case SNUG_SCALE_F16:
    return snug_cast_vf16_vf32(snug_cast_vi32_vu16((snug_vi32)bits));
  case SNUG_SCALE_BF16:
    return (snug_vf32)(bits << 16);
  case SNUG_SCALE_POWER:
    bits &= 0xFF;
    return (snug_vf32)snug_where_vu32((snug_vi32)bits < 2, (bits + 1) << 21, (bits - 1) << 23);
  case SNUG_SCALE_F32:
    break;
  }
  return (snug_vf32)bits;
}

// A span's scales or mins, which are left as they are within a span.
SNUG_INLINE void load_floats(snug_vf32 *values, const uint32_t *header, const HeaderField *field,
                             int group, SnugScaleType type) {
  if (group == 0 || field->starts[group] != field->starts[group - 1]) {
    snug_vu32 entries[VECTORS];
    load_entries(entries, header, field, group);
    EACH_VECTOR {
      values[i] = scale_of(entries[i], type);
    }
  }
}

// Times their second level, if they have one.
SNUG_INLINE void load_factors(snug_vf32 *values, const snug_vf32 *of_span, const uint32_t *header,
                              const HeaderField *second, int group, int zero) {
  if (second->bits > 0) {
    load_integers(values, header, second, group, zero);
  }
  EACH_VECTOR {
    values[i] = second->bits > 0 ? values[i] * of_span[i] : of_span[i];
  }
}

SNUG_INLINE void store_row(float *row, const snug_vf32 *values) {
  EACH_VECTOR {
    snug_store_vf32(row + i * SNUG_LANES, values[i], SNUG_LANES);
  }
}

// For the columns from `column` on. The block's groups follow those that the stretch has.
SNUG_INLINE void decode_header(Stretch *stretch, const BlockReader *reader, const uint32_t *header,
                               int column, SnugScaleType type) {
  const SnugBlockFormat *format = reader->format;
  const HeaderField *fields = reader->fields;
  snug_vf32 span_scales[VECTORS] = {0};
  snug_vf32 span_mins[VECTORS] = {0};
  for (int group = 0, row = stretch->group_count; group < reader->block_groups; group++, row++) {
    if (column == 0 && (reader->group_halves == 2 || group % 2 == 0)) {
      fetch_some(&stretch->fetch);
    }
    snug_vf32 scales[VECTORS] = {0};
    load_floats(span_scales, header, &fields[SNUG_FIELD_SCALE], group, type);
    load_factors(scales, span_scales, header, &fields[SNUG_FIELD_SUBSCALE], group,
                 format->subscale_zero);
    store_row(&stretch->scales[row][column], scales);
    if (reader->centre && !reader->has_offsets) {
      continue;
    }
    snug_vf32 mins[VECTORS] = {0};
    if (format->has_min) {
      load_floats(span_mins, header, &fields[SNUG_FIELD_MIN], group, type);
      load_factors(mins, span_mins, header, &fields[SNUG_FIELD_SUBMIN], group, 0);
    }
    snug_vf32 zeros[VECTORS];
    EACH_VECTOR {
      zeros[i] = snug_splat_vf32((float)(zero_of(format) - reader->centre));
    }
    if (format->zero_bits) {
      load_integers(zeros, header, &fields[SNUG_FIELD_ZERO], group, reader->centre);
    }
    if (reader->centre) {
      EACH_VECTOR {
        mins[i] -= scales[i] * zeros[i];
      }
    } else {
      store_row(&stretch->zeros[row][column], zeros);
    }
    store_row(&stretch->offsets[row][column], mins);
  }
}

void snug_stretch_open(Stretch *stretch, const BlockReader *reader, const uint32_t *words,
                       int blocks) {
  const SnugBlockFormat *format = reader->format;
  stretch->chunk_count = stretch->group_count = 0;
  for (; blocks > 0; blocks--, stretch->group_count += reader->block_groups) {
    for (int column = 0; column < PANEL; column += VECTORS * SNUG_LANES) {
      if (format->scale_type == SNUG_SCALE_F16) { // Nearly all are, so that has its own copy.
        decode_header(stretch, reader, words + column, column, SNUG_SCALE_F16);
      } else {
        decode_header(stretch, reader, words + column, column, format->scale_type);
      }
    }
    words += (int64_t)reader->header_words * PANEL;
    for (int at = 0; at < format->length;
         at += SNUG_CHUNK, words += (int64_t)format->bits * PANEL) {
      stretch->chunks[stretch->chunk_count++] = words;
    }
  }
}

SNUG_INLINE void unpack(Stretch *stretch, Coding coding, snug_vi32 table) {
  uint32_t(*bytes)[PANEL] = stretch->bytes;
  for (int chunk = 0; chunk < stretch->chunk_count; chunk++, bytes += SNUG_CHUNK / SNUG_QUAD) {
    fetch_some(&stretch->fetch);
    for (int half = 0; half < 2; half++) {
      HalfCodes words = half_codes(stretch->chunks[chunk], coding, half);
      for (int column = 0; column < PANEL; column += VECTORS * SNUG_LANES) {
        EACH_VECTOR {
          snug_vi32 quads[HALF_QUADS];
          SNUG_UNROLLED for (int quad = 0; quad < HALF_QUADS; quad++) {
            quads[quad] = load_quad(words, coding, table, quad, column + i * SNUG_LANES);
          }
          SNUG_UNROLLED for (int quad = 0; quad < HALF_QUADS; quad++) {
            snug_store_vu32(&bytes[half * HALF_QUADS + quad][column + i * SNUG_LANES],
                            (snug_vu32)quads[quad], SNUG_LANES);
          }
        }
      }
    }
    stretch->chunks[chunk] = *bytes;
  }
}

void snug_stretch_unpack(Stretch *stretch, const BlockReader *reader) {
#define UNPACK(name, BITS, HAS_TABLE)                                                              \
  if (reader->format->bits == (BITS) && reader->format->has_table == (HAS_TABLE)) {                \
    unpack(stretch, (Coding){BITS, HAS_TABLE}, reader->table);                                     \
  }
  EACH_CODING(UNPACK)
}
