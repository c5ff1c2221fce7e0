// The metadata of a file that is about to be written.
#ifndef SNUG_RUNNER_METADATA_H
#define SNUG_RUNNER_METADATA_H

#include "io/writer.h"

// A zeroed record is empty. It owns its strings.
typedef struct SnugMetadataList {
  SnugMetadata *items;
  int count;
  bool is_incomplete; // Memory ran out.
} SnugMetadataList;

// The key is `prefix` and then `name`.
void snug_metadata_add(SnugMetadataList *metadata, const char *prefix, const char *name,
                       const char *format, ...) SNUG_PRINTF_LIKE(4);
void snug_metadata_free(SnugMetadataList *metadata);

#endif
