// Tells the files that `snug compile` put in a folder from the user's own, which it must not
// replace. The marks are those of every release, so they must not change.
#ifndef CODEGEN_TOOLCHAIN_PROVENANCE_H
#define CODEGEN_TOOLCHAIN_PROVENANCE_H

#include "support/context.h"

#define MAKEFILE_MARK "# Written by snug."

bool is_snugs_makefile(Context *context, const char *path);
bool is_snugs_header(Context *context, const char *path);
bool is_snugs_library(Context *context, const char *path); // Static or shared.
bool is_snugs_weights(Context *context, const char *path);

// Whether the file `name` in a folder of sources is an earlier version of that in the draft.
bool is_snugs_source(Context *context, const char *folder, const char *draft, const char *name);

#endif
