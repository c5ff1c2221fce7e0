// The matrix product. A tile of `c`, up to SNUG_PANEL_ROWS rows of one panel, stays in registers
// while the depth goes by: each step loads a row of the panel and broadcasts one element from each
// row of `a`. Every element is thus one chain of multiply-adds in the order of the depth, and a
// long depth is cut into blocks by leaving that chain in `c` and picking it up again.
#include "runtime/core/gemm.h"

#include "runtime/core/vector.h"

#define UNROLLED _Pragma("GCC unroll 8")

enum {
  PANEL_VECTORS = SNUG_PANEL_COLUMNS / SNUG_LANES,
  CACHE_LINE = 64,
  // A block of one panel, and the next that is being fetched, stay in the second-level cache.
  BLOCK_DEPTH = 512,
  // So few rows use each weight so little that only the speed of memory counts. Their tiles span
  // several panels, for more streams from memory and enough independent sums to hide latency.
  THIN_ROWS = 2,
  THIN_VECTORS = 8,
};

typedef struct Tile {
  const SnugProduct *product; // For its strides.
  const float *a;
  const float *b;
  float *c;
  int64_t depth;
  int last_lanes; // The columns in the last vector.
  bool continues; // `c` holds the sums of the blocks before.
  // Memory that later tiles will read, and the bytes of it to fetch at each step.
  const char *ahead;
  int64_t ahead_step;
} Tile;

typedef void (*TileKernel)(const Tile *tile);

// The shape is constant wherever this is used, so the small loops vanish and `sums` are registers.
SNUG_INLINE void multiply_tile(const Tile *tile, const int rows, const int vectors) {
  const SnugProduct product = *tile->product;
  const int last_lanes = tile->last_lanes;
  snug_vf32 sums[SNUG_PANEL_ROWS][THIN_VECTORS];
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int i = 0; i < vectors; i++) {
      sums[row][i] = snug_splat_vf32(0);
    }
  }
  if (tile->continues) {
    UNROLLED for (int row = 0; row < rows; row++) {
      const float *c = tile->c + row * product.c_row_stride;
      UNROLLED for (int i = 0; i < vectors; i++) {
        sums[row][i] =
            snug_load_vf32(c + i * SNUG_LANES, i == vectors - 1 ? last_lanes : SNUG_LANES);
      }
    }
  }
  const float *a = tile->a;
  const float *b = tile->b;
  const char *ahead = tile->ahead;
  const int64_t ahead_step = tile->ahead_step;
  for (int64_t left = tile->depth; left > 0; left--) {
    snug_vf32 weights[THIN_VECTORS];
    UNROLLED for (int i = 0; i < vectors; i++) {
      weights[i] = snug_load_vf32(b + i / PANEL_VECTORS * product.b_column_stride +
                                      i % PANEL_VECTORS * SNUG_LANES,
                                  SNUG_LANES);
    }
    UNROLLED for (int row = 0; row < rows; row++) {
      snug_vf32 factor = snug_splat_vf32(a[row * product.a_row_stride]);
      UNROLLED for (int i = 0; i < vectors; i++) {
        sums[row][i] = snug_add_product(sums[row][i], factor, weights[i]);
      }
    }
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    a += product.a_depth_stride;
    b += product.b_depth_stride;
  }
  float *c = tile->c;
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int i = 0; i < vectors; i++) {
      snug_store_vf32(c + row * product.c_row_stride + i * SNUG_LANES, sums[row][i],
                      i == vectors - 1 ? last_lanes : SNUG_LANES);
    }
  }
}

// clang-format off
#define KERNEL(rows, vectors) \
  static void multiply_##rows##_by_##vectors(const Tile *tile) { multiply_tile(tile, rows, vectors); }
#define KERNEL_NAME(rows, vectors) multiply_##rows##_by_##vectors,
#define EACH_HEIGHT(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if SNUG_PANEL_COLUMNS == 4 * SNUG_LANES
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif
// clang-format on

