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
  SIGN_BITS = (int)0x80808080,
};

// A stretch of the depth of one operand, on its way to the workspace.
typedef struct Staging {
  const SnugProduct *product;
  bool is_signed;
  int64_t k;
  int64_t depth;
  int64_t column; // These two are for `b`.
  int64_t columns;
  int32_t *words;
} Staging;

static inline int64_t groups_in(int64_t depth) {
  return (depth + SNUG_BYTE_GROUP - 1) / SNUG_BYTE_GROUP;
}

// The first two bytes of each lane as 16-bit integers, and the last two.
SNUG_INLINE void widen_groups(snug_vi32 groups, bool is_signed, snug_vi32 pairs[2]) {
  SNUG_UNROLLED for (int i = 0; i < 2; i++) {
    snug_vi32 raised = snug_raise_byte_pair(groups, i);
    pairs[i] = is_signed ? (snug_vi32)((snug_shorts)raised >> 8)
                         : (snug_vi32)((snug_unsigned_shorts)raised >> 8);
  }
}

// The left operand: its rows follow each other at this many bytes, before any widening.
static inline int64_t staged_row_bytes(int64_t depth) {
  return (depth + SNUG_VECTOR_BYTES - 1) / SNUG_VECTOR_BYTES * SNUG_VECTOR_BYTES;
}

