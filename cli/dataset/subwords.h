// Texts that a downloaded tokenizer encodes, in the place of a vocabulary of characters or words.
#ifndef CLI_DATASET_SUBWORDS_H
#define CLI_DATASET_SUBWORDS_H

#include "cli/dataset/column.h"
#include "cli/dataset/task.h"
#include "support/text.h"

// The one that --tokenizer names, with the marks of --begin and --end.
const Vocabulary *subwords_vocabulary(const DatasetTask *task);

// Adds a column for each of the task's operands, and reports on them.
void subwords_read(DatasetTask *task, const Output *data, Columns *columns, Text *report);

#endif
