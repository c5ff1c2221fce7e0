// The ranking of short rows as words of 64 bits.
#define WORD_BITS 64
#include "runtime/core/kernels/sort/ranks.h"

void snug_rank_64(SnugWorker *worker, int site, const SnugTopK *problem) {
  rank_rows(worker, site, problem);
}
