// Stages the operands of a product of bytes: turns them into the words that the microkernels take.
//
// With a dot product a word is four steps of the depth, and an operand whose sign the instruction
// does not take is shifted by 128. Without one a word is two steps, widened to 16 bits, since the
// only instruction for bytes would saturate.
#ifndef SNUG_CORE_KERNELS_BYTE_STAGING_H
#define SNUG_CORE_KERNELS_BYTE_STAGING_H

#include "runtime/core/kernels/blocks.h"
#include "runtime/core/vector/bytes.h"

enum {
  GROUP_WORDS = SNUG_HAS_DOT ? 1 : 2, // For each SNUG_BYTE_GROUP steps.
  WORD = sizeof(int32_t),
  ROWS_AHEAD = 16, // How far the rows of a plain operand are fetched ahead.
};

// A stretch of the depth of one operand, on its way to the workspace.
typedef struct Staging {
  snug_vi32 conversion; // See `words_of`.
  const SnugProduct *product;
  int64_t k;
  int64_t depth;
  int64_t column; // These two are for `b`.
  int64_t columns;
  int32_t *words;
} Staging;

typedef struct Words {
  snug_vi32 words[2]; // The first GROUP_WORDS.
} Words;

// The bits that a shift flips, or else those that remain of a byte that is widened as if signed.
static inline snug_vi32 conversion_for(bool is_signed, bool is_shifted) {
  return snug_splat_vi32(SNUG_HAS_DOT ? (is_shifted ? (int)0x80808080 : 0)
                                      : (is_signed ? -1 : 0x00FF00FF));
}

// Each lane holds a group.
SNUG_INLINE Words words_of(snug_vi32 groups, snug_vi32 conversion) {
  Words result = {{groups ^ conversion}};
  SNUG_UNROLLED for (int i = 0; !SNUG_HAS_DOT && i < GROUP_WORDS; i++) {
    result.words[i] = (snug_vi32)((snug_shorts)snug_raise_byte_pair(groups, i) >> 8) & conversion;
  }
  return result;
}

SNUG_INLINE snug_vi32 add_words(snug_vi32 sums, snug_vi32 a, snug_vi32 b) {
#if SNUG_HAS_DOT
  return snug_add_dot(sums, a, b);
#else
  return snug_add_short_dot(sums, a, b);
#endif
}

static inline int64_t groups_in(int64_t depth) {
  return (depth + SNUG_BYTE_GROUP - 1) / SNUG_BYTE_GROUP;
}

// The left operand: its rows follow each other at this many bytes, before any widening.
static inline int64_t staged_row_bytes(int64_t depth) {
  return (depth + SNUG_VECTOR_BYTES - 1) & -SNUG_VECTOR_BYTES;
}

static inline int64_t staged_row_words(int64_t depth) {
  return staged_row_bytes(depth) / WORD * GROUP_WORDS;
}

// A group of the depth for up to a register of lines that lie side by side. The last step stands in
// for those that the stretch lacks.
SNUG_INLINE void load_groups(snug_vi32 groups[SNUG_BYTE_GROUP], const Staging *staging,
                             const uint8_t *lines, int64_t stride, int64_t group, int count) {
  SNUG_UNROLLED for (int i = 0; i < SNUG_BYTE_GROUP; i++) {
    int64_t k = staging->k + snug_size_min(group * SNUG_BYTE_GROUP + i, staging->depth - 1);
    groups[i] = snug_load_bytes(lines + k * stride, count);
    __builtin_prefetch(lines + (k + ROWS_AHEAD) * stride, 0, TO_SECOND_LEVEL);
  }
  snug_interleave_bytes(groups);
}

// Transposes a register of steps from `k` on, for `count` rows that lie side by side at `from`.
static void gather_square(uint8_t *to, const Staging *staging, const uint8_t *from, int64_t k,
                          int count) {
  const int64_t length = staged_row_bytes(staging->depth);
  snug_vi32 groups[SNUG_LANES][SNUG_BYTE_GROUP];
  for (int i = 0; i < SNUG_LANES; i++) {
    load_groups(groups[i], staging, from, staging->product->a_depth_stride, k / SNUG_BYTE_GROUP + i,
                count);
  }
  const int steps = (int)snug_size_min(staging->depth - k, SNUG_VECTOR_BYTES);
  const snug_vi32 ones = snug_splat_vi32(-1);
  const snug_vi32 within = snug_load_bytes(&ones, steps);
  for (int first = 0; first < count; first += SNUG_LANES) {
    snug_vf32 square[SNUG_LANES];
    SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
      square[i] = (snug_vf32)groups[i][first / SNUG_LANES];
    }
    snug_transpose_square(square);
    for (int i = 0; i < SNUG_LANES && first + i < count; i++) {
      snug_store_whole_vu32(to + (first + i) * length + k,
                            (snug_vu32)((snug_vi32)square[i] & within));
    }
  }
}

