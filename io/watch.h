// Tells cheaply whether a tensor file may have changed since it was opened.
#ifndef SNUG_IO_WATCH_H
#define SNUG_IO_WATCH_H

#include <sys/stat.h>

#include "io/reader.h"

typedef enum SnugChange {
  SNUG_UNCHANGED,
  SNUG_MAYBE_CHANGED, // Only its contents can tell, as after `touch` or `chmod`.
  SNUG_CHANGED,       // It has another size, or another file has its path.
} SnugChange;

typedef struct SnugWatch {
  const SnugFile *file;
  struct stat seen;
  bool is_in_memory; // Such a file system keeps no times for what is written through a mapping.
} SnugWatch;

// This comes before any tensor is read.
SnugWatch snug_watch(const SnugFile *file);

// What has happened since the last look. A quick one takes a single system call, and may miss what
// a thorough one finds.
SnugChange snug_watch_look(SnugWatch *watch, bool is_thorough);

#endif
