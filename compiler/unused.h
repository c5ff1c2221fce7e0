// What the user is told of tensors in `--weights` for which the model has no place.
#ifndef COMPILER_UNUSED_H
#define COMPILER_UNUSED_H

#include "compiler/checkpoint.h"

// Their names. An optimiser's state in a checkpoint is not among them.
Strings unused_names(Context *context, const Checkpoint *checkpoint);

void unused_note(Context *context, const char *origin, Strings unused);

// The end of a message about a name that was not found: a likely tensor, or else a few of them.
const char *unused_advice(Context *context, Strings unused, const char *name);

// Fails if the model has a place for no tensor of some `--weights`. It looks for the `wanted`
// names.
void unused_refuse_whole_files(Context *context, const Checkpoint *checkpoint, Strings wanted);

#endif
