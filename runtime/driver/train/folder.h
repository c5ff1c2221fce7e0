// A folder of checkpoints: a file for each, named by its step, and links to the last and the best.
// Whenever a run is killed, the file with the highest step is whole, and the links lead to files.
#ifndef SNUG_TRAIN_FOLDER_H
#define SNUG_TRAIN_FOLDER_H

#include <dirent.h>
#include <limits.h>
#include <linux/limits.h>

#include "runtime/io/error.h"

typedef struct SnugFolder {
  const char *path;
  DIR *listing;  // Null unless it is open.
  uint64_t last; // The step of its latest checkpoint, or 0.
} SnugFolder;

typedef struct SnugPath {
  char text[PATH_MAX];
} SnugPath;

// Makes the folder if need be, and locks it against other runs until it is closed.
bool snug_folder_open(SnugFolder *folder, const char *path, SnugIoError *error);
void snug_folder_close(SnugFolder *folder);

SnugPath snug_folder_file(const SnugFolder *folder, uint64_t step);

// Points the links at `last` and at `best`, unless that is 0. Then it removes what unfinished saves
// left, and all checkpoints but the best and the latest `keep`.
bool snug_folder_tidy(SnugFolder *folder, uint64_t best, uint64_t keep, SnugIoError *error);

#endif
