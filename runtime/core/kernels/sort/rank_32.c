// The ranking of short rows as words of 32 bits.
#define WORD_BITS 32
#include "runtime/core/kernels/sort/ranks.h"

void snug_rank_32(SnugWorker *worker, int site, const SnugTopK *problem) {
  rank_rows(worker, site, problem);
}
