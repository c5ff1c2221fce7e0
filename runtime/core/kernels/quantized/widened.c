// The product of f32 activations with block-quantised weights, which are widened on the way.
//
// With many rows, a part of a stretch is decoded once for the usual microkernels. With few, each
// level is widened in a register, and a group's sum is scaled as a whole:
//
//     total += scale * sum(level * a) + offset * sum(a)
#include "runtime/core/kernels/quantized/stretch.h"

enum {
  FEW_ROWS = 4,
  STAGED_HALVES = STAGED_DEPTH / HALF,
};

typedef struct Workspace {
  Stretch stretch;
  _Alignas(CACHE_LINE) float staged[SNUG_STAGED_B_FLOATS];
} Workspace;

_Static_assert(sizeof(Workspace) <= SNUG_BLOCK_WORKSPACE, "the plan has too little room");

// All rows, by one stretch of one panel.
typedef struct Work {
  SnugProduct product;
  BlockReader reader;
  Workspace *space;
  int64_t k;
  int64_t column;
  const uint32_t *next;
} Work;

#define EACH_ROW SNUG_UNROLLED for (int64_t row = 0; row < rows; row++)
#define EACH_VECTOR SNUG_UNROLLED for (int64_t i = 0; i < PANEL_VECTORS; i++)

// A byte of each lane, less the zero. Under the exponent of 2^23 the lowest bits of a float count
// ones, and under that of 2^15 the next byte does, so no conversion is needed.
SNUG_INLINE snug_vf32 level_of(snug_vu32 quad, int byte, snug_vf32 zero) {
  float bias = byte % 2 ? 0x1p15F : 0x1p23F;
  snug_vu32 code = quad >> byte / 2 * 16 & 0xFFU << byte % 2 * 8;
  return (snug_vf32)(code | snug_bits_of_f32(bias)) - (zero + bias);
}

SNUG_INLINE snug_vu32 quad_at(const Stretch *stretch, int half, int quad, int64_t column) {
  return plane_quad(stretch->chunks[half / 2] + column, 8, half % 2, quad);
}

SNUG_INLINE snug_vf32 vector_at(const float *row, int64_t column) {
  return snug_load_vf32(row + column, SNUG_LANES);
}

// Many rows

static void stage_half(float *to, const Work *work, int half, int64_t column) {
  const Stretch *stretch = &work->space->stretch;
  int group = half / work->reader.group_halves;
  for (int64_t end = column + SNUG_PANEL_COLUMNS; column < end; column += SNUG_LANES) {
    snug_vf32 scale = vector_at(stretch->scales[group], column);
    snug_vf32 offset = vector_at(stretch->offsets[group], column);
    snug_vf32 zero = vector_at(stretch->zeros[group], column);
    SNUG_UNROLLED for (int64_t k = 0; k < HALF; k++) {
      snug_vf32 level =
          level_of(quad_at(stretch, half, (int)k / SNUG_QUAD, column), (int)k % SNUG_QUAD, zero);
      snug_store_vf32(to + k * SNUG_PANEL_COLUMNS, snug_multiply_vf32(scale, level) + offset,
                      SNUG_LANES);
    }
    to += SNUG_LANES;
  }
}

static void multiply_staged(const Work *work, int column) {
  int halves = 2 * work->space->stretch.chunk_count;
  // Each part of the stretch fetches its share of the next.
  int64_t step_bytes =
      (int64_t)work->reader.block_words * SNUG_PANEL_COLUMNS * 4 / work->reader.format->length;
  const char *next =
      (const char *)work->next + column / SNUG_PANEL_COLUMNS * step_bytes * halves * HALF;
  for (int64_t first = 0; first < halves; first += STAGED_HALVES) {
    int64_t count = snug_size_min(halves - first, STAGED_HALVES);
    for (int64_t i = 0; i < count; i++) {
      stage_half(work->space->staged + i * HALF * SNUG_PANEL_COLUMNS, work, (int)(first + i),
                 column);
    }
    snug_gemm_block(&(GemmBlock){.product = &work->product,
                                 .column = work->column + column,
                                 .k = work->k + first * HALF,
                                 .depth = count * HALF,
                                 .continues = work->k + first > 0,
                                 .b = work->space->staged,
                                 .b_stride = SNUG_PANEL_COLUMNS,
                                 .next = next + first * HALF * step_bytes,
                                 .next_row_bytes = step_bytes});
  }
}

// Few rows

typedef snug_vf32 Sums[FEW_ROWS][PANEL_VECTORS];

