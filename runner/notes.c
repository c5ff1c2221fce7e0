// A growing list of keys and formatted values.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/notes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void snug_notes_add(SnugNotes *notes, const char *prefix, const char *name, const char *format,
                    ...) {
  SnugMetadata *items = realloc(notes->items, ((size_t)notes->count + 1) * sizeof *items);
  notes->items = items != NULL ? items : notes->items;
  char *key = NULL;
  if (items == NULL || asprintf(&key, "%s%s", prefix, name) < 0) {
    notes->is_incomplete = true;
    return;
  }
  char *value = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&value, format, arguments);
  va_end(arguments);
  if (length < 0) {
    free(key);
    notes->is_incomplete = true;
    return;
  }
  items[notes->count++] = (SnugMetadata){key, value};
}

void snug_notes_free(SnugNotes *notes) {
  for (int i = 0; i < notes->count; i++) {
    free((char *)notes->items[i].key);
    free((char *)notes->items[i].value);
  }
  free(notes->items);
  *notes = (SnugNotes){0};
}
