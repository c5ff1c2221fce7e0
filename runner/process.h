// What the operating system knows about this process.
#ifndef SNUG_RUNNER_PROCESS_H
#define SNUG_RUNNER_PROCESS_H

#include <stdint.h>

// On a clock that never jumps.
double snug_now_seconds(void);

// The most that this program has had resident, not counting what its process held before `exec`.
int64_t snug_peak_resident_bytes(void);

#endif
