// The product of a few rows with columns that each lie in one piece, as dot products: vectors lie
// along the depth, and their lanes are summed at the end. A file that includes this gets
// `multiply_by_dots`. For operands other than f32 by WEIGHT it first defines the macros below.
#ifndef SNUG_CORE_KERNELS_DOTS_H
#define SNUG_CORE_KERNELS_DOTS_H

#include "runtime/core/kernels/blocks.h"
#include "runtime/core/vector/square.h"

#ifndef ADD_DOT
#define ADD_DOT snug_add_product
#define DOT_ROW float
#define DOT_COLUMN WEIGHT
#define LOAD_ROW snug_load_vf32
#define LOAD_COLUMN LOAD_WEIGHTS
#endif

#define LANE_LATER(lane, distance) (((lane) + (distance)) % SNUG_LANES)

enum { PANELS_AHEAD = 4, DOT_TILE_ROWS = 4, DOT_STEP = sizeof(snug_vf32) / sizeof(DOT_ROW) };

// A tile has as many dot products as a vector has lanes, so that their sums fill one.
SNUG_INLINE int dot_tile_columns(int rows) {
  return SNUG_LANES / (rows == 3 ? 4 : rows);
}

typedef struct DotTile {
  const DOT_ROW *a;
  int64_t a_stride;
  const DOT_COLUMN *b;
  int64_t b_stride;
  int64_t panel_stride;
  int64_t ahead; // How far beyond each load of `b` to fetch.
  int columns;   // Those that exist. The others repeat the last.
} DotTile;

SNUG_INLINE void add_dot_step(snug_vf32 *sums, DotTile tile, int rows, int64_t k, int count) {
  const int width = dot_tile_columns(rows);
  snug_vf32 factors[DOT_TILE_ROWS];
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    factors[row] = LOAD_ROW(tile.a + row * tile.a_stride + k, count);
  }
  const DOT_COLUMN *b = tile.b + place_in_column(tile.panel_stride, k);
  SNUG_UNROLLED for (int i = 0; i < width; i++) {
    b = opaque(b);
    __builtin_prefetch(b + tile.ahead);
    snug_vf32 weights = LOAD_COLUMN(b, count);
    SNUG_UNROLLED for (int row = 0; row < rows; row++) {
      sums[row * width + i] = ADD_DOT(sums[row * width + i], factors[row], weights);
    }
    b += i + 1 < tile.columns ? tile.b_stride : 0;
  }
}

SNUG_INLINE void multiply_dot_tile(DotTile tile, int rows, int64_t depth, float *c,
                                   int64_t c_stride) {
  snug_vf32 sums[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    sums[i] = snug_splat_vf32(0);
  }
  int64_t k = 0;
  for (; k + DOT_STEP <= depth; k += DOT_STEP) {
    add_dot_step(sums, tile, rows, k, DOT_STEP);
  }
  if (k < depth) {
    add_dot_step(sums, tile, rows, k, (int)(depth - k));
  }
  snug_vf32 totals = snug_sum_square(sums);
  SNUG_UNROLLED for (int64_t row = 0; row < rows; row++) {
    snug_store_vf32(c + row * c_stride, totals, tile.columns);
    totals = rows == 2 ? SNUG_SHUFFLE(totals, totals, LANE_LATER, SNUG_LANES / 2)
                       : SNUG_SHUFFLE(totals, totals, LANE_LATER, SNUG_LANES / 4);
  }
}

// So many rows from `row` on, by the columns from `column` to `end`.
SNUG_INLINE void multiply_dot_tiles(const SnugProduct *product, int64_t row, int rows,
                                    int64_t column, int64_t end) {
  const int width = dot_tile_columns(rows);
  const int64_t depth = product->depth;
  const int64_t c_stride = product->c_row_stride;
  const int64_t stride = product->b_column_stride / SNUG_PANEL_COLUMNS;
  const int64_t columns_ahead = STREAM_AHEAD_BYTES / (int64_t)sizeof(DOT_COLUMN) / depth;
  DotTile tile = {.a = (const DOT_ROW *)product->a + row * product->a_row_stride,
                  .a_stride = product->a_row_stride,
                  .b = (const DOT_COLUMN *)product->b + column * stride,
                  .b_stride = stride,
                  .panel_stride = product->b_panel_stride,
                  .ahead = product->b_panel_stride ? PANELS_AHEAD * product->b_panel_stride
                                                   : snug_size_max(columns_ahead, width) * stride,
                  .columns = width};
  float *c = (float *)product->c + row * c_stride;
  for (; column + width <= end; column += width, tile.b += width * stride) {
    multiply_dot_tile(tile, rows, depth, c + column, c_stride);
  }
  if (column < end) {
    tile.columns = (int)(end - column);
    multiply_dot_tile(tile, rows, depth, c + column, c_stride);
  }
}

// Where the rows need several tiles, they take turns on columns that stay in the cache.
static void multiply_by_dots(const SnugProduct *product) {
  int64_t step = product->rows <= DOT_TILE_ROWS ? product->columns : SNUG_PANEL_COLUMNS / 2;
  for (int64_t column = 0; column < product->columns; column += step) {
    int64_t end = snug_size_min(column + step, product->columns);
    for (int64_t row = 0; row < product->rows; row += DOT_TILE_ROWS) {
      SNUG_UNROLLED for (int rows = 1; rows <= DOT_TILE_ROWS; rows++) {
        if (rows == snug_size_min(product->rows - row, DOT_TILE_ROWS)) {
          multiply_dot_tiles(product, row, rows, column, end);
        }
      }
    }
  }
}

#endif
