// How the kernels see quantised weights: a stretch of one panel's depth at a time.
//
// Lanes are columns, so a vector of words has the same word of several columns' blocks, and nothing
// is ever summed across lanes. The headers of a stretch are decoded to floats at once. Its codes
// are taken apart in registers, or once to bytes for all the rows that use them.
#ifndef SNUG_CORE_KERNELS_QUANTIZED_STRETCH_H
#define SNUG_CORE_KERNELS_QUANTIZED_STRETCH_H

#include "runtime/core/block_gemm.h"
#include "runtime/core/kernels/blocks.h"
#include "runtime/core/vector/dot.h"

enum {
  PANEL = SNUG_BLOCK_PANEL,
  HALF = SNUG_SHORTEST_GROUP, // Of a chunk. The loops over the depth take a half at a time.
  HALF_QUADS = HALF / SNUG_QUAD,
  STRETCH_HALVES = SNUG_LONGEST_BLOCK / HALF,
  STRETCH_CHUNKS = SNUG_LONGEST_BLOCK / SNUG_CHUNK,
  EACH_BYTE = 0x01010101,
};

// The kernels take a table's levels plus this for the codes.
enum { TABLE_ZERO = 128 };

// Where the entries of a field lie in the header.
typedef struct HeaderField {
  int bits;
  int starts[STRETCH_HALVES]; // The bit of the entry that holds for each group.
} HeaderField;

// What is worked out from the format, once for each call.
typedef struct BlockReader {
  const SnugBlockFormat *format;
  int block_words;
  int header_words;
  int group_halves; // A group is the weights that a kernel sums before it scales the sum.
  int block_groups;
  int stretch_blocks;
  // With a centre, the zeros are folded into the offsets, and a weight is
  // scale * (code - centre) + offset. With 0, it is scale * (code - zero) + offset.
  int centre;
  bool has_offsets;
  HeaderField fields[SNUG_HEADER_FIELDS];
  snug_vi32 table;
} BlockReader;

typedef struct Stretch {
  _Alignas(CACHE_LINE) float scales[STRETCH_HALVES][PANEL]; // By the group.
  float offsets[STRETCH_HALVES][PANEL];
  float zeros[STRETCH_HALVES][PANEL];
  uint32_t bytes[SNUG_LONGEST_BLOCK / SNUG_QUAD][PANEL]; // The codes, once they are unpacked.
  const uint32_t *chunks[STRETCH_CHUNKS];                // Where the codes are now.
  int chunk_count;
  int group_count;
} Stretch;

#define snug_block_reader SNUG_FOR_WIDTH(snug_block_reader)
void snug_block_reader(BlockReader *reader, const SnugBlockFormat *format, int group_length,
                       bool is_centred);

// Decodes the headers of so many blocks, and finds their codes.
#define snug_stretch_open SNUG_FOR_WIDTH(snug_stretch_open)
void snug_stretch_open(Stretch *stretch, const BlockReader *reader, const uint32_t *words,
                       int blocks);

// Makes the codes bytes, unless they are.
#define snug_stretch_unpack SNUG_FOR_WIDTH(snug_stretch_unpack)
void snug_stretch_unpack(Stretch *stretch, const BlockReader *reader);

// How codes are stored. It is constant wherever it is used, so each load is a shift and a mask.
typedef struct Coding {
  int bits;
  bool has_table;
} Coding;

// All but bytes, as X(name, bits, has_table).
// clang-format off
#define EACH_CODING(X) \
  X(two, 2, false) X(three, 3, false) X(four, 4, false) X(five, 5, false) X(six, 6, false) \
  X(table, 4, true)
// clang-format on

SNUG_INLINE snug_vu32 plane_quad(const uint32_t *plane, int bits, int half, int quad) {
  const uint32_t *words = plane + (int64_t)(half * bits / 2 + snug_quad_word(bits, quad)) * PANEL;
  int shift = snug_quad_shift(bits, quad) + (bits == 1 ? half * HALF_QUADS : 0);
  return snug_load_vu32(words, SNUG_LANES) >> shift & ((1U << bits) - 1) * EACH_BYTE;
}

// A quad of one half of a chunk, for a vector of columns.
SNUG_INLINE snug_vi32 load_quad(const uint32_t *chunk, Coding coding, snug_vi32 table, int half,
                                int quad) {
  int low = snug_low_bits(&(SnugBlockFormat){.bits = coding.bits});
  snug_vu32 codes = plane_quad(chunk, low, half, quad);
  if (coding.bits > low) {
    codes |= plane_quad(chunk + (int64_t)low * PANEL, coding.bits - low, half, quad) << low;
  }
  return coding.has_table ? snug_look_up_bytes(table, (snug_vi32)codes) : (snug_vi32)codes;
}

// The words that will be read next. They are fetched bit by bit while the present ones are used.
typedef struct Fetch {
  const char *next;
  int lines; // At each step.
} Fetch;

static inline Fetch fetch_in_steps(const BlockReader *reader, const uint32_t *words, int steps) {
  int lines = reader->stretch_blocks * reader->block_words * (int)(PANEL * 4 / CACHE_LINE);
  return (Fetch){(const char *)words, (lines + steps - 1) / steps};
}

SNUG_INLINE void fetch_some(Fetch *fetch) {
  for (int line = 0; line < fetch->lines; line++, fetch->next += CACHE_LINE) {
    __builtin_prefetch(fetch->next, 0, TO_SECOND_LEVEL);
  }
}

static inline const uint32_t *words_at(const SnugProduct *product, const BlockReader *reader,
                                       int64_t column, int64_t block) {
  return (const uint32_t *)product->b + column / PANEL * product->b_column_stride +
         block * reader->block_words * PANEL;
}

// Writes the sums of a stretch to a vector of `c`, or adds them to those of the stretches before.
SNUG_INLINE void store_total(const SnugProduct *product, int64_t row, int64_t column,
                             snug_vf32 total, bool continues) {
  int64_t lanes = snug_size_min(product->columns - column, SNUG_LANES);
  if (lanes > 0) {
    float *c = (float *)product->c + row * product->c_row_stride + column;
    snug_store_vf32(c, continues ? snug_load_vf32(c, (int)lanes) + total : total, (int)lanes);
  }
}

#endif
