// Averages of an entry's scalar outputs over batches. A batch weighs as much as its output `count`
// or, if there is none, as its number of examples.
#ifndef SNUG_RUNNER_TRAIN_MEANS_H
#define SNUG_RUNNER_TRAIN_MEANS_H

#include "runner/data/batcher.h"

typedef struct SnugMeans {
  const SnugEntryInfo *entry;
  int count_output; // Or -1.
  int loss_output;  // The scalar named `loss`, or else the first that is a float, or -1.
  double *sums;     // One for each output.
  double weight;
  uint64_t items;
} SnugMeans;

// The index of a scalar output, or -1.
int snug_find_scalar(const SnugEntryInfo *entry, const char *name);

bool snug_means_init(SnugMeans *means, const SnugEntryInfo *entry, SnugIoError *error);
void snug_means_free(SnugMeans *means);
void snug_means_clear(SnugMeans *means);

// Adds the last call, which saw the batch. Fails if its loss is not finite.
bool snug_means_add(SnugMeans *means, const SnugCaller *caller, const SnugBatch *batch,
                    bool counts_repeats, SnugIoError *error);

#endif
