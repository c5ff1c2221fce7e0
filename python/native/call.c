// One call of an entry: finds its sizes from the inputs, makes room for the outputs, and runs it.
// An entry's record is kept, so the sizes are solved for only when an input's shape has changed.
#include "python/native/arrays.h"

#include "io/sizes.h"

// The lists follow it in one block. Ports are the inputs, then the outputs.
struct PythonCall {
  ContextObject *owner;
  int number;
  const SnugEntryInfo *entry;
  bool is_solved;    // The sizes and the rooms are those of `shapes`.
  SnugShape *shapes; // Of each input, as it was given.
  SnugShape *solved; // And as the sizes make it.
  uint64_t *scalars; // The bytes of each input that was given as a number.
  void **addresses;  // Of each port.
  int64_t *rooms;    // The bytes for each output.
  int64_t *sizes;
  int64_t *output_axes;
};

static PythonCall *call_new(ContextObject *owner, int number) {
  const SnugEntryInfo *entry = &owner->model->entries[number];
  size_t inputs = (size_t)entry->input_count;
  size_t outputs = (size_t)entry->output_count;
  size_t words = 2 * (inputs + outputs) + entry->size_count +
                 snug_total_rank(entry->outputs, entry->output_count);
  PythonCall *call =
      PyMem_Calloc(1, sizeof *call + 2 * inputs * sizeof(SnugShape) + words * sizeof(int64_t));
  if (!call) {
    PyErr_NoMemory();
    return NULL;
  }
  *call = (PythonCall){owner, number, entry, .shapes = (SnugShape *)(call + 1)};
  call->solved = call->shapes + inputs;
  call->scalars = (uint64_t *)(call->solved + inputs);
  call->addresses = (void **)(call->scalars + inputs);
  call->rooms = (int64_t *)(call->addresses + inputs + outputs);
  call->sizes = call->rooms + outputs;
  call->output_axes = call->sizes + entry->size_count;
  return call;
}

// The record leaves the context meanwhile, since a finalizer could call the entry again.
static PythonCall *call_begin(ContextObject *owner, long number, PyObject *inputs) {
  const SnugModel *model = owner->model;
  if (number < 0 || number >= model->entry_count || !PyTuple_CheckExact(inputs) ||
      Py_SIZE(inputs) != model->entries[number].input_count) {
    PyErr_SetString(PyExc_TypeError, "expected an entry's number and a tuple of its inputs");
    return NULL;
  }
  PythonCall *call = owner->calls[number];
  owner->calls[number] = NULL;
  return call ? call : call_new(owner, (int)number);
}

static void call_end(PythonCall *call) {
  PythonCall **kept = &call->owner->calls[call->number];
  if (*kept) {
    PyMem_Free(*kept);
  }
  *kept = call;
}

// An output's real bytes if the sizes give its shape, and otherwise those at its bounds.
static int64_t room_for(const SnugTensorInfo *output, const int64_t *axes) {
  for (int i = 0; i < output->rank; i++) {
    if (axes[i] < 0 || axes[i] > output->axes[i].bound) {
      return output->bytes;
    }
  }
  SnugShape shape = snug_shape_of(output->rank, axes);
  return snug_shape_bytes(&shape, output->element);
}

// Finds the sizes, and the room that they call for.
static bool solve_sizes(PythonCall *call) {
  const SnugEntryInfo *entry = call->entry;
  SnugIoError error;
  call->is_solved = snug_solve_sizes(entry, &(SnugSizeQuery){.shapes = call->shapes}, call->sizes,
                                     call->solved, &error);
  if (!call->is_solved) {
    raise_status(error.status, error.message);
    return false;
  }
  entry->output_shapes(call->sizes, call->output_axes);
  const int64_t *axes = call->output_axes;
  for (int i = 0; i < entry->output_count; axes += entry->outputs[i++].rank) {
    call->rooms[i] = room_for(&entry->outputs[i], axes);
  }
  return true;
}

