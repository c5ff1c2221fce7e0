// The product of activations that were rounded to int8 with block-quantised weights.
//
// For each group of the depth, a tile sums codes times activations exactly, in integers, and adds
// that to its totals with both scales:
//
//     total += a_scale * scale * sum((code - centre) * a) + offset * a_scale * sum(a)
//
// The instructions take unsigned codes, so the integer sum starts from -centre * sum(a). Without an
// instruction for dot products it is kept in two 16-bit halves, which may wrap on the way but end
// in range for 32 codes of 5 bits, or 16 of 6. Codes of 8 bits are then taken as two nibbles.
#include "runtime/core/kernels/quantized/stretch.h"

enum {
  MOST_STRIPS = 144,
  NIBBLE_CENTRE = 8,
};

// One row of activations along one stretch, with what the tiles need for each group.
typedef struct Strip {
  _Alignas(CACHE_LINE) int32_t quads[SNUG_LONGEST_BLOCK / SNUG_QUAD];
  int32_t starts[STRETCH_HALVES];
  float scales[STRETCH_HALVES];
  float sums[STRETCH_HALVES]; // With their scales.
} Strip;

typedef struct Workspace {
  Stretch stretch;
  Strip strips[MOST_STRIPS]; // All rows of a stretch, and then those of as many more as fit.
} Workspace;

_Static_assert(sizeof(Workspace) <= SNUG_BLOCK_WORKSPACE, "the plan has too little room");

// All rows, by one stretch of one panel.
typedef struct Work {
  SnugProduct product;
  BlockReader reader;
  Stretch *stretch;
  const Strip *strips;
  bool splits; // The codes are taken as nibbles.
  bool continues;
  int64_t column;
} Work;

// Activations

static snug_vi32 neighbours_added(snug_vi32 a, snug_vi32 b) {
  return snug_add_shorts(SNUG_SHUFFLE(a, b, SNUG_LANE_EVERY_OTHER, 0),
                         SNUG_SHUFFLE(a, b, SNUG_LANE_EVERY_OTHER, 1));
}

// The sums of a vector's worth of halves, each in two 16-bit parts. Only `count` are there.
SNUG_INLINE snug_vi32 copy_and_sum(int32_t *to, const int32_t *from, int count) {
  snug_vi32 quads[HALF_QUADS] = {0};
  SNUG_UNROLLED for (int64_t i = 0; i < HALF_QUADS; i++) {
    int lanes = (int)snug_size_min((int64_t)count * HALF_QUADS - i * SNUG_LANES, SNUG_LANES);
    if (lanes > 0) {
      snug_vi32 bytes = snug_load_vi32(from + i * SNUG_LANES, lanes);
      snug_store_vi32(to + i * SNUG_LANES, bytes, SNUG_LANES);
      quads[i] = snug_pair_sums(snug_splat_vi32(EACH_BYTE), bytes);
    }
  }
  return neighbours_added(neighbours_added(quads[0], quads[1]),
                          neighbours_added(quads[2], quads[3]));
}

#define LANE_HALVED(lane, x) ((lane) / 2)

// A vector's worth of groups at a time.
SNUG_INLINE void fill_strip(Strip *strip, const Work *work, const int32_t *a, const float *a_scales,
                            int chunks, int group_halves) {
  int centre = work->splits ? NIBBLE_CENTRE : work->reader.centre;
  for (int64_t half = 0; half < (int64_t)chunks * 2; half += (int64_t)SNUG_LANES * group_halves) {
    int count = (int)snug_size_min((int64_t)chunks * 2 - half, (int64_t)SNUG_LANES * group_halves);
    snug_vi32 parts = copy_and_sum(strip->quads + half * HALF_QUADS, a + half * HALF_QUADS, count);
    snug_vf32 scales = snug_load_vf32(a_scales + half / 2, count / 2);
    if (group_halves == 1) {
      scales = SNUG_SHUFFLE(scales, scales, LANE_HALVED, 0);
    } else {
      int64_t at = (half + SNUG_LANES) * HALF_QUADS;
      parts = neighbours_added(parts, copy_and_sum(strip->quads + at, a + at, count - SNUG_LANES));
    }
    snug_vi32 sums = snug_widened_pair_sums(parts, snug_splat_vi32(0x00010001));
    snug_vi32 starts = SNUG_HAS_DOT ? sums * -centre
                                    : (snug_vi32)((snug_unsigned_shorts)parts * (uint16_t)-centre);
    int64_t group = half / group_halves;
    snug_store_vi32(strip->starts + group, starts, SNUG_LANES);
    snug_store_vf32(strip->scales + group, scales, SNUG_LANES);
    snug_store_vf32(strip->sums + group, scales * snug_cast_vi32_vf32(sums), SNUG_LANES);
  }
}

