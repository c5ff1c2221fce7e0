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
  MOST_VECTORS = 4, // Of a tile. One of a single row always has so many.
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

// The words of the next stretch. Each pass over the present one fetches its share of them, bit by
// bit, so that memory is never idle. They go to the second cache, which can have far more misses
// in flight than the first.
typedef struct Fetch {
  const void *next;
  int64_t bytes; // For each chunk.
} Fetch;

typedef struct Stretch {
  _Alignas(CACHE_LINE) float scales[STRETCH_HALVES][PANEL]; // By the group.
  float offsets[STRETCH_HALVES][PANEL];
  float zeros[STRETCH_HALVES][PANEL];
  uint32_t bytes[SNUG_LONGEST_BLOCK / SNUG_QUAD][PANEL]; // The codes, once they are unpacked.
  const uint32_t *chunks[STRETCH_CHUNKS];                // Where the codes are now.
  int chunk_count;
  int group_count;
  Fetch fetch;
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

// Where one half of a chunk lies in a plane.
typedef struct HalfPlane {
  const uint32_t *words;
  int bits;
  int shift;
} HalfPlane;

typedef struct HalfCodes {
  HalfPlane low;
  HalfPlane high;
} HalfCodes;

SNUG_INLINE HalfPlane half_plane(const uint32_t *plane, int bits, int half) {
  return (HalfPlane){plane + (int64_t)(bits / 2 * half) * PANEL, bits,
                     bits == 1 ? half * HALF_QUADS : 0};
}

SNUG_INLINE HalfCodes half_codes(const uint32_t *chunk, Coding coding, int half) {
  int low = snug_low_bits(&(SnugBlockFormat){.bits = coding.bits});
  return (HalfCodes){half_plane(chunk, low, half),
                     coding.bits > low
                         ? half_plane(chunk + (int64_t)low * PANEL, coding.bits - low, half)
                         : (HalfPlane){0}};
}

SNUG_INLINE snug_vu32 plane_quad(HalfPlane plane, int quad, int64_t column) {
  const uint32_t *words = plane.words + (int64_t)snug_quad_word(plane.bits, quad) * PANEL + column;
  return snug_load_vu32(words, SNUG_LANES) >> (plane.shift + snug_quad_shift(plane.bits, quad)) &
         ((1U << plane.bits) - 1) * EACH_BYTE;
}

// Four codes for each of a vector of columns.
SNUG_INLINE snug_vi32 load_quad(HalfCodes half, Coding coding, snug_vi32 table, int quad,
                                int64_t column) {
  snug_vu32 codes = plane_quad(half.low, quad, column);
  if (half.high.bits > 0) {
    codes |= plane_quad(half.high, quad, column) << half.low.bits;
  }
  return coding.has_table ? snug_look_up_bytes(table, (snug_vi32)codes) : (snug_vi32)codes;
}

// What to fetch for each chunk in each pass over a stretch: one for its headers, one if its codes
// are unpacked, and those of the tiles.
static inline int64_t fetch_step(const BlockReader *reader, int tiles, bool unpacks) {
  int lines = reader->block_words * (int)(PANEL * sizeof(uint32_t) / CACHE_LINE);
  int steps =
      (1 + (unpacks && reader->format->bits < 8) + tiles) * (reader->format->length / SNUG_CHUNK);
  return (int64_t)(lines + steps - 1) / steps * CACHE_LINE;
}

SNUG_INLINE void fetch_some(Fetch *fetch) {
  const char *line = fetch->next;
  const char *end = line + fetch->bytes;
  fetch->next = end;
  do {
    __builtin_prefetch(line, 0, TO_SECOND_LEVEL);
    line += CACHE_LINE;
  } while (line < end);
}

static inline const uint32_t *words_at(const SnugProduct *product, const BlockReader *reader,
                                       int64_t column, int64_t block) {
  return (const uint32_t *)product->b + column / PANEL * product->b_column_stride +
         block * reader->block_words * PANEL;
}

// Writes a tile's sums for one stretch to `c`, or adds them to those of the stretches before. The
// rows of `totals` are MOST_VECTORS apart.
SNUG_INLINE void store_totals(const SnugProduct *product, int64_t first_row, int64_t column,
                              const snug_vf32 *totals, int rows, int vectors, bool continues) {
  const int64_t stride = product->c_row_stride;
  const int64_t columns = product->columns - column;
  float *corner = (float *)product->c + first_row * stride + column;
  if (continues && columns >= (int64_t)vectors * SNUG_LANES) {
    SNUG_UNROLLED for (int64_t i = 0; i < (int64_t)rows * vectors; i++) {
      float *c = corner + i / vectors * stride + i % vectors * SNUG_LANES;
      snug_vf32 total = totals[i / vectors * MOST_VECTORS + i % vectors];
      snug_store_vf32(c, snug_load_vf32(c, SNUG_LANES) + total, SNUG_LANES);
    }
    return;
  }
  SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
    int lanes = (int)snug_size_min(columns - i * SNUG_LANES, SNUG_LANES);
    if (lanes > 0) {
      SNUG_UNROLLED for (int64_t row = 0; row < rows; row++) {
        float *c = corner + row * stride + i * SNUG_LANES;
        snug_vf32 total = totals[row * MOST_VECTORS + i];
        snug_store_vf32(c, continues ? snug_load_vf32(c, lanes) + total : total, lanes);
      }
    }
  }
}

#endif
