// Streams one tensor from a file into memory. Where the file holds just what is wanted, the bytes
// go straight to their place. Otherwise they pass through a chunk, in which they are put in this
// machine's byte order and converted, and from which a column-major array is scattered.
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"
#include "io/directory.h"
#include "io/print.h"
#include "runtime/core/dialect.h"

enum { CHUNK_ELEMENTS = 8192, WIDEST_ELEMENT = 8 };

// Walks a row-major tensor in column-major order.
typedef struct ColumnMajorWalk {
  const SnugShape *shape;
  int64_t strides[SNUG_MAX_RANK];
  int64_t position[SNUG_MAX_RANK];
  int64_t offset;
} ColumnMajorWalk;

typedef struct TensorTransfer {
  const SnugStored *stored;
  SnugElement element;
  char *destination;
  int64_t first; // The element with which the destination starts.
  ColumnMajorWalk walk;
  void *raw;       // A chunk as the file has it.
  void *converted; // The same chunk on its way to being scattered.
} TensorTransfer;

static ColumnMajorWalk walk_start(const SnugShape *shape) {
  ColumnMajorWalk walk = {.shape = shape};
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    walk.strides[axis] = stride;
    stride *= shape->axes[axis];
  }
  return walk;
}

static void walk_on(ColumnMajorWalk *walk) {
  for (int axis = 0; axis < walk->shape->rank; axis++) {
    walk->offset += walk->strides[axis];
    if (++walk->position[axis] < walk->shape->axes[axis]) {
      return;
    }
    walk->offset -= walk->position[axis] * walk->strides[axis];
    walk->position[axis] = 0;
  }
}

SNUG_INLINE void scatter_of_width(TensorTransfer *transfer, int64_t count, int64_t width) {
  for (int64_t i = 0; i < count; i++) {
    memcpy(transfer->destination + transfer->walk.offset * width,
           (const char *)transfer->converted + i * width, (size_t)width);
    walk_on(&transfer->walk);
  }
}

static void scatter(TensorTransfer *transfer, int64_t count) {
  int64_t width = snug_element_bytes(transfer->element);
  if (width == sizeof(float)) {
    scatter_of_width(transfer, count, sizeof(float));
  } else {
    scatter_of_width(transfer, count, width);
  }
}

void snug_reverse_bytes(void *data, int64_t width, int64_t count) {
  for (int64_t i = 0; width == 2 && i < count; i++) {
    ((uint16_t *)data)[i] = __builtin_bswap16(((uint16_t *)data)[i]);
  }
  for (int64_t i = 0; width == 4 && i < count; i++) {
    ((uint32_t *)data)[i] = __builtin_bswap32(((uint32_t *)data)[i]);
  }
  for (int64_t i = 0; width == 8 && i < count; i++) {
    ((uint64_t *)data)[i] = __builtin_bswap64(((uint64_t *)data)[i]);
  }
}

bool snug_fail_to_fit(const SnugFileTensor *tensor, int64_t offset, const void *value,
                      SnugElement element, SnugIoError *error) {
  return snug_io_fail(error, "the value %s at %s does not fit in %s",
                      snug_element_text(tensor->element, value, 0).text,
                      snug_position_text(&tensor->shape, offset).text, snug_element_name(element));
}

// Puts the chunk of `count` elements that follows the file's `first` ones in its place.
static bool place_chunk(TensorTransfer *transfer, int64_t first, int64_t count,
                        SnugIoError *error) {
  const SnugStored *stored = transfer->stored;
  SnugElement from = stored->tensor.element;
  if (stored->big_endian) {
    snug_reverse_bytes(transfer->raw, snug_element_bytes(from), count);
  }
  void *target = stored->column_major
                     ? transfer->converted
                     : transfer->destination +
                           (first - transfer->first) * snug_element_bytes(transfer->element);
  int64_t done = snug_convert(from, transfer->raw, transfer->element, target, count);
  if (stored->column_major) {
    scatter(transfer, done);
  }
  if (done == count) {
    return true;
  }
  int64_t offset = stored->column_major ? transfer->walk.offset : first + done;
  const char *value = (const char *)transfer->raw + done * snug_element_bytes(from);
  return snug_fail_to_fit(&stored->tensor, offset, value, transfer->element, error);
}

// Reads the elements from `start` to `end`, which are all of them in a column-major array.
static bool read_elements(SnugStream *stream, const SnugStored *stored, SnugElement element,
                          int64_t start, int64_t end, void *destination, SnugIoError *error) {
  const SnugFileTensor *tensor = &stored->tensor;
  int64_t width = snug_element_bytes(tensor->element);
  if (tensor->element == element && element != SNUG_BOOL && !stored->column_major &&
      !stored->big_endian) {
    return snug_stream_read(stream, destination, (end - start) * width, error);
  }
  TensorTransfer transfer = {
      .stored = stored,
      .element = element,
      .destination = destination,
      .first = start,
      .walk = walk_start(&tensor->shape),
      .raw = calloc(CHUNK_ELEMENTS, WIDEST_ELEMENT),
      .converted = calloc(CHUNK_ELEMENTS, WIDEST_ELEMENT),
  };
  bool ok = transfer.raw != NULL && transfer.converted != NULL;
  if (!ok) {
    snug_io_no_memory(error);
  }
  for (int64_t first = start; ok && first < end; first += CHUNK_ELEMENTS) {
    int64_t count = end - first < CHUNK_ELEMENTS ? end - first : CHUNK_ELEMENTS;
    ok = snug_stream_read(stream, transfer.raw, count * width, error) &&
         place_chunk(&transfer, first, count, error);
  }
  free(transfer.raw);
  free(transfer.converted);
  return ok;
}

