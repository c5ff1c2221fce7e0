// The type `Context`: loading a library, and the state of its model.
#include "python/native/arrays.h"

#include <dlfcn.h>
#include <string.h>

#include "io/claims.h"
#include "runner/state.h"
#include "runner/status.h"
#include "runtime/core/context.h"

static bool open_context(ContextObject *self, const char *path, const SnugOptions *options,
                         SnugIoError *error) {
  self->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  self->model = self->library ? dlsym(self->library, "cached_model") : NULL;
  __typeof__(snug_create) *create = self->model ? dlsym(self->library, "snug_create") : NULL;
  if (!create) {
    snug_io_fail(error, "cannot load compiled code: %s", dlerror());
    error->status = SNUG_WRONG_MACHINE;
    return false;
  }
  char reason[SNUG_ERROR_BYTES];
  return snug_succeeded(create(self->model, options, &self->context, reason), reason, error);
}

// glibc hands freed memory back to the system unless it has seen a larger block freed, of up to
// 32 MiB. Outputs that find no spare block would then be faulted in anew at each call, which can
// double the time of a short one. So it is shown a block that would hold them all, and which is
// never touched.
static void accustom_allocator(const SnugModel *model) {
  const int64_t most_bytes = 31 << 20;
  int64_t bytes = model->plan.port_bytes;
  PyMem_Free(PyMem_Malloc((size_t)(bytes < most_bytes ? bytes : most_bytes)));
}

static int64_t most_output_bytes(const SnugModel *model) {
  int64_t most = 0;
  for (int i = 0; i < model->entry_count; i++) {
    int64_t bytes = 0;
    for (int output = 0; output < model->entries[i].output_count; output++) {
      bytes += model->entries[i].outputs[output].bytes;
    }
    most = bytes > most ? bytes : most;
  }
  return most;
}

static bool prepare_calls(ContextObject *self) {
  accustom_allocator(self->model);
  self->calls = PyMem_Calloc((size_t)self->model->entry_count, sizeof(PythonCall *));
  if (!self->calls) {
    PyErr_NoMemory();
    return false;
  }
  self->outputs = output_pool_new(most_output_bytes(self->model));
  return self->outputs != NULL;
}

static PyObject *context_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  const char *path = NULL;
  const char *folder = NULL;
  unsigned long long seed = 0;
  SnugOptions options = {0};
  if (!PyArg_ParseTuple(arguments, "yiKiy", &path, &options.threads, &seed, &options.device,
                        &folder)) {
    return NULL;
  }
  options.seed = seed;
  options.offload_folder = *folder ? folder : NULL;
  PyObject *self = PyType_GenericAlloc(type, 0);
  if (!self) {
    return NULL;
  }
  SnugIoError error;
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = open_context((ContextObject *)self, path, &options, &error);
  PyEval_RestoreThread(thread);
  if (!ok) {
    Py_DECREF(self);
    return raise_status(error.status, error.message);
  }
  if (!prepare_calls((ContextObject *)self)) {
    Py_CLEAR(self);
  }
  return self;
}

static void context_delete(ContextObject *self) {
  context_end_text(self);
  context_end_encoder(self);
  for (int i = 0; self->calls && i < self->model->entry_count; i++) {
    PyMem_Free(self->calls[i]);
  }
  PyMem_Free(self->calls);
  output_pool_close(self->outputs);
  if (!self->is_inherited) {
    snug_destroy(self->context);
  }
  if (!self->is_inherited && self->library) {
    dlclose(self->library);
  }
  free_object(&self->base);
}

static PyObject *context_mark_inherited(ContextObject *self, PyObject *unused) {
  (void)unused;
  self->is_inherited = true;
  Py_RETURN_NONE;
}

static PyObject *none_or_raise(SnugStatus status, const char *reason) {
  return status == SNUG_OK ? Py_NewRef(Py_None) : raise_status(status, reason);
}

static PyObject *context_reset(ContextObject *self, PyObject *unused) {
  (void)unused;
  self->holds_text = false;
  PyThreadState *thread = PyEval_SaveThread();
  SnugStatus status = snug_reset(self->context);
  PyEval_RestoreThread(thread);
  return none_or_raise(status, snug_error(self->context));
}

