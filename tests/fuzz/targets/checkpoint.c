// Checkpoints: training resumes from the input for a few steps, and `run` takes it by `--load`.
// With `--seeds=FOLDER`, the target trains from the start instead, and leaves what it saves there.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/saved.h"
#include "runner/runner.h"
#include "tests/fuzz/common/mutate.h"
#include "tests/fuzz/common/trainee.h"

enum { MORE_STEPS = 3, SEED_STEPS = 5 };

bool digest_truly(const SnugFile *file, const char *except, uint32_t *digest, SnugIoError *error)
    ORIGINAL(snug_digest_file);
bool digest_as_recorded(const SnugFile *file, const char *except, uint32_t *digest,
                        SnugIoError *error) WRAPPER_OF(snug_digest_file);

// Every checksum matches, as that of a file from a faulty writer would.
bool digest_as_recorded(const SnugFile *file, const char *except, uint32_t *digest,
                        SnugIoError *error) {
  uint64_t recorded = 0;
  bool ok = digest_truly(file, except, digest, error) &&
            snug_saved_number(file, SNUG_CHECKSUM_KEY, &recorded, error);
  *digest = (uint32_t)recorded;
  return ok;
}

static int execute(const char **words) {
  int count = 0;
  while (words[count]) {
    count++;
  }
  return snug_runner_main(&trainee, count, (char **)words);
}

static int train(const char *folder, uint64_t steps, bool has_buckets) {
  char last[24];
  snprintf(last, sizeof last, "%" PRIu64, steps);
  FuzzPath data = fuzz_path("data.safetensors");
  FuzzPath log = fuzz_path("log.jsonl");
  fuzz_remove(log.text);
  return execute((const char *[]){"trainee", "train", "--data", data.text, "--valid", data.text,
                                  "--checkpoint", folder, "--log", log.text, "--steps", last,
                                  "--save-every", "2", has_buckets ? "--bucket" : NULL, "2", NULL});
}

static void resume(const char *path, const uint8_t *data, size_t size) {
  SnugIoError error;
  uint64_t step = 0;
  SnugFile *file = snug_file_open(path, &error);
  const char *bucket = file ? snug_file_metadata(file, "snug.train.setting.--bucket") : NULL;
  bool has_buckets = bucket && strcmp(bucket, "2") == 0;
  if (!file || !snug_saved_number(file, "snug.train.step", &step, &error) || step == 0) {
    step = 1;
  }
  snug_file_close(file);

  FuzzPath folder = fuzz_path("run");
  fuzz_remove(folder.text);
  mkdir(folder.text, 0700);
  char name[64];
  snprintf(name, sizeof name, "run/step-%09" PRIu64 ".safetensors", step);
  fuzz_begin(name, data, size);
  train(folder.text, step < UINT64_MAX - MORE_STEPS ? step + MORE_STEPS : UINT64_MAX, has_buckets);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FuzzPath path = fuzz_begin("state", data, size);
  execute(
      (const char *[]){"trainee", "run", "--entry", "train", "x=[[1]]", "--load", path.text, NULL});
  resume(path.text, data, size);
  return 0;
}

static bool write_seeds(const char *folder) {
  FuzzPath plain;
  FuzzPath sorted;
  FuzzPath archive;
  snprintf(plain.text, sizeof plain.text, "%s/plain", folder);
  snprintf(sorted.text, sizeof sorted.text, "%s/sorted", folder);
  snprintf(archive.text, sizeof archive.text, "%s/state.npz", folder);
  return train(plain.text, SEED_STEPS, false) == 0 && train(sorted.text, SEED_STEPS, true) == 0 &&
         execute((const char *[]){"trainee", "run", "--entry", "train", "x=[[1]]", "--save",
                                  archive.text, NULL}) == 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  static const char option[] = "--seeds=";
  trainee_write_data(fuzz_path("data.safetensors").text);
  if (*argc == 2 && strncmp((*argv)[1], option, strlen(option)) == 0) {
    exit(write_seeds((*argv)[1] + strlen(option)) ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  return mutate_header(data, size, room, seed, 0, sizeof(uint64_t));
}
