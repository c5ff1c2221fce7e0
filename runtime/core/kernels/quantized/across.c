// The product of f32 activations with block-quantised weights whose blocks lie across the depth, as
// the gradient of the product in widened.c reads them.
//
// Here a panel is 64 steps of the depth, and a stretch is columns of the result. The codes are
// transposed while they are still bytes, which takes a quarter of the shuffles that floats would.
// A vector of neighbouring codes then shares its scale. A few rows widen it in a register, and more
// have it staged for the usual microkernels.
#include "runtime/core/kernels/quantized/stretch.h"
#include "runtime/core/vector/square.h"

enum {
  FEW_ROWS = 4,
  STRIP = 64, // The columns whose codes are transposed together.
  CHUNK_QUADS = SNUG_CHUNK / SNUG_QUAD,
};

typedef struct Workspace {
  Stretch stretch;
  _Alignas(CACHE_LINE) uint8_t codes[PANEL][STRIP];
  float staged[]; // A strip of one panel, or for many rows a stretch of SNUG_ACROSS_DEPTH.
} Workspace;

_Static_assert(sizeof(Workspace) + sizeof(float[PANEL][STRIP]) <= SNUG_BLOCK_WORKSPACE,
               "the plan has too little room");

// All rows, by one stretch of one panel.
typedef struct Work {
  SnugProduct product;
  BlockReader reader;
  Workspace *space;
  int64_t k;
  int depth;
  int64_t column;
} Work;

#define EACH_ROW SNUG_UNROLLED for (int64_t row = 0; row < rows; row++)
#define EACH_VECTOR SNUG_UNROLLED for (int64_t i = 0; i < PANEL_VECTORS; i++)

// A strip that passes the end of the stretch repeats its last chunk.
static void transpose_codes(Workspace *space, int strip) {
  const Stretch *stretch = &space->stretch;
  for (int first = 0; first < STRIP; first += SNUG_LANES * SNUG_QUAD) {
    for (int64_t k = 0; k < PANEL; k += SNUG_LANES) {
      snug_vf32 square[SNUG_LANES];
      SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
        int64_t chunk = (strip + first) / SNUG_CHUNK + i / CHUNK_QUADS;
        int64_t quad = first % SNUG_CHUNK / SNUG_QUAD + i % CHUNK_QUADS;
        const uint32_t *quads = stretch->chunks[snug_size_min(chunk, stretch->chunk_count - 1)];
        square[i] = (snug_vf32)snug_load_vu32(quads + quad * PANEL + k, SNUG_LANES);
      }
      snug_transpose_square(square);
      SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
        __builtin_memcpy(&space->codes[k + i][first], &square[i], sizeof square[i]);
      }
    }
  }
}

// One vector of a panel of the result's columns, which starts at `column` in the stretch.
SNUG_INLINE snug_vf32 weights_at(const Workspace *space, int64_t k, int column, int64_t vector,
                                 int group_length) {
  const Stretch *stretch = &space->stretch;
  const int64_t group = column / group_length + vector * SNUG_LANES / group_length;
  snug_vu8 codes =
      snug_load_vu8(&space->codes[k][column % STRIP] + vector * SNUG_LANES, SNUG_LANES);
  snug_vf32 levels = snug_cast_vi32_vf32(snug_cast_vu8_vi32(codes)) - stretch->zeros[group][k];
  return snug_add_product(snug_splat_vf32(stretch->offsets[group][k]),
                          snug_splat_vf32(stretch->scales[group][k]), levels);
}

SNUG_INLINE void multiply_few(const Work *work, int rows, int column, int group_length) {
  const SnugProduct *product = &work->product;
  const float *a = (const float *)product->a + work->k * product->a_depth_stride;
  snug_vf32 totals[FEW_ROWS][MOST_VECTORS] = {0};
  for (int64_t k = 0; k < work->depth; k++, a += product->a_depth_stride) {
    EACH_VECTOR {
      snug_vf32 weights = weights_at(work->space, k, column, i, group_length);
      EACH_ROW {
        snug_vf32 factor = snug_splat_vf32(a[row * product->a_row_stride]);
        totals[row][i] = snug_add_product(totals[row][i], factor, weights);
      }
    }
  }
  store_totals(product, 0, work->column + column, *totals, rows, PANEL_VECTORS, work->k > 0);
}

