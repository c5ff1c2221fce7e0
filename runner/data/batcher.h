// Draws batches from a data set into an entry's inputs.
//
// A batch is a function of the data, the options and a position, so three numbers resume a run.
// Each epoch gives every item once.
//
// Training shuffles, and pads and repeats examples as its batches require. Evaluation, which is
// `run --data` and validation, does not shuffle, and lets neither change a result. A sequence whose
// length the entry is not told is unpaddable: it shares a batch only with others of that length. A
// batch that is too small repeats each of its examples equally often, which leaves its means as
// they are.
#ifndef SNUG_RUNNER_DATA_BATCHER_H
#define SNUG_RUNNER_DATA_BATCHER_H

#include "runner/caller.h"
#include "runner/data/dataset.h"

enum { SNUG_WINDOW_ITEMS = 32768 };

typedef struct SnugPosition {
  uint64_t epoch; // How many are complete.
  uint64_t item;  // The place in the epoch's order of the next batch or, with buckets, its window.
  uint64_t batch; // How many of that window's batches were drawn.
} SnugPosition;

typedef struct SnugBatch {
  int64_t items;
  int64_t rows;  // More than `items` where some are repeated to reach the lower bound.
  int64_t first; // Its place in the epoch's order or, with buckets, in its window.
} SnugBatch;

typedef struct SnugSlot SnugSlot;
typedef struct SnugFound SnugFound;

typedef struct SnugBatcher {
  SnugDataset dataset;
  bool shuffles;
  bool repeats_evenly;
  bool *is_unpaddable; // For each column.
  bool has_unpaddable;
  uint64_t seed;
  int64_t most_rows;
  int64_t most_tokens;
  int64_t bucket; // 0 for none.
  int64_t window; // The most items that are sorted at once. It may be lowered before a draw.

  uint64_t key;     // Of the epoch's order.
  SnugSlot *slots;  // If it sorts: a window of that order, sorted by length.
  int *ends;        // Where each of its batches ends.
  int batch_count;  // 0 until the window is read.
  SnugFound *found; // If it has sequences: the items of some recent rows, and their spans.
  SnugColumnSpan *found_spans;
  int64_t *longest;
  int64_t *padded;
  int64_t *shapes;
} SnugBatcher;

// The batcher is to be closed whether or not this succeeds. A zeroed one may be closed too.
bool snug_batcher_open(SnugBatcher *batcher, const SnugEntryInfo *entry, SnugDataFile data,
                       const SnugArguments *arguments, bool shuffles, SnugIoError *error);
void snug_batcher_close(SnugBatcher *batcher);

// Readies the caller for the batch at the position, and moves that on. After an epoch's last batch
// the position is the start of the next.
bool snug_batcher_draw(SnugBatcher *batcher, SnugPosition *position, SnugCaller *caller,
                       SnugBatch *batch, SnugIoError *error);

// Before any draw, makes every sequence unpaddable.
bool snug_batcher_make_unpaddable(SnugBatcher *batcher, SnugIoError *error);

// For evaluation, before any draw. Fails if repeated examples would enter the model's state, where
// they cannot be weighted out again, unless the state after the last call is of no use.
bool snug_batcher_check_repeats(SnugBatcher *batcher, bool keeps_state, SnugIoError *error);

// The weight of a batch in means over the data, given its output `count`, in which repeats count.
static inline double snug_batch_weight(const SnugBatch *batch, double count) {
  return batch->rows > batch->items ? count * (double)batch->items / (double)batch->rows : count;
}

// Makes the data set find the item in a row of the batch that was drawn last.
bool snug_batcher_find(SnugBatcher *batcher, const SnugBatch *batch, int64_t row,
                       SnugIoError *error);

#endif
