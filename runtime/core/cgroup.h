// The limits that Linux's control groups, of either version, put on this process: the tightest of
// its own group's and those of the ancestors that it can see.
//
// `root` is the folder that holds /proc and the mounts, which is "" but for tests.
#ifndef SNUG_CORE_CGROUP_H
#define SNUG_CORE_CGROUP_H

#include <stdint.h>

// The quota of CPU time as the nearest whole number of cores, and at least 1. INT64_MAX if there is
// none.
int64_t snug_cgroup_cores(const char *root);

// The bytes that can still be taken, in the groups and in the whole system with its swap. INT64_MAX
// if nothing is known.
int64_t snug_cgroup_memory(const char *root);

#endif