static void fill_strips(Strip *strips, const Work *work, int64_t first_block, int64_t end_block) {
  const SnugProduct *product = &work->product;
  int64_t block_chunks = work->reader.format->length / SNUG_CHUNK;
  int64_t step = work->reader.stretch_blocks * block_chunks;
  for (int64_t chunk = first_block * block_chunks; chunk < end_block * block_chunks;
       chunk += step) {
    int chunks = (int)snug_size_min(end_block * block_chunks - chunk, step);
    for (int64_t row = 0; row < product->rows; row++) {
      const void *a =
          (const int8_t *)product->a + (row * product->a_row_stride + chunk) * SNUG_CHUNK;
      const float *a_scales = product->a_scales + row * product->a_scales_stride + chunk;
      if (work->reader.group_halves == 1) {
        fill_strip(strips++, work, a, a_scales, chunks, 1);
      } else {
        fill_strip(strips++, work, a, a_scales, chunks, 2);
      }
    }
  }
}

// Microkernels

enum { STRIP_WORDS = sizeof(Strip) / sizeof(int32_t) };

// With 32 registers, a tile's sums and its totals both fit. With 16, only a tile that the sums fill
// is large enough, and its totals stay in the first cache.
#if SNUG_LANES == 8
#define EACH_HEIGHT(X, ...)                                                                        \
  X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__)
enum { TILE_ROWS = 5, REGISTER_ROWS = 2 };
#else
#define EACH_HEIGHT(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__)
enum { TILE_ROWS = 3, REGISTER_ROWS = 3 };
#endif

// A tile's form is constant wherever it is used, so the small loops vanish and sums are registers.
typedef struct Tile {
  int rows;
  int vectors;
  Coding coding;
  bool splits;
  int halves; // Of a group.
} Tile;

typedef snug_vi32 Sums[TILE_ROWS][MOST_VECTORS];
typedef snug_vf32 Totals[TILE_ROWS][MOST_VECTORS];

#define EACH_ROW SNUG_UNROLLED for (int64_t row = 0; row < tile.rows; row++)
#define EACH_VECTOR SNUG_UNROLLED for (int64_t i = 0; i < tile.vectors; i++)

SNUG_INLINE snug_vi32 add_quads(snug_vi32 sums, snug_vi32 codes, snug_vi32 a) {
#if SNUG_HAS_DOT
  return snug_add_dot(sums, codes, a);
#else
  sums = snug_add_shorts(sums, snug_pair_sums(codes, a));
#if SNUG_LANES > 4
  __asm__("" : "+v"(sums)); // Or GCC would make a tree of the sum, with no registers for its terms.
#endif
  return sums;
#endif
}

// `shift` picks a nibble, if the codes are split.
SNUG_INLINE void add_half(Sums sums, Tile tile, const Work *work, HalfCodes words, const int32_t *a,
                          int shift) {
  SNUG_UNROLLED for (int64_t quad = 0; quad < HALF_QUADS; quad++) {
    snug_vi32 codes[MOST_VECTORS];
    EACH_VECTOR {
      codes[i] = load_quad(words, tile.coding, work->reader.table, (int)quad, i * SNUG_LANES);
      codes[i] = tile.splits ? codes[i] >> shift & 0xF * EACH_BYTE : codes[i];
      if (SNUG_DOT_IS_SIGNED) {
        codes[i] = (snug_vi32)((snug_bytes)codes[i] - (uint8_t)work->reader.centre);
      }
    }
    EACH_ROW {
      snug_vi32 bytes = snug_splat_vi32(a[row * STRIP_WORDS + quad]);
      EACH_VECTOR {
        sums[row][i] = add_quads(sums[row][i], codes[i], bytes);
      }
    }
  }
}

// A sum of high nibbles counts 16 times.
SNUG_INLINE void add_scaled(Totals totals, Sums sums, Tile tile, const float *weight_scales,
                            const float *a_scales, int shift) {
  snug_vf32 scales[MOST_VECTORS];
  EACH_VECTOR {
    scales[i] = snug_load_vf32(weight_scales + i * SNUG_LANES, SNUG_LANES);
  }
  EACH_ROW {
    EACH_VECTOR {
      snug_vi32 sum = sums[row][i];
      sum = SNUG_HAS_DOT ? sum : snug_widened_pair_sums(sum, snug_splat_vi32(0x00010001 << shift));
      totals[row][i] = snug_add_product(totals[row][i], snug_cast_vi32_vf32(sum),
                                        scales[i] * a_scales[row * STRIP_WORDS]);
    }
  }
}