// Many rows wait until several panels are staged, so that their sums seldom go through memory.
SNUG_INLINE void multiply_staged(const Work *work, int column, int group_length) {
  Workspace *space = work->space;
  bool is_deep = work->product.rows > SNUG_ACROSS_ROWS;
  float *staged = space->staged + (is_deep ? (int64_t)column * SNUG_ACROSS_DEPTH : 0);
  int64_t earlier = is_deep ? work->k % SNUG_ACROSS_DEPTH : 0;
  float *to = staged + earlier * SNUG_PANEL_COLUMNS;
  for (int64_t k = 0, depth = work->depth; k < depth; k++, to += SNUG_PANEL_COLUMNS) {
    snug_vf32 weights[PANEL_VECTORS];
    EACH_VECTOR {
      weights[i] = weights_at(space, k, column, i, group_length);
    }
    EACH_VECTOR {
      snug_store_vf32(to + i * SNUG_LANES, weights[i], SNUG_LANES);
    }
  }
  if (!is_deep || earlier + PANEL == SNUG_ACROSS_DEPTH || work->k + PANEL >= work->product.depth) {
    snug_gemm_block(&(GemmBlock){.product = &work->product,
                                 .column = work->column + column,
                                 .k = work->k - earlier,
                                 .depth = earlier + work->depth,
                                 .continues = work->k > earlier,
                                 .b = staged,
                                 .b_stride = SNUG_PANEL_COLUMNS});
  }
}

SNUG_INLINE void multiply_stretch(const Work *work, bool are_few, int group_length) {
  Stretch *stretch = &work->space->stretch;
  for (int column = 0; column < stretch->chunk_count * SNUG_CHUNK; column += SNUG_PANEL_COLUMNS) {
    if (column % STRIP == 0) {
      fetch_some(&stretch->fetch);
      transpose_codes(work->space, column);
      fetch_some(&stretch->fetch);
    }
    SNUG_UNROLLED for (int rows = 1; rows <= FEW_ROWS; rows++) {
      if (are_few && work->product.rows == rows) {
        multiply_few(work, rows, column, group_length);
      }
    }
    if (!are_few) {
      multiply_staged(work, column, group_length);
    }
  }
}

// The blocks from `block` on, so many of them, through the whole depth.
static void multiply_band(Work *work, int64_t block, int count, bool are_few) {
  const SnugProduct *product = &work->product;
  const BlockReader *reader = &work->reader;
  Stretch *stretch = &work->space->stretch;
  const int64_t block_step = (int64_t)reader->block_words * PANEL;
  const uint32_t *first = (const uint32_t *)product->b + block * block_step;
  work->column = block * reader->format->length;
  for (work->k = 0; work->k < product->depth; work->k += PANEL) {
    const uint32_t *words = first + work->k / PANEL * product->b_panel_stride;
    work->depth = (int)snug_size_min(product->depth - work->k, PANEL);
    stretch->fetch.next = work->k + PANEL < product->depth ? words + product->b_panel_stride
                                                           : first + count * block_step;
    snug_stretch_open(stretch, reader, words, count);
    snug_stretch_unpack(stretch, reader);
    if (reader->group_halves == 1) {
      multiply_stretch(work, are_few, HALF);
    } else {
      multiply_stretch(work, are_few, SNUG_CHUNK);
    }
  }
}

void snug_gemm_across(const SnugProduct *given) {
  Work work = {.product = *given, .space = (Workspace *)given->workspace};
  snug_block_reader(&work.reader, given->format, snug_sum_length(given->format), false);
  if (!start_product(&work.product)) {
    return;
  }
  work.space->stretch.fetch.bytes = fetch_step(&work.reader, 1, true);
  int64_t blocks = given->columns / given->format->length;
  for (int64_t block = 0; block < blocks; block += work.reader.stretch_blocks) {
    multiply_band(&work, block, (int)snug_size_min(blocks - block, work.reader.stretch_blocks),
                  given->rows <= FEW_ROWS && !given->a_runs);
  }
}