static void gather_transposed(uint8_t *to, const Staging *staging) {
  const int64_t rows = staging->product->rows;
  for (int64_t k = 0; k < staging->depth; k += SNUG_VECTOR_BYTES) {
    for (int64_t row = 0; row < rows; row += SNUG_VECTOR_BYTES) {
      gather_square(to + row * staged_row_bytes(staging->depth), staging,
                    (const uint8_t *)staging->product->a + row, k,
                    (int)snug_size_min(rows - row, SNUG_VECTOR_BYTES));
    }
  }
}

// Zeros fill up each row.
static void gather_rows(uint8_t *to, const Staging *staging) {
  const SnugProduct product = *staging->product;
  if (!product.a_rows && product.a_row_stride == 1 && product.a_depth_stride != 1) {
    gather_transposed(to, staging);
    return;
  }
  const int64_t depth = staging->depth;
  const int64_t *first_run = product.a_runs + staging->k / product.run_length;
  const int64_t first_place = staging->k % product.run_length;
  for (int64_t row = 0; row < product.rows; row++, to += staged_row_bytes(depth)) {
    const uint8_t *start = (const uint8_t *)product.a +
                           (product.a_rows ? product.a_rows[row] : row * product.a_row_stride);
    snug_store_whole_vu32(to + staged_row_bytes(depth) - SNUG_VECTOR_BYTES, snug_splat_vu32(0));
    const int64_t *run = first_run;
    for (int64_t done = 0, place = first_place; done < depth; place = 0) {
      int64_t count = snug_size_min(depth - done, product.run_length - place);
      const uint8_t *from = start + *run++ + place * product.a_depth_stride;
      if (product.a_depth_stride == 1) {
        snug_copy_bytes(to + done, from, count);
      }
      for (int64_t i = 0; product.a_depth_stride != 1 && i < count; i++) {
        to[done + i] = from[i * product.a_depth_stride];
      }
      done += count;
    }
  }
}

// Rows that will be widened are gathered at the end of their place.
static inline int32_t *gathered_rows(const Staging *staging) {
  int64_t words = staging->product->rows * staged_row_bytes(staging->depth) / WORD;
  return staging->words + (GROUP_WORDS - 1) * words;
}

#define ZIPPED(lane, half) ((lane) % 2 * SNUG_LANES + (lane) / 2 + (half) * (SNUG_LANES / 2))

// Turns the gathered rows into words: in the order of the depth, or as `words_of` gives them.
static void convert_rows(const Staging *staging, bool keeps_order) {
  const int64_t count = staging->product->rows * staged_row_bytes(staging->depth) / WORD;
  const int32_t *from = gathered_rows(staging);
  const snug_vi32 conversion = staging->conversion;
  int32_t *to = staging->words;
  for (int64_t i = 0; i < count; i += SNUG_LANES) {
    Words row = words_of(snug_load_vi32(from + i, SNUG_LANES), conversion);
    if (GROUP_WORDS > 1 && keeps_order) {
      row = (Words){{SNUG_SHUFFLE(row.words[0], row.words[1], ZIPPED, 0),
                     SNUG_SHUFFLE(row.words[0], row.words[1], ZIPPED, 1)}};
    }
    SNUG_UNROLLED for (int word = 0; word < GROUP_WORDS; word++, to += SNUG_LANES) {
      snug_store_vi32(to, row.words[word], SNUG_LANES);
    }
  }
}

// The right operand becomes whole panels. This stores a group of the depth for a vector of columns.
SNUG_INLINE void put_groups(const Staging *staging, uint64_t group, uint64_t column,
                            snug_vi32 groups) {
  uint64_t row = column / SNUG_PANEL_COLUMNS * groups_in(staging->depth) + group;
  int32_t *to =
      staging->words + row * GROUP_WORDS * SNUG_PANEL_COLUMNS + column % SNUG_PANEL_COLUMNS;
  Words converted = words_of(groups, staging->conversion);
  SNUG_UNROLLED for (int word = 0; word < GROUP_WORDS; word++, to += SNUG_PANEL_COLUMNS) {
    snug_store_vi32(to, converted.words[word], SNUG_LANES);
  }
}

