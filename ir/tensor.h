// Tensors with values, for the reference interpreter and for constant folding.
#ifndef IR_TENSOR_H
#define IR_TENSOR_H

#include "ir/type.h"

// Floats are held in `real`. Integers and booleans are held in `integer`, extended by their sign if
// they have one; a u64 keeps its bits.
typedef union Scalar {
  double real;
  int64_t integer;
} Scalar;

// Dense and row-major, whatever the layout of the value, with elements as programs store them.
typedef struct Tensor {
  Element element;
  int rank;
  int64_t shape[MAX_RANK];
  int64_t count;
  void *data;
} Tensor;

static inline size_t tensor_bytes(const Tensor *tensor) {
  return (size_t)(tensor->count * snug_element_bytes(tensor->element));
}

Scalar scalar_load(Element element, const void *data, int64_t position);

// Rounds a float to the nearest value of the element type, and wraps an integer.
void scalar_store(Element element, void *data, int64_t position, Scalar value);

// Floats become integers by truncation, saturating, with 0 for NaN. Integers wrap. Anything but
// zero is true.
Scalar scalar_cast(Element from, Element to, Scalar value);

// The ends of a type's range; for floats, the infinities.
Scalar scalar_lowest(Element element);
Scalar scalar_highest(Element element);

// Whether it has a float that is not 0, but nearer to it than `bound`.
bool tensor_has_tiny(const Tensor *tensor, double bound);

// Text that the language reads back to the same value.
const char *scalar_text(Context *context, Element element, Scalar value);

#endif
