// The extension `snug._native`: what must be fast, and what must know the runtime's records. The
// Python files beside it do the rest. It uses only the stable ABI and no header of NumPy's, so one
// build serves every later Python.
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "io/error.h"
#include "io/tensor.h"
#include "runtime/core/model.h"

typedef struct OutputPool OutputPool;
typedef struct PythonCall PythonCall;

// A loaded library and one context of its model. Only `snug_create` comes from the library. All
// else goes through this extension's copy of the runtime to the back end that the context holds.
// Its methods release the GIL, and the caller keeps them from overlapping.
typedef struct ContextObject {
  PyObject base;
  void *library;
  const SnugModel *model;
  SnugContext *context;
  PythonCall **calls; // The record of each entry that has been called.
  OutputPool *outputs;
  bool is_inherited;             // From the parent of a fork, whose threads this process lacks.
  struct PythonCompletion *text; // Null until text is generated.
  bool holds_text;               // The state is as that has left it.
  struct PythonEncoder *encoder; // Null until texts are embedded or classified.
} ContextObject;

typedef struct LockObject {
  PyObject base;
  PyObject *context;   // The Context that entries may call at once, or None.
  unsigned long owner; // A thread, or 0 while the lock is being handed over.
  int depth;
  int waiting;
  PyThread_type_lock turn;
} LockObject;

typedef struct PythonElement {
  PyObject *dtype;
  PyObject *scalar_type;
  int dlpack_code;
} PythonElement;

// What the extension takes from Python, and its own types. These are set once, as it is imported.
typedef struct Imports {
  PyObject *array_type;
  PyObject *exchange_name; // Of the attribute with DLPack's C functions.
  PythonElement elements[SNUG_ELEMENT_COUNT];
  PyObject *error_for;
  PyTypeObject *context_type;
  PyTypeObject *lock_type;
} Imports;

// Dense data where it lies. The axes are the object's own, so they must be read at once.
typedef struct InputView {
  void *data;
  int rank;
  const int64_t *axes;
} InputView;

extern Imports imports;
extern PyType_Spec caller_spec;
extern PyType_Spec context_spec;
extern PyType_Spec lock_spec;
extern PyType_Spec tokenizer_spec;

// Raises the exception for a status, and returns null.
PyObject *raise_status(SnugStatus status, const char *message);

// A name as a str, whatever bytes it has.
PyObject *text_to_python(const char *text);

PyObject *shape_to_python(const SnugShape *shape);
PyObject *list_of_tokens(const int64_t *tokens, int64_t count);
bool shape_from_python(PyObject *tuple, SnugShape *shape);

// The end of an object whose own fields have been released.
void free_object(PyObject *self);

void lock_acquire(LockObject *self);
void lock_release(LockObject *self);

// These raise nothing, and give false for a value that has to be converted. A number is stored in
// `scalar`. The second serves the first, and may leave an error set.
bool view_input(PyObject *value, SnugElement element, uint64_t *scalar, InputView *view);
bool dlpack_view(PyObject *value, SnugElement element, InputView *view);

// The tuple of the outputs, or None without a call if an input has to be converted.
PyObject *context_call_entry(ContextObject *self, long number, PyObject *inputs);

// These free what generating text, and encoding it, have taken.
void context_end_text(ContextObject *self);
void context_end_encoder(ContextObject *self);

// The methods and functions of the module. snug/_native.pyi says what they take and give.
PyObject *context_call(ContextObject *self, PyObject *const *arguments, Py_ssize_t count);
PyObject *context_call_device(ContextObject *self, PyObject *arguments);
PyObject *context_describe(ContextObject *self, PyObject *unused);
PyObject *context_encode(ContextObject *self, PyObject *arguments);
PyObject *context_begin_text(ContextObject *self, PyObject *arguments);
PyObject *context_next_text(ContextObject *self, PyObject *unused);
PyObject *context_begin_speech(ContextObject *self, PyObject *arguments);
PyObject *context_next_speech(ContextObject *self, PyObject *capsule);
PyObject *context_tokenizer_tables(ContextObject *self, PyObject *unused);
PyObject *dlpack_read(PyObject *module, PyObject *capsule);
PyObject *dlpack_wrap(PyObject *module, PyObject *arguments);

#endif
