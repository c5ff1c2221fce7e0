// The microkernels of the matrix product. A file that includes this first defines
// ADD_PRODUCT(sum, a, b), and gets `multiply_block`.
//
// A tile of `c`, up to SNUG_PANEL_ROWS rows of one panel, stays in registers while the depth goes
// by: each step loads a row of the panel and broadcasts one element from each row of `a`. Every
// element is thus one chain of multiply-adds in the order of the depth.
//
// `b` and `c` are only moved and handed to the macros, so they count in floats if they are wider.
// A file whose elements are wider also defines their type FACTOR, SPLAT(factor) and ADD(a, b).
#ifndef SNUG_CORE_KERNELS_TILES_H
#define SNUG_CORE_KERNELS_TILES_H

#include "runtime/core/kernels/blocks.h"

#ifndef TAKES_ADDEND
#define TAKES_ADDEND false
#endif

#ifndef FACTOR
#define FACTOR float
#define SPLAT snug_splat_vf32
#define ADD snug_add_vf32
#endif

enum {
  FETCH_SLOTS = 8, // A power of two, for at least as many rows as a tile has.
  NARROW_STEPS = SNUG_LANES == 16 ? 2 : 4,
};

// Tiles of one shape, one below another.
typedef struct Tiles {
  const GemmBlock *block;
  int64_t first_row;
  int64_t count;
  int64_t first_run;   // The depth starts in this run of `a`,
  int64_t first_place; // at this place.
  int last_lanes;      // The columns in the last vector.
  const char *ahead;
  int64_t ahead_step; // The bytes of it to fetch at each step.
} Tiles;

typedef void (*TileKernel)(const Tiles *tiles);

// A tile's shape is constant wherever the functions below are used, so their small loops vanish and
// its sums are registers.
typedef snug_vf32 Sums[SNUG_PANEL_ROWS][THIN_VECTORS];

SNUG_INLINE const FACTOR *row_of_a(const SnugProduct *product, int64_t row) {
  return (const FACTOR *)product->a +
         (product->a_rows ? product->a_rows[row] : row * product->a_row_stride);
}

// Adds what `c` holds to the sums, or with `replaces` starts them from it.
SNUG_INLINE void load_sums(Sums sums, int rows, int vectors, const Tiles *tiles, float *c,
                           bool replaces) {
  SNUG_UNROLLED for (int row = 0; row < rows; row++, c += tiles->block->product->c_row_stride) {
    c = opaque(c);
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      snug_vf32 earlier =
          snug_load_vf32(c + i * SNUG_LANES, i == vectors - 1 ? tiles->last_lanes : SNUG_LANES);
      sums[row][i] = replaces ? earlier : ADD(sums[row][i], earlier);
    }
  }
}

SNUG_INLINE void start_sums(Sums sums, int rows, int vectors, const Tiles *tiles, float *c) {
  if (tiles->block->continues && tiles->block->product->depth <= LONGEST_CHAIN) {
    load_sums(sums, rows, vectors, tiles, c, true);
    return;
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    SNUG_UNROLLED for (int i = 0; i < vectors; i++) {
      sums[row][i] = snug_splat_vf32(0);
    }
  }
}

SNUG_INLINE void store_sums(Sums sums, int rows, int vectors, const Tiles *tiles, float *c) {
  const int64_t stride = tiles->block->product->c_row_stride;
  const int last_lanes = tiles->last_lanes;
  if (tiles->block->continues && tiles->block->product->depth > LONGEST_CHAIN) {
    load_sums(sums, rows, vectors, tiles, c, false);
  }
  if (TAKES_ADDEND && tiles->block->addend) {
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      snug_vf32 addend = snug_load_vf32(tiles->block->addend + i * SNUG_LANES, SNUG_LANES);
      SNUG_UNROLLED for (int row = 0; row < rows; row++) {
        sums[row][i] = ADD(sums[row][i], addend);
      }
    }
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++, c += stride) {
    c = opaque(c);
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      snug_store_vf32(c + i * SNUG_LANES, sums[row][i], i == vectors - 1 ? last_lanes : SNUG_LANES);
    }
  }
}

