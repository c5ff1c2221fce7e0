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
  MOST_ROWS = 160,
  GROUP_SLOTS = MOST_ROWS * STRETCH_HALVES,
  LONE_VECTORS = 4, // Of the tile of a single row.
  NIBBLE_CENTRE = 8,
};

// What the tiles need of each group of activations, row by row. Few rows have room for a long
// depth.
typedef struct Groups {
  int32_t starts[GROUP_SLOTS];
  float scales[GROUP_SLOTS];
  float sums[GROUP_SLOTS]; // With their scales.
} Groups;

typedef struct Workspace {
  Stretch stretch;
  Groups groups;
} Workspace;

_Static_assert(sizeof(Workspace) <= SNUG_BLOCK_WORKSPACE, "the plan has too little room");

// All rows, by one stretch of one panel.
typedef struct Work {
  SnugProduct product;
  BlockReader reader;
  Workspace *space;
  bool splits;     // The codes are taken as nibbles.
  int group_count; // For each row.
  int first_group;
  int64_t k;
  int64_t column;
  Fetch fetch;
} Work;

// Activations

static snug_vi32 neighbours_added(snug_vi32 a, snug_vi32 b) {
  return snug_add_shorts(SNUG_SHUFFLE(a, b, SNUG_LANE_EVERY_OTHER, 0),
                         SNUG_SHUFFLE(a, b, SNUG_LANE_EVERY_OTHER, 1));
}

// The sums of a vector's worth of halves, each in two 16-bit parts. Only `count` are there.
SNUG_INLINE snug_vi32 half_sums(const int8_t *a, int count) {
  snug_vi32 quads[HALF_QUADS] = {0};
  SNUG_UNROLLED for (int64_t i = 0; i < HALF_QUADS; i++) {
    int lanes = (int)snug_size_min((int64_t)count * HALF_QUADS - i * SNUG_LANES, SNUG_LANES);
    if (lanes > 0) {
      snug_vi32 bytes = snug_load_vi32((const int32_t *)a + i * SNUG_LANES, lanes);
      quads[i] = snug_pair_sums(snug_splat_vi32(EACH_BYTE), bytes);
    }
  }
  return neighbours_added(neighbours_added(quads[0], quads[1]),
                          neighbours_added(quads[2], quads[3]));
}

#define SNUG_LANE_HALVED(lane, x) ((lane) / 2)

// So many groups of one row, at most a vector's worth.
SNUG_INLINE void prepare_groups(const Work *work, const int8_t *a, const float *a_scales, int slot,
                                int count) {
  snug_vi32 parts;
  snug_vf32 scales;
  if (work->reader.group_halves == 1) {
    parts = half_sums(a, count);
    scales = snug_load_vf32(a_scales, count / 2);
    scales = SNUG_SHUFFLE(scales, scales, SNUG_LANE_HALVED, 0);
  } else {
    parts = neighbours_added(half_sums(a, 2 * count),
                             half_sums(a + (int64_t)SNUG_LANES * HALF, 2 * count - SNUG_LANES));
    scales = snug_load_vf32(a_scales, count);
  }
  snug_vi32 sums = snug_widened_pair_sums(parts, snug_splat_vi32(0x00010001));
  int centre = work->splits ? NIBBLE_CENTRE : work->reader.centre;
  snug_vi32 starts =
      SNUG_HAS_DOT ? sums * -centre : (snug_vi32)((snug_unsigned_shorts)parts * (uint16_t)-centre);
  Groups *groups = &work->space->groups;
  snug_store_vi32(groups->starts + slot, starts, count);
  snug_store_vf32(groups->scales + slot, scales, count);
  snug_store_vf32(groups->sums + slot, scales * snug_cast_vi32_vf32(sums), count);
}

static void prepare_rows(const Work *work, int64_t first_chunk) {
  const SnugProduct *product = &work->product;
  for (int row = 0; row < product->rows; row++) {
    for (int group = 0; group < work->group_count; group += SNUG_LANES) {
      int64_t chunk = first_chunk + group * work->reader.group_halves / 2;
      prepare_groups(
          work, (const int8_t *)product->a + (row * product->a_row_stride + chunk) * SNUG_CHUNK,
          product->a_scales + row * product->a_scales_stride + chunk,
          row * work->group_count + group,
          (int)snug_size_min(work->group_count - group, SNUG_LANES));
    }
  }
}

// Microkernels

// A tile's form is constant wherever it is used, so the small loops vanish and sums are registers.
typedef struct Tile {
  int rows;
  int vectors;
  Coding coding;
  bool splits;
} Tile;

