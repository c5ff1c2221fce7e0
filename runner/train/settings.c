// The settings of a run: its data, options and bounds, as text. A run that resumes must have those
// of its checkpoint, and the ranks of a job must have the same.
#include <inttypes.h>
#include <string.h>

#include "io/crc.h"
#include "runner/ranks.h"
#include "runner/train/run.h"

#define SETTING SNUG_TRAIN_PREFIX "setting."

static void add_data_settings(SnugMetadataList *metadata, const char *option,
                              const SnugFeeds *feeds) {
  if (feeds->count != 1) {
    snug_metadata_add(metadata, SETTING, option, feeds->count > 0 ? "%d files" : "none",
                      feeds->count);
  }
  for (int i = 0; i < feeds->count; i++) {
    const SnugColumns *columns = &feeds->items[i].batcher.dataset.columns;
    snug_metadata_add(metadata, snug_feed_key(feeds, i, SETTING, option).text, "",
                      "%" PRId64 " examples for '%s' with the digest %08" PRIx32,
                      columns->example_count, columns->entry->name, columns->digest);
  }
}

static void add_limit_setting(SnugMetadataList *metadata, const char *name, uint64_t limit) {
  snug_metadata_add(metadata, SETTING, name, limit > 0 ? "%" PRIu64 : "none", limit);
}

static void add_bound_settings(SnugMetadataList *metadata, const SnugFeeds *feeds, int index) {
  const SnugEntryInfo *entry = feeds->items[index].entry;
  for (const SnugSizeInfo *size = entry->sizes; size < entry->sizes + entry->size_count; size++) {
    snug_metadata_add(metadata, snug_feed_key(feeds, index, SETTING, "dim ").text, size->name,
                      "from %" PRId64 " to %" PRId64, size->low, size->high);
  }
  for (int i = 0; i < entry->joint_count; i++) {
    snug_metadata_add(metadata, snug_feed_key(feeds, index, SETTING, "joint ").text,
                      entry->joints[i].text, "up to %" PRId64, entry->joints[i].bound);
  }
}

void snug_run_add_settings(const SnugTrainingRun *run, SnugMetadataList *metadata) {
  const SnugArguments *arguments = run->arguments;
  const SnugFeeds *feeds = &run->training;
  if (arguments->command == SNUG_EXECUTABLE_FINETUNE) {
    snug_metadata_add(metadata, SETTING, "--rate", "%.7g", arguments->rate);
  }
  add_data_settings(metadata, "--data", feeds);
  add_data_settings(metadata, "--valid", &run->validation);
  snug_metadata_add(metadata, SETTING, "--seed", "%" PRIu64, run->arguments->seed);
  for (int i = 0; i < feeds->count; i++) {
    snug_metadata_add(metadata, snug_feed_key(feeds, i, SETTING, "--batch").text, "", "%" PRId64,
                      feeds->items[i].batcher.most_rows);
  }
  add_limit_setting(metadata, "--batch-tokens", arguments->batch_tokens);
  add_limit_setting(metadata, "--bucket", arguments->bucket);
  snug_metadata_add(metadata, SETTING, "--overlong", "%s",
                    snug_overlong_names[arguments->overlong]);
  for (int i = 0; i < feeds->count; i++) {
    add_bound_settings(metadata, feeds, i);
    if (feeds->count > 1) {
      snug_metadata_add(metadata, snug_feed_key(feeds, i, SETTING, "--share").text, "", "%.17g",
                        feeds->items[i].share);
    }
  }
}

bool snug_run_check_settings(const SnugTrainingRun *run, const SnugFile *file, SnugIoError *error) {
  SnugMetadataList settings = {0};
  snug_run_add_settings(run, &settings);
  bool ok = !settings.is_incomplete || snug_io_no_memory(error);
  for (int i = 0; ok && i < settings.count; i++) {
    const SnugMetadata *setting = &settings.items[i];
    const char *before = snug_file_metadata(file, setting->key);
    ok = (before != NULL && strcmp(before, setting->value) == 0) ||
         snug_io_fail(error,
                      "%s: cannot resume: %s was %s, and is now %s; to go on from its weights, "
                      "give it to --load and choose another folder",
                      snug_file_path(file), setting->key + strlen(SETTING),
                      before != NULL ? before : "none", setting->value);
  }
  snug_metadata_free(&settings);
  return ok;
}

static bool check_alike(const SnugTrainingRun *run, uint32_t digest, const char *what,
                        SnugIoError *error) {
  return snug_ranks_agree(run->caller.model, digest) ||
         snug_io_fail(error, "the ranks differ in %s; each needs the same files and command", what);
}

bool snug_run_check_ranks(SnugTrainingRun *run, SnugIoError *error) {
  if (!run->caller.has_peers) {
    return true;
  }
  const SnugArguments *arguments = run->arguments;
  SnugMetadataList metadata = {0};
  snug_run_add_settings(run, &metadata);
  snug_metadata_add(&metadata, SETTING, "--steps, --epochs or --valid-every",
                    "%" PRIu64 " %" PRIu64 " %" PRIu64, arguments->steps, arguments->epochs,
                    arguments->valid_every);
  bool ok = (!metadata.is_incomplete || snug_io_no_memory(error)) &&
            check_alike(run, (uint32_t)metadata.count, "their entries", error);
  for (const SnugMetadata *note = metadata.items; ok && note < metadata.items + metadata.count;
       note++) {
    uint32_t digest = snug_crc(0, note->value, (int64_t)strlen(note->value));
    ok = check_alike(run, digest, note->key + strlen(SETTING), error);
  }
  snug_metadata_free(&metadata);
  uint32_t digest = 0;
  return ok && snug_run_digest_state(run, &digest, error) &&
         check_alike(run, digest, "their first weights or state", error);
}
