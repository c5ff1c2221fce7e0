// What a command must give back, however it ends: open files, libraries and temporary folders.
#ifndef CODEGEN_TOOLCHAIN_CLEANUP_H
#define CODEGEN_TOOLCHAIN_CLEANUP_H

#include "support/vector.h"

#define TEMPORARY_PREFIX ".snug-"

typedef struct Cleanup {
  void (*release)(void *resource);
  void *resource;
} Cleanup;

typedef struct Cleanups {
  Context *context;
  Vector(Cleanup) pending;
} Cleanups;

void cleanups_add(Cleanups *cleanups, void (*release)(void *resource), void *resource);

// Releases all but the first `keep` resources, the latest first.
void cleanups_run(Cleanups *cleanups, int keep);

// Makes a hidden folder inside `parent`. It goes away with the cleanups, and also if the process is
// killed. Returns null, with `errno` set, if it cannot be made.
const char *temporary_folder(Cleanups *cleanups, const char *parent);

#endif