SNUG_INLINE void add_half(Sums sums, float *a_sums, int rows, const Work *work, int half, int group,
                          int column) {
  const Stretch *stretch = &work->space->stretch;
  const float *a = (const float *)work->product.a + work->k + (int64_t)half * HALF;
  for (int quad = 0; quad < HALF_QUADS; quad++) {
    SNUG_UNROLLED for (int byte = 0; byte < SNUG_QUAD; byte++, a++) {
      EACH_VECTOR {
        int64_t at = column + i * SNUG_LANES;
        snug_vf32 level =
            level_of(quad_at(stretch, half, quad, at), byte, vector_at(stretch->zeros[group], at));
        EACH_ROW {
          sums[row][i] = snug_add_product(
              sums[row][i], snug_splat_vf32(a[row * work->product.a_row_stride]), level);
        }
      }
      EACH_ROW {
        a_sums[row] += a[row * work->product.a_row_stride];
      }
    }
  }
}

SNUG_INLINE void multiply_few(const Work *work, int rows, int column, Fetch *fetch) {
  const Stretch *stretch = &work->space->stretch;
  Sums totals = {0};
  for (int group = 0, half = 0; group < stretch->group_count; group++) {
    fetch_some(fetch);
    Sums sums = {0};
    float a_sums[FEW_ROWS] = {0};
    for (int end = half + work->reader.group_halves; half < end; half++) {
      add_half(sums, a_sums, rows, work, half, group, column);
    }
    EACH_ROW {
      EACH_VECTOR {
        int64_t at = column + i * SNUG_LANES;
        totals[row][i] += sums[row][i] * vector_at(stretch->scales[group], at);
        totals[row][i] += a_sums[row] * vector_at(stretch->offsets[group], at);
      }
    }
  }
  EACH_ROW {
    EACH_VECTOR {
      store_total(&work->product, row, work->column + column + i * SNUG_LANES, totals[row][i],
                  work->k > 0);
    }
  }
}

// Loops

static void multiply_stretch(const Work *work, bool are_few) {
  Fetch fetch = fetch_in_steps(&work->reader, work->next,
                               PANEL / SNUG_PANEL_COLUMNS * work->space->stretch.group_count);
  int columns = (int)snug_size_min(work->product.columns - work->column, PANEL);
  for (int column = 0; column < columns; column += SNUG_PANEL_COLUMNS) {
    SNUG_UNROLLED for (int rows = 1; rows <= FEW_ROWS; rows++) {
      if (are_few && work->product.rows == rows) {
        multiply_few(work, rows, column, &fetch);
      }
    }
    if (!are_few) {
      multiply_staged(work, column);
    }
  }
}

static void multiply_panels(Work *work, bool are_few) {
  const SnugProduct *product = &work->product;
  const BlockReader *reader = &work->reader;
  int64_t blocks = product->depth / reader->format->length;
  for (work->column = 0; work->column < product->columns; work->column += PANEL) {
    for (int64_t block = 0; block < blocks; block += reader->stretch_blocks) {
      int64_t next = snug_size_min(block + reader->stretch_blocks, blocks);
      work->k = block * reader->format->length;
      work->next = next < blocks ? words_at(product, reader, work->column, next)
                                 : words_at(product, reader, work->column + PANEL, 0);
      snug_stretch_open(&work->space->stretch, reader,
                        words_at(product, reader, work->column, block), (int)(next - block));
      snug_stretch_unpack(&work->space->stretch, reader);
      multiply_stretch(work, are_few);
    }
  }
}

static bool is_finite(const SnugProduct *product) {
  snug_vf32 zeros = {0};
  for (int64_t row = 0; row < product->rows; row++) {
    const float *c = (const float *)product->c + row * product->c_row_stride;
    for (int64_t i = 0; i < product->columns; i += SNUG_LANES) {
      zeros += 0 * snug_load_vf32(c + i, (int)snug_size_min(product->columns - i, SNUG_LANES));
    }
  }
  return snug_fold_add_vf32(zeros) == 0;
}

void snug_gemm_blocks(const SnugProduct *given) {
  Work work;
  work.product = *given;
  work.space = (Workspace *)given->workspace;
  snug_block_reader(&work.reader, given->format, snug_sum_length(given->format), false);
  if (!start_product(&work.product)) {
    return;
  }
  bool are_few = given->rows <= FEW_ROWS && !given->a_runs && given->a_depth_stride == 1;
  multiply_panels(&work, are_few);
  // Sums that are scaled late may overflow early, and two infinite terms may cancel to NaN.
  if (are_few && !is_finite(given)) {
    multiply_panels(&work, false);
  }
}
