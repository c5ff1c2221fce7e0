// The outputs of an entry over all batches of a data file: a row for each example, without what
// padding added, and the means of scalars. docs/executables.md has the rules.
#ifndef SNUG_RUNNER_DATA_RESULTS_H
#define SNUG_RUNNER_DATA_RESULTS_H

#include "io/writer.h"
#include "runner/data/batcher.h"

typedef struct SnugResult SnugResult;

typedef struct SnugResults {
  SnugBatcher *batcher;
  SnugResult *items; // One for each output.
  int count;
  double weight; // Of the batches so far, in the means.
  bool has_ragged;

  SnugTensor *tensors; // Once they are finished.
  int *descriptors;    // The scratch file of each tensor, or -1 if it is in memory.
  void *piece;
} SnugResults;

// Notes on standard error which outputs will be left out. The results are to be closed whether or
// not this succeeds. Zeroed ones may be closed too.
bool snug_results_open(SnugResults *results, SnugBatcher *batcher, SnugIoError *error);
void snug_results_close(SnugResults *results);

// Takes the outputs of the call on the batch that was drawn last.
bool snug_results_add(SnugResults *results, const SnugCaller *caller, const SnugBatch *batch,
                      SnugIoError *error);

// The contents last until the results are closed.
bool snug_results_finish(SnugResults *results, SnugContents *contents, SnugIoError *error);

#endif
