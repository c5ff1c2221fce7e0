// Loads a compiled program so that it can be called in the compiler's own process.
#ifndef COMPILER_LIBRARY_H
#define COMPILER_LIBRARY_H

#include "compiler/session.h"
#include "runtime/core/model.h"
#include "runtime/core/snug.h"

// The functions are those of the library's own copy of the runtime.
typedef struct Library {
  const SnugModel *model;
  SnugContext *context;
  bool is_for_device;
  __typeof__(snug_create) *create;
  __typeof__(snug_call) *call;
  __typeof__(snug_error) *error;
  __typeof__(snug_read_state) *read_state;
  __typeof__(snug_write_state) *write_state;
  __typeof__(snug_reset) *reset;
  __typeof__(snug_destroy) *destroy;
} Library;

// Builds the library or finds it in the cache, loads it, and makes a context with the session's
// seed. Both last until the session's cleanups run.
const Library *library_load(Session *session, const CCompiler *compiler, Package package);

// Those two steps, for a caller that wants several contexts.
Library *library_open(Session *session, const CCompiler *compiler, Package package);
SnugContext *library_context(Session *session, const Library *library, int threads);

#endif
