// Saves and loads what a model can change: its states under their names and, as metadata, the
// version of this format and each entry's call count. docs/executables.md specifies it.
#ifndef SNUG_DRIVER_STATE_H
#define SNUG_DRIVER_STATE_H

#include "runtime/core/model.h"
#include "runtime/io/error.h"

// Whether `snug_save_state` is likely to succeed, for asking before any work is done.
bool snug_check_state_path(const char *path, SnugIoError *error);

bool snug_save_state(const SnugModel *model, SnugContext *context, const char *path,
                     SnugIoError *error);

// Checks the version and every name, shape and type before it changes anything, and with a null
// context does only that. With `notes`, it lists unused tensors on standard error.
bool snug_load_state(const SnugModel *model, SnugContext *context, const char *path, bool notes,
                     SnugIoError *error);

#endif
