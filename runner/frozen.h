// Ties saved state to the frozen weights of the model that saved it.
#ifndef SNUG_RUNNER_FROZEN_H
#define SNUG_RUNNER_FROZEN_H

#include "io/reader.h"
#include "runner/metadata.h"
#include "runtime/core/model.h"

// Adds the record of the model's frozen weights, if it has any.
void snug_record_frozen(const SnugModel *model, SnugMetadataList *metadata);

// Fails if the file records, or holds, other values for any of them.
bool snug_check_frozen(const SnugModel *model, const SnugFile *file, SnugIoError *error);

#endif
