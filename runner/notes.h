// The metadata of a file that is about to be written.
#ifndef SNUG_RUNNER_NOTES_H
#define SNUG_RUNNER_NOTES_H

#include "io/writer.h"

// A zeroed record is empty. It owns its strings.
typedef struct SnugNotes {
  SnugMetadata *items;
  int count;
  bool is_incomplete; // Memory ran out.
} SnugNotes;

// The key is `prefix` and then `name`.
void snug_notes_add(SnugNotes *notes, const char *prefix, const char *name, const char *format, ...)
    SNUG_PRINTF_LIKE(4);
void snug_notes_free(SnugNotes *notes);

#endif
