// Makes a product again and again, for Snug and for OpenBLAS, so that the time of a tiny one is not
// that of a call from Python. The functions come as pointers, so this links with neither.
#include <stddef.h>
#include <stdint.h>

typedef int SnugCall(void *context, int entry, const int64_t *sizes, const void *const *inputs,
                     void *const *outputs, int64_t *output_shapes);

// cblas_sgemm and cblas_sgemv with 64-bit integers, as in NumPy's OpenBLAS.
typedef void Sgemm(int order, int a_form, int b_form, int64_t m, int64_t n, int64_t k, float alpha,
                   const float *a, int64_t a_stride, const float *b, int64_t b_stride, float beta,
                   float *c, int64_t c_stride);
typedef void Sgemv(int order, int form, int64_t rows, int64_t columns, float alpha,
                   const float *matrix, int64_t stride, const float *x, int64_t x_step, float beta,
                   float *y, int64_t y_step);

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

// Gives the status of the first call that fails, or 0.
int repeat_snug(SnugCall *call, int repeats, void *context, int entry, const void *const *inputs,
                void *const *outputs) {
  int status = 0;
  for (int round = 0; round < repeats && status == 0; round++) {
    status = call(context, entry, NULL, inputs, outputs, NULL);
  }
  return status;
}

void repeat_sgemm(Sgemm *sgemm, int repeats, int batch, int m, int n, int k, int a_transposed,
                  int b_transposed, float *const operands[3]) {
  int a_form = a_transposed ? TRANSPOSED : PLAIN;
  int b_form = b_transposed ? TRANSPOSED : PLAIN;
  for (int round = 0; round < repeats; round++) {
    for (int64_t i = 0; i < batch; i++) {
      sgemm(ROW_MAJOR, a_form, b_form, m, n, k, 1, operands[0] + i * m * k, a_transposed ? m : k,
            operands[1] + i * k * n, b_transposed ? k : n, 0, operands[2] + i * m * n, n);
    }
  }
}

// The matrix is stored with these rows and columns.
void repeat_sgemv(Sgemv *sgemv, int repeats, int rows, int columns, int transposed,
                  float *const matrix_x_y[3]) {
  for (int round = 0; round < repeats; round++) {
    sgemv(ROW_MAJOR, transposed ? TRANSPOSED : PLAIN, rows, columns, 1, matrix_x_y[0], columns,
          matrix_x_y[1], 1, 0, matrix_x_y[2], 1);
  }
}
