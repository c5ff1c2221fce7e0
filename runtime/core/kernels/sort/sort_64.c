// The sort of rows as words of 64 bits.
#define WORD_BITS 64
#include "runtime/core/kernels/sort/rows.h"

void snug_sort_64(SnugWorker *worker, int site, const SnugTopK *problem) {
  sort_rows(worker, site, problem);
}
