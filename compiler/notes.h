// Notes on the options that have no effect on a model. They are no errors, since one command line
// often serves many models.
#ifndef COMPILER_NOTES_H
#define COMPILER_NOTES_H

#include "compiler/session.h"

// Each gives lines for the listener. This one, of the options that a loaded model tells about.
// `given_seed` is that of the command line, which a checkpoint's may have replaced.
const char *notes_for_model(const Session *session, uint64_t given_seed);

// Of those that only the passes tell about, and of a budget that costs much time.
const char *notes_for_plan(const Session *session, const PipelineResult *result);

#endif
