// Reads the samples of an uncompressed WAV file, piece by piece, as one channel of floats. Integers
// are scaled to [-1, 1), and channels are averaged. The file is read forwards, so it may be a pipe.
//
// This is the project's own code because the compiler has to stay one self-contained program, which
// a library of sound files with its codecs would not let it be, and because such libraries take a
// file that was cut short for a shorter recording.
#ifndef CLI_DATASET_WAV_H
#define CLI_DATASET_WAV_H

#include <stdio.h>

#include "support/context.h"

typedef struct Wav {
  FILE *file;
  int64_t rate;
  int channels;
  int sample_bytes;
  bool is_float;
  int64_t data_bytes; // What the header promises, or -1 if the sound goes on to the file's end.
  int64_t bytes_read;
  char problem[200]; // After a failure: what is wrong, worded to follow the file's name.
} Wav;

// Reads the header. The file stays the caller's.
bool wav_start(Wav *wav, FILE *file);

// Returns how many samples it gave, which is 0 only at the end, or -1 for a failure.
int wav_read(Wav *wav, float *samples, int most);

#endif
