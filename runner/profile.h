// The cost of each kernel in a call, as a table or as JSON, with the slowest first.
#ifndef SNUG_RUNNER_PROFILE_H
#define SNUG_RUNNER_PROFILE_H

#include "io/json.h"
#include "runtime/core/model.h"
#include "runtime/core/snug.h"

typedef struct SnugProfile {
  const SnugModel *model;
  SnugSiteCost *costs;          // For `snug_profile` to add to.
  const SnugSiteCost **ranking; // The sites that were launched.
  int ranked;
  int64_t calls;
  int64_t nanoseconds;
} SnugProfile;

// Fails for lack of memory. The profile is to be freed either way.
bool snug_profile_init(SnugProfile *profile, const SnugModel *model);
void snug_profile_free(SnugProfile *profile);

// Ranks the sites, whose costs came from that many calls.
void snug_profile_rank(SnugProfile *profile, int64_t calls);

void snug_profile_print_table(const SnugProfile *profile, bool full);
void snug_profile_write_json(const SnugProfile *profile, SnugJson *json);

#endif
