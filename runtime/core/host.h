// What the runtime needs to know of the machine and the operating system.
#ifndef SNUG_CORE_HOST_H
#define SNUG_CORE_HOST_H

#include "runtime/core/snug.h"

#include <stdbool.h>

// For what runs seldom, such as once in a context's life. It is then compiled for size.
#define SNUG_COLD __attribute__((cold))

// Whether this machine runs code built for a model's `cpu`. If not, says what it lacks.
SNUG_COLD bool snug_host_runs(const char *cpu, char error[SNUG_ERROR_BYTES]);

// The cores that this thread may run on, or fewer if its control group's quota is less.
SNUG_COLD int snug_host_cores(void);

// A steady clock.
int64_t snug_nanoseconds(void);

// Makes this thread round to nearest, trap nothing, and flush subnormals or keep them. Returns the
// mode that it had.
uint64_t snug_set_float_mode(bool keep_subnormals);
void snug_restore_float_mode(uint64_t mode);

#endif
