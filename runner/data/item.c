// Fills one row of an input: with the item's values and then zeros, with its length, or with the
// scalar that all items share.
#include "runner/data/item.h"

#include <inttypes.h>
#include <string.h>

#include "io/convert.h"
#include "io/sizes.h"

static bool refuse_length(const SnugColumn *column, int64_t length, const int64_t *shape,
                          SnugIoError *error) {
  SnugShape position = snug_shape_of(column->input->rank, shape);
  position.axes[0] = 1;
  return snug_io_fail(error,
                      "an example of length %" PRId64 " does not fit input '%s', %s, to whose "
                      "rows the other inputs give the shape %s",
                      length, column->input->name, snug_type_text(column->input).text,
                      snug_shape_text(&position).text);
}

bool snug_write_item(const SnugDataset *dataset, int index, const int64_t *shape, int64_t row,
                     char *input, SnugIoError *error) {
  const SnugColumn *column = &dataset->columns.items[index];
  SnugElement element = column->input->element;
  if (column->kind == SNUG_COLUMN_SCALAR) {
    memcpy(input, &column->scalar, (size_t)snug_element_bytes(element));
    return true;
  }
  if (column->kind == SNUG_COLUMN_LENGTH) {
    int64_t length = dataset->spans[column->measured].length;
    return snug_store_integer(element, input, row, (SnugInteger){.magnitude = (uint64_t)length}) ||
           snug_io_fail(error, "the length %" PRId64 " does not fit in input '%s', of type %s",
                        length, column->input->name, snug_element_name(element));
  }
  SnugColumnSpan span = dataset->spans[index];
  int64_t width = column->input->rank >= 2 ? shape[1] : 1;
  int64_t inner = 1;
  for (int axis = 2; axis < column->input->rank; axis++) {
    inner *= shape[axis];
  }
  if (span.length > width || width * inner != width * column->inner ||
      (column->kind == SNUG_COLUMN_FIXED && span.length != width)) {
    return refuse_length(column, span.length, shape, error);
  }
  int64_t stride = column->inner * snug_element_bytes(element);
  char *target = input + row * width * stride;
  memset(target + span.length * stride, 0, (size_t)((width - span.length) * stride));
  return snug_array_read(column->values, span.first * column->inner, span.length * column->inner,
                         target, error);
}
