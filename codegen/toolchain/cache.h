// The cache of objects, GPU code, libraries and executables.
//
// An entry is one file, named by the digest of all that went into it. It is built elsewhere and
// renamed into place, so any number of compilers can share a cache without waiting.
#ifndef CODEGEN_TOOLCHAIN_CACHE_H
#define CODEGEN_TOOLCHAIN_CACHE_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/digest.h"

typedef struct Cache {
  Context *context;
  const char *folder;
  const char *staging; // A temporary folder, from which files can be renamed into the cache.
  int draft_count;
  int64_t limit_bytes;
  int64_t stored_bytes; // By this compiler.
} Cache;

// Takes the first that can be written of $SNUG_CACHE, $XDG_CACHE_HOME/snug, ~/.cache/snug and a
// folder of the user's own among the temporary files.
Cache *cache_open(Cleanups *cleanups);

// Where the entry is or would be. The label and the extension are for people and for tools.
const char *cache_path(const Cache *cache, const char *label, Digest key, const char *extension);

// Whether the entry exists. If so, it now counts as just used.
bool cache_has(const char *path);

// A new path in the staging folder that ends with `name`.
const char *cache_draft(Cache *cache, const char *name);

void cache_store(Cache *cache, const char *draft, const char *path);

// Removes the least recently used entries until the rest fit in $SNUG_CACHE_BYTES, or 4 GiB, but
// none that a running compiler may need. With the default limit, and unless this compiler has
// stored megabytes, it looks only once in two minutes.
void cache_trim(const Cache *cache);

#endif
