// Everything that calling an entry takes: a context, its state loaded, and the inputs in place.
#ifndef SNUG_RUNNER_CALLER_H
#define SNUG_RUNNER_CALLER_H

#include "runner/arguments.h"
#include "runtime/core/model.h"

typedef struct SnugCaller {
  const SnugModel *model;
  const SnugEntryInfo *entry;
  SnugContext *context;
  int64_t *sizes;
  void **inputs;
  void **outputs;
  int64_t *output_axes; // One output after another, as of the last call.
  char *ports;          // The memory of the inputs and outputs.
  bool has_peers;       // It is one of several ranks.
} SnugCaller;

// Reserves all planned memory. The caller is to be closed whether or not this succeeds.
bool snug_caller_reserve(SnugCaller *caller, const SnugModel *model, const SnugArguments *arguments,
                         SnugIoError *error);

// Chooses the entry to call. All entries share the memory of their inputs and outputs.
void snug_caller_select(SnugCaller *caller, const SnugEntryInfo *entry);

// Does both, and then reads the inputs and the state that the arguments name.
bool snug_caller_open(SnugCaller *caller, const SnugModel *model, const SnugEntryInfo *entry,
                      const SnugArguments *arguments, SnugIoError *error);
void snug_caller_close(SnugCaller *caller);

bool snug_caller_call(SnugCaller *caller, SnugIoError *error);

// A scalar output of the last call.
double snug_scalar_output(const SnugCaller *caller, int output);

#endif
