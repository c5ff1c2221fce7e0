// GGUF files.
#include "tests/fuzz/common/tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_tensor_file(data, size);
  return 0;
}
