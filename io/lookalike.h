// Tells what a file is from its first bytes, to explain one that is not what was asked for.
#ifndef SNUG_IO_LOOKALIKE_H
#define SNUG_IO_LOOKALIKE_H

#include <stddef.h>

#include "io/error.h"

// So much of a file's start is enough to tell.
enum { SNUG_LOOKALIKE_BYTES = 512 };

typedef enum SnugWanted { SNUG_WANTED_TENSORS, SNUG_WANTED_ONNX } SnugWanted;

// If the bytes begin a known kind of file other than the wanted one, returns true with a message
// such as "not an ONNX model: it is a Git LFS pointer; `git lfs pull` fetches the real file". The
// message does not name the file.
bool snug_is_lookalike(const void *start, size_t bytes, SnugWanted wanted, SnugIoError *error);

// A .safetensors file has no signature, only a length and then a JSON object.
bool snug_looks_like_safetensors(const void *start, size_t bytes);

#endif
