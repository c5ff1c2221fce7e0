// Reserves the buffers and the tokenizer's workspace as one block.
#include "runner/text/workspace.h"

#include <stdlib.h>
#include <string.h>

bool snug_text_workspace_open(SnugTextWorkspace *workspace, const SnugTextRecord *record,
                              SnugIoError *error) {
  const void *tables = snug_text_at(record, record->tokenizer);
  size_t bytes = (size_t)record->buffer_bytes + snug_tokenizer_workspace_bytes(tables);
  *workspace = (SnugTextWorkspace){.buffers = malloc(bytes)};
  if (workspace->buffers == NULL) {
    return snug_io_no_memory(error);
  }
  explicit_bzero(workspace->buffers, bytes); // The system lends pages only when they are written.
  workspace->tokenizer = snug_tokenizer_open(tables, workspace->buffers + record->buffer_bytes);
  return workspace->tokenizer != NULL || snug_io_fail(error, "cannot start the tokenizer");
}

void snug_text_workspace_close(SnugTextWorkspace *workspace) {
  if (workspace->tokenizer != NULL) {
    snug_tokenizer_close(workspace->tokenizer);
  }
  free(workspace->buffers);
}