typedef snug_vi32 Sums[SNUG_PANEL_ROWS][LONE_VECTORS];
typedef snug_vf32 Totals[SNUG_PANEL_ROWS][LONE_VECTORS];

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
SNUG_INLINE void add_half(Sums sums, Tile tile, const Work *work, const int8_t *const *a,
                          int column, unsigned half, int shift) {
  const uint32_t *chunk = work->space->stretch.chunks[half / 2] + column;
  SNUG_UNROLLED for (int64_t quad = 0; quad < HALF_QUADS; quad++) {
    snug_vi32 codes[LONE_VECTORS];
    EACH_VECTOR {
      codes[i] = load_quad(chunk + i * SNUG_LANES, tile.coding, work->reader.table, (int)(half % 2),
                           (int)quad);
      codes[i] = tile.splits ? codes[i] >> shift & 0xF * EACH_BYTE : codes[i];
      if (SNUG_DOT_IS_SIGNED) {
        codes[i] = (snug_vi32)((snug_bytes)codes[i] - (uint8_t)work->reader.centre);
      }
    }
    EACH_ROW {
      int32_t bytes;
      __builtin_memcpy(&bytes, a[row] + (int64_t)half * HALF + quad * SNUG_QUAD, sizeof bytes);
      EACH_VECTOR {
        sums[row][i] = add_quads(sums[row][i], codes[i], snug_splat_vi32(bytes));
      }
    }
  }
}

// `slot` is that of the first row. A sum of high nibbles counts 16 times.
SNUG_INLINE void add_scaled(Totals totals, Sums sums, Tile tile, const Work *work, int64_t slot,
                            int group, int column, int shift, bool adds_offsets) {
  const Workspace *space = work->space;
  snug_vf32 scales[LONE_VECTORS];
  EACH_VECTOR {
    scales[i] = snug_load_vf32(&space->stretch.scales[group][column + i * SNUG_LANES], SNUG_LANES);
  }
  EACH_ROW {
    float a_scale = space->groups.scales[slot + row * work->group_count];
    float a_sum = space->groups.sums[slot + row * work->group_count];
    EACH_VECTOR {
      snug_vi32 sum = sums[row][i];
      sum = SNUG_HAS_DOT ? sum : snug_widened_pair_sums(sum, snug_splat_vi32(0x00010001 << shift));
      snug_vf32 total =
          snug_add_product(totals[row][i], snug_cast_vi32_vf32(sum), scales[i] * a_scale);
      const float *offsets = &space->stretch.offsets[group][column + i * SNUG_LANES];
      totals[row][i] = adds_offsets ? snug_add_product(total, snug_load_vf32(offsets, SNUG_LANES),
                                                       snug_splat_vf32(a_sum))
                                    : total;
    }
  }
}

SNUG_INLINE void add_group(Totals totals, Tile tile, const Work *work, const int8_t *const *a,
                           int64_t slot, int group, int column, int shift) {
  bool is_first_part = !tile.splits || shift > 0;
  Sums sums;
  EACH_ROW {
    int32_t start = work->space->groups.starts[slot + row * work->group_count];
    EACH_VECTOR {
      sums[row][i] = snug_splat_vi32(is_first_part && !SNUG_DOT_IS_SIGNED ? start : 0);
    }
  }
  unsigned half = (unsigned)(group * work->reader.group_halves);
  unsigned end = half + (unsigned)work->reader.group_halves;
  do {
    add_half(sums, tile, work, a, column, half, shift);
  } while (++half < end);
  if (work->reader.has_offsets && is_first_part) {
    add_scaled(totals, sums, tile, work, slot, group, column, shift, true);
  } else {
    add_scaled(totals, sums, tile, work, slot, group, column, shift, false);
  }
}

// The sums fill the registers, so the totals of a high tile stay in the first cache.
SNUG_INLINE void multiply_tile(Work *work, int first_row, int column, Tile tile) {
  const SnugProduct *product = &work->product;
  const int8_t *a[SNUG_PANEL_ROWS];
  Totals totals;
  EACH_ROW {
    a[row] = (const int8_t *)product->a + (first_row + row) * product->a_row_stride * SNUG_CHUNK +
             work->k;
    EACH_VECTOR {
      totals[row][i] = snug_splat_vf32(0);
    }
  }
  int64_t slot = (int64_t)first_row * work->group_count + work->first_group;
  Fetch fetch = work->fetch;
  for (int group = 0; group < work->space->stretch.group_count; group++) {
    fetch_some(&fetch);
    for (int shift = tile.splits ? 4 : 0; shift >= 0; shift -= 4) {
      if (tile.rows > 1) {
        __asm__("" : "+m"(totals));
      }
      add_group(totals, tile, work, a, slot + group, group, column, shift);
    }
  }
  work->fetch = fetch;
  EACH_ROW {
    EACH_VECTOR {
      store_total(product, first_row + row, work->column + column + i * SNUG_LANES, totals[row][i],
                  work->k > 0);
    }
  }
}

typedef void (*TileKernel)(Work *work, int first_row, int column);

// clang-format off
#define KERNEL(name, ...) \
  static void name(Work *work, int first_row, int column) { \
    multiply_tile(work, first_row, column, (Tile){__VA_ARGS__}); \
  }