// Where a tile is on its way along a stretch.
typedef struct Cursor {
  const uint32_t *codes; // Of the chunk.
  const int32_t *quads;
  const int32_t *starts; // The scales of the activations lie at a fixed distance.
  const float *scales;
} Cursor;

SNUG_INLINE void add_group(Totals totals, Tile tile, const Work *work, Cursor at, int half,
                           int shift) {
  bool has_start = !SNUG_DOT_IS_SIGNED && (!tile.splits || shift > 0);
  Sums sums;
  EACH_ROW {
    EACH_VECTOR {
      sums[row][i] = snug_splat_vi32(has_start ? at.starts[row * STRIP_WORDS] : 0);
    }
  }
  SNUG_UNROLLED for (int64_t i = half; i < half + tile.halves; i++) {
    add_half(sums, tile, work, half_codes(at.codes, tile.coding, (int)i), at.quads + i * HALF_QUADS,
             shift);
  }
  add_scaled(tile.rows > REGISTER_ROWS ? opaque(totals) : totals, sums, tile, at.scales,
             (const float *)at.starts + STRETCH_HALVES, shift);
}

SNUG_INLINE void add_stretch(Totals totals, Tile tile, Work *work, const Strip *strips,
                             int column) {
  const Stretch *stretch = work->stretch;
  Cursor at = {
      .quads = strips->quads, .starts = strips->starts, .scales = stretch->scales[0] + column};
  const uint32_t *const *end = stretch->chunks + stretch->chunk_count;
  for (const uint32_t *const *chunk = stretch->chunks; chunk < end; chunk++) {
    fetch_some(&work->stretch->fetch);
    at.codes = *chunk + column;
    SNUG_UNROLLED for (int half = 0; half < 2; half += tile.halves) {
      SNUG_UNROLLED for (int shift = tile.splits ? 4 : 0; shift >= 0; shift -= 4) {
        at.codes = opaque(at.codes); // Or what both nibbles load would be kept in between.
        at.quads = opaque(at.quads);
        add_group(totals, tile, work, at, half, shift);
      }
      at.starts = opaque(at.starts + 1);
      at.scales = opaque(at.scales + PANEL);
    }
    at.quads += SNUG_CHUNK / SNUG_QUAD;
  }
}

// The offsets' terms are a small product of floats.
SNUG_INLINE void start_totals(Totals totals, Tile tile, const Work *work, const Strip *strips,
                              int column) {
  Totals terms = {0};
  for (int group = 0; work->reader.has_offsets && group < work->stretch->group_count; group++) {
    const float *offsets = work->stretch->offsets[group] + column;
    EACH_ROW {
      EACH_VECTOR {
        terms[row][i] =
            snug_add_product(terms[row][i], snug_load_vf32(offsets + i * SNUG_LANES, SNUG_LANES),
                             snug_splat_vf32(strips[row].sums[group]));
      }
    }
  }
  EACH_ROW {
    EACH_VECTOR {
      totals[row][i] = terms[row][i];
    }
  }
}

// The tiles from one row to another.
SNUG_INLINE void multiply_tiles(Work *work, int row, int end, int column, Tile tile) {
  for (; row < end; row += tile.rows) {
    Totals totals;
    start_totals(totals, tile, work, work->strips + row, column);
    add_stretch(totals, tile, work, work->strips + row, column);
    store_totals(&work->product, row, work->column + column, *totals, tile.rows, tile.vectors,
                 work->continues);
  }
}

typedef void (*TileKernel)(Work *work, int row, int end, int column);

// clang-format off
#define KERNEL(name, ...) \
  static void name(Work *work, int row, int end, int column) { \
    if (work->reader.group_halves == 1) { \
      multiply_tiles(work, row, end, column, (Tile){__VA_ARGS__, 1}); \
    } else { \
      multiply_tiles(work, row, end, column, (Tile){__VA_ARGS__, 2}); \
    } \
  }
