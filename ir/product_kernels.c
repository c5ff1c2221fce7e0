// The tables of product kernels: Snug's own for each width of vectors, OpenBLAS's, and cuBLAS's.
#include "ir/product_kernels.h"

#include "runtime/core/block_gemm.h"
#include "support/sizes.h"

// The sizes in runtime/core/gemm.h count floats, and a wider result takes several.
static int64_t staging_bytes(const ProductKernel *kernel, ProductCall call) {
  int width = (int)(snug_element_bytes(kernel->result) / (int64_t)sizeof(float));
  bool stages_right =
      call.stages_right || kernel->reads_transposed || kernel->right != kernel->result;
  int64_t floats = call.stages_left ? snug_staged_a_floats(size_multiply(call.depth, width))
                   : stages_right   ? snug_staged_b_floats(call.depth, kernel->tile_columns * width)
                                    : 0;
  return floats * (int64_t)sizeof(float);
}

static int64_t both_staged_bytes(const ProductKernel *kernel, ProductCall call) {
  return snug_byte_workspace(call.rows, size_round_up(call.columns, kernel->tile_columns),
                             call.depth);
}

// For the signs that the dot product takes.
static int64_t native_staged_bytes(const ProductKernel *kernel, ProductCall call) {
  return call.is_right_packed && call.has_left_groups ? 0 : both_staged_bytes(kernel, call);
}

static int64_t stretch_bytes(const ProductKernel *kernel, ProductCall call) {
  (void)kernel;
  (void)call;
  return SNUG_BLOCK_WORKSPACE;
}

static int64_t across_bytes(const ProductKernel *kernel, ProductCall call) {
  (void)kernel;
  return snug_across_workspace(call.rows, call.columns);
}

static int64_t pairs_bytes(const ProductKernel *kernel, ProductCall call) {
  (void)kernel;
  return snug_staged_pairs_bytes(call.columns, call.depth, call.is_right_packed) +
         (call.has_left_groups ? 0
                               : snug_staged_bytes(call.rows + SNUG_SPARE_PAIR_ROWS, call.depth));
}

static int64_t openblas_bytes(const ProductKernel *kernel, ProductCall call) {
  return snug_element_bytes(kernel->result) * (snug_blas_packed_floats(call.rows, call.depth) +
                                               snug_blas_packed_floats(call.columns, call.depth));
}

// It mostly holds partial results, so a small product has no use for the 32 MiB that NVIDIA advises
// for sm_90.
static int64_t cublas_bytes(const ProductKernel *kernel, ProductCall call) {
  (void)kernel;
  return size_min(size_multiply(call.operand_bytes, 4), 32 << 20);
}

