// Runs the compiler in this process, as far as the C that it would emit.
#ifndef TESTS_FUZZ_COMPILER_H
#define TESTS_FUZZ_COMPILER_H

#include "frontend/frontend.h"
#include "tests/fuzz/common/harness.h"

typedef Model (*Load)(Context *context, const char *path);

// An internal error is a fault. The input's size chooses the target and the options, so that a
// file is enough to repeat a run.
void fuzz_compile(Load load, const char *path, size_t size);

#endif
