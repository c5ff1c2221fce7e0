// The tables of product kernels: Snug's own for each width of vectors, OpenBLAS's, and cuBLAS's.
#include "ir/product_kernels.h"

#include "runtime/core/gemm.h"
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

#define OWN(vector, panel, group)                                                                  \
  .depth_group = (group), .lanes = (vector), .tile_rows = SNUG_PANEL_ROWS, .tile_columns = (panel),\
  .epilogue = EPILOGUE_ANY, .workspace_bytes = staging_bytes
#define DENSE .reads_unpacked = true, .stages_left = true
#define TRANSPOSED .reads_transposed = true, .speed = 1

// For vectors of so many f32, and panels of so many. A tiny product of f64 is quicker as a sum.
#define OWN_F64(vector, panel)                                                                     \
  KERNEL(snug_gemm_f64, F64, F64, F64, OWN((vector) / 2, (panel) / 2, 1), DENSE, .speed = 0.5,     \
         .least_work = 2048)
#define WIDENING(prefix, vector, panel, ...)                                                       \
  KERNEL(prefix##_i8, F32, I8, F32, OWN(vector, panel, 1), __VA_ARGS__),                           \
  KERNEL(prefix##_bf16, F32, BF16, F32, OWN(vector, panel, 1), __VA_ARGS__),                       \
  KERNEL(prefix##_f16, F32, F16, F32, OWN(vector, panel, 1), __VA_ARGS__)
#define OWN_KERNELS(vector, panel)                                                                 \
  WIDENING(snug_gemm, vector, panel, .reads_unpacked = true, .speed = 1),                          \
  KERNEL(snug_gemm, F32, F32, F32, OWN(vector, panel, 1), DENSE, .speed = 1,                       \
         .inline_name = "snug_small_gemm"),                                                        \
  OWN_F64(vector, panel),                                                                          \
  WIDENING(snug_gemm_transposed, vector, panel, TRANSPOSED),                                       \
  KERNEL(snug_gemm_transposed, F32, F32, F32, OWN(vector, panel, 1), TRANSPOSED)

// OpenBLAS packs for each call, so its blocks are large.
#define OPENBLAS_KERNELS(vector, panel)                                                            \
  KERNEL(snug_blas_gemm, F32, F32, F32, .depth_group = 1, .tile_rows = SNUG_PANEL_ROWS,            \
         .tile_columns = (panel), .block_rows = 192, .block_columns = 512,                         \
         .epilogue = EPILOGUE_ANY, .speed = 1, .workspace_bytes = openblas_bytes,                  \
         .longest_side = INT32_MAX),                                                               \
  OWN_F64(vector, panel)

// cuBLAS would not round a 16-bit product before adding it to anything.
#define CUBLAS(OPERANDS, RESULT, EPILOGUE, rate)                                                   \
  KERNEL(snug_cuda_gemm, OPERANDS, OPERANDS, RESULT, .depth_group = 1, .tile_rows = 128,           \
         .tile_columns = 128, .epilogue = EPILOGUE_##EPILOGUE, .speed = (rate),                    \
         .workspace_bytes = cublas_bytes)

// By the lanes of a vector: 4, 8 and 16.
static const ProductKernel own_kernels[][10] = {
    {OWN_KERNELS(4, 16)}, {OWN_KERNELS(8, 16)}, {OWN_KERNELS(16, 64)}};
static const ProductKernel openblas_kernels[][3] = {
    {OPENBLAS_KERNELS(4, 16)}, {OPENBLAS_KERNELS(8, 16)}, {OPENBLAS_KERNELS(16, 64)}};

// Up to four rows wait for memory, whatever the arithmetic.
static const ProductKernel avx512_bf16_kernels[] = {
    KERNEL(snug_gemm_pairs, BF16, BF16, F32, OWN(16, 64, 2), .speed = 2, .fewest_rows = 5),
    OWN_KERNELS(16, 64), {0}};

static const ProductKernel cublas_kernels[] = {
    CUBLAS(F16, F32, ADD, 8),  CUBLAS(BF16, F32, ADD, 8),
    CUBLAS(F16, F16, NONE, 8), CUBLAS(BF16, BF16, NONE, 8),
    CUBLAS(F32, F32, ADD, 1),  CUBLAS(F64, F64, ADD, 0.5), {0}};
// clang-format on

const ProductKernel *target_product_kernels(const Target *target) {
  if (target->gemm == GEMM_CUBLAS) {
    return cublas_kernels;
  }
  if (target->gemm == GEMM_OPENBLAS) {
    return openblas_kernels[target->lanes / 8];
  }
  return target->multiplies_bf16 ? avx512_bf16_kernels : own_kernels[target->lanes / 8];
}

const ProductKernel *target_plain_kernel(const Target *target, Element element) {
  const ProductKernel *kernel = target_product_kernels(target);
  while (kernel->name &&
         (kernel->left != element || kernel->right != element || kernel->result != element)) {
    kernel++;
  }
  return kernel->name ? kernel : NULL;
}
