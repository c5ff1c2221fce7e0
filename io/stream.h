// Reads a stretch of a file from its start to its end, inflating it and checking its CRC if it is a
// member of a zip archive, and decoding it to f32 if it is quantised. Messages do not name the
// file; callers add that.
#ifndef SNUG_IO_STREAM_H
#define SNUG_IO_STREAM_H

#include "io/error.h"

// It lies within its file.
typedef struct SnugExtent {
  int64_t offset;
  int64_t stored_bytes;
  int64_t bytes;                        // After inflation or decoding.
  const struct SnugGgufType *quantized; // The type of its blocks, or null.
  bool deflated;
  bool has_crc;
  uint32_t crc;
} SnugExtent;

typedef struct SnugStream SnugStream;

// Reads exactly that many bytes from a place in a file.
bool snug_read_at(int descriptor, int64_t offset, void *destination, int64_t bytes,
                  SnugIoError *error);

// An unsigned little-endian number of up to 8 bytes.
uint64_t snug_little_endian(const uint8_t *bytes, int count);

SnugStream *snug_stream_open(int descriptor, SnugExtent extent, SnugIoError *error);
void snug_stream_close(SnugStream *stream);

// Reads exactly that many bytes. The read that reaches the end also checks the CRC.
bool snug_stream_read(SnugStream *stream, void *destination, int64_t bytes, SnugIoError *error);
bool snug_stream_skip(SnugStream *stream, int64_t bytes, SnugIoError *error);

#endif
