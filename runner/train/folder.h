// A folder of checkpoints: a file for each, named by its step, and links to the last and the best.
// Whenever a run is killed, the file with the highest step is whole, and the links lead to files.
#ifndef SNUG_RUNNER_TRAIN_FOLDER_H
#define SNUG_RUNNER_TRAIN_FOLDER_H

#include <dirent.h>
#include <limits.h>
#include <linux/limits.h>

#include "io/claims.h"

#define SNUG_BEST_CHECKPOINT "best.safetensors"

typedef struct SnugFolder {
  const char *path;
  const SnugClaims *claims; // The command's other files, which it never removes.
  DIR *listing;             // Null unless it is open.
  uint64_t last;            // The step of its latest checkpoint, or 0.
  uint64_t *steps;          // Those of its checkpoints, rising.
  size_t count;
} SnugFolder;

typedef struct SnugPath {
  char text[PATH_MAX];
} SnugPath;

// Makes the folder if need be, and locks it against other runs until it is closed. Every file with
// the name of a checkpoint counts as one, until it is disowned.
bool snug_folder_open(SnugFolder *folder, const char *path, const SnugClaims *claims,
                      SnugIoError *error);
void snug_folder_close(SnugFolder *folder);

SnugPath snug_folder_path(const SnugFolder *folder, const char *name);
SnugPath snug_folder_file(const SnugFolder *folder, uint64_t step);

// Whether the name is a link of the kind that `snug_folder_tidy` makes.
bool snug_folder_has_link(const SnugFolder *folder, const char *name);

// Takes `steps[index]` off the list, so that its file is neither counted nor removed.
void snug_folder_disown(SnugFolder *folder, size_t index);

// Notes that this step has just been saved.
bool snug_folder_add(SnugFolder *folder, uint64_t step, SnugIoError *error);

// Points the links at `last` and at `best`, unless that is 0. Then it removes what unfinished saves
// left, and all checkpoints but the best and the latest `keep`.
bool snug_folder_tidy(SnugFolder *folder, uint64_t best, uint64_t keep, SnugIoError *error);

#endif
