// The type `Tokenizer`: one workspace on a tokenizer's tables. Encoding and decoding release the
// GIL, and the caller keeps them from overlapping.
#include "python/native/native.h"

#include <stdlib.h>
#include <string.h>

#include "runner/text/record.h"
#include "runner/tokenizer/tokenizer.h"

typedef struct TokenizerObject {
  PyObject base;
  PyObject *tables; // Bytes.
  void *workspace;
  SnugTokenizer *tokenizer;
  PyObject **numbers; // The int of each id that has been given, since making one takes long.
} TokenizerObject;

// Memory that grows without the GIL. Once it has failed to, it takes nothing more.
typedef struct Buffer {
  char *bytes;
  size_t length;
  size_t capacity;
  bool has_failed;
} Buffer;

static bool buffer_reserve(Buffer *buffer, size_t bytes) {
  if (!buffer->has_failed && buffer->capacity - buffer->length <= bytes) {
    buffer->capacity = 2 * buffer->length + bytes + 1;
    char *grown = realloc(buffer->bytes, buffer->capacity);
    buffer->has_failed = grown == NULL;
    buffer->bytes = grown ? grown : buffer->bytes;
  }
  return !buffer->has_failed;
}

static bool buffer_append(Buffer *buffer, const void *bytes, size_t length) {
  if (buffer_reserve(buffer, length)) {
    memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
  }
  return !buffer->has_failed;
}

PyObject *context_tokenizer_tables(ContextObject *self, PyObject *unused) {
  (void)unused;
  const SnugTextRecord *record = self->model->text;
  if (!record || !snug_text_at(record, record->tokenizer)) {
    // Without a tokenizer, every command has that for its obstacle.
    const char *cause = snug_text_obstacle(record, offsetof(SnugTextRecord, generation.obstacle));
    return PyUnicode_FromFormat("the model has no tokenizer: %s", cause);
  }
  return PyBytes_FromStringAndSize(snug_text_at(record, record->tokenizer),
                                   record->tokenizer.bytes);
}

static PyObject *tokenizer_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *tables = NULL;
  TokenizerObject *self = PyArg_ParseTuple(arguments, "S", &tables)
                              ? (TokenizerObject *)PyType_GenericAlloc(type, 0)
                              : NULL;
  if (!self) {
    return NULL;
  }
  self->tables = Py_NewRef(tables);
  self->workspace = malloc(snug_tokenizer_workspace_bytes(PyBytes_AsString(tables)));
  self->tokenizer =
      self->workspace ? snug_tokenizer_open(PyBytes_AsString(tables), self->workspace) : NULL;
  self->numbers =
      self->tokenizer
          ? (PyObject **)calloc((size_t)snug_tokenizer_size(self->tokenizer), sizeof(PyObject *))
          : NULL;
  if (!self->numbers) {
    Py_DECREF(self);
    return raise_status(SNUG_BAD_DATA, "cannot open the tokenizer's tables");
  }
  return &self->base;
}

static void tokenizer_delete(TokenizerObject *self) {
  for (int32_t id = 0; self->numbers && id < snug_tokenizer_size(self->tokenizer); id++) {
    Py_XDECREF(self->numbers[id]);
  }
  free((void *)self->numbers);
  snug_tokenizer_close(self->tokenizer);
  free(self->workspace);
  Py_XDECREF(self->tables);
  free_object(&self->base);
}

// The texts of one call, and their ids end to end.
typedef struct Batch {
  SnugEncoding *encodings;
  size_t *ends;
  Py_ssize_t count;
  Py_ssize_t limit; // Negative for none.
  int wants_types;
  Buffer ids;
  Buffer types;
} Batch;

static bool collect(void *data, const int32_t *ids, size_t count, int32_t type) {
  Batch *batch = data;
  for (size_t i = 0; batch->wants_types && i < count; i++) {
    buffer_append(&batch->types, &type, sizeof type);
  }
  return buffer_append(&batch->ids, ids, count * sizeof *ids);
}

