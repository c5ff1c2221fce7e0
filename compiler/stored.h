// Keeps frozen weights in the form in which their files store them, where that is smaller than the
// declared one. No value changes.
#ifndef COMPILER_STORED_H
#define COMPILER_STORED_H

#include "compiler/weights.h"
#include "passes/pipeline.h"

// Gives each such global its stored type, and makes the module's functions decode what they read of
// it. Call it after `frozen_find`, since fingerprints are of the values as declared.
// Returns whether a weight has become quantised blocks.
bool module_keep_stored_forms(Module *module, const Weights *weights,
                              const PipelineOptions *options);

#endif
