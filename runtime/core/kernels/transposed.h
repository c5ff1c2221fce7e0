// The matrix product with a right operand whose columns each lie in one piece, as the keys of a
// cache do. A file that includes this may first define WEIGHT and LOAD_WEIGHTS, and gets
// `multiply_transposed`.
//
// A few rows take dot products with the columns, and sum across the lanes at the end. For more,
// each panel is transposed into the first-level cache, just before the usual microkernels read it.
#ifndef SNUG_CORE_KERNELS_TRANSPOSED_H
#define SNUG_CORE_KERNELS_TRANSPOSED_H

#include "runtime/core/kernels/blocks.h"
#include "runtime/core/vector/square.h"

#define LANE_LATER(lane, distance) (((lane) + (distance)) % SNUG_LANES)

enum { DOT_TILE_ROWS = 4 };

// A tile has as many dot products as a vector has lanes, so that their sums fill one.
SNUG_INLINE int dot_tile_columns(int rows) {
  return SNUG_LANES / (rows == 3 ? 4 : rows);
}

typedef struct DotTile {
  const float *a;
  int64_t a_stride;
  const WEIGHT *b;
  int64_t b_stride;
  int64_t ahead; // How far beyond each load of `b` to fetch.
  int columns;   // Those that exist. The others repeat the last.
} DotTile;

SNUG_INLINE void add_dot_step(snug_vf32 *sums, DotTile tile, int rows, int64_t k, int lanes) {
  const int width = dot_tile_columns(rows);
  snug_vf32 factors[DOT_TILE_ROWS];
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    factors[row] = snug_load_vf32(tile.a + row * tile.a_stride + k, lanes);
  }
  const WEIGHT *b = tile.b + k;
  SNUG_UNROLLED for (int i = 0; i < width; i++) {
    b = opaque(b);
    __builtin_prefetch(b + tile.ahead);
    snug_vf32 weights = LOAD_WEIGHTS(b, lanes);
    SNUG_UNROLLED for (int row = 0; row < rows; row++) {
      sums[row * width + i] = snug_add_product(sums[row * width + i], factors[row], weights);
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
  for (; k + SNUG_LANES <= depth; k += SNUG_LANES) {
    add_dot_step(sums, tile, rows, k, SNUG_LANES);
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
  const int64_t columns_ahead = STREAM_AHEAD_BYTES / (int64_t)sizeof(WEIGHT) / depth;
  DotTile tile = {.a = (const float *)product->a + row * product->a_row_stride,
                  .a_stride = product->a_row_stride,
                  .b = (const WEIGHT *)product->b + column * stride,
                  .b_stride = stride,
                  .ahead = snug_size_max(columns_ahead, width) * stride,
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

// Nothing beyond `count` columns and `depth` elements of each is read. The same place in the next
// panel is fetched, since the processor does not foresee a walk across so many columns.
SNUG_INLINE void stage_square(float *to, const WEIGHT *from, int64_t stride, int count, int depth) {
  snug_vf32 square[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    __builtin_prefetch(from + stride * SNUG_PANEL_COLUMNS, 0, TO_SECOND_LEVEL);
    square[i] = LOAD_WEIGHTS(from, depth);
    from += i + 1 < count ? stride : 0;
  }
  snug_transpose_square(square);
  SNUG_UNROLLED for (int64_t k = 0; k < SNUG_LANES; k++) {
    if (k < depth) {
      snug_store_vf32(to + k * SNUG_PANEL_COLUMNS, square[k], SNUG_LANES);
    }
  }
}

static void stage_transposed(float *to, const void *from, const SnugProduct *product, int64_t depth,
                             int columns) {
  const int64_t stride = product->b_column_stride / SNUG_PANEL_COLUMNS;
  for (int column = 0; column < columns; column += SNUG_LANES) {
    int count = (int)snug_size_min(columns - column, SNUG_LANES);
    const WEIGHT *first = (const WEIGHT *)from + column * stride;
    for (int64_t k = 0; k < depth; k += SNUG_LANES) {
      float *place = to + k * SNUG_PANEL_COLUMNS + column;
      if (count == SNUG_LANES && depth - k >= SNUG_LANES) {
        stage_square(place, first + k, stride, SNUG_LANES, SNUG_LANES);
      } else {
        stage_square(place, first + k, stride, count, (int)snug_size_min(depth - k, SNUG_LANES));
      }
    }
  }
}

static void multiply_transposed(SnugProduct product) {
  bool takes_dots = product.rows <= SNUG_DOT_ROWS && !product.a_runs && product.a_depth_stride == 1;
  if (!start_product(&product)) {
    return;
  }
  if (takes_dots) {
    multiply_by_dots(&product);
  } else {
    snug_gemm_staged(&product, 0, stage_transposed, sizeof(WEIGHT));
  }
}

#endif
