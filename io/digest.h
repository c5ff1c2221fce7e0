// Digests that tell damaged or changed contents. That of several parts is the sum of theirs, modulo
// 2^32, so it does not depend on the order in which a file keeps them.
#ifndef SNUG_IO_DIGEST_H
#define SNUG_IO_DIGEST_H

#include "io/reader.h"
#include "io/writer.h"

// Sums the CRC-32 of each item of metadata, as "KEY=VALUE", and of each tensor, as "NAME:f32[2, 3]"
// and then its bytes.
bool snug_digest_contents(const SnugContents *contents, uint32_t *digest, SnugIoError *error);

// The same for a file, leaving out one item of metadata.
bool snug_digest_file(const SnugFile *file, const char *except, uint32_t *digest,
                      SnugIoError *error);

// Adds one tensor's digest. Unless `copy` is -1, its bytes are also appended to that scratch file.
// The message does not name the file.
bool snug_digest_stored(const SnugFile *file, const SnugFileTensor *tensor, int copy,
                        uint32_t *digest, SnugIoError *error);

#endif
