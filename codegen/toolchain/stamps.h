// Remembers the digests of large files in the cache, so that a hit need not read a model again.
#ifndef CODEGEN_TOOLCHAIN_STAMPS_H
#define CODEGEN_TOOLCHAIN_STAMPS_H

#include "codegen/toolchain/cache.h"

// Adds the content of a regular file. The result does not depend on whether it was remembered.
void digest_stamped_file(Cache *cache, Digest *digest, const char *path);

#endif
