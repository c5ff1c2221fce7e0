// What the operating system knows about this process and its machine.
#ifndef SNUG_DRIVER_PROCESS_H
#define SNUG_DRIVER_PROCESS_H

#include <stdint.h>

// On a clock that never jumps.
double snug_now_seconds(void);

// The most that this program has had resident, not counting what its process held before `exec`.
int64_t snug_peak_resident_bytes(void);

// What could still be made resident, swap included. INT64_MAX if the system does not say.
int64_t snug_spare_bytes(void);

#endif
