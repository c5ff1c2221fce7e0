// .npz files. A CRC that is odd goes unchecked, since a mutation seldom keeps one right.
#include "io/stream.h"
#include "tests/fuzz/common/tensors.h"

SnugStream *open_checked(int descriptor, SnugExtent extent, SnugIoError *error)
    ORIGINAL(snug_stream_open);
SnugStream *open_lenient(int descriptor, SnugExtent extent, SnugIoError *error)
    WRAPPER_OF(snug_stream_open);

SnugStream *open_lenient(int descriptor, SnugExtent extent, SnugIoError *error) {
  extent.has_crc = extent.has_crc && extent.crc % 2 == 0;
  return open_checked(descriptor, extent, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_tensor_file(data, size);
  return 0;
}
