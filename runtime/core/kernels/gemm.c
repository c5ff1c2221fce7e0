// The matrix product. A tile of `c`, up to SNUG_PANEL_ROWS rows of one panel, stays in registers
// while the depth goes by: each step loads a row of the panel and broadcasts one element from each
// row of `a`. Every element is thus one chain of multiply-adds in the order of the depth, and a
// long depth is cut into blocks by leaving that chain in `c` and picking it up again.
#include "runtime/core/gemm.h"

#include "runtime/core/vector.h"

enum {
  PANEL_VECTORS = SNUG_PANEL_COLUMNS / SNUG_LANES,
  CACHE_LINE = 64,
  TO_SECOND_LEVEL = 2, // The cache that a prefetch fills.
  STREAM_AHEAD_BYTES = 4096,
  // A block of one panel, and the next that is being fetched, stay in the second-level cache.
  BLOCK_DEPTH = 1024,
  // So few rows use each weight so little that only the speed of memory counts. Their tiles span
  // several panels, for more streams from memory and enough independent sums to hide latency.
  THIN_ROWS = 2,
  THIN_VECTORS = 8,
};

// Tiles of one shape, one below another.
typedef struct Tiles {
  const SnugProduct *product; // For its strides.
  const float *b;
  float *c;
  int64_t first_row;
  int64_t count;
  int64_t first_run;   // The depth starts in this run of `a`,
  int64_t first_place; // at this place.
  int64_t depth;
  int last_lanes; // The columns in the last vector.
  bool continues; // `c` holds the sums of the blocks before.
  // Memory of `b` that later tiles will read, and the bytes of it to fetch at each step.
  const char *ahead;
  int64_t ahead_step;
} Tiles;

typedef void (*TileKernel)(const Tiles *tiles);

// A tile's shape is constant wherever the functions below are used, so their small loops vanish and
// its sums are registers.
typedef snug_vf32 Sums[SNUG_PANEL_ROWS][THIN_VECTORS];

// Hides where a pointer came from. GCC would otherwise work out the address of every vector of `c`
// in advance, and then have nowhere to keep them.
SNUG_INLINE float *opaque(float *pointer) {
  __asm__ volatile("" : "+r"(pointer));
  return pointer;
}

SNUG_INLINE void start_sums(Sums sums, int rows, int vectors, const Tiles *tiles, float *c) {
  if (!tiles->continues) {
    SNUG_UNROLLED for (int row = 0; row < rows; row++) {
      SNUG_UNROLLED for (int i = 0; i < vectors; i++) {
        sums[row][i] = snug_splat_vf32(0);
      }
    }
    return;
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++, c += tiles->product->c_row_stride) {
    c = opaque(c);
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      sums[row][i] =
          snug_load_vf32(c + i * SNUG_LANES, i == vectors - 1 ? tiles->last_lanes : SNUG_LANES);
    }
  }
}

SNUG_INLINE void store_sums(Sums sums, int rows, int vectors, const Tiles *tiles, float *c) {
  const int64_t stride = tiles->product->c_row_stride;
  const int last_lanes = tiles->last_lanes;
  SNUG_UNROLLED for (int row = 0; row < rows; row++, c += stride) {
    c = opaque(c);
    SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
      snug_store_vf32(c + i * SNUG_LANES, sums[row][i], i == vectors - 1 ? last_lanes : SNUG_LANES);
    }
  }
}

SNUG_INLINE void add_step(Sums sums, int rows, int vectors, const SnugProduct *product,
                          const float *const *a, int64_t at, const float *b) {
  snug_vf32 weights[THIN_VECTORS];
  SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
    const float *panel = b + i / PANEL_VECTORS * product->b_column_stride;
    const float *vector = panel + i % PANEL_VECTORS * SNUG_LANES;
    weights[i] = snug_load_vf32(vector, SNUG_LANES);
    // A low tile may be alone in its block, with no others to fetch for it. A single row's loads
    // run far enough ahead by themselves.
    if (rows > 1 && rows < SNUG_PANEL_ROWS - 1 && i * sizeof(snug_vf32) % CACHE_LINE == 0) {
      __builtin_prefetch((const char *)vector + STREAM_AHEAD_BYTES);
    }
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    snug_vf32 factor = snug_splat_vf32(a[row][at]);
    SNUG_UNROLLED for (int i = 0; i < vectors; i++) {
      sums[row][i] = snug_add_product(sums[row][i], factor, weights[i]);
    }
  }
}

