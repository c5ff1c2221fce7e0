// Writes a tensor of samples as a WAV file of one channel and 16 bits.
#include <math.h>

#include "io/convert.h"
#include "io/encoders.h"

enum { SAMPLE_BYTES = 2, FORMAT_BYTES = 16, TAG_PCM = 1 };
enum { HEADER_BYTES = 36 }; // That the file's length counts.

typedef struct SampleEncoder {
  SnugSink *sink;
  SnugElement element;
} SampleEncoder;

// The scale is that of the reader. What lies beyond the range is clipped, and NaN is silence.
static void encode_samples(void *owner, const void *data, int64_t bytes) {
  const SampleEncoder *encoder = owner;
  for (int64_t i = 0; i < bytes / snug_element_bytes(encoder->element); i++) {
    double level = round(snug_load_float(encoder->element, data, i) * -INT16_MIN);
    int16_t sample = (int16_t)(isnan(level) ? 0 : fmin(fmax(level, INT16_MIN), INT16_MAX));
    snug_sink_number(encoder->sink, (uint16_t)sample, SAMPLE_BYTES);
  }
}

static void write_header(SnugSink *sink, uint64_t rate, uint64_t data_bytes) {
  snug_sink_write(sink, "RIFF", 4);
  snug_sink_number(sink, HEADER_BYTES + data_bytes, 4);
  snug_sink_write(sink, "WAVEfmt ", 8);
  snug_sink_number(sink, FORMAT_BYTES, 4);
  snug_sink_number(sink, TAG_PCM, 2);
  snug_sink_number(sink, 1, 2);
  snug_sink_number(sink, rate, 4);
  snug_sink_number(sink, rate * SAMPLE_BYTES, 4);
  snug_sink_number(sink, SAMPLE_BYTES, 2);
  snug_sink_number(sink, (uint64_t)8 * SAMPLE_BYTES, 2);
  snug_sink_write(sink, "data", 4);
  snug_sink_number(sink, data_bytes, 4);
}

static bool check_sound(const SnugTensor *tensor, SnugIoError *error) {
  int long_axes = 0;
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    long_axes += tensor->shape.axes[axis] != 1;
  }
  if (long_axes > 1) {
    return snug_io_fail(error, "a .wav file holds one recording, but '%s' has the shape %s",
                        tensor->name, snug_shape_text(&tensor->shape).text);
  }
  return snug_shape_count(&tensor->shape) <= (UINT32_MAX - HEADER_BYTES) / SAMPLE_BYTES ||
         snug_io_fail(error, "'%s' is too long for a .wav file, which holds 4 GiB", tensor->name);
}

bool snug_wav_write(const char *path, const SnugContents *contents, uint64_t rate,
                    SnugIoError *error) {
  const SnugTensor *tensor = &contents->tensors[0];
  if (!check_sound(tensor, error)) {
    return snug_io_locate(error, "%s", path);
  }
  SnugSink *sink = snug_sink_open(path, error);
  if (sink == NULL) {
    return false;
  }
  write_header(sink, rate, (uint64_t)snug_shape_count(&tensor->shape) * SAMPLE_BYTES);
  if (!snug_encode_data(contents, tensor, encode_samples, &(SampleEncoder){sink, tensor->element},
                        error)) {
    snug_sink_discard(sink);
    return snug_io_locate(error, "%s", path);
  }
  return snug_sink_commit(sink, error);
}
