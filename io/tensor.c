// Checked sizes of shapes, and short texts such as those of shapes.
#include "io/tensor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

SnugShortText snug_short_text(const char *format, ...) {
  SnugShortText result;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(result.text, sizeof result.text, format, arguments);
  va_end(arguments);
  return result;
}

SnugShape snug_shape_of(int rank, const int64_t *axes) {
  SnugShape shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++) {
    shape.axes[axis] = axes[axis];
  }
  return shape;
}

bool snug_shape_equal(const SnugShape *left, const SnugShape *right) {
  return left->rank == right->rank &&
         memcmp(left->axes, right->axes, (size_t)left->rank * sizeof(int64_t)) == 0;
}

// An empty axis does not excuse the others from fitting, since strides are made of them.
static int64_t scaled_count(const SnugShape *shape, int64_t product) {
  bool empty = false;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->axes[axis] == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, shape->axes[axis], &product)) {
      return -1;
    }
  }
  return empty ? 0 : product;
}

int64_t snug_shape_count(const SnugShape *shape) {
  return scaled_count(shape, 1);
}

int64_t snug_shape_bytes(const SnugShape *shape, SnugElement element) {
  return scaled_count(shape, snug_element_bytes(element));
}

SnugShortText snug_shape_text(const SnugShape *shape) {
  SnugShortText result = {"["};
  _Static_assert(sizeof result.text > SNUG_MAX_RANK * sizeof ", -9223372036854775808" + 2,
                 "every shape fits");
  size_t length = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                               axis > 0 ? ", " : "", shape->axes[axis]);
  }
  result.text[length] = ']';
  return result;
}

SnugShortText snug_position_text(const SnugShape *shape, int64_t offset) {
  SnugShape position = {.rank = shape->rank};
  for (int axis = shape->rank - 1; axis >= 0 && offset > 0; axis--) {
    position.axes[axis] = offset % shape->axes[axis];
    offset /= shape->axes[axis];
  }
  return snug_shape_text(&position);
}
