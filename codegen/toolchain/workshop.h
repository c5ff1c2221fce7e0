// The temporary folders in which compilers make entries for a cache.
//
// A compiler holds a lock on its workshop, which the system releases however the compiler ends. So
// others can tell who is at work, and remove what was left by one that died with its janitor.
#ifndef CODEGEN_TOOLCHAIN_WORKSHOP_H
#define CODEGEN_TOOLCHAIN_WORKSHOP_H

#include <time.h>

#include "codegen/toolchain/cleanup.h"

// A new workshop in the cache's folder, which goes away with the cleanups. Null if none can be
// made.
const char *workshop_open(Cleanups *cleanups, const char *cache_folder);

// Removes this user's abandoned workshops. Returns when the oldest of those in use was opened.
time_t workshops_sweep(Context *context, const char *cache_folder);

#endif
