// Accumulates the weighted sums of scalar outputs, in double precision and in the order of the
// batches.
#include "runner/train/means.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int snug_find_scalar(const SnugEntryInfo *entry, const char *name) {
  for (int i = 0; i < entry->output_count; i++) {
    if (entry->outputs[i].rank == 0 && strcmp(entry->outputs[i].name, name) == 0) {
      return i;
    }
  }
  return -1;
}

bool snug_means_init(SnugMeans *means, const SnugEntryInfo *entry, SnugIoError *error) {
  *means = (SnugMeans){
      .entry = entry,
      .count_output = snug_find_scalar(entry, "count"),
      .loss_output = snug_find_scalar(entry, "loss"),
      .sums = calloc((size_t)entry->output_count + 1, sizeof *means->sums),
  };
  for (int i = 0; means->loss_output < 0 && i < entry->output_count; i++) {
    const SnugTensorInfo *output = &entry->outputs[i];
    if (output->rank == 0 && snug_element_is_float(output->element) && i != means->count_output) {
      means->loss_output = i;
    }
  }
  return means->sums != NULL || snug_io_no_memory(error);
}

void snug_means_free(SnugMeans *means) {
  free(means->sums);
}

void snug_means_clear(SnugMeans *means) {
  memset(means->sums, 0, (size_t)means->entry->output_count * sizeof *means->sums);
  means->weight = 0;
  means->items = 0;
}

bool snug_means_add(SnugMeans *means, const SnugCaller *caller, const SnugBatch *batch,
                    bool counts_repeats, SnugIoError *error) {
  const SnugEntryInfo *entry = means->entry;
  double loss = means->loss_output >= 0 ? snug_scalar_output(caller, means->loss_output) : 0;
  if (!isfinite(loss)) {
    return snug_io_fail(
        error, "the output '%s' of entry '%s' is not finite: it is %s%s",
        entry->outputs[means->loss_output].name, entry->name, isnan(loss) ? "nan" : "infinite",
        batch->rows > batch->items ? ", for a batch that is filled up with repeats" : "");
  }
  double weight = (double)batch->items;
  if (means->count_output >= 0) {
    double count = snug_scalar_output(caller, means->count_output);
    weight = counts_repeats ? count : snug_batch_weight(batch, count);
  }
  for (int i = 0; weight != 0 && i < entry->output_count; i++) {
    if (entry->outputs[i].rank == 0) {
      means->sums[i] += weight * snug_scalar_output(caller, i);
    }
  }
  means->weight += weight;
  means->items += (uint64_t)batch->items;
  return true;
}