// An epilogue has too little arithmetic to hide its stores' misses, least of all those on lines
// that another core has used. So the lines are claimed while the tile is multiplied.
SNUG_INLINE void fetch_destination(const GemmBlock *block, int64_t first_row, int rows,
                                   int vectors) {
  const int64_t stride = block->product->destination_row_stride;
  const float *row = block->product->destination;
  if (!row) {
    return;
  }
  row += first_row * stride + block->column;
  SNUG_UNROLLED for (int i = 0; i < rows; i++, row += stride) {
    row = opaque(row);
    SNUG_UNROLLED for (int at = 0; at < vectors * SNUG_LANES; at += CACHE_LINE / sizeof *row) {
      snug_prefetch_to_write(row + at);
    }
  }
}

SNUG_INLINE void add_step(Sums sums, int rows, int vectors, const FACTOR *const *a, int64_t at,
                          const WEIGHT *b, int64_t panel_stride) {
  snug_vf32 weights[THIN_VECTORS];
  SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
    const WEIGHT *vector = b + i / PANEL_VECTORS * panel_stride + i % PANEL_VECTORS * SNUG_LANES;
    weights[i] = LOAD_WEIGHTS(vector, SNUG_LANES);
    // A low tile may be alone in its block, with no others to fetch for it. A single row's loads
    // run far enough ahead by themselves, unless they have to be widened.
    if ((rows > 1 || sizeof *b < sizeof(float)) && rows < SNUG_PANEL_ROWS - 1 &&
        i % PANEL_VECTORS * SNUG_LANES * sizeof *b % CACHE_LINE == 0) {
      __builtin_prefetch((const char *)vector + STREAM_AHEAD_BYTES);
    }
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    snug_vf32 factor = SPLAT(a[row][at]);
    SNUG_UNROLLED for (int i = 0; i < vectors; i++) {
      sums[row][i] = ADD_PRODUCT(sums[row][i], factor, weights[i]);
    }
  }
}

#ifdef SPLAT_HALF // The operands are of bf16, and a step takes a pair of elements.

// The last step may find only one in each row of `a`.
SNUG_INLINE void add_half_step(Sums sums, int rows, int vectors, const FACTOR *const *a, int64_t at,
                               const WEIGHT *b) {
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      sums[row][i] = ADD_PRODUCT(sums[row][i], SPLAT_HALF(a[row][at]),
                                 LOAD_WEIGHTS(b + i * SNUG_LANES, SNUG_LANES));
    }
  }
}

SNUG_INLINE void store_rounded(Sums sums, int rows, int vectors, const Tiles *tiles, int64_t at) {
  const int64_t stride = tiles->block->product->c_row_stride;
  const int last_lanes = tiles->last_lanes;
  snug_bf16 *c = (snug_bf16 *)tiles->block->product->c + at;
  SNUG_UNROLLED for (int row = 0; row < rows; row++, c += stride) {
    c = opaque(c);
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      snug_store_vbf16(c + i * SNUG_LANES, snug_cast_vf32_vbf16(sums[row][i]),
                       i == vectors - 1 ? last_lanes : SNUG_LANES);
    }
  }
}

#endif

