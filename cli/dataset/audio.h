// The sound of a task. Each line of a list names WAV files, with tabs between them, and becomes one
// row of their samples. All files of a list have one sample rate.
#ifndef CLI_DATASET_AUDIO_H
#define CLI_DATASET_AUDIO_H

#include "cli/dataset/column.h"
#include "cli/dataset/task.h"
#include "support/text.h"

// Adds a column for each of the task's lists, and reports on it.
void audio_read(const DatasetTask *task, const Output *data, Columns *columns, Text *report);

#endif
