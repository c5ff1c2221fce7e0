// Files that are read or written piece by piece. They are closed with the cleanups.
#ifndef CLI_DATASET_STREAMS_H
#define CLI_DATASET_STREAMS_H

#include <stdio.h>

#include "codegen/toolchain/cleanup.h"

// Like `fopen`, but a failure is an error.
FILE *stream_open(Cleanups *cleanups, const char *path, const char *mode);

// Fails, naming `path`, if anything that was written to the stream has been lost.
void stream_flush(Context *context, FILE *stream, const char *path);

#endif
