// Fibers: stacks that take turns on one thread.
#ifndef SNUG_EMULATOR_FIBER_H
#define SNUG_EMULATOR_FIBER_H

#include "tests/emulator/driver/driver.h"

typedef struct Fiber Fiber;

// A fiber that will start in `function`, which must not return.
Fiber *fiber_take(void (*function)(void));

// Its stack serves the next fiber, wherever it has stopped.
void fiber_give_back(Fiber *fiber);

Range fiber_stack(const Fiber *fiber);

// Runs a fiber until it yields. Fibers do not run each other.
void fiber_run(Fiber *fiber);
void fiber_yield(Fiber *fiber);

#endif