// The loop over the depth has load slots to spare. With them it fetches the next block of `b`, and
// in turn the rows of `a` that lie as far beyond this tile's as its height, or a line further if
// `a` is transposed.
SNUG_INLINE void multiply_tiles(const Tiles *tiles, int rows, int vectors) {
  const GemmBlock block = *tiles->block;
  const SnugProduct product = *block.product;
  const char *ahead = tiles->ahead;
  // A narrow tile has too few multiply-adds in a step to pay for the counting and the fetching.
  const int stride = rows >= SNUG_PANEL_ROWS - 1 && vectors <= 2 ? NARROW_STEPS : 1;
  const int64_t ahead_step = snug_size_min(tiles->ahead_step * stride, CACHE_LINE);
  const int64_t lead = product.a_row_stride == 1 ? CACHE_LINE / sizeof(FACTOR) : 0;
  for (int64_t tile = 0; tile < tiles->count; tile++) {
    const FACTOR *a[SNUG_PANEL_ROWS];
    const FACTOR *next_a[FETCH_SLOTS];
    SNUG_UNROLLED for (int i = 0; i < rows; i++) {
      a[i] = row_of_a(&product, tiles->first_row + tile * rows + i);
    }
    SNUG_UNROLLED for (int i = 0; rows > THIN_ROWS && i < FETCH_SLOTS; i++) {
      next_a[i] = a[i % rows] + rows * (a[1] - a[0]) + lead;
    }
    const WEIGHT *b = block.b;
    float *c =
        (float *)product.c + block.column + (tiles->first_row + tile * rows) * product.c_row_stride;
    fetch_destination(tiles->block, tiles->first_row + tile * rows, rows, vectors);
    Sums sums;
    start_sums(sums, rows, vectors, tiles, c);
    const int64_t *run = product.a_runs + tiles->first_run;
    for (int64_t left = block.depth, place = tiles->first_place; left > 0; place = 0) {
      int64_t steps = snug_size_min(left, product.run_length - place);
      int64_t at = *run++ + place * product.a_depth_stride;
      for (left -= steps; steps >= stride; steps -= stride) {
        SNUG_UNROLLED for (int i = 0; i < stride; i++) {
          add_step(sums, rows, vectors, a, at, b, product.b_column_stride);
          at += product.a_depth_stride;
          b += block.b_stride;
        }
        if (rows > THIN_ROWS) {
          __builtin_prefetch(ahead, 0, TO_SECOND_LEVEL);
          __builtin_prefetch(next_a[(uint64_t)steps / stride % FETCH_SLOTS] + at, 0,
                             TO_SECOND_LEVEL);
          ahead += ahead_step;
        }
      }
      for (; stride > 1 && steps > 0; steps--, at += product.a_depth_stride, b += block.b_stride) {
        add_step(sums, rows, vectors, a, at, b, product.b_column_stride);
      }
    }
#ifdef SPLAT_HALF
    if (block.ends_in_half_step) {
      add_half_step(sums, rows, vectors, a, (block.k + block.depth) * product.a_depth_stride, b);
    }
    if (product.rounds_c) {
      store_rounded(sums, rows, vectors, tiles, c - (float *)product.c);
      continue;
    }
#endif
    store_sums(sums, rows, vectors, tiles, c);
  }
}

// clang-format off
#define KERNEL(rows, vectors) \
  static void multiply_##rows##_by_##vectors(const Tiles *tiles) { \
    multiply_tiles(tiles, rows, vectors); \
  }
#define KERNEL_NAME(rows, vectors) multiply_##rows##_by_##vectors,
#define EACH_HEIGHT(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define KERNELS(vectors) EACH_HEIGHT(KERNEL, vectors)
#define KERNEL_NAMES(vectors) {EACH_HEIGHT(KERNEL_NAME, vectors)},
#if SNUG_PANEL_COLUMNS == 4 * SNUG_LANES
#define EACH_WIDTH(X) X(1) X(2) X(3) X(4)
#else
#define EACH_WIDTH(X) X(1) X(2)
#endif
// clang-format on

EACH_WIDTH(KERNELS)

static const TileKernel kernels[PANEL_VECTORS][SNUG_PANEL_ROWS] = {EACH_WIDTH(KERNEL_NAMES)};

static inline Tiles first_tiles(const GemmBlock *block, int64_t count, int last_lanes) {
  bool is_first_run = block->k < block->product->run_length;
  return (Tiles){.block = block,
                 .count = count,
                 .first_run = is_first_run ? 0 : block->k / block->product->run_length,
                 .first_place = is_first_run ? block->k : block->k % block->product->run_length,
                 .last_lanes = last_lanes,
                 .ahead = block->next};
}

// The tiles share the fetching of the next block. Their heights differ by one at most, since a low
// tile takes nearly as long as a whole one.
static void multiply_block(const GemmBlock *block) {
  int64_t rows = block->product->rows;
  int columns = (int)snug_size_min(block->product->columns - block->column, SNUG_PANEL_COLUMNS);
  int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  int64_t count = (rows + SNUG_PANEL_ROWS - 1) / SNUG_PANEL_ROWS;
  int64_t height = SNUG_PANEL_ROWS;
  while (count * (height - 1) >= rows) {
    height--;
  }
  int64_t lower_count = count * height - rows;
  Tiles tiles = first_tiles(block, count - lower_count, columns - (vectors - 1) * SNUG_LANES);
  tiles.ahead_step = snug_size_min((block->next_row_bytes + count - 1) / count, CACHE_LINE);
  kernels[vectors - 1][height - 1](&tiles);
  if (lower_count > 0) {
    tiles.first_row = tiles.count * height;
    tiles.ahead += tiles.count * block->depth * tiles.ahead_step;
    tiles.count = lower_count;
    kernels[vectors - 1][height - 2](&tiles);
  }
}

#endif