static bool encode_one(SnugTokenizer *tokenizer, Batch *batch, const SnugEncoding *encoding) {
  if (batch->limit < 0) {
    return snug_tokenizer_encode(tokenizer, encoding, collect, batch);
  }
  size_t bytes = (size_t)batch->limit * sizeof(int32_t);
  if (!buffer_reserve(&batch->ids, bytes) || !buffer_reserve(&batch->types, bytes)) {
    return true;
  }
  SnugTokens tokens = {(int32_t *)(batch->ids.bytes + batch->ids.length),
                       (int32_t *)(batch->types.bytes + batch->types.length),
                       .capacity = (size_t)batch->limit};
  bool ok = snug_tokenizer_encode_into(tokenizer, encoding, &tokens);
  batch->ids.length += tokens.count * sizeof(int32_t);
  batch->types.length = batch->ids.length;
  return ok;
}

static PyObject *number(TokenizerObject *self, int32_t value) {
  if (value >= snug_tokenizer_size(self->tokenizer)) {
    return PyLong_FromLong(value);
  }
  if (!self->numbers[value]) {
    self->numbers[value] = PyLong_FromLong(value);
  }
  return Py_XNewRef(self->numbers[value]);
}

static PyObject *rows_to_python(TokenizerObject *self, const Batch *batch, const Buffer *values) {
  PyObject *rows = PyList_New(batch->count);
  for (Py_ssize_t i = 0, at = 0; rows && i < batch->count; i++) {
    Py_ssize_t length = (Py_ssize_t)batch->ends[i] - at;
    PyObject *row = PyList_New(length);
    for (Py_ssize_t j = 0; row && j < length; j++) {
      PyObject *value = number(self, ((const int32_t *)values->bytes)[at++]);
      if (!value || PyList_SetItem(row, j, value) != 0) {
        Py_CLEAR(row);
      }
    }
    if (!row || PyList_SetItem(rows, i, row) != 0) {
      Py_CLEAR(rows);
    }
  }
  return rows;
}

static PyObject *encode_batch(TokenizerObject *self, Batch *batch) {
  SnugTokenizer *tokenizer = self->tokenizer;
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = true;
  for (Py_ssize_t i = 0; ok && i < batch->count; i++) {
    ok = encode_one(tokenizer, batch, &batch->encodings[i]);
    batch->ends[i] = batch->ids.length / sizeof(int32_t);
  }
  PyEval_RestoreThread(thread);
  if (!ok) {
    return raise_status(SNUG_BAD_DATA, snug_tokenizer_error(tokenizer));
  }
  if (batch->ids.has_failed || batch->types.has_failed) {
    return PyErr_NoMemory();
  }
  return Py_BuildValue("NN", rows_to_python(self, batch, &batch->ids),
                       batch->wants_types ? rows_to_python(self, batch, &batch->types)
                                          : PyList_New(0));
}

// The bytes belong to the object.
static bool string_from_python(PyObject *object, SnugString *string) {
  Py_ssize_t length = 0;
  bool ok = PyBytes_Check(object)
                ? PyBytes_AsStringAndSize(object, (char **)&string->bytes, &length) == 0
                : PyArg_Parse(object, "s#", &string->bytes, &length);
  string->length = (size_t)length;
  return ok;
}

static bool encoding_from_python(PyObject *item, SnugEncoding *encoding) {
  if (!PyTuple_Check(item)) {
    return string_from_python(item, &encoding->text);
  }
  PyObject *text = NULL;
  PyObject *pair = NULL;
  return PyArg_UnpackTuple(item, "a pair of texts", 2, 2, &text, &pair) &&
         string_from_python(text, &encoding->text) && string_from_python(pair, &encoding->pair);
}

