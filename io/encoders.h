// The writer of each format. Names and metadata are known to be distinct and UTF-8. A writer fails,
// before it writes anything, on contents that its format cannot hold.
#ifndef SNUG_IO_ENCODERS_H
#define SNUG_IO_ENCODERS_H

#include <stdio.h>

#include "io/sink.h"
#include "io/writer.h"

bool snug_npy_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error);
bool snug_npz_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error);
bool snug_safetensors_write(SnugSink *sink, const SnugContents *contents, SnugIoError *error);

typedef void (*SnugEncode)(void *encoder, const void *data, int64_t bytes);

// Hands a tensor's data to `encode`, in pieces of whole elements.
bool snug_encode_data(const SnugContents *contents, const SnugTensor *tensor, SnugEncode encode,
                      void *encoder, SnugIoError *error);

// Prints the metadata as a JSON object.
void snug_print_metadata(FILE *stream, const SnugContents *contents);

// What `print` prints, in memory for the caller to free. Null if there is too little.
char *snug_capture(void (*print)(FILE *stream, const SnugContents *contents),
                   const SnugContents *contents, size_t *length);

#endif
