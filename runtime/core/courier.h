// Offload on the CPU: a thread that carries bytes between the arena and the depot, in order.
#ifndef SNUG_CORE_COURIER_H
#define SNUG_CORE_COURIER_H

#include "runtime/core/backend.h"

// Sets the context's `courier`. If that is not null, `stop` follows, even after a failure.
SnugStatus snug_courier_start(SnugContext *context, const char *folder);
void snug_courier_stop(SnugContext *context);

// The back end's `start_copy`, `await_copy` and `copy_now`.
void snug_courier_send(SnugContext *context, int ticket, SnugCopy copy);
void snug_courier_await(SnugContext *context, int ticket);
SnugStatus snug_courier_copy_now(SnugContext *context, SnugCopy copy);

// Ends a call: waits for what a failed routine has left in flight, and reports a copy that failed.
SnugStatus snug_courier_finish(SnugContext *context);

#endif
