// The type `Lock`: a re-entrant lock, and the context that it guards. The GIL protects its fields,
// so a thread that finds it free takes it with two stores. Only one that has to wait uses the
// system's lock, as a semaphore on which the owner hands over.
#include "python/native/native.h"

#include <structmember.h>

void lock_acquire(LockObject *self) {
  unsigned long thread = PyThread_get_thread_ident();
  if (self->depth > 0 && self->owner != thread) {
    self->waiting++;
    PyThreadState *state = PyEval_SaveThread();
    PyThread_acquire_lock(self->turn, WAIT_LOCK);
    PyEval_RestoreThread(state);
  } else {
    self->depth++;
  }
  self->owner = thread;
}

// A lock that is handed over stays taken, or its last owner would always be first to take it again.
void lock_release(LockObject *self) {
  if (self->depth == 1 && self->waiting > 0) {
    self->waiting--;
    self->owner = 0;
    PyThread_release_lock(self->turn);
  } else if (self->depth > 0) {
    self->depth--;
  }
}

static PyObject *lock_enter(LockObject *self, PyObject *unused) {
  (void)unused;
  lock_acquire(self);
  Py_RETURN_NONE;
}

static PyObject *lock_exit(LockObject *self, PyObject *exception) {
  (void)exception;
  lock_release(self);
  Py_RETURN_NONE;
}

// After a fork, the old semaphore may be in the middle of another thread's use, so it is left.
static PyObject *lock_reset(LockObject *self, PyObject *unused) {
  (void)unused;
  PyThread_type_lock turn = PyThread_allocate_lock();
  if (!turn) {
    return PyErr_NoMemory();
  }
  PyThread_acquire_lock(turn, NOWAIT_LOCK);
  self->turn = turn;
  self->depth = self->waiting = 0;
  Py_RETURN_NONE;
}

static PyObject *lock_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)arguments;
  (void)keywords;
  PyObject *self = PyType_GenericAlloc(type, 0);
  PyObject *done = self ? lock_reset((LockObject *)self, NULL) : NULL;
  if (!done) {
    Py_CLEAR(self);
  }
  Py_XDECREF(done);
  return self;
}

static void lock_delete(LockObject *self) {
  Py_XDECREF(self->context);
  if (self->turn) {
    PyThread_free_lock(self->turn);
  }
  free_object(&self->base);
}

static PyMethodDef methods[] = {
    {"__enter__", (PyCFunction)(void (*)(void))lock_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))lock_exit, METH_VARARGS, NULL},
    {"reset", (PyCFunction)(void (*)(void))lock_reset, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {{"context", T_OBJECT, offsetof(LockObject, context), 0, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, lock_new},
    {Py_tp_dealloc, lock_delete},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec lock_spec = {"snug._native.Lock", sizeof(LockObject), 0, Py_TPFLAGS_DEFAULT, slots};
