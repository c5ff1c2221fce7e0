// The CRC-32 of zip archives, which Snug's own checksums and fingerprints use too.
#ifndef SNUG_IO_CRC_H
#define SNUG_IO_CRC_H

#include <stdint.h>

// Continues a CRC, which starts as 0, with more bytes. If there are none, `data` may be null.
uint32_t snug_crc(uint32_t crc, const void *data, int64_t bytes);

#endif
