// Where a CPU keeps what is offloaded: constants in the linked data, and the rest in a file that
// has no name, so that it goes when the process ends in any way.
#ifndef SNUG_CORE_SPILL_FILE_H
#define SNUG_CORE_SPILL_FILE_H

#include "runtime/core/backend.h"

typedef struct SnugSpillFile {
  const char *constants;
  int64_t constant_bytes;
  bool can_drop; // Their pages come back from a file.
  int file;      // Or -1.
  char folder[256];
} SnugSpillFile;

// Reserves the file's space. `folder` is that of SnugOptions. `close` follows even if it fails.
SnugStatus snug_spill_open(SnugContext *context, const char *folder, SnugSpillFile *spill);
void snug_spill_close(SnugSpillFile *spill);

// Returns 0 or an error number.
int snug_spill_copy(const SnugSpillFile *spill, SnugCopy copy);

#endif
