// The type `Caller`, from which snug.Entry derives. An ordinary call runs no Python code. Its
// subclass has the methods for the others: `_bind` and `_convert_and_call`.
#include "python/native/native.h"

typedef struct CallerObject {
  PyObject base;
  LockObject *lock;
  int number;
  PyObject *names;       // Of the inputs.
  PyObject *result_type; // For several outputs.
} CallerObject;

static int caller_init(CallerObject *self, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *lock = NULL;
  PyObject *names = NULL;
  PyObject *result_type = NULL;
  if (self->lock) {
    PyErr_SetString(PyExc_TypeError, "an entry is initialised only once");
    return -1;
  }
  if (!PyArg_ParseTuple(arguments, "O!iO!O!", imports.lock_type, &lock, &self->number,
                        &PyTuple_Type, &names, &PyType_Type, &result_type)) {
    return -1;
  }
  self->lock = (LockObject *)Py_NewRef(lock);
  self->names = Py_NewRef(names);
  self->result_type = Py_NewRef(result_type);
  return 0;
}

static void caller_delete(CallerObject *self) {
  Py_XDECREF((PyObject *)self->lock);
  Py_XDECREF(self->names);
  Py_XDECREF(self->result_type);
  free_object(&self->base);
}

// Null, and no error, unless `named` has just the inputs that are not given by position.
static PyObject *join_inputs(const CallerObject *self, PyObject *given, PyObject *named) {
  Py_ssize_t count = Py_SIZE(self->names);
  PyObject *inputs = Py_SIZE(given) + PyDict_Size(named) == count ? PyTuple_New(count) : NULL;
  for (Py_ssize_t i = 0; inputs && i < count; i++) {
    PyObject *input = i < Py_SIZE(given) ? PyTuple_GetItem(given, i)
                                         : PyDict_GetItem(named, PyTuple_GetItem(self->names, i));
    if (!input || PyTuple_SetItem(inputs, i, Py_NewRef(input)) != 0) {
      Py_CLEAR(inputs);
    }
  }
  return inputs;
}

static PyObject *bind(CallerObject *self, PyObject *given, PyObject *named) {
  if (!named) {
    return Py_SIZE(given) == Py_SIZE(self->names)
               ? Py_NewRef(given)
               : PyObject_CallMethod(&self->base, "_bind", "O{}", given);
  }
  PyObject *inputs = join_inputs(self, given, named);
  return inputs || PyErr_Occurred() ? inputs
                                    : PyObject_CallMethod(&self->base, "_bind", "OO", given, named);
}

static PyObject *outputs_for(CallerObject *self, PyObject *inputs) {
  lock_acquire(self->lock);
  PyObject *context = Py_XNewRef(self->lock->context);
  PyObject *outputs = context && Py_IS_TYPE(context, imports.context_type)
                          ? context_call_entry((ContextObject *)context, self->number, inputs)
                          : Py_NewRef(Py_None);
  Py_XDECREF(context);
  if (outputs == Py_None) {
    Py_DECREF(outputs);
    outputs = PyObject_CallMethod(&self->base, "_convert_and_call", "(O)", inputs);
  }
  lock_release(self->lock);
  return outputs;
}

static PyObject *result_of(const CallerObject *self, PyObject *outputs) {
  Py_ssize_t count = PyTuple_Size(outputs);
  if (count <= 1) {
    return count == 0 ? Py_NewRef(Py_None) : Py_XNewRef(PyTuple_GetItem(outputs, 0));
  }
  newfunc new_tuple = (newfunc)PyType_GetSlot(&PyTuple_Type, Py_tp_new);
  PyObject *arguments = PyTuple_Pack(1, outputs);
  PyObject *result =
      arguments ? new_tuple((PyTypeObject *)self->result_type, arguments, NULL) : NULL;
  Py_XDECREF(arguments);
  return result;
}

static PyObject *caller_call(CallerObject *self, PyObject *given, PyObject *named) {
  if (!self->lock) {
    return PyErr_Format(PyExc_TypeError, "the entry belongs to no model");
  }
  PyObject *inputs = bind(self, given, named);
  PyObject *outputs = inputs ? outputs_for(self, inputs) : NULL;
  PyObject *result = outputs ? result_of(self, outputs) : NULL;
  Py_XDECREF(outputs);
  Py_XDECREF(inputs);
  return result;
}

static PyType_Slot slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, caller_init},
    {Py_tp_dealloc, caller_delete},
    {Py_tp_call, caller_call},
    {0},
};

PyType_Spec caller_spec = {"snug._native.Caller", sizeof(CallerObject), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
