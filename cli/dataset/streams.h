// Files that are read or written piece by piece. They are closed with the cleanups.
#ifndef CLI_DATASET_STREAMS_H
#define CLI_DATASET_STREAMS_H

#include <stdio.h>

#include "codegen/toolchain/output.h"

// Like `fopen`, but a failure is an error.
FILE *stream_open(Cleanups *cleanups, const char *path, const char *mode);

// A file without a name on the output's disk, to be written and then read.
FILE *stream_open_scratch(Cleanups *cleanups, const Output *output);

// Fails, naming `path`, if anything that was written to the stream has been lost.
void stream_flush(Context *context, FILE *stream, const char *path);

#endif