bool snug_locate_tensor(const SnugFile *file, const SnugFileTensor *tensor, SnugIoError *error) {
  if (tensor->name[0] != '\0') {
    snug_io_locate(error, "tensor '%s'", tensor->name);
  }
  return snug_io_locate(error, "%s", file->stored[tensor->index].part->path);
}

bool snug_file_check(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                     SnugIoError *error) {
  if (tensor->unreadable != NULL) {
    snug_io_fail(error, "%s", tensor->unreadable);
    return snug_locate_tensor(file, tensor, error);
  }
  if (snug_element_is_float(tensor->element) && !snug_element_is_float(element)) {
    snug_io_fail(error, "it holds %s where %s is wanted, and floats are not converted to integers",
                 snug_element_name(tensor->element), snug_element_name(element));
    return snug_locate_tensor(file, tensor, error);
  }
  return true;
}

// The destination has room for `piece` elements, and is emptied by `deliver`.
static bool read_pieces(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                        void *destination, int64_t piece, SnugDeliver deliver, void *owner,
                        SnugIoError *error) {
  const SnugStored *stored = &file->stored[tensor->index];
  SnugStream *stream = snug_stream_open(stored->part->descriptor, stored->extent, error);
  if (stream == NULL) {
    return false;
  }
  int64_t total = snug_shape_count(&tensor->shape);
  int64_t width = snug_element_bytes(element);
  bool ok = snug_stream_skip(stream, stored->header_bytes, error);
  for (int64_t start = 0; ok && start < total; start += piece) {
    int64_t count = total - start < piece ? total - start : piece;
    ok = read_elements(stream, stored, element, start, start + count, destination, error) &&
         deliver(owner, tensor, start * width, destination, count * width, error);
  }
  snug_stream_close(stream);
  return ok || snug_locate_tensor(file, tensor, error);
}

// Hands the items of a stack on as pieces of the stack.
typedef struct StackDelivery {
  const SnugFileTensor *stack;
  int64_t offset;
  SnugDeliver deliver;
  void *owner;
} StackDelivery;

static bool deliver_in_stack(void *owner, const SnugFileTensor *item, int64_t offset,
                             const void *data, int64_t bytes, SnugIoError *error) {
  (void)item;
  const StackDelivery *to = owner;
  return to->deliver(to->owner, to->stack, to->offset + offset, data, bytes, error);
}

static bool deliver_stack(StackDelivery to, SnugElement element, SnugIoError *error) {
  bool ok = true;
  for (int64_t i = 0; ok && i < to.stack->shape.axes[0]; i++) {
    SnugStackItem item = to.stack->items[i];
    ok = snug_file_deliver(item.file, item.tensor, element, deliver_in_stack, &to, error);
    to.offset += snug_shape_bytes(&item.tensor->shape, element);
  }
  return ok;
}

bool snug_file_deliver(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                       SnugDeliver deliver, void *owner, SnugIoError *error) {
  if (tensor->items != NULL) {
    return deliver_stack((StackDelivery){tensor, 0, deliver, owner}, element, error);
  }
  if (!snug_file_check(file, tensor, element, error)) {
    return false;
  }
  int64_t width = snug_element_bytes(element);
  int64_t piece = file->stored[tensor->index].column_major ? snug_shape_count(&tensor->shape)
                                                           : SNUG_PIECE_BYTES / width;
  void *buffer = malloc((size_t)(piece * width) + 1);
  bool ok = buffer != NULL
                ? read_pieces(file, tensor, element, buffer, piece, deliver, owner, error)
                : snug_io_no_memory(error);
  free(buffer);
  return ok;
}

bool snug_file_can_seek(const SnugFile *file, const SnugFileTensor *tensor) {
  const SnugStored *stored = &file->stored[tensor->index];
  bool can = !stored->column_major && !stored->extent.deflated && !stored->extent.has_crc;
  for (int64_t i = 0; can && tensor->items != NULL && i < tensor->shape.axes[0]; i++) {
    can = snug_file_can_seek(tensor->items[i].file, tensor->items[i].tensor);
  }
  return can;
}

static bool read_range_of_stack(const SnugFileTensor *stack, SnugElement element, int64_t first,
                                int64_t end, char *destination, SnugIoError *error) {
  int64_t each = snug_shape_count(&stack->items[0].tensor->shape);
  bool ok = true;
  for (int64_t at = first, count = 0; ok && at < end; at += count) {
    SnugStackItem item = stack->items[at / each];
    count = end - at < each - at % each ? end - at : each - at % each;
    ok = snug_file_read_range(item.file, item.tensor, element, at % each, count,
                              destination + (at - first) * snug_element_bytes(element), error);
  }
  return ok;
}

bool snug_file_read_range(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                          int64_t first, int64_t count, void *destination, SnugIoError *error) {
  if (tensor->items != NULL) {
    return read_range_of_stack(tensor, element, first, first + count, destination, error);
  }
  if (!snug_file_check(file, tensor, element, error)) {
    return false;
  }
  const SnugStored *stored = &file->stored[tensor->index];
  SnugStream *stream = snug_stream_open(stored->part->descriptor, stored->extent, error);
  if (stream == NULL) {
    return false;
  }
  int64_t before = stored->header_bytes + first * snug_element_bytes(tensor->element);
  bool ok = snug_stream_skip(stream, before, error) &&
            read_elements(stream, stored, element, first, first + count, destination, error);
  snug_stream_close(stream);
  return ok || snug_locate_tensor(file, tensor, error);
}

bool snug_file_read(const SnugFile *file, const SnugFileTensor *tensor, SnugElement element,
                    void *destination, SnugIoError *error) {
  int64_t count = tensor->unreadable == NULL ? snug_shape_count(&tensor->shape) : 0;
  return snug_file_read_range(file, tensor, element, 0, count, destination, error);
}
