// A window that slides along a recording, at a speech model's rate.
//
// The signal under it is the recording, resampled by the model's entry `resample`, then made at
// least one window long with silence, and then mirrored by the record's margin at both ends.
#ifndef SNUG_RUNNER_TEXT_WINDOW_H
#define SNUG_RUNNER_TEXT_WINDOW_H

#include "runner/text/recording.h"
#include "runner/text/workspace.h"
#include "runtime/core/model.h"

// It makes `up` new samples of every `down` old ones.
typedef struct SnugResampler {
  int64_t up;
  int64_t down;
  int64_t reach; // The next new sample lies at `reach + phase / up` in `old`.
  int64_t phase;
  float *old;
  int64_t filled;
} SnugResampler;

typedef struct SnugWindow {
  const SnugModel *model;
  SnugContext *context;
  const SnugTranscriptionRecord *record;
  SnugRecording *recording;
  SnugResampler resampler;
  float *samples; // Those of the window, and then some that lie ahead.
  int64_t filled;
  int64_t frame;   // The first of the window.
  int64_t length;  // The recording's samples so far, at the model's rate.
  bool has_ending; // That is all of them.
} SnugWindow;

// The caller sets the first two members.
void snug_window_lay_out(SnugWindow *window, SnugLayout *layout,
                         const SnugTranscriptionRecord *record);

// Calls one of the entries that the compiler has checked. `size` is its only size, if it has one.
bool snug_window_call(const SnugWindow *window, const char *name, int64_t size,
                      const void *const *inputs, void *const *outputs, int64_t *output_axes,
                      SnugIoError *error);

// Puts the window at the start of a recording that has not been read, or has been rewound.
bool snug_window_start(SnugWindow *window, SnugRecording *recording, SnugIoError *error);

// By at most the frames of a window.
bool snug_window_slide(SnugWindow *window, int64_t frames, SnugIoError *error);

// Whether the recording is longer than a window.
bool snug_window_is_partial(const SnugWindow *window);

// Whether it has left the recording behind.
bool snug_window_is_past_end(const SnugWindow *window);

// How many of its frames lie on the signal.
int64_t snug_window_frames(const SnugWindow *window);

#endif