// A brief call keeps the GIL, which another thread could take for a thousand times as long.
static bool run(const PythonCall *call, bool is_on_device) {
  SnugContext *context = call->owner->context;
  const void *const *inputs = (const void *const *)call->addresses;
  void *const *outputs = call->addresses + call->entry->input_count;
  int64_t *axes = call->output_axes;
  call->owner->holds_text &= !call->entry->writes_state;
  bool keeps_gil = call->entry->is_brief && !call->owner->model->backend;
  PyThreadState *thread = keeps_gil ? NULL : PyEval_SaveThread();
  SnugStatus status =
      is_on_device
          ? snug_call_device(context, call->number, call->sizes, inputs, outputs, axes, NULL)
          : snug_call(context, call->number, call->sizes, inputs, outputs, axes);
  if (!keeps_gil) {
    PyEval_RestoreThread(thread);
  }
  if (status != SNUG_OK) {
    raise_status(status, snug_error(context));
  }
  return status == SNUG_OK;
}

typedef enum InputStatus { DONE, NEEDS_CONVERSION, FAILED } InputStatus;

static InputStatus take_input(PythonCall *call, int port, PyObject *value) {
  const SnugTensorInfo *input = &call->entry->inputs[port];
  InputView view;
  if (!view_input(value, input->element, &call->scalars[port], &view)) {
    return NEEDS_CONVERSION;
  }
  if (view.rank > SNUG_MAX_RANK) {
    PyErr_Format(PyExc_ValueError, "input '%s' was given %d axes", input->name, view.rank);
    return FAILED;
  }
  SnugShape *shape = &call->shapes[port];
  call->addresses[port] = view.data;
  call->is_solved &= shape->rank == view.rank;
  shape->rank = view.rank;
  for (int axis = 0; axis < view.rank; axis++) {
    call->is_solved &= shape->axes[axis] == view.axes[axis];
    shape->axes[axis] = view.axes[axis];
  }
  return DONE;
}

static PyObject *run_on_arrays(const PythonCall *call) {
  const SnugEntryInfo *entry = call->entry;
  OutputPool *pool = call->owner->outputs;
  void **blocks = call->addresses + entry->input_count;
  bool has_room = true;
  for (int i = 0; i < entry->output_count; i++) {
    blocks[i] = output_pool_take(pool, call->rooms[i]);
    has_room &= blocks[i] != NULL;
  }
  PyObject *outputs = !has_room          ? PyErr_NoMemory()
                      : run(call, false) ? PyTuple_New(entry->output_count)
                                         : NULL;
  const int64_t *axes = call->output_axes;
  for (int i = 0; i < entry->output_count; axes += entry->outputs[i++].rank) {
    if (!outputs) {
      output_pool_give_back(pool, blocks[i]);
      continue;
    }
    PyObject *array = output_pool_array(pool, blocks[i], &entry->outputs[i], axes);
    if (!array || PyTuple_SetItem(outputs, i, array) != 0) {
      Py_CLEAR(outputs);
    }
  }
  return outputs;
}

PyObject *context_call_entry(ContextObject *self, long number, PyObject *inputs) {
  PythonCall *call = call_begin(self, number, inputs);
  if (!call) {
    return NULL;
  }
  InputStatus outcome = DONE;
  for (int port = 0; outcome == DONE && port < call->entry->input_count; port++) {
    outcome = take_input(call, port, PyTuple_GetItem(inputs, port));
  }
  bool is_ready = outcome == DONE && (call->is_solved || solve_sizes(call));
  PyObject *outputs = is_ready ? run_on_arrays(call) : NULL;
  call_end(call);
  return outcome == NEEDS_CONVERSION ? Py_NewRef(Py_None) : outputs;
}

PyObject *context_call(ContextObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return count == 2 ? context_call_entry(self, PyLong_AsLong(arguments[0]), arguments[1])
                    : PyErr_Format(PyExc_TypeError, "expected 2 arguments, not %zd", count);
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
  PyObject *address = PyObject_CallFunction(allocate, "L", (long long)call->rooms[number]);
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
  PythonCall *call = PyArg_ParseTuple(arguments, "lOO", &number, &inputs, &allocate)
                         ? call_begin(self, number, inputs)
                         : NULL;
  if (!call) {
    return NULL;
  }
  bool ok = true;
  call->is_solved = false;
  for (int port = 0; ok && port < call->entry->input_count; port++) {
    ok = take_device_input(call, port, PyTuple_GetItem(inputs, port));
  }
  ok = ok && solve_sizes(call);
  for (int i = 0; ok && i < call->entry->output_count; i++) {
    ok = make_device_output(call, i, allocate);
  }
  PyObject *shapes = ok && run(call, true) ? output_shapes(call) : NULL;
  call_end(call);
  return shapes;
}
