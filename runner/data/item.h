// Copies an item of a data set into a batch.
#ifndef SNUG_RUNNER_DATA_ITEM_H
#define SNUG_RUNNER_DATA_ITEM_H

#include "runner/data/dataset.h"

// Writes the item that was last found to a row of the input `index`, which has that shape.
bool snug_write_item(const SnugDataset *dataset, int index, const int64_t *shape, int64_t row,
                     char *input, SnugIoError *error);

#endif
