// Records a model's frozen weights in saved state, and checks a file against them.
//
// The compiler took their fingerprints from the values before it packed or rounded them. A weight
// that only one side knows is not a mismatch, since programs with other entries read other weights.
#include "runner/frozen.h"

#include <stdlib.h>
#include <string.h>

#include "io/frozen.h"
#include "io/saved.h"

typedef struct RecordedWeight {
  const char *name;
  const char *file_name;
  const char *fingerprint; // Null after the last weight.
} RecordedWeight;

static const char *after(const char *string) {
  return string + strlen(string) + 1;
}

static RecordedWeight weight_after(const char *string) {
  const char *name = after(string);
  return *name != '\0' ? (RecordedWeight){name, after(name), after(after(name))}
                       : (RecordedWeight){0};
}

static size_t count_weights(const SnugModel *model) {
  size_t count = 0;
  for (const char *at = model->frozen; at != NULL; count += at != NULL) {
    at = weight_after(at).fingerprint;
  }
  return count;
}

void snug_record_frozen(const SnugModel *model, SnugMetadataList *metadata) {
  if (count_weights(model) == 0) {
    return;
  }
  snug_metadata_add(metadata, SNUG_FROZEN_KEY, "", "%d", SNUG_FROZEN_VERSION);
  if (*model->frozen != '\0') {
    snug_metadata_add(metadata, SNUG_FROZEN_SEED_KEY, "", "%s", model->frozen);
  }
  for (RecordedWeight weight = weight_after(model->frozen); weight.fingerprint != NULL;
       weight = weight_after(weight.fingerprint)) {
    snug_metadata_add(metadata, snug_frozen_key(weight.file_name).text, "", "%s",
                      weight.fingerprint);
  }
}

// After `from`, a state may go by the name that a frozen weight has in the source.
static bool is_state(const SnugModel *model, const SnugFile *file, const SnugFileTensor *tensor) {
  for (int i = 0; i < model->state_count; i++) {
    const SnugStateInfo *state = &model->states[i];
    if (snug_saved_find(file, state->tensor.name, state->file_name) == tensor) {
      return true;
    }
  }
  return false;
}

// The file has the weight itself if it is a weights file, or if the program that saved it could
// change the weight.
static bool compare(const SnugModel *model, const SnugFile *file, RecordedWeight weight,
                    bool *agrees, SnugIoError *error) {
  const char *recorded = snug_frozen_find(file, weight.name, weight.file_name);
  const SnugFileTensor *tensor = snug_saved_find(file, weight.name, weight.file_name);
  *agrees = recorded == NULL || snug_fingerprints_agree(recorded, weight.fingerprint);
  return recorded != NULL || tensor == NULL || is_state(model, file, tensor) ||
         snug_fingerprint_fits(weight.fingerprint, file, tensor, agrees, error);
}

bool snug_check_frozen(const SnugModel *model, const SnugFile *file, SnugIoError *error) {
  size_t room = count_weights(model);
  if (room == 0) {
    return true;
  }
  const char **others = calloc(room, sizeof *others);
  if (others == NULL) {
    return snug_io_no_memory(error);
  }
  int64_t count = 0;
  bool ok = true;
  for (RecordedWeight weight = weight_after(model->frozen); ok && weight.fingerprint != NULL;
       weight = weight_after(weight.fingerprint)) {
    bool agrees = true;
    ok = compare(model, file, weight, &agrees, error);
    if (!agrees) {
      others[count++] = weight.name;
    }
  }
  ok = ok &&
       (count == 0 || snug_frozen_refuse(file, SNUG_NAMES(others, count), model->frozen, error));
  free(others);
  return ok;
}
