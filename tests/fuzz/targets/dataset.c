// What `snug dataset` reads besides text: a vocabulary if the input starts like one, or else WAV.
#include <math.h>

#include "cli/dataset/vocabulary.h"
#include "io/wav.h"
#include "tests/fuzz/common/mutate.h"

typedef struct Reading {
  Cleanups cleanups;
  const char *path;
} Reading;

static bool is_json(const uint8_t *data, size_t size) {
  return size > 0 && data[0] == '{';
}

static void read_vocabulary(void *data) {
  Reading *reading = data;
  Vocabulary vocabulary = vocabulary_read(&reading->cleanups, reading->path);
  FOR_EACH (token, vocabulary.by_id) {
    if (token->id != token_at || vocabulary_token(&vocabulary, token->text) != token) {
      fuzz_fail("token %d is not found by its text", token_at);
    }
  }
}

static void read_sound(const char *path) {
  enum { MOST_SAMPLES = 50 };
  float samples[MOST_SAMPLES];
  SnugWav wav;
  FILE *file = fopen(path, "rb");
  for (int count = snug_wav_start(&wav, file); count > 0;) {
    count = snug_wav_read(&wav, samples, MOST_SAMPLES);
    for (int i = 0; i < count; i++) {
      if (!isfinite(samples[i])) {
        fuzz_fail("a sample is not finite");
      }
    }
  }
  fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FuzzPath path = fuzz_begin("input", data, size);
  if (!is_json(data, size)) {
    read_sound(path.text);
    return 0;
  }
  Context context = {0};
  Reading reading = {{.context = &context}, path.text};
  context_try(&context, read_vocabulary, &reading);
  cleanups_run(&reading.cleanups, 0);
  context_destroy(&context);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  static const char *const specials[] = {"[]", "{}", "null", "\"\"", "\"\\u0000\"", "\"a\"", NULL};
  return is_json(data, size) ? mutate_text(data, size, room, seed, specials)
                             : LLVMFuzzerMutate(data, size, room);
}
