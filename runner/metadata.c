// A growing list of keys and formatted values.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/metadata.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void snug_metadata_add(SnugMetadataList *metadata, const char *prefix, const char *name,
                       const char *format, ...) {
  SnugMetadata *items = realloc(metadata->items, ((size_t)metadata->count + 1) * sizeof *items);
  metadata->items = items != NULL ? items : metadata->items;
  char *key = NULL;
  if (items == NULL || asprintf(&key, "%s%s", prefix, name) < 0) {
    metadata->is_incomplete = true;
    return;
  }
  char *value = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&value, format, arguments);
  va_end(arguments);
  if (length < 0) {
    free(key);
    metadata->is_incomplete = true;
    return;
  }
  items[metadata->count++] = (SnugMetadata){key, value};
}

void snug_metadata_free(SnugMetadataList *metadata) {
  for (int i = 0; i < metadata->count; i++) {
    free((char *)metadata->items[i].key);
    free((char *)metadata->items[i].value);
  }
  free(metadata->items);
  *metadata = (SnugMetadataList){0};
}
