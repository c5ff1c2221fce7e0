// .safetensors files.
#include "tests/fuzz/common/mutate.h"
#include "tests/fuzz/common/tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_tensor_file(data, size);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  return mutate_header(data, size, room, seed, 0, sizeof(uint64_t));
}
