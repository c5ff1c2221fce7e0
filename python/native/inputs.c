// Finds the data of an input that needs no copy: a dense array or tensor of the input's own type,
// or a number for a scalar. snug/_arrays.py converts all else, and words the errors.
#include "python/native/arrays.h"

#include <string.h>

#include "io/convert.h"

static bool view_array(const NumpyArray *array, PyObject *dtype, InputView *view) {
  const int wanted = NUMPY_DENSE | NUMPY_ALIGNED;
  *view = (InputView){array->data, array->rank, array->axes};
  return (array->flags & wanted) == wanted &&
         (array->dtype == dtype || PyObject_RichCompareBool(array->dtype, dtype, Py_EQ) == 1);
}

static bool store_integer(PyObject *value, SnugElement element, uint64_t *scalar) {
  int overflow = 0;
  long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
  SnugInteger integer = {number < 0, number < 0 ? 0 - (uint64_t)number : (uint64_t)number};
  return overflow == 0 && snug_store_integer(element, scalar, 0, integer);
}

static bool store_numpy_scalar(PyObject *value, SnugElement element, uint64_t *scalar) {
  Py_buffer bytes;
  if (PyObject_GetBuffer(value, &bytes, PyBUF_SIMPLE) != 0) {
    return false;
  }
  bool is_whole = bytes.len == snug_element_bytes(element);
  memcpy(scalar, bytes.buf, is_whole ? (size_t)bytes.len : 0);
  PyBuffer_Release(&bytes);
  return is_whole;
}

static bool view_other(PyObject *value, SnugElement element, uint64_t *scalar, InputView *view) {
  *view = (InputView){.data = scalar};
  if (PyFloat_CheckExact(value) && snug_element_is_float(element)) {
    snug_store_float(element, scalar, 0, PyFloat_AsDouble(value));
    return true;
  }
  if (PyLong_CheckExact(value) || PyBool_Check(value)) {
    return store_integer(value, element, scalar);
  }
  if ((PyObject *)Py_TYPE(value) == imports.elements[element].scalar_type) {
    return store_numpy_scalar(value, element, scalar);
  }
  return dlpack_view(value, element, view);
}

bool view_input(PyObject *value, SnugElement element, uint64_t *scalar, InputView *view) {
  bool is_viewed = (PyObject *)Py_TYPE(value) == imports.array_type
                       ? view_array((NumpyArray *)value, imports.elements[element].dtype, view)
                       : view_other(value, element, scalar, view);
  if (!is_viewed) {
    PyErr_Clear();
  }
  return is_viewed;
}
