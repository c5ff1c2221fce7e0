// Keeps a window's buffer filled, and a little ahead, so that the end of the recording is known
// before a frame needs it.
#include "runner/text/window.h"

#include <inttypes.h>
#include <string.h>

#include "io/inputs.h"
#include "runner/status.h"

static int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t wanted_samples(const SnugTranscriptionRecord *record) {
  return record->window_samples + 2 * record->hop;
}

static int64_t capacity(const SnugTranscriptionRecord *record) {
  return wanted_samples(record) + record->block_samples + record->margin;
}

void snug_window_lay_out(SnugWindow *window, SnugLayout *layout,
                         const SnugTranscriptionRecord *record) {
  window->record = record;
  window->samples = snug_layout_take(layout, capacity(record), sizeof(float));
  window->resampler.old = snug_layout_take(layout, record->most_old_samples, sizeof(float));
}

bool snug_window_call(const SnugWindow *window, const char *name, int64_t size,
                      const void *const *inputs, void *const *outputs, int64_t *output_axes,
                      SnugIoError *error) {
  int entry = snug_choose_entry(window->model, name, error);
  SnugStatus status = snug_call(window->context, entry, &size, inputs, outputs, output_axes);
  return snug_succeeded(status, snug_error(window->context), error);
}

static void silence(float *samples, int64_t start, int64_t end) {
  memset(samples + start, 0, (size_t)(end > start ? end - start : 0) * sizeof *samples);
}

static void drop_first(float *samples, int64_t *filled, int64_t count) {
  *filled -= count;
  memmove(samples, samples + count, (size_t)*filled * sizeof *samples);
}

static int64_t greatest_divisor(int64_t a, int64_t b) {
  return b == 0 ? a : greatest_divisor(b, a % b);
}

static void start_resampler(SnugResampler *resampler, int64_t rate,
                            const SnugTranscriptionRecord *record) {
  int64_t common = greatest_divisor(rate, record->rate);
  int64_t reach = record->reach * ((rate + record->rate - 1) / record->rate);
  *resampler = (SnugResampler){record->rate / common, rate / common, reach, .old = resampler->old,
                               .filled = reach};
  silence(resampler->old, 0, reach);
}

// Writes the next block after the window's samples. Returns as `snug_recording_read` does, except
// that only 0 means the end.
static int64_t resample(SnugWindow *window, SnugIoError *error) {
  SnugResampler *resampler = &window->resampler;
  int64_t span =
      window->record->block_samples * resampler->down / resampler->up + 2 * resampler->reach + 2;
  int64_t count = snug_recording_read(window->recording, resampler->old + resampler->filled,
                                      span - resampler->filled, error);
  if (count < 0) {
    return -1;
  }
  silence(resampler->old, resampler->filled + count, span);
  resampler->filled = span;

  const void *inputs[] = {resampler->old, &resampler->up, &resampler->down, &resampler->phase};
  void *outputs[] = {window->samples + window->filled};
  if (!snug_window_call(window, "resample", span, inputs, outputs, &count, error)) {
    return -1;
  }
  resampler->phase += count * resampler->down;
  drop_first(resampler->old, &resampler->filled, resampler->phase / resampler->up);
  resampler->phase %= resampler->up;
  int64_t due =
      (window->recording->position * resampler->up + resampler->down - 1) / resampler->down;
  return smaller(count, due - window->length);
}

static void mirror(float *edge, int64_t margin, int64_t direction) {
  for (int64_t i = 1; i <= margin; i++) {
    edge[direction * i] = edge[-direction * i];
  }
}

static void add_ending(SnugWindow *window) {
  const SnugTranscriptionRecord *record = window->record;
  silence(window->samples, window->filled, capacity(record));
  int64_t lacking = record->frames * record->hop - window->length;
  mirror(window->samples + window->filled + (lacking > 0 ? lacking : 0) - 1, record->margin, 1);
  window->has_ending = true;
}

static bool fill(SnugWindow *window, SnugIoError *error) {
  int64_t wanted = wanted_samples(window->record);
  while (window->filled < wanted && !window->has_ending) {
    int64_t count = window->resampler.up != window->resampler.down
                        ? resample(window, error)
                        : snug_recording_read(window->recording, window->samples + window->filled,
                                              wanted - window->filled, error);
    if (count < 0) {
      return false;
    }
    window->filled += count;
    window->length += count;
    if (count == 0) {
      add_ending(window);
    }
  }
  if (window->has_ending) {
    window->filled = capacity(window->record);
  }
  return true;
}

bool snug_window_start(SnugWindow *window, SnugRecording *recording, SnugIoError *error) {
  const SnugTranscriptionRecord *record = window->record;
  int64_t lowest = (record->rate + record->most_ratio - 1) / record->most_ratio;
  int64_t highest = record->rate * record->most_ratio;
  if (recording->rate < lowest || recording->rate > highest) {
    return snug_io_fail(
        error, "'%s' has a rate of %" PRId64 " Hz; the model takes from %" PRId64 " to %" PRId64,
        recording->name, recording->rate, lowest, highest);
  }
  start_resampler(&window->resampler, recording->rate, record);
  window->recording = recording;
  window->filled = record->margin;
  window->frame = window->length = 0;
  window->has_ending = false;
  if (!fill(window, error)) {
    return false;
  }
  mirror(window->samples + record->margin, record->margin, -1);
  return true;
}

bool snug_window_slide(SnugWindow *window, int64_t frames, SnugIoError *error) {
  window->frame += frames;
  drop_first(window->samples, &window->filled, frames * window->record->hop);
  silence(window->samples, window->filled, capacity(window->record));
  return fill(window, error);
}

bool snug_window_is_partial(const SnugWindow *window) {
  return window->length / window->record->hop > window->record->frames;
}

bool snug_window_is_past_end(const SnugWindow *window) {
  return window->frame >= window->length / window->record->hop;
}

int64_t snug_window_frames(const SnugWindow *window) {
  const SnugTranscriptionRecord *record = window->record;
  int64_t total = snug_window_is_partial(window) ? window->length / record->hop : record->frames;
  return smaller(total - window->frame, record->frames);
}
