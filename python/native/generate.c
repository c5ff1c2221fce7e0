// Generates text with the executable's own code, a piece for each call, without the GIL.
#include "python/native/native.h"

#include <stdlib.h>

#include "runner/text/completion.h"

// Made on first use. The outputs of the entries follow it.
typedef struct PythonCompletion {
  SnugCompletion completion;
  _Alignas(max_align_t) char ports[];
} PythonCompletion;

void context_end_text(ContextObject *self) {
  if (self->text) {
    snug_completion_close(&self->text->completion);
    free(self->text);
    self->text = NULL;
  }
}

static bool open_text(ContextObject *self, SnugIoError *error) {
  self->text = malloc(sizeof *self->text + (size_t)self->model->plan.port_bytes);
  if (!self->text) {
    return snug_io_no_memory(error);
  }
  bool ok = snug_completion_open(&self->text->completion, self->model, self->context,
                                 self->text->ports, error);
  if (!ok) {
    context_end_text(self);
  }
  return ok;
}

// Returns false with an exception set.
static bool take_messages(SnugCompletion *completion, PyObject *messages) {
  completion->transcript.count = completion->transcript.length = 0;
  for (Py_ssize_t i = 0; i < PyList_Size(messages); i++) {
    unsigned char role = 0;
    const char *bytes = NULL;
    Py_ssize_t length = 0;
    SnugIoError error;
    if (!PyArg_ParseTuple(PyList_GetItem(messages, i), "bs#", &role, &bytes, &length)) {
      return false;
    }
    if (!snug_completion_add_message(completion, role % (SNUG_CHAT_ASSISTANT + 1), &error) ||
        !snug_completion_add_text(completion, (SnugString){bytes, (size_t)length}, &error)) {
      raise_status(error.status, error.message);
      return false;
    }
  }
  return true;
}

PyObject *context_begin_text(ContextObject *self, PyObject *arguments) {
  PyObject *messages = NULL;
  SnugSampling given;
  unsigned long long seed = 0;
  int may_guess = 0;
  int is_chat = 0;
  int reuses_cache = 0;
  if (!PyArg_ParseTuple(arguments, "O!(dddddd)Kppp", &PyList_Type, &messages, &given.temperature,
                        &given.top_k, &given.top_p, &given.min_p, &given.repetition_penalty,
                        &given.max_tokens, &seed, &may_guess, &is_chat, &reuses_cache)) {
    return NULL;
  }
  SnugGenerationRequest request = {given, seed, may_guess, is_chat,
                                   reuses_cache && self->holds_text};
  SnugIoError error;
  self->holds_text = false;
  if (!snug_completion_check(self->model->text, is_chat, &error) ||
      (!self->text && !open_text(self, &error))) {
    return raise_status(error.status, error.message);
  }
  if (!take_messages(&self->text->completion, messages)) {
    return NULL;
  }
  PyThreadState *thread = PyEval_SaveThread();
  self->holds_text = snug_completion_begin(&self->text->completion, &request, &error);
  PyEval_RestoreThread(thread);
  const SnugTextRecord *record = self->model->text;
  return self->holds_text ? Py_BuildValue("z", snug_text_at(record, record->generation.ignored))
                          : raise_status(error.status, error.message);
}

PyObject *list_of_tokens(const int64_t *tokens, int64_t count) {
  PyObject *list = PyList_New(count);
  for (int64_t i = 0; list && i < count; i++) {
    PyObject *token = PyLong_FromLongLong(tokens[i]);
    if (!token || PyList_SetItem(list, i, token) != 0) {
      Py_CLEAR(list);
    }
  }
  return list;
}

static PyObject *summary_of(const SnugCompletion *completion) {
  const SnugGenerator *generator = &completion->generator;
  int64_t start = generator->prompt_length;
  return Py_BuildValue(
      "{sN sN sd sd ss sL sL}", "prompt_tokens", list_of_tokens(generator->tokens, start), "tokens",
      list_of_tokens(generator->tokens + start, generator->length - start), "prompt_ms",
      1e3 * completion->prompt_seconds, "generate_ms", 1e3 * completion->generate_seconds, "stop",
      snug_stop_names[generator->stop], "cached_tokens", (long long)generator->reused,
      "guessed_tokens", (long long)generator->guessed);
}

PyObject *context_next_text(ContextObject *self, PyObject *unused) {
  (void)unused;
  if (!self->holds_text) {
    Py_RETURN_NONE;
  }
  SnugCompletion *completion = &self->text->completion;
  if (completion->is_done) {
    return summary_of(completion);
  }
  SnugString piece;
  SnugIoError error;
  PyThreadState *thread = PyEval_SaveThread();
  self->holds_text = snug_completion_next(completion, &piece, &error);
  PyEval_RestoreThread(thread);
  return self->holds_text ? PyUnicode_DecodeUTF8(piece.bytes, (Py_ssize_t)piece.length, NULL)
                          : raise_status(error.status, error.message);
}
