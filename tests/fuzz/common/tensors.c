// Inputs are read whole, state on a device piece by piece, and training data at any offset. Each
// destination has its exact size, so that the sanitizer sees a byte too many.
#include "tests/fuzz/common/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "io/array.h"
#include "io/saved.h"
#include "runtime/core/block_codec.h"

// As a model does, this reads only tensors of a size that it has room for.
enum { MOST_ELEMENTS = 1 << 18 };

static bool deliver(void *destination, const SnugFileTensor *tensor, int64_t offset,
                    const void *data, int64_t bytes, SnugIoError *error) {
  (void)tensor;
  (void)error;
  memcpy((char *)destination + offset, data, (size_t)bytes);
  return true;
}

static bool read_in_halves(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                           char *destination, SnugIoError *error) {
  uint32_t digest = 0;
  int64_t count = snug_shape_count(&tensor->shape);
  int64_t half = count / 2;
  SnugArray *array = snug_array_open(file, tensor, element, &digest, error);
  bool ok = array &&
            snug_array_read(array, half, count - half,
                            destination + half * snug_element_bytes(element), error) &&
            snug_array_read(array, 0, half, destination, error);
  snug_array_close(array);
  return ok;
}

static void read_as(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element) {
  size_t bytes = (size_t)snug_shape_bytes(&tensor->shape, element);
  char *whole = malloc(bytes + (bytes == 0));
  char *other = malloc(bytes + (bytes == 0));
  SnugIoError error = {0};
  bool is_read = snug_file_read(file, tensor, element, whole, &error);
  if (!is_read && !strstr(error.message, snug_file_path(file))) {
    fuzz_fail("this message does not name the file: %s", error.message);
  }
  if (snug_file_deliver(file, tensor, element, deliver, other, &error) != is_read ||
      (is_read && memcmp(whole, other, bytes) != 0)) {
    fuzz_fail("reading in pieces differs: %s", error.message);
  }
  memset(other, 1, bytes);
  if (read_in_halves(file, tensor, element, other, &error) != is_read ||
      (is_read && memcmp(whole, other, bytes) != 0)) {
    fuzz_fail("reading at an offset differs: %s", error.message);
  }
  free(other);
  free(whole);
}

// The blocks that a model keeps must hold the values that a conversion gives.
static void read_as_blocks(const SnugFile *file, const SnugFileTensor *tensor) {
  int64_t count = snug_shape_count(&tensor->shape);
  SnugBlockFormat format = snug_file_block_format(file, tensor);
  int64_t blocks = count / format.length;
  int64_t block_words = snug_block_words(&format);
  uint32_t *words = malloc((size_t)(blocks * block_words) * sizeof *words);
  float *values = malloc((size_t)count * sizeof *values);
  SnugIoError error = {0};
  if (!snug_file_read_blocks(file, tensor, 0, blocks * block_words, words, &error) ||
      !snug_file_read(file, tensor, SNUG_F32, values, &error)) {
    fuzz_fail("a quantised tensor cannot be read: %s", error.message);
  }
  for (int64_t block = 0; block < blocks; block++) {
    float decoded[SNUG_LONGEST_BLOCK];
    snug_block_decode(&format, words + block * block_words, decoded);
    if (memcmp(decoded, values + block * format.length, sizeof(float) * format.length) != 0) {
      fuzz_fail("the blocks of '%s' hold other values", tensor->name);
    }
  }
  free(values);
  free(words);
}

void fuzz_tensor_file(const uint8_t *data, size_t size) {
  SnugIoError error = {0};
  SnugFile *file = snug_file_open(fuzz_begin("tensors", data, size).text, &error);
  if (!file) {
    return;
  }
  snug_saved_check(file, &error);
  snug_file_choose(file, "x", &error);
  for (int64_t i = 0; i < snug_file_count(file); i++) {
    const SnugFileTensor *tensor = snug_file_tensor(file, i);
    if (snug_file_find(file, tensor->name) != tensor) {
      fuzz_fail("'%s' is not found by its name", tensor->name);
    }
    snug_saved_is_state(file, tensor->name);
    if (!tensor->unreadable && snug_shape_count(&tensor->shape) <= MOST_ELEMENTS) {
      read_as(file, tensor, tensor->element);
      read_as(file, tensor, (SnugElement)(size % SNUG_ELEMENT_COUNT));
      if (tensor->is_quantized && snug_shape_count(&tensor->shape) > 0) {
        read_as_blocks(file, tensor);
      }
    }
  }
  snug_file_close(file);
}
