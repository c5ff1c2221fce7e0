// Decides which files in its folder a run may remove or replace: only its own checkpoints, and of
// those only the ones beyond --keep. Each checkpoint records the value of --keep.
#include <stdio.h>

#include "io/saved.h"
#include "runner/state.h"
#include "runner/train/run.h"

enum { USUAL_KEEP = 3 };

// The step of a checkpoint that this run could resume from, and 0 for any other file.
static uint64_t own_step(const SnugTrainingRun *run, const char *path) {
  SnugIoError ignored;
  uint64_t step = 0;
  SnugFile *file = snug_file_open(path, &ignored);
  bool is_own = file != NULL && snug_run_check_settings(run, file, &ignored) &&
                snug_restore_state(run->caller.model, NULL, file, &ignored) &&
                snug_saved_number(file, SNUG_TRAIN_PREFIX "step", &step, &ignored);
  snug_file_close(file);
  return is_own ? step : 0;
}

// Copying a folder may have turned the link into a copy of its checkpoint.
static bool claim_link(SnugTrainingRun *run, const char *name, SnugIoError *error) {
  SnugPath path = snug_folder_path(&run->folder, name);
  return snug_folder_has_link(&run->folder, name) || own_step(run, path.text) > 0 ||
         snug_claim(&run->claims, SNUG_USE_CREATE, "--checkpoint", path.text, error);
}

// A checkpoint without the record may come from a run that was told to keep any number.
static uint64_t choose_keep(const SnugTrainingRun *run) {
  if (run->arguments->keep > 0) {
    return run->arguments->keep;
  }
  if (run->folder.last == 0) {
    return USUAL_KEEP;
  }
  if (run->record.keep == 0) {
    fprintf(stderr,
            "note: %s does not say how many checkpoints to keep, so all are kept; "
            "--keep N sets a limit\n",
            run->folder.path);
  }
  return run->record.keep;
}

bool snug_run_settle_folder(SnugTrainingRun *run, SnugIoError *error) {
  SnugFolder *folder = &run->folder;
  if (!claim_link(run, SNUG_LAST_CHECKPOINT, error) ||
      (run->validation.count > 0 && !claim_link(run, SNUG_BEST_CHECKPOINT, error))) {
    return false;
  }
  for (size_t i = folder->count; i-- > 0;) {
    if (own_step(run, snug_folder_file(folder, folder->steps[i]).text) != folder->steps[i]) {
      snug_folder_disown(folder, i);
    }
  }
  run->record.keep = choose_keep(run);
  return true;
}

bool snug_run_tidy_folder(SnugTrainingRun *run, SnugIoError *error) {
  const SnugRecord *record = &run->record;
  return snug_folder_tidy(&run->folder, record->best_step,
                          record->keep > 0 ? record->keep : UINT64_MAX, error);
}
