// What executables and the compiler both know of saved state, which docs/formats.md specifies.
#ifndef SNUG_IO_SAVED_H
#define SNUG_IO_SAVED_H

#include <linux/limits.h>

#include "io/reader.h"

#define SNUG_VERSION_KEY "snug.version"
#define SNUG_CHECKSUM_KEY "snug.checksum"
#define SNUG_STATES_KEY "snug.states"

// The file that stands for a folder of checkpoints.
#define SNUG_LAST_CHECKPOINT "last.safetensors"

enum { SNUG_SAVED_VERSION = 1 };

// The path itself or, in `last`, that of the checkpoint that a folder stands for.
const char *snug_saved_path(const char *path, char last[PATH_MAX]);

// Checks the versions and the checksum, where the file has them.
bool snug_saved_check(const SnugFile *file, SnugIoError *error);

// A whole number from the metadata. A key that is absent gives 0.
bool snug_saved_number(const SnugFile *file, const char *key, uint64_t *number, SnugIoError *error);

// The tensor of a weight or state, by its name in files, if it has one, or else by that in the
// source.
const SnugFileTensor *snug_saved_find(const SnugFile *file, const char *name,
                                      const char *file_name);

// Whether the tensor was saved from a `state` without `from`, such as an optimiser's.
bool snug_saved_is_state(const SnugFile *file, const char *name);

#endif