static inline const int32_t *packed_panel(const SnugProduct *product, int64_t column, int64_t k) {
  return (const int32_t *)((const uint8_t *)product->b + panel_offset(product, column, k));
}

SNUG_INLINE void stage_packed(const Staging *staging) {
  const int64_t width = staging->product->b_depth_stride;
  for (int64_t column = 0; column < staging->columns; column += SNUG_PANEL_COLUMNS) {
    const int32_t *from = packed_panel(staging->product, staging->column + column, staging->k);
    for (int64_t group = 0; group < groups_in(staging->depth); group++, from += width) {
      __builtin_prefetch((const char *)from + STREAM_AHEAD_BYTES);
      SNUG_UNROLLED for (int i = 0; i < SNUG_PANEL_COLUMNS; i += SNUG_LANES) {
        if (i < width) {
          put_groups(staging, group, column + i, snug_load_vi32(from + i, SNUG_LANES));
        }
      }
    }
  }
}

static inline bool has_plain_rows(const SnugProduct *product) {
  return product->is_b_plain && product->b_column_stride == SNUG_PANEL_COLUMNS;
}

static inline bool is_transposed(const SnugProduct *product) {
  return product->is_b_plain && !has_plain_rows(product);
}

SNUG_INLINE void load_strip(snug_vi32 groups[SNUG_BYTE_GROUP], const Staging *staging,
                            int64_t group, int64_t column, int count) {
  const uint8_t *b = (const uint8_t *)staging->product->b + staging->column + column;
  load_groups(groups, staging, b, staging->product->b_depth_stride, group, count);
}

SNUG_INLINE void stage_strip(const Staging *staging, int64_t group, int64_t column, int count) {
  snug_vi32 groups[SNUG_BYTE_GROUP];
  load_strip(groups, staging, group, column, count);
  SNUG_UNROLLED for (int i = 0; i < SNUG_BYTE_GROUP; i++) {
    if (i * SNUG_LANES < count) {
      put_groups(staging, group, column + (int64_t)i * SNUG_LANES, groups[i]);
    }
  }
}

SNUG_INLINE void stage_plain(const Staging *staging) {
  for (int64_t group = 0; group < groups_in(staging->depth); group++) {
    int64_t column = 0;
    for (; column + SNUG_VECTOR_BYTES <= staging->columns; column += SNUG_VECTOR_BYTES) {
      stage_strip(staging, group, column, SNUG_VECTOR_BYTES);
    }
    if (column < staging->columns) {
      stage_strip(staging, group, column, (int)(staging->columns - column));
    }
  }
}

SNUG_INLINE int64_t transposed_stride(const Staging *staging) {
  return staging->product->b_column_stride / SNUG_PANEL_COLUMNS;
}

SNUG_INLINE const uint8_t *transposed_line(const Staging *staging, int64_t column) {
  return (const uint8_t *)staging->product->b + staging->k +
         (staging->column + column) * transposed_stride(staging);
}

// Transposes so many steps from `k` on, for a vector of columns. The last column stands in for any
// beyond it.
SNUG_INLINE void stage_square(const Staging *staging, int64_t k, int64_t column, int count) {
  const uint8_t *from = transposed_line(staging, column) + k;
  const int64_t stride = transposed_stride(staging);
  snug_vf32 square[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    square[i] = (snug_vf32)snug_load_bytes(from, count);
    __builtin_prefetch(from + SNUG_LANES * stride, 0, TO_SECOND_LEVEL);
    from = opaque(from + (column + i + 1 < staging->columns ? stride : 0));
  }
  snug_transpose_square(square);
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    if (i * SNUG_BYTE_GROUP < count) {
      put_groups(staging, k / SNUG_BYTE_GROUP + i, column, (snug_vi32)square[i]);
    }
  }
}

SNUG_INLINE void stage_transposed(const Staging *staging) {
  for (int64_t column = 0; column < staging->columns; column += SNUG_LANES) {
    int64_t k = 0;
    for (; k + SNUG_VECTOR_BYTES <= staging->depth; k += SNUG_VECTOR_BYTES) {
      stage_square(staging, k, column, SNUG_VECTOR_BYTES);
    }
    if (k < staging->depth) {
      stage_square(staging, k, column, (int)(staging->depth - k));
    }
  }
}

// It works on copies, which its stores cannot change.
static void stage_right(const Staging *given) {
  const SnugProduct product = *given->product;
  Staging staging = *given;
  staging.product = &product;
  if (!product.is_b_plain) {
    stage_packed(&staging);
  } else if (has_plain_rows(&product)) {
    stage_plain(&staging);
  } else {
    stage_transposed(&staging);
  }
}

#endif