// The loop over the depth has load slots to spare. With them it fetches the next block of `b`, and
// the next tile's rows of `a`, on the guess that those are dense or else that `a` is transposed.
SNUG_INLINE void multiply_tiles(const Tiles *tiles, int rows, int vectors) {
  const SnugProduct product = *tiles->product;
  const char *ahead = tiles->ahead;
  const int64_t ahead_step = tiles->ahead_step;
  const bool is_transposed = product.a_row_stride == 1;
  const int64_t next_a_start =
      is_transposed ? rows + CACHE_LINE / (int)sizeof(float) : rows * product.a_row_stride;
  const int64_t next_a_step = is_transposed ? product.a_depth_stride : rows;
  for (int64_t tile = 0; tile < tiles->count; tile++) {
    const float *a[SNUG_PANEL_ROWS];
    SNUG_UNROLLED for (int i = 0; i < rows; i++) {
      int64_t row = tiles->first_row + tile * rows + i;
      a[i] = product.a + (product.a_rows ? product.a_rows[row] : row * product.a_row_stride);
    }
    const float *b = tiles->b;
    float *c = tiles->c + tile * rows * product.c_row_stride;
    const float *next_a = a[0] + next_a_start + tiles->first_place * product.a_depth_stride;
    Sums sums;
    start_sums(sums, rows, vectors, tiles, c);
    const int64_t *run = product.a_runs + tiles->first_run;
    for (int64_t left = tiles->depth, place = tiles->first_place; left > 0; place = 0) {
      int64_t steps = snug_size_min(left, product.run_length - place);
      int64_t at = *run++ + place * product.a_depth_stride;
      for (left -= steps; steps > 0; steps--) {
        add_step(sums, rows, vectors, &product, a, at, b);
        __builtin_prefetch(ahead, 0, TO_SECOND_LEVEL);
        __builtin_prefetch(next_a, 0, TO_SECOND_LEVEL);
        ahead += ahead_step;
        next_a += next_a_step;
        at += product.a_depth_stride;
        b += product.b_depth_stride;
      }
    }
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

static const TileKernel kernels[PANEL_VECTORS][SNUG_PANEL_ROWS] = {EACH_WIDTH(KERNEL_NAMES)};

static const float *panel_at(const SnugProduct *product, int64_t column, int64_t k) {
  return product->b + column / SNUG_PANEL_COLUMNS * product->b_column_stride +
         k * product->b_depth_stride;
}

// Returns the number of columns done.
static int64_t multiply_thin(const SnugProduct *product) {
  int64_t width = thin_columns[product->rows - 1];
  Tiles tiles = {.product = product,
                 .count = 1,
                 .depth = product->depth,
                 .last_lanes = SNUG_LANES,
                 .ahead = (const char *)product->a};
  int64_t column = 0;
  for (; column + width <= product->columns; column += width) {
    tiles.b = panel_at(product, column, 0);
    tiles.c = product->c + column;
    thin_kernels[product->rows - 1](&tiles);
  }
  return column;
}

// All rows, by one block of one panel. The tiles share the fetching of the block at `next`. Their
// heights differ by one at most, since a low tile takes nearly as long as a whole one.
static void multiply_block(const SnugProduct *product, int64_t column, int64_t k, int64_t depth,
                           const float *next) {
  int columns = (int)snug_size_min(product->columns - column, SNUG_PANEL_COLUMNS);
  int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  int64_t count = (product->rows + SNUG_PANEL_ROWS - 1) / SNUG_PANEL_ROWS;
  int64_t height = (product->rows + count - 1) / count;
  int64_t lower_count = count * height - product->rows;
  int64_t step_bytes = product->b_depth_stride * (int64_t)sizeof(float);
  Tiles tiles = {
      .product = product,
      .first_run = k / product->run_length,
      .first_place = k % product->run_length,
      .b = panel_at(product, column, k),
      .c = product->c + column,
      .count = count - lower_count,
      .depth = depth,
      .last_lanes = columns - (vectors - 1) * SNUG_LANES,
      .continues = k > 0,
      .ahead = (const char *)next,
      .ahead_step = snug_size_min((step_bytes + count - 1) / count, CACHE_LINE),
  };
  kernels[vectors - 1][height - 1](&tiles);
  if (lower_count > 0) {
    tiles.first_row = tiles.count * height;
    tiles.c += tiles.first_row * product->c_row_stride;
    tiles.ahead += tiles.count * depth * tiles.ahead_step;
    tiles.count = lower_count;
    kernels[vectors - 1][height - 2](&tiles);
  }
}

static void fill_with_zeros(const SnugProduct *product) {
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      product->c[row * product->c_row_stride + column] = 0;
    }
  }
}

static void multiply(const SnugProduct *product) {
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

void snug_gemm(const SnugProduct *product) {
  if (product->rows == 0 || product->depth == 0) {
    fill_with_zeros(product);
    return;
  }
  static const int64_t one_run = 0;
  SnugProduct in_runs = *product;
  if (!product->a_runs) {
    in_runs.a_runs = &one_run;
    in_runs.run_length = product->depth;
  }
  multiply(&in_runs);
}