#define LONE_KERNEL(name, bits, has_table) \
  KERNEL(multiply_##name, 1, LONE_VECTORS, {bits, has_table}, (has_table) && !SNUG_HAS_DOT)
#define BYTES_KERNEL(rows, splits) \
  KERNEL(multiply_##rows##_##splits, rows, (rows) > 1 ? PANEL_VECTORS : LONE_VECTORS, {8, false}, splits)
#define BYTES_KERNEL_NAME(rows, splits) multiply_##rows##_##splits,
#define EACH_HEIGHT(X, splits) X(1, splits) X(2, splits) X(3, splits) X(4, splits) X(5, splits) X(6, splits)

EACH_CODING(LONE_KERNEL)
EACH_HEIGHT(BYTES_KERNEL, 0)
#if SNUG_HAS_DOT
static const TileKernel bytes_kernels[][SNUG_PANEL_ROWS] = {{EACH_HEIGHT(BYTES_KERNEL_NAME, 0)}};
#else
EACH_HEIGHT(BYTES_KERNEL, 1)
static const TileKernel bytes_kernels[][SNUG_PANEL_ROWS] = {
    {EACH_HEIGHT(BYTES_KERNEL_NAME, 0)}, {EACH_HEIGHT(BYTES_KERNEL_NAME, 1)}};
#endif
// clang-format on

static TileKernel lone_kernel(const Work *work) {
#define PICK(name, BITS, HAS_TABLE)                                                                \
  if (work->reader.format->bits == (BITS) && work->reader.format->has_table == (HAS_TABLE)) {      \
    return multiply_##name;                                                                        \
  }
  EACH_CODING(PICK)
  return bytes_kernels[!SNUG_HAS_DOT][0];
}

// Loops

// The heights of the tiles differ by one at most. `next` are the words of the next stretch.
static void multiply_stretch(Work *work, const uint32_t *next) {
  int rows = (int)work->product.rows;
  int width = (rows > 1 ? PANEL_VECTORS : LONE_VECTORS) * SNUG_LANES;
  int columns = (int)snug_size_min(work->product.columns - work->column, PANEL);
  int tiles = (rows + SNUG_PANEL_ROWS - 1) / SNUG_PANEL_ROWS;
  work->fetch = fetch_in_steps(&work->reader, next,
                               tiles * (PANEL / width) * work->space->stretch.group_count);
  if (rows > 1) {
    snug_stretch_unpack(&work->space->stretch, &work->reader);
  }
  int height = rows / tiles;
  int high_rows = rows % tiles * (height + 1);
  for (int column = 0; column < columns; column += width) {
    for (int row = 0, step = 0; row < rows; row += step) {
      step = height + (row < high_rows);
      (rows > 1 ? bytes_kernels[!SNUG_HAS_DOT && work->splits][step - 1]
                : lone_kernel(work))(work, row, column);
    }
  }
}

// The blocks from `first` to `end` of every panel, for which `Groups` has room.
static void multiply_blocks(Work *work, int64_t first, int64_t end) {
  const SnugProduct *product = &work->product;
  const BlockReader *reader = &work->reader;
  work->group_count = (int)(end - first) * reader->block_groups;
  prepare_rows(work, first * reader->format->length / SNUG_CHUNK);
  for (work->column = 0; work->column < product->columns; work->column += PANEL) {
    for (int64_t block = first; block < end; block += reader->stretch_blocks) {
      int64_t next = snug_size_min(block + reader->stretch_blocks, end);
      work->k = block * reader->format->length;
      work->first_group = (int)(block - first) * reader->block_groups;
      snug_stretch_open(&work->space->stretch, reader,
                        words_at(product, reader, work->column, block), (int)(next - block));
      // After the last panel comes the first again, or that of the caller's next block.
      bool wraps = work->column + PANEL >= product->columns &&
                   end * reader->format->length < product->depth * SNUG_CHUNK;
      multiply_stretch(work, next < end ? words_at(product, reader, work->column, next)
                             : wraps    ? words_at(product, reader, 0, end)
                                        : words_at(product, reader, work->column + PANEL, first));
    }
  }
}

void snug_gemm_rounded(const SnugProduct *given) {
  const SnugBlockFormat *format = given->format;
  Work work;
  work.product = *given;
  work.space = (Workspace *)given->workspace;
  work.splits = !SNUG_HAS_DOT && (format->bits == 8 || format->has_table);
  snug_block_reader(&work.reader, format,
                    !SNUG_HAS_DOT && format->bits == 6 ? HALF : snug_sum_length(format), true);
  if (!start_product(&work.product)) {
    return;
  }
  int64_t blocks = given->depth * SNUG_CHUNK / format->length;
  int stretch_groups = work.reader.stretch_blocks * work.reader.block_groups;
  for (int64_t row = 0; row < given->rows; row += MOST_ROWS) {
    work.product.rows = snug_size_min(given->rows - row, MOST_ROWS);
    work.product.a = (const int8_t *)given->a + row * given->a_row_stride * SNUG_CHUNK;
    work.product.a_scales = given->a_scales + row * given->a_scales_stride;
    work.product.c = (float *)given->c + row * given->c_row_stride;
    int64_t step = GROUP_SLOTS / (work.product.rows * stretch_groups) * work.reader.stretch_blocks;
    for (int64_t first = 0; first < blocks; first += step) {
      multiply_blocks(&work, first, snug_size_min(first + step, blocks));
    }
  }
}
