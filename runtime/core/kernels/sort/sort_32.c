// The sort of rows as words of 32 bits.
#define WORD_BITS 32
#include "runtime/core/kernels/sort/rows.h"

void snug_sort_32(SnugWorker *worker, int site, const SnugTopK *problem) {
  sort_rows(worker, site, problem);
}
