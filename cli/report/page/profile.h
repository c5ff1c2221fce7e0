// The files that `bench --profile --json` prints, whose times a page shows.
#ifndef CLI_REPORT_PAGE_PROFILE_H
#define CLI_REPORT_PAGE_PROFILE_H

#include <jansson.h>

#include "codegen/c/emit.h"
#include "codegen/toolchain/cleanup.h"
#include "io/json.h"

typedef struct Profile {
  const char *path;
  const char *entry;
  json_t *json; // Lives until the cleanups run.
} Profile;

typedef Vector(Profile) Profiles;

// Fails if the file is no profile, or is a second one of its entry.
void profiles_read(Cleanups *cleanups, Profiles *profiles, const char *path);

// Fails if one was measured on another program.
void profiles_check(Profiles profiles, const Program *program, const CodeListing *listing);

// For each, its "entry", "dims", "threads" and "median_ms", and as "sites" a list of each kernel's
// [site, milliseconds, launches] in a call.
void write_profiles(SnugJson *json, Profiles profiles);

#endif
