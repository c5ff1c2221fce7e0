// One channel of sound, from a WAV file or from memory, read piece by piece.
#ifndef SNUG_RUNNER_TEXT_RECORDING_H
#define SNUG_RUNNER_TEXT_RECORDING_H

#include "io/error.h"
#include "io/wav.h"

// For sound in memory, set the first four members.
typedef struct SnugRecording {
  const char *name; // For messages.
  int64_t rate;
  const float *samples;
  int64_t count;
  int64_t position; // The samples that have been read.
  SnugWav wav;
  int64_t file_start; // The offset of the file's first sample, or -1 in a pipe.
} SnugRecording;

// "-" is standard input. The recording is to be closed whether or not this succeeds.
bool snug_recording_open(SnugRecording *recording, const char *path, SnugIoError *error);
void snug_recording_close(SnugRecording *recording);

// Returns how many samples it gave, which is less than `count` only at the end, or -1 on failure.
int64_t snug_recording_read(SnugRecording *recording, float *samples, int64_t count,
                            SnugIoError *error);

// Of what has been read.
static inline double snug_recording_seconds(const SnugRecording *recording) {
  return (double)recording->position / (double)recording->rate;
}

static inline bool snug_recording_can_rewind(const SnugRecording *recording) {
  return recording->file_start >= 0;
}

bool snug_recording_rewind(SnugRecording *recording, SnugIoError *error);

#endif
