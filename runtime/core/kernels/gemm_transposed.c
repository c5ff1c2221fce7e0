// The matrix product with a right operand whose columns each lie in one piece, as the keys of a
// cache do. A few rows would use a packed copy too little to pay for its way through memory. So
// each panel is transposed into the first-level cache, just before the usual microkernels read it.
#include "runtime/core/kernels/blocks.h"
#include "runtime/core/vector/square.h"

SNUG_INLINE snug_vf32 load_widened(const char *from, int lanes, int bytes) {
  return bytes == sizeof(float)
             ? snug_load_vf32((const float *)from, lanes)
             : snug_cast_vbf16_vf32(snug_load_vbf16((const snug_bf16 *)from, lanes));
}

// Nothing beyond `count` columns and `depth` elements of each is read. The same place in the next
// panel is fetched, since the processor does not foresee a walk across so many columns.
SNUG_INLINE void stage_square(float *to, const char *from, int64_t panel_bytes, int count,
                              int depth, int bytes) {
  snug_vf32 square[SNUG_LANES];
  SNUG_UNROLLED for (int i = 0; i < SNUG_LANES; i++) {
    __builtin_prefetch(from + panel_bytes, 0, TO_SECOND_LEVEL);
    square[i] = load_widened(from, depth, bytes);
    from += i + 1 < count ? panel_bytes / SNUG_PANEL_COLUMNS : 0;
  }
  snug_transpose_square(square);
  SNUG_UNROLLED for (int64_t k = 0; k < SNUG_LANES; k++) {
    if (k < depth) {
      snug_store_vf32(to + k * SNUG_PANEL_COLUMNS, square[k], SNUG_LANES);
    }
  }
}

SNUG_INLINE void stage_panel(float *to, const char *from, int64_t panel_bytes, int64_t depth,
                             int columns, int bytes) {
  for (int column = 0; column < columns; column += SNUG_LANES) {
    int count = (int)snug_size_min(columns - column, SNUG_LANES);
    const char *first = from + column * (panel_bytes / SNUG_PANEL_COLUMNS);
    for (int64_t k = 0; k < depth; k += SNUG_LANES) {
      float *place = to + k * SNUG_PANEL_COLUMNS + column;
      if (count == SNUG_LANES && depth - k >= SNUG_LANES) {
        stage_square(place, first + k * bytes, panel_bytes, SNUG_LANES, SNUG_LANES, bytes);
      } else {
        stage_square(place, first + k * bytes, panel_bytes, count,
                     (int)snug_size_min(depth - k, SNUG_LANES), bytes);
      }
    }
  }
}

static void stage_f32(float *to, const void *from, const SnugProduct *product, int64_t depth,
                      int columns) {
  const int bytes = sizeof(float);
  stage_panel(to, from, product->b_column_stride * bytes, depth, columns, bytes);
}

static void stage_bf16(float *to, const void *from, const SnugProduct *product, int64_t depth,
                       int columns) {
  const int bytes = sizeof(snug_bf16);
  stage_panel(to, from, product->b_column_stride * bytes, depth, columns, bytes);
}

static void multiply_transposed(SnugProduct product, Stager stage, int bytes) {
  if (start_product(&product)) {
    snug_gemm_staged(&product, 0, stage, bytes);
  }
}

void snug_gemm_transposed(const SnugProduct *product) {
  multiply_transposed(*product, stage_f32, sizeof(float));
}

void snug_gemm_transposed_bf16(const SnugProduct *product) {
  multiply_transposed(*product, stage_bf16, sizeof(snug_bf16));
}
