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
  // A vector of 16 lanes holds the level of each code of 4 bits, so few rows need nothing unpacked.
  bool looks_up;
  snug_vf32 levels;
} Work;

#define EACH_ROW SNUG_UNROLLED for (int64_t row = 0; row < rows; row++)
#define EACH_VECTOR SNUG_UNROLLED for (int64_t i = 0; i < PANEL_VECTORS; i++)

// Under the exponent of 2^23 the lowest byte of a float counts ones, and under that of 2^15 the
// next byte does, so a code needs no conversion.
static const float BIASES[] = {0x1p23F, 0x1p15F};

// A group's zeros, plus each bias.
typedef struct Zeros {
  snug_vf32 biased[2];
} Zeros;

SNUG_INLINE snug_vf32 vector_at(const float *row, int64_t column) {
  return snug_load_vf32(row + column, SNUG_LANES);
}

SNUG_INLINE Zeros zeros_at(const Stretch *stretch, int group, int64_t column) {
  snug_vf32 zeros = vector_at(stretch->zeros[group], column);
  return (Zeros){{zeros + BIASES[0], zeros + BIASES[1]}};
}

// Of one byte of each lane.
SNUG_INLINE snug_vf32 level_of(snug_vu32 quad, int byte, Zeros zeros) {
  snug_vu32 code = quad >> byte / 2 * 16 & 0xFFU << byte % 2 * 8;
  return (snug_vf32)(code | snug_bits_of_f32(BIASES[byte % 2])) - zeros.biased[byte % 2];
}

static const uint32_t *quads_of(const Stretch *stretch, int half) {
  return half_plane(stretch->chunks[half / 2], 8, half % 2).words;
}

// Many rows

static void stage_half(float *to, const Work *work, int half, int64_t column) {
  if (half % 2 == 0) {
    fetch_some(&work->space->stretch.fetch);
  }
  const Stretch *stretch = &work->space->stretch;
  int group = half / work->reader.group_halves;
  for (int64_t end = column + SNUG_PANEL_COLUMNS; column < end; column += SNUG_LANES) {
    snug_vf32 scale = vector_at(stretch->scales[group], column);
    snug_vf32 offset = vector_at(stretch->offsets[group], column);
    Zeros zeros = zeros_at(stretch, group, column);
    const uint32_t *quads = quads_of(stretch, half) + column;
    SNUG_UNROLLED for (int64_t quad = 0; quad < HALF_QUADS; quad++) {
      snug_vu32 codes = snug_load_vu32(quads + quad * PANEL, SNUG_LANES);
      SNUG_UNROLLED for (int byte = 0; byte < SNUG_QUAD; byte++) {
        snug_vf32 weights = snug_multiply_vf32(scale, level_of(codes, byte, zeros)) + offset;
        snug_store_vf32(to + (quad * SNUG_QUAD + byte) * SNUG_PANEL_COLUMNS, weights, SNUG_LANES);
      }
    }
    to += SNUG_LANES;
  }
}

static void multiply_staged(const Work *work, int column) {
  int halves = 2 * work->space->stretch.chunk_count;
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
                                 .b_stride = SNUG_PANEL_COLUMNS});
  }
}

// Few rows

// Each row has several chains of sums, which take the bytes of a quad in turn and hide each other's
// latency.
typedef snug_vf32 Sums[FEW_ROWS][MOST_VECTORS];

SNUG_INLINE void add_quad(Sums sums, int rows, const float *a, int64_t stride, const uint32_t *quad,
                          const Zeros *zeros) {
  const int chains = FEW_ROWS / rows;
  EACH_VECTOR {
    snug_vu32 codes = snug_load_vu32(quad + i * SNUG_LANES, SNUG_LANES);
    SNUG_UNROLLED for (int byte = 0; byte < SNUG_QUAD; byte++) {
      snug_vf32 level = level_of(codes, byte, zeros[i]);
      EACH_ROW {
        snug_vf32 *sum = &sums[row * chains + byte % chains][i];
        *sum = snug_add_product(*sum, snug_splat_vf32(a[row * stride + byte]), level);
      }
    }
  }
}

// A word has two quads, in the low and the high nibbles of its bytes.
SNUG_INLINE void add_nibbles(Sums sums, int rows, const float *a, int64_t stride,
                             const uint32_t *word, snug_vf32 levels) {
  const int chains = FEW_ROWS / rows;
  EACH_VECTOR {
    snug_vu32 codes = snug_load_vu32(word + i * SNUG_LANES, SNUG_LANES);
    SNUG_UNROLLED for (int nibble = 0; nibble < 2 * SNUG_QUAD; nibble++) {
      snug_vf32 level = snug_look_up_lanes(levels, codes >> 4 * nibble);
      EACH_ROW {
        snug_vf32 *sum = &sums[row * chains + nibble % chains][i];
        float factor = a[row * stride + (nibble % 2 * SNUG_QUAD + nibble / 2)];
        *sum = snug_add_product(*sum, snug_splat_vf32(factor), level);
      }
    }
  }
}

