// A model's tables, as the tuples that snug/_native.pyi names.
#include "python/native/native.h"

#include "io/sizes.h"
#include "runtime/core/backend.h"

typedef PyObject *(*Describe)(const void *record);

#define LIST_OF(describe, records, count) list_of(describe, records, sizeof *(records), count)

static PyObject *list_of(Describe describe, const void *records, size_t stride, int count) {
  PyObject *list = PyList_New(count);
  for (int i = 0; list && i < count; i++) {
    PyObject *item = describe((const char *)records + i * stride);
    if (!item || PyList_SetItem(list, i, item) != 0) {
      Py_CLEAR(list);
    }
  }
  return list;
}

static PyObject *describe_as(const SnugTensorInfo *tensor, const char *name) {
  SnugShape bounds = {.rank = tensor->rank};
  for (int axis = 0; axis < tensor->rank; axis++) {
    bounds.axes[axis] = tensor->axes[axis].bound;
  }
  return Py_BuildValue("(NONN)", text_to_python(name), imports.elements[tensor->element].dtype,
                       shape_to_python(&bounds), text_to_python(snug_type_text(tensor).text));
}

static PyObject *describe_port(const void *record) {
  const SnugTensorInfo *tensor = record;
  return describe_as(tensor, tensor->name);
}

static PyObject *describe_state(const void *record) {
  const SnugStateInfo *state = record;
  const char *name = state->file_name ? state->file_name : state->tensor.name;
  return Py_BuildValue("(NN)", describe_as(&state->tensor, name),
                       PyBool_FromLong(state->file_name != NULL));
}

static PyObject *describe_entry(const void *record) {
  const SnugEntryInfo *entry = record;
  return Py_BuildValue("(NNN)", text_to_python(entry->name),
                       LIST_OF(describe_port, entry->inputs, entry->input_count),
                       LIST_OF(describe_port, entry->outputs, entry->output_count));
}

PyObject *context_describe(ContextObject *self, PyObject *unused) {
  (void)unused;
  const SnugModel *model = self->model;
  return Py_BuildValue("{sNsNsLsNsN}", "entries",
                       LIST_OF(describe_entry, model->entries, model->entry_count), "states",
                       LIST_OF(describe_state, model->states, model->state_count), "total_bytes",
                       (long long)model->plan.total_bytes, "is_for_device",
                       PyBool_FromLong(snug_is_for_device(model)), "offloads",
                       PyBool_FromLong(model->plan.offloaded_bytes > 0));
}
