// Sequential reading with pread and zlib. Streams share a descriptor but no position.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "io/crc.h"
#include "io/gguf_types.h"
#include "runtime/core/size.h"

// A piece is small enough to still be in the CPU's cache when its CRC is computed.
enum { PIECE_BYTES = 256 * 1024, INPUT_BYTES = 32 * 1024 };

struct SnugStream {
  int descriptor;
  SnugExtent extent;
  int64_t consumed; // Of the stored bytes.
  int64_t produced;
  uint32_t crc;
  z_stream inflater;
  uint8_t input[INPUT_BYTES];
  int64_t input_at; // The quantised blocks from here to `input_end` are still to be decoded.
  int64_t input_end;
  float decoded[SNUG_LONGEST_BLOCK];
  int64_t decoded_at; // The bytes from here to `decoded_end` are still to be read.
  int64_t decoded_end;
};

bool snug_read_at(int descriptor, int64_t offset, void *destination, int64_t bytes,
                  SnugIoError *error) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t count =
        pread(descriptor, (char *)destination + done, (size_t)(bytes - done), offset + done);
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      return snug_io_fail(error, "the file is truncated: it ends before byte %" PRId64,
                          offset + bytes);
    } else if (errno != EINTR) {
      return snug_io_fail(error, "cannot read: %s", strerror(errno));
    }
  }
  return true;
}

uint64_t snug_little_endian(const uint8_t *bytes, int count) {
  uint64_t value = 0;
  for (int i = count - 1; i >= 0; i--) {
    value = value << 8 | bytes[i];
  }
  return value;
}

SnugStream *snug_stream_open(int descriptor, SnugExtent extent, SnugIoError *error) {
  SnugStream *stream = calloc(1, sizeof *stream);
  if (stream == NULL || (extent.deflated && inflateInit2(&stream->inflater, -MAX_WBITS) != Z_OK)) {
    free(stream);
    snug_io_no_memory(error);
    return NULL;
  }
  stream->descriptor = descriptor;
  stream->extent = extent;
  return stream;
}

void snug_stream_close(SnugStream *stream) {
  if (stream->extent.deflated) {
    inflateEnd(&stream->inflater);
  }
  free(stream);
}

static bool read_stored(SnugStream *stream, uint8_t *destination, int64_t bytes,
                        SnugIoError *error) {
  int64_t offset = stream->extent.offset + stream->consumed;
  stream->consumed += bytes;
  return snug_read_at(stream->descriptor, offset, destination, bytes, error);
}

static bool read_deflated(SnugStream *stream, uint8_t *destination, int64_t bytes,
                          SnugIoError *error) {
  z_stream *inflater = &stream->inflater;
  inflater->next_out = destination;
  inflater->avail_out = (uInt)bytes;
  while (inflater->avail_out > 0) {
    if (inflater->avail_in == 0) {
      int64_t count = snug_size_min(stream->extent.stored_bytes - stream->consumed, INPUT_BYTES);
      if (!read_stored(stream, stream->input, count, error)) {
        return false;
      }
      inflater->next_in = stream->input;
      inflater->avail_in = (uInt)count;
    }
    int status = inflate(inflater, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) {
      return snug_io_no_memory(error);
    }
    if (status != Z_OK && (status != Z_STREAM_END || inflater->avail_out > 0)) {
      return snug_io_fail(error, "the compressed data is corrupt: %s",
                          inflater->msg != NULL ? inflater->msg : "it ends early");
    }
  }
  return true;
}

static bool decode_blocks(SnugStream *stream, SnugIoError *error) {
  const SnugGgufType *type = stream->extent.quantized;
  if (stream->input_at == stream->input_end) {
    stream->input_at = 0;
    stream->input_end = snug_size_min(stream->extent.stored_bytes - stream->consumed,
                                      INPUT_BYTES - INPUT_BYTES % type->bytes);
    if (!read_stored(stream, stream->input, stream->input_end, error)) {
      return false;
    }
  }
  int64_t taken =
      snug_gguf_decode(type, stream->input + stream->input_at,
                       (stream->input_end - stream->input_at) / type->bytes, stream->decoded);
  stream->input_at += taken * type->bytes;
  stream->decoded_at = 0;
  stream->decoded_end = taken * type->format.span * (int64_t)sizeof(float);
  return true;
}

static bool read_quantized(SnugStream *stream, uint8_t *destination, int64_t bytes,
                           SnugIoError *error) {
  for (int64_t done = 0; done < bytes;) {
    if (stream->decoded_at == stream->decoded_end && !decode_blocks(stream, error)) {
      return false;
    }
    int64_t count = snug_size_min(bytes - done, stream->decoded_end - stream->decoded_at);
    memcpy(destination + done, (char *)stream->decoded + stream->decoded_at, (size_t)count);
    stream->decoded_at += count;
    done += count;
  }
  return true;
}

static bool read_piece(SnugStream *stream, uint8_t *destination, int64_t bytes,
                       SnugIoError *error) {
  if (stream->extent.quantized != NULL) {
    return read_quantized(stream, destination, bytes, error);
  }
  return (stream->extent.deflated ? read_deflated : read_stored)(stream, destination, bytes, error);
}

bool snug_stream_read(SnugStream *stream, void *destination, int64_t bytes, SnugIoError *error) {
  const SnugExtent *extent = &stream->extent;
  if (bytes > extent->bytes - stream->produced) {
    return snug_io_fail(error,
                        "the file is truncated: it has %" PRId64 " of at least %" PRId64 " bytes",
                        extent->bytes, stream->produced + bytes);
  }
  for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
    uint8_t *piece = (uint8_t *)destination + done;
    int64_t count = snug_size_min(bytes - done, PIECE_BYTES);
    if (!read_piece(stream, piece, count, error)) {
      return false;
    }
    if (extent->has_crc) {
      stream->crc = snug_crc(stream->crc, piece, count);
    }
  }
  stream->produced += bytes;
  if (extent->has_crc && stream->produced == extent->bytes && stream->crc != extent->crc) {
    return snug_io_fail(error, "the data is corrupt: its CRC does not match");
  }
  return true;
}

// Passes over as many of the bytes as it can without reading them, and returns their number.
static int64_t seek(SnugStream *stream, int64_t bytes) {
  const SnugExtent *extent = &stream->extent;
  const SnugGgufType *type = extent->quantized;
  if (extent->deflated || extent->has_crc || stream->produced > 0 || bytes > extent->bytes) {
    return 0;
  }
  int64_t unit = type != NULL ? type->format.span * (int64_t)sizeof(float) : 1;
  stream->consumed = bytes / unit * (type != NULL ? type->bytes : 1);
  stream->produced = bytes / unit * unit;
  return stream->produced;
}

bool snug_stream_skip(SnugStream *stream, int64_t bytes, SnugIoError *error) {
  uint8_t ignored[1024];
  bytes -= seek(stream, bytes);
  for (; bytes > 0; bytes -= (int64_t)sizeof ignored) {
    if (!snug_stream_read(stream, ignored, snug_size_min(bytes, sizeof ignored), error)) {
      return false;
    }
  }
  return true;
}
