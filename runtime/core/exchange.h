// How the ranks of a distributed model reach each other. runtime/distributed has the two kinds, so
// that the core needs no library. All ranks call each of these functions, in the same order.
#ifndef SNUG_CORE_EXCHANGE_H
#define SNUG_CORE_EXCHANGE_H

#include "runtime/core/model.h"
#include "runtime/core/snug.h"

// A process's place in its job.
typedef struct SnugRanks {
  int own;
  int count;
  int own_on_host;
  int core_sharers; // The most ranks, with this one, that may run on one of its cores.
} SnugRanks;

struct SnugExchange {
  // These serve the process. `join` starts MPI unless that has been done. `agree` replaces each
  // number by the largest that any rank has there. `abort` is for one rank alone, and ends all.
  SnugStatus (*join)(SnugRanks *ranks, char error[SNUG_ERROR_BYTES]);
  void (*agree)(int64_t *numbers, int count);
  void (*abort)(int status);

  // These serve a context whose back end has started. `stop` follows even if `start` fails.
  SnugStatus (*start)(SnugContext *context);
  void (*stop)(SnugContext *context);
  void (*sum)(SnugWorker *worker, int site, void *data, int64_t count, SnugElement element);
};

#endif