static PyObject *copy_state(ContextObject *self, PyObject *arguments, bool is_write) {
  int index = 0;
  Py_buffer view;
  if (!PyArg_ParseTuple(arguments, is_write ? "iy*" : "iw*", &index, &view)) {
    return NULL;
  }
  bool exists = index >= 0 && index < self->model->state_count;
  const char *name = exists ? self->model->states[index].tensor.name : NULL;
  PyThreadState *thread = PyEval_SaveThread();
  SnugStatus status = is_write ? snug_write_state(self->context, name, 0, view.buf, view.len)
                               : snug_read_state(self->context, name, 0, view.buf, view.len);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  return none_or_raise(status, snug_error(self->context));
}

static PyObject *context_read(ContextObject *self, PyObject *arguments) {
  return copy_state(self, arguments, false);
}

static PyObject *context_write(ContextObject *self, PyObject *arguments) {
  self->holds_text = false;
  return copy_state(self, arguments, true);
}

static PyObject *context_take_history(ContextObject *self, PyObject *arguments) {
  const ContextObject *other = NULL;
  if (!PyArg_ParseTuple(arguments, "O!", Py_TYPE(&self->base), &other)) {
    return NULL;
  }
  for (int i = 0; i < self->model->entry_count && i < other->model->entry_count; i++) {
    *snug_call_count(self->context, i) = *snug_call_count(other->context, i);
  }
  self->context->is_spoilt = other->context->is_spoilt;
  Py_RETURN_NONE;
}

static PyObject *context_save(ContextObject *self, PyObject *arguments) {
  const char *path = NULL;
  const char *inputs = ""; // Paths that it must not replace, each ended by a zero byte.
  Py_ssize_t length = 0;
  if (!PyArg_ParseTuple(arguments, "y|y#", &path, &inputs, &length)) {
    return NULL;
  }
  SnugIoError error;
  SnugClaims claims = {0};
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = true;
  for (const char *input = inputs; ok && input < inputs + length; input += strlen(input) + 1) {
    ok = snug_claim(&claims, SNUG_USE_READ, "input", input, &error);
  }
  ok = ok && snug_claim(&claims, SNUG_USE_SAVE, "save", path, &error) &&
       snug_check_state_path(path, &error) &&
       snug_save_state(self->model, self->context, path, NULL, &error);
  snug_claims_free(&claims);
  PyEval_RestoreThread(thread);
  return none_or_raise(ok ? SNUG_OK : error.status, error.message);
}

static PyObject *context_load(ContextObject *self, PyObject *arguments) {
  const char *path = NULL;
  if (!PyArg_ParseTuple(arguments, "y", &path)) {
    return NULL;
  }
  SnugIoError error;
  self->holds_text = false;
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = snug_load_state(self->model, self->context, path, true, &error);
  PyEval_RestoreThread(thread);
  return none_or_raise(ok ? SNUG_OK : error.status, error.message);
}

#define METHOD(name, flags)                                                                        \
  { #name, (PyCFunction)(void (*)(void))context_##name, flags, NULL }

static PyMethodDef methods[] = {
    METHOD(begin_speech, METH_VARARGS),
    METHOD(begin_text, METH_VARARGS),
    METHOD(call, METH_FASTCALL),
    METHOD(call_device, METH_VARARGS),
    METHOD(describe, METH_NOARGS),
    METHOD(encode, METH_VARARGS),
    METHOD(load, METH_VARARGS),
    METHOD(mark_inherited, METH_NOARGS),
    METHOD(next_speech, METH_O),
    METHOD(next_text, METH_NOARGS),
    METHOD(read, METH_VARARGS),
    METHOD(reset, METH_NOARGS),
    METHOD(save, METH_VARARGS),
    METHOD(take_history, METH_VARARGS),
    METHOD(tokenizer_tables, METH_NOARGS),
    METHOD(write, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, context_new},
    {Py_tp_dealloc, context_delete},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec context_spec = {"snug._native.Context", sizeof(ContextObject), 0, Py_TPFLAGS_DEFAULT,
                            slots};
