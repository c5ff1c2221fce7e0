// Reads parts of a stored tensor with pread. Mapping the file would be simpler, but its pages would
// count as resident memory. Reading ahead pays only while the parts follow each other. Otherwise a
// small array, such as labels or offsets, is read whole, as far as an allowance for all goes.
#include "io/array.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/convert.h"
#include "io/digest.h"
#include "io/directory.h"
#include "io/scratch.h"
#include "runtime/core/size.h"

enum { BUFFER_BYTES = 32 * 1024 };

// It is part of what a process may hold beyond its plan.
static int64_t allowance_bytes = 4 << 20;

struct SnugArray {
  const SnugFile *file;
  const SnugStored *stored;
  SnugElement element;
  int64_t width; // Of a stored element.
  int64_t count;
  uint32_t digest;
  int descriptor; // The file's, or that of a scratch file.
  int64_t start;  // Where the elements begin in it.
  int64_t first;  // The buffer holds the elements from this one up to `end`.
  int64_t end;
  int64_t jumps; // The reads that did not go on from the last.
  char *whole;   // If not null, it takes the buffer's place, and holds all elements.
  _Alignas(8) char buffer[BUFFER_BYTES];
};

static void read_from(SnugArray *array, int descriptor) {
  if (array->descriptor != array->file->descriptor) {
    close(array->descriptor);
  }
  array->descriptor = descriptor;
  array->start = 0;
}

static bool survey(SnugArray *array, SnugIoError *error) {
  int copy = -1;
  const SnugStored *stored = array->stored;
  if (stored->extent.deflated || stored->tensor.is_quantized || stored->part != array->file) {
    copy = snug_scratch_open(error);
    if (copy < 0) {
      return false;
    }
    read_from(array, copy);
  }
  return snug_digest_stored(array->file, &stored->tensor, copy, &array->digest, error);
}

// Where a column-major array keeps the element that a row-major one has at this offset.
static int64_t column_major_offset(const SnugShape *shape, int64_t offset) {
  int64_t result = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    result = result * shape->axes[axis] + offset % shape->axes[axis];
    offset /= shape->axes[axis];
  }
  return result;
}

// Neighbours on the first axis lie together, so each read serves as many rows as a block holds.
// A row that is larger than a block is copied in parts.
static bool copy_rows(SnugArray *array, int copy, char *block, SnugIoError *error) {
  const SnugShape *shape = &array->stored->tensor.shape;
  int64_t width = array->width;
  int64_t row = array->count / shape->axes[0];
  for (int64_t done = 0; done < array->count;) {
    int64_t columns = snug_size_min(row - done % row, SNUG_PIECE_BYTES / width);
    int64_t rows = snug_size_min(SNUG_PIECE_BYTES / width / columns, BUFFER_BYTES / width);
    rows = columns < row ? 1 : snug_size_min(rows, (array->count - done) / row);
    for (int64_t column = 0; column < columns; column++) {
      int64_t offset = array->start + column_major_offset(shape, done + column) * width;
      if (!snug_read_at(array->descriptor, offset, array->buffer, rows * width, error)) {
        return false;
      }
      for (int64_t i = 0; i < rows; i++) {
        memcpy(block + (i * columns + column) * width, array->buffer + i * width, (size_t)width);
      }
    }
    if (!snug_scratch_append(copy, block, rows * columns * width, error)) {
      return false;
    }
    done += rows * columns;
  }
  return true;
}

static bool make_row_major(SnugArray *array, SnugIoError *error) {
  if (!array->stored->column_major || array->stored->tensor.shape.rank < 2 || array->count == 0) {
    return true;
  }
  int copy = snug_scratch_open(error);
  if (copy < 0) {
    return false;
  }
  char *block = malloc(SNUG_PIECE_BYTES);
  bool ok = block != NULL ? copy_rows(array, copy, block, error) : snug_io_no_memory(error);
  free(block);
  read_from(array, copy);
  return ok;
}

SnugArray *snug_array_open(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                           uint32_t *digest, SnugIoError *error) {
  if (!snug_file_check(file, tensor, element, error)) {
    return NULL;
  }
  SnugArray *array = calloc(1, sizeof *array);
  if (array == NULL) {
    snug_io_no_memory(error);
    return NULL;
  }
  array->file = file;
  array->stored = &file->stored[tensor->index];
  array->element = element;
  array->width = snug_element_bytes(tensor->element);
  array->count = snug_shape_count(&tensor->shape);
  array->descriptor = file->descriptor;
  array->start = array->stored->extent.offset + array->stored->header_bytes;
  if (survey(array, error) && make_row_major(array, error)) {
    *digest += array->digest;
    return array;
  }
  snug_locate_tensor(file, tensor, error);
  snug_array_close(array);
  return NULL;
}

void snug_array_close(SnugArray *array) {
  if (array != NULL) {
    read_from(array, -1);
    allowance_bytes += array->whole != NULL ? array->count * array->width : 0;
    free(array->whole);
  }
  free(array);
}

bool snug_array_is_intact(const SnugArray *array) {
  SnugIoError ignored;
  uint32_t digest = 0;
  return array == NULL ||
         (snug_digest_stored(array->file, &array->stored->tensor, -1, &digest, &ignored) &&
          digest == array->digest);
}

static char *held_elements(SnugArray *array) {
  return array->whole != NULL ? array->whole : array->buffer;
}

static void try_to_hold_whole(SnugArray *array) {
  int64_t bytes = array->count * array->width;
  if (array->whole == NULL && bytes <= allowance_bytes) {
    array->whole = malloc((size_t)bytes);
    allowance_bytes -= array->whole != NULL ? bytes : 0;
  }
}

static bool fill_buffer(SnugArray *array, int64_t first, int64_t wanted, SnugIoError *error) {
  enum { NEAR_BYTES = 4096, FEW_JUMPS = 16 };
  int64_t width = array->width;
  bool goes_on = first >= array->end && (first - array->end) * width <= NEAR_BYTES;
  int64_t count = snug_size_min(goes_on ? INT64_MAX : wanted, BUFFER_BYTES / width);
  if (!goes_on && ++array->jumps > FEW_JUMPS) {
    try_to_hold_whole(array);
  }
  first = array->whole != NULL ? 0 : first;
  count = array->whole != NULL ? array->count : snug_size_min(count, array->count - first);
  array->first = array->end = first;
  if (!snug_read_at(array->descriptor, array->start + first * width, held_elements(array),
                    count * width, error)) {
    return false;
  }
  if (array->stored->big_endian) {
    snug_reverse_bytes(held_elements(array), width, count);
  }
  array->end += count;
  return true;
}

bool snug_array_read(SnugArray *array, int64_t first, int64_t count, void *destination,
                     SnugIoError *error) {
  const SnugFileTensor *tensor = &array->stored->tensor;
  char *target = destination;
  for (int64_t at = first; at < first + count;) {
    if ((at < array->first || at >= array->end) &&
        !fill_buffer(array, at, first + count - at, error)) {
      return snug_locate_tensor(array->file, tensor, error);
    }
    const char *source = held_elements(array) + (at - array->first) * array->width;
    int64_t part = snug_size_min(first + count, array->end) - at;
    int64_t done = snug_convert(tensor->element, source, array->element, target, part);
    if (done < part) {
      snug_fail_to_fit(tensor, at + done, source + done * array->width, array->element, error);
      return snug_locate_tensor(array->file, tensor, error);
    }
    target += part * snug_element_bytes(array->element);
    at += part;
  }
  return true;
}
