// What a loaded model compiles to, found in the cache or else built into it. Each function gives
// the path of a cache entry.
#ifndef COMPILER_CACHED_H
#define COMPILER_CACHED_H

#include "compiler/session.h"

const char *cached_executable(Session *session);

// A shared library whose model is `cached_model`. It is found by what the files hold, wherever they
// lie, so that a caller may pass arrays through temporary files.
const char *cached_library(Session *session);

// The same without the entries, and for this CPU. Every weight is a state of it, so that even the
// constant ones can be read, written and saved as the source declares them.
const char *cached_weights_library(Session *session);

#endif
