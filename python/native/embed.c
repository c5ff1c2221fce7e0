// Embeds and classifies texts with the executable's own code, without the GIL.
#include "python/native/native.h"

#include <stdlib.h>
#include <string.h>

#include "runner/text/encoder.h"

// Made on first use. The inputs and outputs of the entry follow it.
typedef struct PythonEncoder {
  SnugEncoder encoder;
  PyThreadState *thread; // While the GIL is released.
  PyObject *results;     // A bytearray of rows, or a list of verdicts.
  char *rows;
  _Alignas(max_align_t) char ports[];
} PythonEncoder;

void context_end_encoder(ContextObject *self) {
  if (self->encoder) {
    snug_encoder_close(&self->encoder->encoder);
    free(self->encoder);
    self->encoder = NULL;
  }
}

static bool open_encoder(ContextObject *self, bool classifies, SnugIoError *error) {
  const char *obstacle = snug_text_obstacle(
      self->model->text, classifies ? offsetof(SnugTextRecord, encoder.classify_obstacle)
                                    : offsetof(SnugTextRecord, encoder.embed_obstacle));
  if (obstacle) {
    return snug_io_fail(error, "the model cannot %s: %s", classifies ? "classify" : "embed",
                        obstacle);
  }
  if (self->encoder) {
    return true;
  }
  self->encoder = malloc(sizeof *self->encoder + (size_t)self->model->plan.port_bytes);
  if (!self->encoder) {
    return snug_io_no_memory(error);
  }
  bool ok = snug_encoder_open(&self->encoder->encoder, self->model, self->context,
                              self->encoder->ports, error);
  if (!ok) {
    context_end_encoder(self);
  }
  return ok;
}

// Takes the GIL back, so that Ctrl-C need not wait for the last text.
static bool check_signals(void *owner, SnugIoError *error) {
  PythonEncoder *python = owner;
  PyEval_RestoreThread(python->thread);
  bool ok = PyErr_CheckSignals() == 0;
  python->thread = PyEval_SaveThread();
  return ok || snug_io_fail(error, "interrupted");
}

static bool store_row(void *owner, int64_t number, const float *values, SnugIoError *error) {
  (void)error;
  PythonEncoder *python = owner;
  size_t bytes = (size_t)python->encoder.record->width * sizeof *values;
  memcpy(python->rows + (size_t)number * bytes, values, bytes);
  return true;
}

// Takes the reference to the item, which is null after a failure.
static bool append_to(PyObject *list, PyObject *item) {
  bool ok = item && PyList_Append(list, item) == 0;
  Py_XDECREF(item);
  return ok;
}

static PyObject *tags_of(const SnugEncoder *encoder, const SnugWindowText *text) {
  PyObject *tags = PyList_New(0);
  for (int32_t place = 0; tags && place < text->length; place++) {
    int length = 0;
    const char *token = snug_encoder_token(encoder, text, place, &length);
    SnugVerdict verdict = text->verdicts[place];
    if (token && !append_to(tags, Py_BuildValue("{ss# ss sf}", "token", token, (Py_ssize_t)length,
                                                "label", snug_encoder_label(encoder, verdict.label),
                                                "score", verdict.score))) {
      Py_CLEAR(tags);
    }
  }
  return tags;
}

static bool store_verdicts(void *owner, const SnugWindowText *text, SnugIoError *error) {
  PythonEncoder *python = owner;
  const SnugEncoder *encoder = &python->encoder;
  PyEval_RestoreThread(python->thread);
  PyObject *result =
      encoder->record->task == SNUG_ENCODER_TAGS
          ? tags_of(encoder, text)
          : Py_BuildValue("{ss sf}", "label", snug_encoder_label(encoder, text->verdicts->label),
                          "score", text->verdicts->score);
  bool ok = append_to(python->results, result);
  python->thread = PyEval_SaveThread();
  return ok || snug_io_no_memory(error);
}

// Each text is a tuple of a str, and another or None.
static bool encode_all(PythonEncoder *python, PyObject *texts, SnugIoError *error) {
  SnugEncoder *encoder = &python->encoder;
  Py_ssize_t count = PyList_Size(texts);
  bool ok = true;
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    const char *bytes[2];
    Py_ssize_t lengths[2];
    if (!PyArg_ParseTuple(PyList_GetItem(texts, i), "s#z#", &bytes[0], &lengths[0], &bytes[1],
                          &lengths[1])) {
      return false;
    }
    if (bytes[1] && encoder->record->task != SNUG_ENCODER_CLASSIFIES) {
      return snug_io_fail(error, "text %zd is a pair, which only a classifier of texts takes", i);
    }
    python->thread = PyEval_SaveThread();
    snug_encoder_write(encoder, (SnugString){bytes[0], (size_t)lengths[0]});
    if (bytes[1]) {
      snug_encoder_begin_pair(encoder);
      snug_encoder_write(encoder, (SnugString){bytes[1], (size_t)lengths[1]});
    }
    ok = snug_encoder_end_text(encoder, error) &&
         (i + 1 < count || snug_encoder_flush(encoder, error));
    PyEval_RestoreThread(python->thread);
  }
  return ok;
}

PyObject *context_encode(ContextObject *self, PyObject *arguments) {
  PyObject *texts = NULL;
  int classifies = 0;
  int wants_rows = 0;
  SnugEncoderRequest request = {.before_call = check_signals};
  if (!PyArg_ParseTuple(arguments, "O!ppzz", &PyList_Type, &texts, &classifies, &wants_rows,
                        &request.prompt, &request.prompt_name)) {
    return NULL;
  }
  SnugIoError error;
  if (!open_encoder(self, classifies, &error)) {
    return raise_status(error.status, error.message);
  }
  PythonEncoder *python = self->encoder;
  const SnugEncoder *encoder = &python->encoder;
  const SnugEncoderRecord *record = encoder->record;
  if (wants_rows && record->task == SNUG_ENCODER_TAGS) {
    return raise_status(SNUG_BAD_USAGE, "the model labels each token; use classify");
  }
  Py_ssize_t bytes = PyList_Size(texts) * record->width * (Py_ssize_t)sizeof(float);
  python->results = wants_rows ? PyByteArray_FromStringAndSize(NULL, bytes) : PyList_New(0);
  if (!python->results) {
    return NULL;
  }
  python->rows = wants_rows ? PyByteArray_AsString(python->results) : NULL;
  request.take_row = wants_rows ? store_row : NULL;
  request.take_text = wants_rows ? NULL : store_verdicts;
  request.owner = python;
  request.wants_scores = classifies;
  self->holds_text = false;
  if (!snug_encoder_begin(&python->encoder, request, &error) ||
      !encode_all(python, texts, &error)) {
    Py_DECREF(python->results);
    return PyErr_Occurred() ? NULL : raise_status(error.status, error.message);
  }
  return Py_BuildValue("NLLL", python->results, (long long)record->width,
                       (long long)encoder->truncated, (long long)record->context);
}
