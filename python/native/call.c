// One call of an entry: finds its sizes from the inputs, makes room for the outputs, and runs it
// without the GIL.
#include "python/native/native.h"

#include "io/sizes.h"

// The lists lie in one block, which starts with `views`. Ports are the inputs, then the outputs.
typedef struct PythonCall {
  ContextObject *owner;
  int number;
  const SnugEntryInfo *entry;
  Py_buffer *views;  // Of each port that is an array.
  SnugShape *shapes; // Of each port: as it was given, or as room was made for it.
  SnugShape *solved; // Of each input.
  void **addresses;  // Of each port.
  int64_t *sizes;
  int64_t *output_axes;
} PythonCall;

typedef enum InputStatus { DONE, NEEDS_CONVERSION, FAILED } InputStatus;

static bool call_begin(PythonCall *call, ContextObject *owner, long number, PyObject *inputs) {
  const SnugModel *model = owner->model;
  if (number < 0 || number >= model->entry_count || !PyTuple_Check(inputs) ||
      PyTuple_Size(inputs) != model->entries[number].input_count) {
    PyErr_SetString(PyExc_TypeError, "expected an entry's number and a tuple of its inputs");
    return false;
  }
  const SnugEntryInfo *entry = &model->entries[number];
  size_t ports = (size_t)entry->input_count + (size_t)entry->output_count;
  size_t numbers = entry->size_count + snug_total_rank(entry->outputs, entry->output_count);
  size_t port_bytes = sizeof(Py_buffer) + 2 * sizeof(SnugShape) + sizeof(void *);
  *call = (PythonCall){.owner = owner, .number = (int)number, .entry = entry};
  call->views = PyMem_Calloc(1, ports * port_bytes + numbers * sizeof(int64_t));
  if (!call->views) {
    PyErr_NoMemory();
    return false;
  }
  call->shapes = (SnugShape *)(call->views + ports);
  call->solved = call->shapes + ports;
  call->addresses = (void **)(call->solved + ports);
  call->sizes = (int64_t *)(call->addresses + ports);
  call->output_axes = call->sizes + entry->size_count;
  return true;
}

static void release_views(const PythonCall *call) {
  for (int port = 0; port < call->entry->input_count + call->entry->output_count; port++) {
    PyBuffer_Release(&call->views[port]);
  }
}

// An output's real shape if the sizes give it, and otherwise one axis that is long enough for its
// bound. Room that has to be trimmed is slow: it is mapped anew in each call.
static SnugShape room_for(const SnugTensorInfo *output, const int64_t *axes) {
  for (int i = 0; i < output->rank; i++) {
    if (axes[i] < 0 || axes[i] > output->axes[i].bound) {
      return (SnugShape){1, {output->bytes / snug_element_bytes(output->element)}};
    }
  }
  return snug_shape_of(output->rank, axes);
}

// Finds the sizes, and the room that they call for.
static bool solve_sizes(const PythonCall *call) {
  const SnugEntryInfo *entry = call->entry;
  SnugIoError error;
  if (!snug_solve_sizes(entry, &(SnugSizeQuery){.shapes = call->shapes}, call->sizes, call->solved,
                        &error)) {
    raise_status(error.status, error.message);
    return false;
  }
  entry->output_shapes(call->sizes, call->output_axes);
  const int64_t *axes = call->output_axes;
  for (int i = 0; i < entry->output_count; i++) {
    call->shapes[entry->input_count + i] = room_for(&entry->outputs[i], axes);
    axes += entry->outputs[i].rank;
  }
  return true;
}

static bool run(const PythonCall *call, bool is_on_device) {
  SnugContext *context = call->owner->context;
  const void *const *inputs = (const void *const *)call->addresses;
  void *const *outputs = call->addresses + call->entry->input_count;
  int64_t *axes = call->output_axes;
  call->owner->holds_text &= !call->entry->writes_state;
  PyThreadState *thread = PyEval_SaveThread();
  SnugStatus status =
      is_on_device
          ? snug_call_device(context, call->number, call->sizes, inputs, outputs, axes, NULL)
          : snug_call(context, call->number, call->sizes, inputs, outputs, axes);
  PyEval_RestoreThread(thread);
  if (status != SNUG_OK) {
    raise_status(status, snug_error(context));
  }
  return status == SNUG_OK;
}

static PyObject *dtype_for(const SnugTensorInfo *tensor) {
  return PyTuple_GetItem(imports.dtypes, tensor->element);
}

// Only a dense and aligned array of the input's own type is read where it lies.
static InputStatus take_input(const PythonCall *call, int port, PyObject *array) {
  const SnugTensorInfo *input = &call->entry->inputs[port];
  if ((PyObject *)Py_TYPE(array) != imports.array_type) {
    return NEEDS_CONVERSION;
  }
  PyObject *dtype = PyObject_GetAttr(array, imports.dtype_name);
  int matches = dtype ? PyObject_RichCompareBool(dtype, dtype_for(input), Py_EQ) : -1;
  Py_XDECREF(dtype);
  if (matches != 1) {
    return matches == 0 ? NEEDS_CONVERSION : FAILED;
  }
  Py_buffer *view = &call->views[port];
  if (PyObject_GetBuffer(array, view, PyBUF_STRIDES) != 0) {
    return FAILED;
  }
  if (view->ndim > SNUG_MAX_RANK) {
    PyErr_Format(PyExc_ValueError, "input '%s' was given %d axes", input->name, view->ndim);
    return FAILED;
  }
  call->addresses[port] = view->buf;
  call->shapes[port].rank = view->ndim;
  for (int axis = 0; axis < view->ndim; axis++) {
    call->shapes[port].axes[axis] = view->shape[axis];
  }
  bool is_aligned = (uintptr_t)view->buf % (uintptr_t)view->itemsize == 0;
  return view->len == 0 || (is_aligned && PyBuffer_IsContiguous(view, 'C')) ? DONE
                                                                            : NEEDS_CONVERSION;
}

