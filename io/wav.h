// Reads the samples of an uncompressed WAV file, piece by piece, as one channel of floats. Integers
// are scaled to [-1, 1), and channels are averaged. The file is read forwards, so it may be a pipe.
//
// This is the project's own code because the compiler and its executables are self-contained, which
// a library of sound files with its codecs would not let them be, and because such libraries take a
// file that was cut short for a shorter recording.
#ifndef SNUG_IO_WAV_H
#define SNUG_IO_WAV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct SnugWav {
  FILE *file;
  int64_t rate;
  int channels;
  int sample_bytes;
  bool is_float;
  int64_t data_bytes; // What the header promises, or -1 if the sound goes on to the file's end.
  int64_t bytes_read;
  char problem[200]; // After a failure: what is wrong, worded to follow the file's name.
} SnugWav;

// Reads the header. The file stays the caller's.
bool snug_wav_start(SnugWav *wav, FILE *file);

// Returns how many samples it gave, which is 0 only at the end, or -1 for a failure.
int snug_wav_read(SnugWav *wav, float *samples, int most);

#endif
