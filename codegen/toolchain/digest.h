// Digests that name what is in the cache. They guard against accidents, not against an adversary.
#ifndef CODEGEN_TOOLCHAIN_DIGEST_H
#define CODEGEN_TOOLCHAIN_DIGEST_H

#include "codegen/toolchain/files.h"

enum { DIGEST_DIGITS = 32 };

// A zeroed digest is that of nothing. Each addition counts as one item: "ab" is not "a" and "b".
typedef struct Digest {
  uint64_t low;
  uint64_t high;
} Digest;

void digest_bytes(Digest *digest, const void *bytes, size_t length);
void digest_string(Digest *digest, const char *string);
void digest_strings(Digest *digest, Strings strings);

// Adds all the bytes of a regular file.
void digest_file(Context *context, Digest *digest, const char *path);

// In DIGEST_DIGITS hexadecimal digits.
const char *digest_text(Context *context, Digest digest);

#endif
