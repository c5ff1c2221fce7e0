// The module itself, and the conversions that its parts share.
#include "python/native/arrays.h"

#include <stdio.h>
#include <string.h>

Imports imports;

// Jansson's static library names `stdin` in a way that no shared object may. It only compares a
// stream with it, in a function that Snug never calls, so the linker is told to use this instead.
FILE *__wrap_stdin;

PyObject *text_to_python(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *raise_status(SnugStatus status, const char *message) {
  PyObject *error = PyObject_CallFunction(imports.error_for, "iN", status, text_to_python(message));
  if (error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
  }
  return NULL;
}

PyObject *shape_to_python(const SnugShape *shape) {
  PyObject *tuple = PyTuple_New(shape->rank);
  for (int axis = 0; tuple && axis < shape->rank; axis++) {
    PyObject *length = PyLong_FromLongLong(shape->axes[axis]);
    if (!length || PyTuple_SetItem(tuple, axis, length) != 0) {
      Py_CLEAR(tuple);
    }
  }
  return tuple;
}

bool shape_from_python(PyObject *tuple, SnugShape *shape) {
  Py_ssize_t rank = PyTuple_Size(tuple);
  if (rank > SNUG_MAX_RANK) {
    raise_status(SNUG_BAD_DATA, "a tensor has more axes than any that Snug takes");
    return false;
  }
  shape->rank = (int)rank;
  for (int axis = 0; axis < rank; axis++) {
    shape->axes[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
  }
  return !PyErr_Occurred();
}

void free_object(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

static bool import(PyObject **result, const char *module_name, const char *name) {
  PyObject *module = PyImport_ImportModule(module_name);
  *result = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return *result != NULL;
}

// The table is never released, so its dtypes last.
static bool import_elements(void) {
  PyObject *table = NULL;
  bool ok = import(&table, "snug._elements", "ELEMENTS");
  for (int i = 0; ok && i < SNUG_ELEMENT_COUNT; i++) {
    PythonElement *element = &imports.elements[i];
    PyObject *row = PyTuple_GetItem(table, i);
    PyObject *name = NULL;
    ok = row && PyArg_ParseTuple(row, "OOi", &name, &element->dtype, &element->dlpack_code) &&
         (element->scalar_type = PyObject_GetAttrString(element->dtype, "type"));
  }
  return ok;
}

static bool import_all(void) {
  imports.exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  return imports.exchange_name && import(&imports.array_type, "numpy", "ndarray") &&
         arrays_import() && import_elements() &&
         import(&imports.error_for, "snug._errors", "runtime_error");
}

static PyMethodDef functions[] = {
    {"dlpack_read", dlpack_read, METH_O, NULL},
    {"dlpack_wrap", dlpack_wrap, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                 .m_name = "snug._native",
                                 .m_size = -1,
                                 .m_methods = functions};

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
  return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = import_all() ? PyModule_Create(&definition) : NULL;
  if (!module || !(imports.context_type = add_type(module, &context_spec)) ||
      !(imports.lock_type = add_type(module, &lock_spec)) || !add_type(module, &caller_spec) ||
      !add_type(module, &tokenizer_spec) ||
      PyModule_AddStringConstant(module, "__version__", SNUG_VERSION) != 0) {
    Py_CLEAR(module);
  }
  return module;
}
