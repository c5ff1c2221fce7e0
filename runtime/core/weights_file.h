// The file in which a program keeps its constants if it is compiled with --external-weights.
// docs/formats.md specifies it. The program holds a copy of the file's header, and takes only a
// file that starts with the same bytes and has the length that they give.
#ifndef SNUG_CORE_WEIGHTS_FILE_H
#define SNUG_CORE_WEIGHTS_FILE_H

#include "runtime/core/snug.h"

#include <pthread.h>
#include <stdbool.h>

#define SNUG_WEIGHTS_MAGIC "\x89SNUGWT\n"
#define SNUG_WEIGHTS_EXTENSION ".weights"

enum { SNUG_WEIGHTS_VERSION = 1, SNUG_WEIGHTS_PATH_BYTES = 4096 };

typedef struct SnugWeightsHeader {
  char magic[8];
  int64_t version;
  int64_t start; // Of the constants, which reach to the end of the file.
  int64_t file_bytes;
  uint64_t digest[2]; // Of the constants.
} SnugWeightsHeader;

// A model's record of its file. Its contexts share one mapping, which the last of them ends.
typedef struct SnugWeightsFile {
  const char *name; // As it was written.
  const SnugWeightsHeader *header;
  pthread_mutex_t lock;
  int users;
  char *pages;
} SnugWeightsFile;

// Where the file should be: beside the executable or the library that holds the record, under that
// one's name with the extension added or, if there is no such file, under the name in the record.
void snug_weights_locate(const SnugWeightsFile *file, char path[SNUG_WEIGHTS_PATH_BYTES]);

// Gives the constants.
SnugStatus snug_weights_open(SnugWeightsFile *file, const char **constants,
                             char error[SNUG_ERROR_BYTES]);
void snug_weights_close(SnugWeightsFile *file);

#endif