// The steps that fill up the last group are zeros.
static void gather_rows(uint8_t *to, const Staging *staging) {
  const SnugProduct product = *staging->product;
  const int64_t depth = staging->depth;
  const int64_t *first_run = product.a_runs + staging->k / product.run_length;
  const int64_t first_place = staging->k % product.run_length;
  for (int64_t row = 0; row < product.rows; row++, to += staged_row_bytes(depth)) {
    const uint8_t *start = (const uint8_t *)product.a +
                           (product.a_rows ? product.a_rows[row] : row * product.a_row_stride);
    __builtin_memset(to + (groups_in(depth) - 1) * SNUG_BYTE_GROUP, 0, SNUG_BYTE_GROUP);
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

#define FIRST_ZIPPED(lane, half) ((lane) % 2 * SNUG_LANES + (lane) / 2 + (half) * (SNUG_LANES / 2))

// Rows that will be widened are gathered at the end of their place.
static void stage_left(const Staging *staging) {
  const int64_t count = staging->product->rows * staged_row_bytes(staging->depth) / SNUG_BYTE_GROUP;
  const bool is_signed = staging->is_signed;
  int32_t *to = staging->words;
  int32_t *gathered = to + (GROUP_WORDS - 1) * count;
  gather_rows((uint8_t *)gathered, staging);
  if (SNUG_HAS_DOT && is_signed == SNUG_DOT_IS_SIGNED) {
    return;
  }
  for (int64_t i = 0; i < count; i += SNUG_LANES) {
    snug_vi32 groups = snug_load_vi32(gathered + i, SNUG_LANES);
    if (SNUG_HAS_DOT) {
      snug_store_vi32(to + i, groups ^ SIGN_BITS, SNUG_LANES);
      continue;
    }
    snug_vi32 pairs[2];
    widen_groups(groups, is_signed, pairs);
    snug_store_vi32(to + 2 * i, SNUG_SHUFFLE(pairs[0], pairs[1], FIRST_ZIPPED, 0), SNUG_LANES);
    snug_store_vi32(to + 2 * i + SNUG_LANES, SNUG_SHUFFLE(pairs[0], pairs[1], FIRST_ZIPPED, 1),
                    SNUG_LANES);
  }
}

// The right operand becomes whole panels. This gives the words of one.
static inline int64_t staged_panel_words(int64_t depth) {
  return groups_in(depth) * GROUP_WORDS * SNUG_PANEL_COLUMNS;
}

// Stores a group of the depth for a vector of columns.
SNUG_INLINE void put_groups(const Staging *staging, uint64_t group, uint64_t column,
                            snug_vi32 groups) {
  int32_t *to = staging->words + column / SNUG_PANEL_COLUMNS * staged_panel_words(staging->depth) +
                group * GROUP_WORDS * SNUG_PANEL_COLUMNS + column % SNUG_PANEL_COLUMNS;
  if (SNUG_HAS_DOT) {
    snug_store_vi32(to, staging->is_signed ? groups : groups ^ SIGN_BITS, SNUG_LANES);
    return;
  }
  snug_vi32 pairs[2];
  widen_groups(groups, staging->is_signed, pairs);
  snug_store_vi32(to, pairs[0], SNUG_LANES);
  snug_store_vi32(to + SNUG_PANEL_COLUMNS, pairs[1], SNUG_LANES);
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

// Interleaves four rows, for up to a register of columns.
SNUG_INLINE void stage_strip(const Staging *staging, const uint8_t *const *rows, int64_t group,
                             int64_t column, int count) {
  snug_vi32 vectors[SNUG_BYTE_GROUP];
  SNUG_UNROLLED for (int i = 0; i < SNUG_BYTE_GROUP; i++) {
    vectors[i] = snug_load_bytes(rows[i] + column, count);
  }
  snug_interleave_bytes(vectors);
  SNUG_UNROLLED for (int i = 0; i < SNUG_BYTE_GROUP; i++) {
    if (i * SNUG_LANES < count) {
      put_groups(staging, group, column + i * SNUG_LANES, vectors[i]);
    }
  }
}

// The last row stands in for those that the last group lacks, which meet zeros.
SNUG_INLINE void stage_plain(const Staging *staging) {
  const int64_t stride = staging->product->b_depth_stride;
  const uint8_t *b = (const uint8_t *)staging->product->b + staging->k * stride + staging->column;
  for (int64_t group = 0; group < groups_in(staging->depth); group++) {
    const uint8_t *rows[SNUG_BYTE_GROUP];
    SNUG_UNROLLED for (int i = 0; i < SNUG_BYTE_GROUP; i++) {
      rows[i] = b + snug_size_min(group * SNUG_BYTE_GROUP + i, staging->depth - 1) * stride;
    }
    int64_t column = 0;
    for (; column + SNUG_VECTOR_BYTES <= staging->columns; column += SNUG_VECTOR_BYTES) {
      stage_strip(staging, rows, group, column, SNUG_VECTOR_BYTES);
    }
    if (column < staging->columns) {
      stage_strip(staging, rows, group, column, (int)(staging->columns - column));
    }
  }
}

// Transposes so many steps from `k` on, for a vector of columns. The last column stands in for any
// beyond it.
SNUG_INLINE void stage_square(const Staging *staging, const uint8_t *from, int64_t stride,
                              int64_t k, int64_t column, int count) {
  snug_vf32 square[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    square[i] = (snug_vf32)snug_load_bytes(from + k, count);
    from += column + i + 1 < staging->columns ? stride : 0;
  }
  snug_transpose_square(square);
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    if (i * SNUG_BYTE_GROUP < count) {
      put_groups(staging, k / SNUG_BYTE_GROUP + i, column, (snug_vi32)square[i]);
    }
  }
}

SNUG_INLINE void stage_transposed(const Staging *staging) {
  const int64_t stride = staging->product->b_column_stride / SNUG_PANEL_COLUMNS;
  for (int64_t column = 0; column < staging->columns; column += SNUG_LANES) {
    const uint8_t *from =
        (const uint8_t *)staging->product->b + (staging->column + column) * stride + staging->k;
    int64_t k = 0;
    for (; k + SNUG_VECTOR_BYTES <= staging->depth; k += SNUG_VECTOR_BYTES) {
      stage_square(staging, from, stride, k, column, SNUG_VECTOR_BYTES);
    }
    if (k < staging->depth) {
      stage_square(staging, from, stride, k, column, (int)(staging->depth - k));
    }
  }
}

static inline bool has_plain_rows(const SnugProduct *product) {
  return product->is_b_plain && product->b_column_stride == SNUG_PANEL_COLUMNS;
}

SNUG_INLINE void stage_right_as(Staging staging, bool is_signed) {
  staging.is_signed = is_signed;
  if (!staging.product->is_b_plain) {
    stage_packed(&staging);
  } else if (has_plain_rows(staging.product)) {
    stage_plain(&staging);
  } else {
    stage_transposed(&staging);
  }
}

// The sign is a constant in each copy of the loops.
static void stage_right(const Staging *staging) {
  if (staging->is_signed) {
    stage_right_as(*staging, true);
  } else {
    stage_right_as(*staging, false);
  }
}

#endif