EACH_SHAPE(KERNEL)
KERNEL(1, 8)
#if SNUG_LANES == 8 // Only 16 registers.
KERNEL(2, 4)
static const TileKernel thin_kernels[THIN_ROWS] = {multiply_1_by_8, multiply_2_by_4};
static const int thin_columns[THIN_ROWS] = {8 * SNUG_LANES, 4 * SNUG_LANES};
#else
KERNEL(2, 8)
static const TileKernel thin_kernels[THIN_ROWS] = {multiply_1_by_8, multiply_2_by_8};
static const int thin_columns[THIN_ROWS] = {8 * SNUG_LANES, 8 * SNUG_LANES};
#endif

static const TileKernel kernels[PANEL_VECTORS * SNUG_PANEL_ROWS] = {EACH_SHAPE(KERNEL_NAME)};

static const float *panel_at(const SnugProduct *product, int64_t column, int64_t k) {
  return product->b + column / SNUG_PANEL_COLUMNS * product->b_column_stride +
         k * product->b_depth_stride;
}

// Returns the number of columns done.
static int64_t multiply_thin(const SnugProduct *product) {
  int64_t width = thin_columns[product->rows - 1];
  int64_t column = 0;
  for (; column + width <= product->columns; column += width) {
    Tile tile = {.product = product,
                 .a = product->a,
                 .b = panel_at(product, column, 0),
                 .c = product->c + column,
                 .depth = product->depth,
                 .last_lanes = SNUG_LANES,
                 .ahead = (const char *)product->a};
    thin_kernels[product->rows - 1](&tile);
  }
  return column;
}

// All rows, by one block of one panel. The tiles share the fetching of the block at `next`.
static void multiply_block(const SnugProduct *product, int64_t column, int64_t k, int64_t depth,
                           const float *next) {
  int columns = (int)snug_size_min(product->columns - column, SNUG_PANEL_COLUMNS);
  int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  int64_t tiles = (product->rows + SNUG_PANEL_ROWS - 1) / SNUG_PANEL_ROWS;
  int64_t step_bytes = product->b_depth_stride * (int64_t)sizeof(float);
  Tile tile = {
      .product = product,
      .b = panel_at(product, column, k),
      .depth = depth,
      .last_lanes = columns - (vectors - 1) * SNUG_LANES,
      .continues = k > 0,
      .ahead = (const char *)next,
      .ahead_step = snug_size_min((step_bytes + tiles - 1) / tiles, CACHE_LINE),
  };
  for (int64_t row = 0; row < product->rows; row += SNUG_PANEL_ROWS) {
    int64_t rows = snug_size_min(product->rows - row, SNUG_PANEL_ROWS);
    tile.a = product->a + row * product->a_row_stride + k * product->a_depth_stride;
    tile.c = product->c + row * product->c_row_stride + column;
    kernels[(vectors - 1) * SNUG_PANEL_ROWS + rows - 1](&tile);
    tile.ahead += tile.ahead_step * depth;
  }
}

static void fill_with_zeros(const SnugProduct *product) {
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      product->c[row * product->c_row_stride + column] = 0;
    }
  }
}

void snug_gemm(const SnugProduct *product) {
  if (product->rows == 0 || product->depth == 0) {
    fill_with_zeros(product);
    return;
  }
  int64_t first = product->rows <= THIN_ROWS ? multiply_thin(product) : 0;
  for (int64_t k = 0; k < product->depth; k += BLOCK_DEPTH) {
    int64_t depth = snug_size_min(product->depth - k, BLOCK_DEPTH);
    for (int64_t column = first; column < product->columns; column += SNUG_PANEL_COLUMNS) {
      // After the last block comes a guess: the caller goes on with the panel that follows.
      bool wraps = column + SNUG_PANEL_COLUMNS >= product->columns && k + depth < product->depth;
      const float *next = wraps ? panel_at(product, first, k + depth)
                                : panel_at(product, column + SNUG_PANEL_COLUMNS, k);
      multiply_block(product, column, k, depth, next);
    }
  }
}
