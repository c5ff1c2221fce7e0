// The texts of a task, each with a vocabulary that is its own or shared, new or from a file.
#ifndef CLI_DATASET_TEXTS_H
#define CLI_DATASET_TEXTS_H

#include "cli/dataset/column.h"
#include "cli/dataset/task.h"
#include "support/text.h"

// Adds a column for each of the task's operands, writes the new vocabularies, and reports on both.
// `data_path` is the user's name for the output `data`.
void texts_read(DatasetTask *task, const Output *data, const char *data_path, Columns *columns,
                Text *report);

#endif
