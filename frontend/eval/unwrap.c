// Converts the arguments of builtins from objects to C values, with errors that say what was wanted
// and what was found.
#include "frontend/eval/evaluate.h"
#include "frontend/tensors/tensors.h"
#include "frontend/tensors/value_sizes.h"

static _Noreturn void fail_wanting(Evaluator *evaluator, Object object, const char *what,
                                   const char *wanted) {
  FAIL(evaluator, "%s must be %s, not %s", what, wanted, describe(evaluator, object));
}

bool unwrap_bool(Evaluator *evaluator, Object object, const char *what) {
  if (object.kind != OBJECT_BOOL) {
    fail_wanting(evaluator, object, what, "true or false");
  }
  return object.integer;
}

int64_t unwrap_integer(Evaluator *evaluator, Object object, const char *what) {
  if (object.kind != OBJECT_INTEGER) {
    fail_wanting(evaluator, object, what, "an integer known at compile time");
  }
  if (object.is_large || object.integer == INT64_MIN) {
    FAIL(evaluator, "%s overflows: %s is too large", what, object_text(evaluator->budget, object));
  }
  return object.integer;
}

const Dim *unwrap_dim(Evaluator *evaluator, Object object, const char *what) {
  if (!is_size(object)) {
    FAIL(evaluator, "%s must be an integer or a dimension, not %s%s", what,
         describe(evaluator, object), is_float_number(object) ? "; `//` divides integers" : "");
  }
  return object.kind == OBJECT_DIM
             ? object.dim
             : dim_constant(evaluator->dims, unwrap_integer(evaluator, object, what));
}

const char *unwrap_string(Evaluator *evaluator, Object object, const char *what) {
  if (object.kind != OBJECT_STRING) {
    fail_wanting(evaluator, object, what, "a string");
  }
  return object.string;
}

Object unwrap_list(Evaluator *evaluator, Object object, const char *what) {
  if (object.kind != OBJECT_LIST) {
    fail_wanting(evaluator, object, what, "a list");
  }
  return object;
}

Element unwrap_element(Evaluator *evaluator, Object object) {
  if (object.kind != OBJECT_ELEMENT) {
    fail_wanting(evaluator, object, "the element type", "one such as f32 or i64");
  }
  return object.element;
}

int unwrap_axis(Evaluator *evaluator, Object axis, int rank, Shape shape) {
  int64_t position = unwrap_integer(evaluator, axis, "an axis");
  if (position < -rank || position >= rank) {
    FAIL(evaluator, "axis %s is out of range for the shape %s",
         object_text(evaluator->budget, axis), shape_text(evaluator->context, shape));
  }
  return (int)(position < 0 ? position + rank : position);
}

Shape unwrap_sizes(Evaluator *evaluator, Object object, SizeLimits limits, const char *what) {
  if (object.kind == OBJECT_TENSOR && object.value->type.shape.rank == 1) {
    object = iterable_of(evaluator, object);
  }
  bool is_list = object.kind == OBJECT_LIST;
  int rank = is_list ? count_of(object) : 1;
  if (rank > MAX_RANK) {
    FAIL(evaluator, "a tensor may have at most %d axes, not %d", MAX_RANK, rank);
  }
  Object items[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    items[axis] = is_list ? item_at(object, axis) : object;
  }
  return sizes_of_values(evaluator, items, rank, limits, what);
}

Shape unwrap_dims(Evaluator *evaluator, Object object, const char *what) {
  return unwrap_sizes(evaluator, object, (SizeLimits){0}, what);
}

Shape unwrap_shape(Evaluator *evaluator, Object object) {
  Shape shape = unwrap_dims(evaluator, object, "a size");
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis]->high < 0) {
      FAIL(evaluator, "the shape %s has a negative size", shape_text(evaluator->context, shape));
    }
  }
  return shape;
}

Object list_of_shape(Evaluator *evaluator, Shape shape) {
  Object sizes[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    sizes[axis] = object_dim(shape.dims[axis]);
  }
  return list_new(evaluator->budget, sizes, shape.rank);
}
