// The planned memory of a command that takes text: an open tokenizer, and the command's buffers.
#ifndef SNUG_RUNNER_TEXT_WORKSPACE_H
#define SNUG_RUNNER_TEXT_WORKSPACE_H

#include "io/error.h"
#include "runner/text/record.h"
#include "runner/tokenizer/tokenizer.h"

typedef struct SnugTextWorkspace {
  SnugTokenizer *tokenizer;
  char *buffers; // The record's `buffer_bytes`, zeroed.
} SnugTextWorkspace;

// The record has a tokenizer. The workspace is to be closed whether or not this succeeds.
bool snug_text_workspace_open(SnugTextWorkspace *workspace, const SnugTextRecord *record,
                              SnugIoError *error);
void snug_text_workspace_close(SnugTextWorkspace *workspace);

// Lays buffers out one after another. With a null `memory` it only counts their bytes, so that one
// function can tell the compiler what to plan, and the command where its buffers are.
typedef struct SnugLayout {
  char *memory;
  int64_t bytes;
} SnugLayout;

static inline void *snug_layout_take(SnugLayout *layout, int64_t count, size_t size) {
  enum { ALIGNMENT = SNUG_TOKENIZER_ALIGNMENT };
  char *start = layout->memory != NULL ? layout->memory + layout->bytes : NULL;
  layout->bytes += (count * (int64_t)size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return start;
}

#endif