// clang-format off
#define KERNEL(function, LEFT, RIGHT, RESULT, ...)                                                 \
  {.name = #function, .left = SNUG_##LEFT, .right = SNUG_##RIGHT, .result = SNUG_##RESULT, __VA_ARGS__}

#define OWN(vector, panel)                                                                         \
  .lanes = (vector), .tile_rows = SNUG_PANEL_ROWS, .tile_columns = (panel),                        \
  .epilogue = EPILOGUE_ANY, .workspace_bytes = staging_bytes
#define DENSE .reads_unpacked = true, .stages_left = true
#define TRANSPOSED .reads_transposed = true, .reads_across = true, .speed = 1

// For vectors of so many f32, and panels of so many. Few integers are quicker in a sum.
#define OTHER_TYPES(vector, panel)                                                                 \
  KERNEL(snug_gemm_i32, I32, I32, I32, OWN(vector, panel), DENSE, .speed = 0.5,                    \
         .least_work = 4096),                                                                      \
  KERNEL(snug_gemm_i64, I64, I64, I64, OWN((vector) / 2, (panel) / 2), DENSE, .speed = 0.25,       \
         .least_work = 4096),                                                                      \
  KERNEL(snug_gemm_f64, F64, F64, F64, OWN((vector) / 2, (panel) / 2), DENSE, .speed = 0.5,        \
         .inline_name = "snug_small_gemm")
#define WIDENING(prefix, vector, panel, ...)                                                       \
  KERNEL(prefix##_i8, F32, I8, F32, OWN(vector, panel), __VA_ARGS__),                              \
  KERNEL(prefix##_bf16, F32, BF16, F32, OWN(vector, panel), __VA_ARGS__),                          \
  KERNEL(prefix##_f16, F32, F16, F32, OWN(vector, panel), __VA_ARGS__)
#define OWN_KERNELS(vector, panel)                                                                 \
  WIDENING(snug_gemm, vector, panel, .reads_unpacked = true, .speed = 1),                          \
  KERNEL(snug_gemm, F32, F32, F32, OWN(vector, panel), DENSE, .speed = 1,                          \
         .inline_name = "snug_small_gemm"),                                                        \
  OTHER_TYPES(vector, panel),                                                                      \
  WIDENING(snug_gemm_transposed, vector, panel, TRANSPOSED),                                       \
  KERNEL(snug_gemm_transposed, F32, F32, F32, OWN(vector, panel), TRANSPOSED)

// The products of bytes, for each sign of the left operand. The dot product's own comes first.
#define BYTES(signs, LEFT, RIGHT, vector, panel, rate, staged)                                     \
  KERNEL(snug_gemm_##signs, LEFT, RIGHT, I32, .lanes = (vector),                                   \
         .packed_group = SNUG_BYTE_GROUP, .reads_unpacked = true, .stages_right = true,            \
         .tile_rows = SNUG_PANEL_ROWS, .tile_columns = (panel), .epilogue = EPILOGUE_ANY,          \
         .speed = (rate), .workspace_bytes = staged##_staged_bytes, .least_work = 512)
#define BYTE_KERNELS(OWN, own, OTHER, other, vector, panel, best, rate, staged)                    \
  BYTES(own##_i8, OWN, I8, vector, panel, best, staged),                                           \
  BYTES(other##_i8, OTHER, I8, vector, panel, rate, both),                                         \
  BYTES(u8_u8, U8, U8, vector, panel, rate, both),                                                 \
  BYTES(i8_u8, I8, U8, vector, panel, rate, both)
#define BY_SHORTS(vector, panel) BYTE_KERNELS(U8, u8, I8, i8, vector, panel, 2, 2, both)
#define BY_VNNI(vector, panel) BYTE_KERNELS(U8, u8, I8, i8, vector, panel, 4, 3.5, native)
#define BY_SDOT(vector, panel) BYTE_KERNELS(I8, i8, U8, u8, vector, panel, 4, 3.5, native)

// OpenBLAS packs for each call, so its blocks are large.
#define OPENBLAS_KERNELS(vector, panel)                                                            \
  KERNEL(snug_blas_gemm, F32, F32, F32, .tile_rows = SNUG_PANEL_ROWS,                              \
         .tile_columns = (panel), .block_rows = 192, .block_columns = 512,                         \
         .epilogue = EPILOGUE_ANY, .speed = 1, .workspace_bytes = openblas_bytes,                  \
         .longest_side = INT32_MAX),                                                               \
  OTHER_TYPES(vector, panel)

// The epilogues are cuBLASLt's. It would not round a 16-bit product before adding it to anything.
#define CUBLAS(OPERANDS, RESULT, EPILOGUE, rate, ...)                                              \
  KERNEL(snug_cuda_gemm, OPERANDS, OPERANDS, RESULT, .tile_rows = 128,                             \
         .tile_columns = 128, .epilogue = EPILOGUE_##EPILOGUE, .speed = (rate),                    \
         .workspace_bytes = cublas_bytes, __VA_ARGS__)

// Without a dot product of bytes and with one, and then by the lanes of a vector: 4, 8 and 16.
#define EACH_CPU(FLOATS)                                                                           \
  {{{BY_SHORTS(4, 16), FLOATS(4, 16)}, {BY_SHORTS(8, 16), FLOATS(8, 16)},                          \
    {BY_SHORTS(16, 64), FLOATS(16, 64)}},                                                          \
   {{BY_SDOT(4, 16), FLOATS(4, 16)}, {BY_VNNI(8, 16), FLOATS(8, 16)},                              \
    {BY_VNNI(16, 64), FLOATS(16, 64)}}}
enum { MOST_KERNELS = 24 };
static const ProductKernel own_kernels[2][3][MOST_KERNELS] = EACH_CPU(OWN_KERNELS);
static const ProductKernel openblas_kernels[2][3][MOST_KERNELS] = EACH_CPU(OPENBLAS_KERNELS);

// Up to four rows wait for memory, whatever the arithmetic.
static const ProductKernel avx512_bf16_kernels[] = {
    KERNEL(snug_gemm_pairs, BF16, BF16, F32, .lanes = 16, .reads_unpacked = true,
           .reads_across = true, .stages_right = true, .tile_rows = SNUG_PANEL_ROWS,
           .tile_columns = 64,
           .epilogue = EPILOGUE_ANY, .rounding_depth = SNUG_ROUNDING_DEPTH, .speed = 2,
           .workspace_bytes = pairs_bytes, .fewest_rows = 5),
    BY_VNNI(16, 64), OWN_KERNELS(16, 64), {0}};

// Each block of rows unpacks the weights again, so the tile counts as twice its height.
#define BLOCKS(rate, bytes)                                                                        \
  .lanes = SNUG_BLOCK_PANEL, .tile_rows = 2 * SNUG_PANEL_ROWS,                                     \
  .tile_columns = SNUG_BLOCK_PANEL, .epilogue = EPILOGUE_ANY, .speed = (rate),                     \
  .workspace_bytes = (bytes)
static const ProductKernel block_kernels[] = {
    KERNEL(snug_gemm_blocks, F32, U32, F32, BLOCKS(1, stretch_bytes)),
    KERNEL(snug_gemm_rounded, I8, U32, F32, BLOCKS(1.5, stretch_bytes)),
    KERNEL(snug_gemm_rounded, I8, U32, F32, BLOCKS(3, stretch_bytes))}; // With a dot product of bytes.
static const ProductKernel across_kernel =
    KERNEL(snug_gemm_across, F32, U32, F32, BLOCKS(1, across_bytes), .reads_across = true);

static const ProductKernel cublas_kernels[] = {
    CUBLAS(F16, F32, LINEAR, 8),  CUBLAS(BF16, F32, LINEAR, 8),
    CUBLAS(F16, F16, NONE, 8), CUBLAS(BF16, BF16, NONE, 8),
    CUBLAS(F32, F32, LINEAR, 1),  CUBLAS(F64, F64, LINEAR, 0.5),
    // It does not say what becomes of a sum that passes 32 bits.
    CUBLAS(I8, I32, NONE, 16, .alignment = 4, .reads_transposed = true, .least_work = 2048,
           .longest_depth = INT32_MAX / (128 * 128)),
    {0}};

// Snug's own for a GPU, which reads windows and padding in place.
#define IMPLICIT(OPERANDS, RESULT, rate)                                                           \
  KERNEL(snug_implicit_product, OPERANDS, OPERANDS, RESULT, .is_implicit = true, .tile_rows = 128, \
         .tile_columns = 128, .epilogue = EPILOGUE_ANY, .speed = (rate))
static const ProductKernel implicit_kernels[] = {
    IMPLICIT(F16, F32, 8), IMPLICIT(BF16, F32, 8), IMPLICIT(F16, F16, 8), IMPLICIT(BF16, BF16, 8),
    IMPLICIT(F32, F32, 1), {0}};
// clang-format on

const ProductKernel *target_product_kernels(const Target *target) {
  if (target->gemm == GEMM_CUBLAS) {
    return cublas_kernels;
  }
  if (target->gemm == GEMM_OPENBLAS) {
    return openblas_kernels[target->has_byte_dot][target->lanes / 8];
  }
  return target->multiplies_bf16 ? avx512_bf16_kernels
                                 : own_kernels[target->has_byte_dot][target->lanes / 8];
}

const ProductKernel *target_plain_kernel(const Target *target, Element element) {
  const ProductKernel *kernel = target_product_kernels(target);
  while (kernel->name &&
         (kernel->left != element || kernel->right != element || kernel->result != element)) {
    kernel++;
  }
  return kernel->name ? kernel : NULL;
}

// Only the library multiplies in TF32, which is worth a copy of the windows.
const ProductKernel *target_implicit_kernel(const Target *target, const ProductKernel *library) {
  if (target->kind != TARGET_CUDA || (target->allows_tf32 && library->left == SNUG_F32)) {
    return NULL;
  }
  const ProductKernel *kernel = implicit_kernels;
  while (kernel->name && (kernel->left != library->left || kernel->result != library->result)) {
    kernel++;
  }
  return kernel->name ? kernel : NULL;
}

bool target_needs_even_batch(const Target *target, const ProductKernel *kernel) {
  return target->gemm == GEMM_CUBLAS && !kernel->is_implicit && kernel->left != SNUG_F64 &&
         (kernel->left != SNUG_F32 || target->allows_tf32);
}

const ProductKernel *target_block_kernel(const Target *target, bool is_rounded) {
  return target->kind == TARGET_CPU ? &block_kernels[is_rounded ? 1 + target->has_byte_dot : 0]
                                    : NULL;
}

const ProductKernel *product_kernel_across_blocks(void) {
  return &across_kernel;
}
