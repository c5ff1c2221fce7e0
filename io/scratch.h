// Room on disk for what must not be held in memory.
#ifndef SNUG_IO_SCRATCH_H
#define SNUG_IO_SCRATCH_H

#include <stdio.h>

#include "io/error.h"

// A nameless file in $TMPDIR, which goes when it is closed or the process ends. Fails with -1.
int snug_scratch_open(SnugIoError *error);

bool snug_scratch_append(int descriptor, const void *data, int64_t bytes, SnugIoError *error);

// The same as a buffered stream, to be written and read. Fails with null.
FILE *snug_scratch_stream(SnugIoError *error);

// Explains the failure in `errno` of such a stream, and returns false.
bool snug_scratch_failed(SnugIoError *error);

#endif