static PyObject *make_output(const PythonCall *call, int number) {
  const SnugTensorInfo *output = &call->entry->outputs[number];
  int port = call->entry->input_count + number;
  PyObject *shape = shape_to_python(&call->shapes[port]);
  PyObject *array =
      shape ? PyObject_CallFunctionObjArgs(imports.empty, shape, dtype_for(output), NULL) : NULL;
  Py_XDECREF(shape);
  if (array && PyObject_GetBuffer(array, &call->views[port], PyBUF_WRITABLE) != 0) {
    Py_CLEAR(array);
  }
  call->addresses[port] = call->views[port].buf;
  return array;
}

// Gives the array its actual shape, and the rest of its room back to the system.
static bool trim_output(PyObject *array, const SnugShape *actual) {
  PyObject *method = PyObject_GetAttrString(array, "resize");
  PyObject *arguments = method ? Py_BuildValue("(N)", shape_to_python(actual)) : NULL;
  PyObject *keywords = arguments ? Py_BuildValue("{sO}", "refcheck", Py_False) : NULL;
  PyObject *result = keywords ? PyObject_Call(method, arguments, keywords) : NULL;
  bool ok = result != NULL;
  Py_XDECREF(result);
  Py_XDECREF(keywords);
  Py_XDECREF(arguments);
  Py_XDECREF(method);
  return ok;
}

static PyObject *run_on_arrays(const PythonCall *call) {
  const SnugEntryInfo *entry = call->entry;
  PyObject *outputs = solve_sizes(call) ? PyTuple_New(entry->output_count) : NULL;
  bool ok = outputs != NULL;
  for (int i = 0; ok && i < entry->output_count; i++) {
    PyObject *array = make_output(call, i);
    ok = array && PyTuple_SetItem(outputs, i, array) == 0;
  }
  ok = ok && run(call, false);
  release_views(call);
  const int64_t *axes = call->output_axes;
  for (int i = 0; ok && i < entry->output_count; i++) {
    SnugShape actual = snug_shape_of(entry->outputs[i].rank, axes);
    axes += actual.rank;
    ok = snug_shape_equal(&actual, &call->shapes[entry->input_count + i]) ||
         trim_output(PyTuple_GetItem(outputs, i), &actual);
  }
  if (!ok) {
    Py_CLEAR(outputs);
  }
  return outputs;
}

PyObject *context_call(ContextObject *self, PyObject *const *arguments, Py_ssize_t count) {
  PythonCall call;
  if (count != 2) {
    return PyErr_Format(PyExc_TypeError, "expected 2 arguments, not %zd", count);
  }
  if (!call_begin(&call, self, PyLong_AsLong(arguments[0]), arguments[1])) {
    return NULL;
  }
  InputStatus outcome = DONE;
  for (int port = 0; outcome == DONE && port < call.entry->input_count; port++) {
    outcome = take_input(&call, port, PyTuple_GetItem(arguments[1], port));
  }
  PyObject *outputs = NULL;
  if (outcome == DONE) {
    outputs = run_on_arrays(&call);
  } else {
    release_views(&call);
  }
  PyMem_Free(call.views);
  return outcome == NEEDS_CONVERSION ? Py_NewRef(Py_None) : outputs;
}

static bool take_device_input(const PythonCall *call, int port, PyObject *pair) {
  PyObject *address = NULL;
  PyObject *shape = NULL;
  if (!PyArg_ParseTuple(pair, "OO", &address, &shape)) {
    return false;
  }
  call->addresses[port] = PyLong_AsVoidPtr(address);
  return shape_from_python(shape, &call->shapes[port]);
}

static bool make_device_output(const PythonCall *call, int number, PyObject *allocate) {
  const SnugTensorInfo *output = &call->entry->outputs[number];
  const SnugShape *room = &call->shapes[call->entry->input_count + number];
  PyObject *address =
      PyObject_CallFunction(allocate, "L", (long long)snug_shape_bytes(room, output->element));
  if (address) {
    call->addresses[call->entry->input_count + number] = PyLong_AsVoidPtr(address);
    Py_DECREF(address);
  }
  return !PyErr_Occurred();
}

static PyObject *output_shapes(const PythonCall *call) {
  PyObject *shapes = PyTuple_New(call->entry->output_count);
  const int64_t *axes = call->output_axes;
  for (int i = 0; shapes && i < call->entry->output_count; i++) {
    SnugShape actual = snug_shape_of(call->entry->outputs[i].rank, axes);
    axes += actual.rank;
    PyObject *shape = shape_to_python(&actual);
    if (!shape || PyTuple_SetItem(shapes, i, shape) != 0) {
      Py_CLEAR(shapes);
    }
  }
  return shapes;
}

PyObject *context_call_device(ContextObject *self, PyObject *arguments) {
  long number = 0;
  PyObject *inputs = NULL;
  PyObject *allocate = NULL;
  PythonCall call;
  if (!PyArg_ParseTuple(arguments, "lOO", &number, &inputs, &allocate) ||
      !call_begin(&call, self, number, inputs)) {
    return NULL;
  }
  bool ok = true;
  for (int port = 0; ok && port < call.entry->input_count; port++) {
    ok = take_device_input(&call, port, PyTuple_GetItem(inputs, port));
  }
  ok = ok && solve_sizes(&call);
  for (int i = 0; ok && i < call.entry->output_count; i++) {
    ok = make_device_output(&call, i, allocate);
  }
  PyObject *shapes = ok && run(&call, true) ? output_shapes(&call) : NULL;
  PyMem_Free(call.views);
  return shapes;
}
