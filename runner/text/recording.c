// Reads a recording through the WAV reader, or copies it from the caller's samples.
#include "runner/text/recording.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>

static bool refuse(const SnugRecording *recording, const char *problem, SnugIoError *error) {
  return recording->wav.file == stdin ? snug_io_fail(error, "standard input %s", problem)
                                      : snug_io_fail(error, "'%s' %s", recording->name, problem);
}

static bool refuse_unreadable(const SnugRecording *recording, SnugIoError *error) {
  return snug_io_fail(error, "cannot read '%s': %s", recording->name, strerror(errno));
}

bool snug_recording_open(SnugRecording *recording, const char *path, SnugIoError *error) {
  *recording = (SnugRecording){.name = path};
  FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  if (file == NULL) {
    return refuse_unreadable(recording, error);
  }
  if (!snug_wav_start(&recording->wav, file)) {
    return refuse(recording, recording->wav.problem, error);
  }
  recording->rate = recording->wav.rate;
  recording->file_start = ftell(file);
  return true;
}

void snug_recording_close(SnugRecording *recording) {
  if (recording->wav.file != NULL && recording->wav.file != stdin) {
    fclose(recording->wav.file);
  }
}

// Both of these return as `snug_wav_read` does.
static int read_file(SnugRecording *recording, float *samples, int most, SnugIoError *error) {
  int count = snug_wav_read(&recording->wav, samples, most);
  return count >= 0 || refuse(recording, recording->wav.problem, error) ? count : -1;
}

static int read_memory(SnugRecording *recording, float *samples, int most, SnugIoError *error) {
  int count = 0;
  for (; count < most && recording->position + count < recording->count; count++) {
    samples[count] = recording->samples[recording->position + count];
    if (!isfinite(samples[count])) {
      refuse(recording, "has a sample that is not a finite f32", error);
      return -1;
    }
  }
  return count;
}

int64_t snug_recording_read(SnugRecording *recording, float *samples, int64_t count,
                            SnugIoError *error) {
  int64_t done = 0;
  for (int piece = 1; done < count && piece > 0; done += piece) {
    int most = count - done < INT_MAX ? (int)(count - done) : INT_MAX;
    piece = (recording->wav.file != NULL ? read_file : read_memory)(recording, samples + done, most,
                                                                    error);
    if (piece < 0) {
      return -1;
    }
    recording->position += piece;
  }
  return done;
}

bool snug_recording_rewind(SnugRecording *recording, SnugIoError *error) {
  recording->position = recording->wav.bytes_read = 0;
  return recording->wav.file == NULL ||
         fseek(recording->wav.file, recording->file_start, SEEK_SET) == 0 ||
         refuse_unreadable(recording, error);
}
