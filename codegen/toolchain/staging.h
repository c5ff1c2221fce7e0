// Staging folders: the temporary folders in which running compilers build new entries of the cache.
//
// Each compiler locks its own, and the system releases the lock however the compiler ends. Other
// compilers can thus tell which folders are in use, and remove those of a compiler that was killed
// together with its cleanup process.
#ifndef CODEGEN_TOOLCHAIN_STAGING_H
#define CODEGEN_TOOLCHAIN_STAGING_H

#include <time.h>

#include "codegen/toolchain/cleanup.h"

// A new staging folder inside the cache's folder. The cleanups remove it. Null if none can be made.
const char *staging_open(Cleanups *cleanups, const char *cache_folder);

// Removes this user's abandoned staging folders. Returns when the oldest one in use was opened.
time_t staging_sweep(Context *context, const char *cache_folder);

#endif