static PyObject *tokenizer_encode(TokenizerObject *self, PyObject *arguments) {
  PyObject *items = NULL;
  int uses_template = 0;
  int is_plain = 0;
  const char *ranges = NULL;
  Py_ssize_t range_bytes = 0;
  Batch batch = {0};
  if (!PyArg_ParseTuple(arguments, "O!ppy#np", &PyTuple_Type, &items, &uses_template, &is_plain,
                        &ranges, &range_bytes, &batch.limit, &batch.wants_types)) {
    return NULL;
  }
  batch.count = PyTuple_Size(items);
  batch.encodings = calloc((size_t)batch.count + 1, sizeof *batch.encodings);
  batch.ends = calloc((size_t)batch.count + 1, sizeof *batch.ends);
  bool ok = batch.encodings && batch.ends;
  if (!ok) {
    PyErr_NoMemory();
  }
  for (Py_ssize_t i = 0; ok && i < batch.count; i++) {
    batch.encodings[i] = (SnugEncoding){.uses_template = uses_template,
                                        .is_plain = is_plain,
                                        .plain_ranges = (const SnugByteRange *)ranges,
                                        (size_t)range_bytes / sizeof(SnugByteRange)};
    ok = encoding_from_python(PyTuple_GetItem(items, i), &batch.encodings[i]);
  }
  PyObject *result = ok ? encode_batch(self, &batch) : NULL;
  free(batch.encodings);
  free(batch.ends);
  free(batch.ids.bytes);
  free(batch.types.bytes);
  return result;
}

static PyObject *tokenizer_begin(TokenizerObject *self, PyObject *arguments) {
  int skips_special = 0;
  int is_continuation = 0;
  if (!PyArg_ParseTuple(arguments, "pp", &skips_special, &is_continuation)) {
    return NULL;
  }
  snug_tokenizer_decode_begin(self->tokenizer, (SnugDecoding){skips_special, is_continuation});
  Py_RETURN_NONE;
}

static PyObject *tokenizer_decode(TokenizerObject *self, PyObject *arguments) {
  const int64_t *ids = NULL;
  Py_ssize_t bytes = 0;
  int is_end = 0;
  if (!PyArg_ParseTuple(arguments, "y#p", &ids, &bytes, &is_end)) {
    return NULL;
  }
  size_t count = (size_t)bytes / sizeof *ids;
  Buffer text = {0};
  PyThreadState *thread = PyEval_SaveThread();
  for (size_t i = 0; i < count + (size_t)is_end; i++) {
    SnugString piece = i < count ? snug_tokenizer_decode(self->tokenizer, ids[i])
                                 : snug_tokenizer_decode_end(self->tokenizer);
    buffer_append(&text, piece.bytes, piece.length);
  }
  PyEval_RestoreThread(thread);
  PyObject *result = text.has_failed
                         ? PyErr_NoMemory()
                         : PyUnicode_DecodeUTF8(text.bytes, (Py_ssize_t)text.length, NULL);
  free(text.bytes);
  return result;
}

static PyObject *tokenizer_find(TokenizerObject *self, PyObject *spelling) {
  SnugString string;
  return string_from_python(spelling, &string)
             ? PyLong_FromLong(snug_tokenizer_find(self->tokenizer, string))
             : NULL;
}

static PyObject *tokenizer_spelling(TokenizerObject *self, PyObject *number) {
  long long id = PyLong_AsLongLong(number);
  SnugString spelling = snug_tokenizer_spelling(self->tokenizer, id);
  return PyErr_Occurred() ? NULL : Py_BuildValue("z#", spelling.bytes, (Py_ssize_t)spelling.length);
}

static PyObject *tokenizer_size(TokenizerObject *self, PyObject *unused) {
  (void)unused;
  return PyLong_FromLong(snug_tokenizer_size(self->tokenizer));
}

static PyMethodDef methods[] = {
    {"encode", (PyCFunction)tokenizer_encode, METH_VARARGS, NULL},
    {"begin", (PyCFunction)tokenizer_begin, METH_VARARGS, NULL},
    {"decode", (PyCFunction)tokenizer_decode, METH_VARARGS, NULL},
    {"find", (PyCFunction)tokenizer_find, METH_O, NULL},
    {"spelling", (PyCFunction)tokenizer_spelling, METH_O, NULL},
    {"size", (PyCFunction)tokenizer_size, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, tokenizer_new},
    {Py_tp_dealloc, tokenizer_delete},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec tokenizer_spec = {.name = "snug._native.Tokenizer",
                              .basicsize = sizeof(TokenizerObject),
                              .flags = Py_TPFLAGS_DEFAULT,
                              .slots = slots};
