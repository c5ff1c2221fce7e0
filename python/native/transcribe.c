// Transcribes with the executable's own code, a segment for each call, without the GIL.
#include "python/native/native.h"

#include <stdlib.h>

#include "runner/text/transcriber.h"

#define CAPSULE "snug.speech"

// A capsule owns it. Its caller keeps the path and the samples alive.
typedef struct PythonSpeech {
  SnugTranscriber transcriber;
  SnugRecording recording;
  _Alignas(max_align_t) char ports[];
} PythonSpeech;

static void free_speech(PythonSpeech *speech) {
  snug_transcriber_close(&speech->transcriber);
  snug_recording_close(&speech->recording);
  free(speech);
}

static void free_capsule(PyObject *capsule) {
  free_speech(PyCapsule_GetPointer(capsule, CAPSULE));
}

// Opens the file that `sound` names, unless it has samples.
static bool begin(ContextObject *self, PythonSpeech *speech, SnugRecording sound,
                  SnugTranscriptionRequest request, SnugIoError *error) {
  if (!snug_transcriber_check(self->model->text, request, error)) {
    return false;
  }
  speech->recording = sound;
  speech->recording.name = "sound";
  speech->recording.rate = sound.rate != 0 ? sound.rate : self->model->text->transcription.rate;
  return (!sound.name || snug_recording_open(&speech->recording, sound.name, error)) &&
         snug_transcriber_open(&speech->transcriber, self->model, self->context, speech->ports,
                               error) &&
         snug_transcriber_begin(&speech->transcriber, &speech->recording, request, error);
}

PyObject *context_begin_speech(ContextObject *self, PyObject *arguments) {
  PyObject *path = NULL;
  Py_buffer samples;
  long long rate = 0;
  SnugTranscriptionRequest request;
  int is_timed = 0;
  if (!PyArg_ParseTuple(arguments, "Oy*Lzzp", &path, &samples, &rate, &request.language,
                        &request.task, &is_timed)) {
    return NULL;
  }
  request.is_timed = is_timed;
  SnugRecording sound = {.rate = rate, samples.buf, samples.len / (Py_ssize_t)sizeof(float)};
  PyBuffer_Release(&samples);
  if (path != Py_None && PyBytes_AsStringAndSize(path, (char **)&sound.name, NULL) != 0) {
    return NULL;
  }
  PythonSpeech *speech = calloc(sizeof *speech + (size_t)self->model->plan.port_bytes, 1);
  if (!speech) {
    return PyErr_NoMemory();
  }
  SnugIoError error;
  self->holds_text = false;
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = begin(self, speech, sound, request, &error);
  PyEval_RestoreThread(thread);
  PyObject *capsule = ok ? PyCapsule_New(speech, CAPSULE, free_capsule) : NULL;
  if (!capsule) {
    free_speech(speech);
  }
  return ok ? capsule : raise_status(error.status, error.message);
}

PyObject *context_next_speech(ContextObject *self, PyObject *capsule) {
  (void)self;
  PythonSpeech *speech = PyCapsule_GetPointer(capsule, CAPSULE);
  if (!speech) {
    return NULL;
  }
  SnugSegment segment;
  SnugIoError error;
  PyThreadState *thread = PyEval_SaveThread();
  bool ok = snug_transcriber_next(&speech->transcriber, &segment, &error);
  PyEval_RestoreThread(thread);
  if (!ok) {
    return raise_status(error.status, error.message);
  }
  if (segment.text.length == 0) {
    return Py_BuildValue("{sz sd}", "language", snug_transcriber_language(&speech->transcriber),
                         "duration", snug_recording_seconds(&speech->recording));
  }
  return Py_BuildValue("dds#N", segment.start, segment.end, segment.text.bytes,
                       (Py_ssize_t)segment.text.length,
                       list_of_tokens(segment.tokens, segment.token_count));
}
