// Matrix products by cuBLAS. It is column-major, and so sees each of our matrices transposed:
// asking it for b times a gives a times b.
#include "runtime/cuda/session.h"

#include "runtime/core/storage.h"

#define CUBLAS(session, function, ...)                                                             \
  cublas_succeeded(session, #function, (session)->cublas.function(__VA_ARGS__))

static bool cublas_succeeded(SnugSession *session, const char *function, SnugCublasStatus result) {
  SnugStatus status =
      result == SNUG_CUBLAS_STATUS_ALLOC_FAILED ? SNUG_NO_MEMORY : SNUG_DEVICE_ERROR;
  return result == SNUG_CUBLAS_STATUS_SUCCESS ||
         snug_cuda_fail(session, status, "%s failed with %s", function,
                        session->cublas.cublasGetStatusName(result));
}

// Left to itself, cuBLAS may add the parts of a split sum in the 16 bits of the result.
bool snug_cuda_start_cublas(SnugSession *session) {
  return !session->model->uses_cublas ||
         (snug_cuda_load_cublas(session) &&
          CUBLAS(session, cublasCreate_v2, &session->cublas_handle) &&
          CUBLAS(session, cublasSetMathMode, session->cublas_handle,
                 SNUG_CUBLAS_DEFAULT_MATH | SNUG_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

void snug_cuda_stop_cublas(SnugSession *session) {
  if (session->cublas_handle != NULL) {
    CUBLAS(session, cublasDestroy_v2, session->cublas_handle);
  }
}

// An empty sum is 0. Rows, and then batches, that follow each other are cleared as one.
static void clear_result(SnugSession *session, const SnugCudaProduct *product) {
  int64_t width = snug_element_bytes(product->element);
  int64_t length = product->columns;
  int64_t rows = product->rows;
  int64_t batches = product->batches;
  if (rows == 1 || product->c_row_stride == length) {
    length *= rows;
    rows = 1;
  }
  if (rows == 1 && product->c_batch_stride == length) {
    length *= batches;
    batches = 1;
  }
  for (int64_t i = 0; i < batches * rows && !snug_failed(&session->worker); i++) {
    int64_t offset = i / rows * product->c_batch_stride + i % rows * product->c_row_stride;
    snug_cuda_fill(session, snug_cuda_address((char *)product->c + offset * width), 0,
                   length * width);
    session->launch_count++;
  }
}

static unsigned data_type(SnugElement element) {
  static const unsigned types[] = {
      [SNUG_F32] = SNUG_CUDA_R_32F,   [SNUG_F64] = SNUG_CUDA_R_64F, [SNUG_F16] = SNUG_CUDA_R_16F,
      [SNUG_BF16] = SNUG_CUDA_R_16BF, [SNUG_I8] = SNUG_CUDA_R_8I,   [SNUG_I32] = SNUG_CUDA_R_32I};
  return types[element];
}

static unsigned compute_type(const SnugCudaModel *model, SnugElement element) {
  if (element == SNUG_F32 && model->allows_tf32) {
    return SNUG_CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  if (element == SNUG_I8) {
    return SNUG_CUBLAS_COMPUTE_32I;
  }
  return element == SNUG_F64 ? SNUG_CUBLAS_COMPUTE_64F : SNUG_CUBLAS_COMPUTE_32F;
}

static unsigned form_of(SnugStorage storage) {
  return storage.is_transposed ? SNUG_CUBLAS_OP_T : SNUG_CUBLAS_OP_N;
}

// Setting the stream makes cuBLAS forget the workspace, so that comes second.
static bool prepare(SnugSession *session, const SnugCudaProduct *product) {
  return CUBLAS(session, cublasSetStream_v2, session->cublas_handle, session->stream) &&
         CUBLAS(session, cublasSetWorkspace_v2, session->cublas_handle, product->workspace,
                (size_t)product->workspace_bytes);
}

// 0 or 1, in the type of the sums.
static const void *scale_for(SnugElement element, bool is_one) {
  static const float singles[] = {0, 1};
  static const double doubles[] = {0, 1};
  static const int32_t integers[] = {0, 1};
  if (element == SNUG_I32) {
    return &integers[is_one];
  }
  return element == SNUG_F64 ? (const void *)&doubles[is_one] : &singles[is_one];
}

// The compiler aligns what it places, so this can only be a tensor of the caller's.
static bool is_misaligned(const SnugCudaProduct *product) {
  return product->operands == SNUG_I8 &&
         (snug_cuda_address(product->a) | snug_cuda_address(product->b)) % sizeof(int32_t) != 0;
}

static void multiply(SnugSession *session, const SnugCudaProduct *product) {
  unsigned type = data_type(product->operands);
  SnugStorage a = snug_storage_of(product->rows, product->a_row_stride, product->depth,
                                  product->a_depth_stride);
  SnugStorage b = snug_storage_of(product->depth, product->b_depth_stride, product->columns,
                                  product->b_column_stride);
  SnugStorage c = snug_storage_of(product->rows, product->c_row_stride, product->columns, 1);
  if (a.step == 0 || b.step == 0 || c.step == 0 || c.is_transposed) {
    snug_cuda_fail(session, SNUG_DEVICE_ERROR,
                   "internal error: cuBLAS cannot take the strides of a product");
  } else if (is_misaligned(product)) {
    snug_cuda_fail(session, SNUG_BAD_USAGE,
                   "a tensor of i8 that is multiplied must be aligned to 4 bytes");
  } else if (prepare(session, product)) {
    CUBLAS(session, cublasGemmStridedBatchedEx_64, session->cublas_handle, form_of(b), form_of(a),
           product->columns, product->rows, product->depth, scale_for(product->element, true),
           product->b, type, b.step, product->b_batch_stride, product->a, type, a.step,
           product->a_batch_stride, scale_for(product->element, product->accumulates), product->c,
           data_type(product->element), c.step, product->c_batch_stride, product->batches,
           compute_type(session->model, product->operands), SNUG_CUBLAS_GEMM_DEFAULT);
    session->launch_count++;
  }
}

void snug_cuda_gemm(SnugWorker *worker, int site, const SnugCudaProduct *product) {
  SnugSession *session = snug_cuda_session(worker);
  bool is_empty = product->batches == 0 || product->rows == 0 || product->columns == 0 ||
                  (product->depth == 0 && product->accumulates);
  if (!is_empty && !snug_failed(worker) && snug_cuda_begin_timing(session, site)) {
    (product->depth == 0 ? clear_result : multiply)(session, product);
    snug_cuda_end_timing(session);
  }
}
