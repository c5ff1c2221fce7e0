// From a recording to segments of text, with a speech model's entries (docs/transcribe.md). The
// command `transcribe` and the Python package are both built on this.
//
// With timestamps, the model writes each segment of a window between two of them. If it ends
// inside a segment, or says that another begins, the window's edge has cut that one: it is dropped,
// and the next window starts where the last whole one ended.
#ifndef SNUG_RUNNER_TEXT_TRANSCRIBER_H
#define SNUG_RUNNER_TEXT_TRANSCRIBER_H

#include "runner/text/window.h"

typedef struct SnugTranscriptionRequest {
  const char *language; // This and the task are null for the model's default.
  const char *task;
  bool is_timed; // A long recording is so anyway.
} SnugTranscriptionRequest;

typedef struct SnugSegment {
  double start; // In seconds, as is the end.
  double end;
  SnugString text; // Whole UTF-8. It and the tokens last until the next call.
  const int64_t *tokens;
  int64_t token_count;
} SnugSegment;

typedef struct SnugTranscriber {
  const SnugTextRecord *record;
  SnugTextWorkspace workspace;
  SnugWindow window;
  float *logits;
  float peak;
  bool is_timed;
  bool has_text;
  int64_t *prompt;
  int64_t prompt_length;
  int64_t *tokens; // Those of the window, after the prompt.
  int64_t count;
  int64_t given;  // Those that have been given out in segments.
  int64_t stride; // Once the window's text has ended: the frames to the next window. Until then 0.
  char *text;
} SnugTranscriber;

// What the plan must hold for one.
int64_t snug_transcriber_bytes(const SnugTranscriptionRecord *record);

// Fails, with the cause, if the program cannot transcribe, or lacks the language or the task.
bool snug_transcriber_check(const SnugTextRecord *record, SnugTranscriptionRequest request,
                            SnugIoError *error);

// `ports` has the plan's `port_bytes`. It is to be closed whether or not this succeeds.
bool snug_transcriber_open(SnugTranscriber *transcriber, const SnugModel *model,
                           SnugContext *context, void *ports, SnugIoError *error);
void snug_transcriber_close(SnugTranscriber *transcriber);

// The request has been checked. The recording must last until the last segment.
bool snug_transcriber_begin(SnugTranscriber *transcriber, SnugRecording *recording,
                            SnugTranscriptionRequest request, SnugIoError *error);

// The code of the language that was given or detected, or null if the prompt has none.
const char *snug_transcriber_language(const SnugTranscriber *transcriber);

// The next segment that has text, or at the end one that has none. The texts add up to the
// transcript, so most begin with a space.
bool snug_transcriber_next(SnugTranscriber *transcriber, SnugSegment *segment, SnugIoError *error);

#endif
