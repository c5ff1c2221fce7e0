// Reads a tensor file in every way that the runtime has, and checks that the ways agree.
#ifndef TESTS_FUZZ_TENSORS_H
#define TESTS_FUZZ_TENSORS_H

#include "tests/fuzz/common/harness.h"

void fuzz_tensor_file(const uint8_t *data, size_t size);

#endif
