// .npy files.
#include "tests/fuzz/common/mutate.h"
#include "tests/fuzz/common/tensors.h"

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_tensor_file(data, size);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  size_t width = size > VERSION_OFFSET && data[VERSION_OFFSET] == 1 ? 2 : 4;
  return mutate_header(data, size, room, seed, LENGTH_OFFSET, width);
}