#define LONE_KERNEL(name, bits, has_table) \
  KERNEL(multiply_##name, 1, MOST_VECTORS, {bits, has_table}, (has_table) && !SNUG_HAS_DOT)
#define BYTES_KERNEL(rows, splits) \
  KERNEL(multiply_##rows##_##splits, rows, (rows) > 1 ? PANEL_VECTORS : MOST_VECTORS, {8, false}, splits)
#define BYTES_KERNEL_NAME(rows, splits) multiply_##rows##_##splits,

EACH_CODING(LONE_KERNEL)
EACH_HEIGHT(BYTES_KERNEL, 0)
#if SNUG_HAS_DOT
static const TileKernel bytes_kernels[][TILE_ROWS] = {{EACH_HEIGHT(BYTES_KERNEL_NAME, 0)}};
#else
EACH_HEIGHT(BYTES_KERNEL, 1)
static const TileKernel bytes_kernels[][TILE_ROWS] = {
    {EACH_HEIGHT(BYTES_KERNEL_NAME, 0)}, {EACH_HEIGHT(BYTES_KERNEL_NAME, 1)}};
#endif
// clang-format on

// A single row takes the codes apart in registers.
static TileKernel kernel_for(const Work *work, int height) {
#define PICK(name, BITS, HAS_TABLE)                                                                \
  if (work->product.rows == 1 && work->reader.format->bits == (BITS) &&                            \
      work->reader.format->has_table == (HAS_TABLE)) {                                             \
    return multiply_##name;                                                                        \
  }
  EACH_CODING(PICK)
  return bytes_kernels[!SNUG_HAS_DOT && work->splits][height - 1];
}

// Loops

static int tile_count(const Work *work) {
  return (int)(work->product.rows + TILE_ROWS - 1) / TILE_ROWS;
}

static int tile_width(const Work *work) {
  return (work->product.rows > 1 ? PANEL_VECTORS : MOST_VECTORS) * SNUG_LANES;
}

// The heights of the tiles differ by one at most.
static void multiply_stretch(Work *work) {
  int rows = (int)work->product.rows;
  int width = tile_width(work);
  int columns = (int)snug_size_min(work->product.columns - work->column, PANEL);
  int tiles = tile_count(work);
  if (rows > 1) {
    snug_stretch_unpack(work->stretch, &work->reader);
  }
  int height = rows / tiles;
  int high_rows = rows % tiles * (height + 1);
  for (int column = 0; column < columns; column += width) {
    if (high_rows > 0) {
      kernel_for(work, height + 1)(work, 0, high_rows, column);
    }
    kernel_for(work, height)(work, high_rows, rows, column);
  }
}

// The blocks from `first` to `end` of every panel, for whose strips there is room.
static void multiply_blocks(Work *work, Strip *strips, int64_t first, int64_t end) {
  const SnugProduct *product = &work->product;
  const BlockReader *reader = &work->reader;
  bool is_last = end * reader->format->length == product->depth * SNUG_CHUNK;
  fill_strips(strips, work, first, end);
  work->stretch->fetch.bytes =
      fetch_step(reader, tile_count(work) * (PANEL / tile_width(work)), product->rows > 1);
  for (work->column = 0; work->column < product->columns; work->column += PANEL) {
    // After the last panel comes the first again, or else that of the caller's next block.
    bool wraps = work->column + PANEL >= product->columns && !is_last;
    const uint32_t *after =
        wraps ? words_at(product, reader, 0, end)
              : words_at(product, reader, work->column + PANEL,
                         is_last && work->column + PANEL >= product->columns ? 0 : first);
    work->strips = strips;
    for (int64_t block = first, next = 0; block < end;
         block = next, work->strips += product->rows) {
      next = snug_size_min(block + reader->stretch_blocks, end);
      work->continues = block > 0;
      work->stretch->fetch.next =
          next < end ? words_at(product, reader, work->column, next) : after;
      snug_stretch_open(work->stretch, reader, words_at(product, reader, work->column, block),
                        (int)(next - block));
      multiply_stretch(work);
    }
  }
}

void snug_gemm_rounded(const SnugProduct *given) {
  const SnugBlockFormat *format = given->format;
  Workspace *space = (Workspace *)given->workspace;
  Work work;
  work.product = *given;
  work.stretch = &space->stretch;
  work.splits = !SNUG_HAS_DOT && (format->bits == 8 || format->has_table);
  snug_block_reader(&work.reader, format,
                    !SNUG_HAS_DOT && format->bits == 6 ? HALF : snug_sum_length(format), true);
  if (!start_product(&work.product)) {
    return;
  }
  int64_t blocks = given->depth * SNUG_CHUNK / format->length;
  for (int64_t row = 0; row < given->rows; row += MOST_STRIPS) {
    work.product.rows = snug_size_min(given->rows - row, MOST_STRIPS);
    work.product.a = (const int8_t *)given->a + row * given->a_row_stride * SNUG_CHUNK;
    work.product.a_scales = given->a_scales + row * given->a_scales_stride;
    work.product.c = (float *)given->c + row * given->c_row_stride;
    int64_t step = MOST_STRIPS / work.product.rows * work.reader.stretch_blocks;
    for (int64_t first = 0; first < blocks; first += step) {
      multiply_blocks(&work, space->strips, first, snug_size_min(first + step, blocks));
    }
  }
}