static float sum_of(const float *a, int count) {
  snug_vf32 sums = {0};
  for (int i = 0; i < count; i += SNUG_LANES) {
    sums += snug_load_vf32(a + i, SNUG_LANES);
  }
  return snug_fold_add_vf32(sums);
}

SNUG_INLINE void add_group(Sums totals, int rows, const Work *work, int group, int column) {
  const Stretch *stretch = &work->space->stretch;
  const int chains = FEW_ROWS / rows;
  const int length = work->reader.group_halves * HALF;
  const int64_t stride = work->product.a_row_stride;
  const float *a = (const float *)work->product.a + work->k + (int64_t)group * length;
  const int half = group * work->reader.group_halves;
  Sums sums = {0};
  if (SNUG_LANES == SNUG_TABLE_LEVELS && work->looks_up) {
    const uint32_t *word = half_plane(stretch->chunks[half / 2], 4, half % 2).words + column;
    for (int k = 0; k < length; k += 2 * SNUG_QUAD, word += PANEL) {
      add_nibbles(sums, rows, a + k, stride, word, work->levels);
    }
  } else {
    Zeros zeros[PANEL_VECTORS];
    EACH_VECTOR {
      zeros[i] = zeros_at(stretch, group, column + i * SNUG_LANES);
    }
    const uint32_t *quad = quads_of(stretch, half) + column;
    for (int k = 0; k < length; k += SNUG_QUAD, quad += PANEL) {
      add_quad(sums, rows, a + k, stride, quad, zeros);
    }
  }
  EACH_ROW {
    float a_sum = work->reader.has_offsets ? sum_of(a + row * stride, length) : 0;
    EACH_VECTOR {
      snug_vf32 sum = sums[row * chains][i];
      SNUG_UNROLLED for (int chain = 1; chain < chains; chain++) {
        sum += sums[row * chains + chain][i];
      }
      totals[row][i] += sum * vector_at(stretch->scales[group], column + i * SNUG_LANES);
      totals[row][i] += a_sum * vector_at(stretch->offsets[group], column + i * SNUG_LANES);
    }
  }
}

SNUG_INLINE void multiply_few(const Work *work, int rows, int column) {
  Stretch *stretch = &work->space->stretch;
  Sums totals;
  EACH_ROW {
    EACH_VECTOR {
      totals[row][i] = snug_splat_vf32(0);
    }
  }
  for (int group = 0; group < stretch->group_count; group++) {
    if (group * work->reader.group_halves % 2 == 0) {
      fetch_some(&stretch->fetch);
    }
    add_group(opaque(totals), rows, work, group, column);
  }
  store_totals(&work->product, 0, work->column + column, *totals, rows, PANEL_VECTORS, work->k > 0);
}

// Loops

static void multiply_stretch(const Work *work, bool are_few) {
  int columns = (int)snug_size_min(work->product.columns - work->column, PANEL);
  for (int column = 0; column < columns; column += SNUG_PANEL_COLUMNS) {
    SNUG_UNROLLED for (int rows = 1; rows <= FEW_ROWS; rows++) {
      if (are_few && work->product.rows == rows) {
        multiply_few(work, rows, column);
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
  work->looks_up = are_few && SNUG_LANES == SNUG_TABLE_LEVELS && reader->format->bits == 4 &&
                   !reader->format->zero_bits;
  work->space->stretch.fetch.bytes =
      fetch_step(reader, PANEL / SNUG_PANEL_COLUMNS, !work->looks_up);
  for (work->column = 0; work->column < product->columns; work->column += PANEL) {
    for (int64_t block = 0; block < blocks; block += reader->stretch_blocks) {
      int64_t next = snug_size_min(block + reader->stretch_blocks, blocks);
      work->k = block * reader->format->length;
      work->space->stretch.fetch.next = next < blocks
                                            ? words_at(product, reader, work->column, next)
                                            : words_at(product, reader, work->column + PANEL, 0);
      snug_stretch_open(&work->space->stretch, reader,
                        words_at(product, reader, work->column, block), (int)(next - block));
      if (!work->looks_up) {
        snug_stretch_unpack(&work->space->stretch, reader);
      }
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
  for (int code = 0; code < SNUG_LANES; code++) {
    work.levels[code] =
        (float)(given->format->has_table ? given->format->table[code] : code - given->format->zero);
  }
  bool are_few = given->rows <= FEW_ROWS && !given->a_runs && given->a_depth_stride == 1;
  multiply_panels(&work, are_few);
  // Sums that are scaled late may overflow early, and two infinite terms may cancel to NaN.
  if (are_few && !is_finite(given)) {
    multiply_panels(&work, false);
  }
}
