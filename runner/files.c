// Claims the file of each option that has one.
#include "runner/files.h"

#include "io/inputs.h"
#include "io/saved.h"

static bool claim_data(SnugClaims *claims, SnugWords words, SnugIoError *error) {
  bool ok = true;
  for (int i = 0; ok && i < words.count; i++) {
    ok = snug_claim(claims, SNUG_USE_READ, "data", snug_path_in_word(words.items[i]), error);
  }
  return ok;
}

static bool claim_inputs(SnugClaims *claims, const SnugEntryInfo *entry,
                         const SnugArguments *arguments, SnugIoError *error) {
  bool ok = snug_claim(claims, SNUG_USE_READ, "weights", arguments->weights_file, error);
  for (int i = 0; ok && i < arguments->sources.count; i++) {
    ok = snug_claim(claims, SNUG_USE_READ, "input", arguments->sources.items[i], error);
  }
  for (int i = 0; ok && i < arguments->inputs.count; i++) {
    const char *path = snug_input_file(entry, arguments->inputs.items[i]);
    ok = snug_claim(claims, SNUG_USE_READ, "input", path, error);
  }
  char last[PATH_MAX];
  return ok && claim_data(claims, arguments->data, error) &&
         claim_data(claims, arguments->valid, error) &&
         (arguments->load == NULL || snug_claim(claims, SNUG_USE_LOAD, "input",
                                                snug_saved_path(arguments->load, last), error));
}

bool snug_claim_arguments(SnugClaims *claims, const SnugEntryInfo *entry,
                          const SnugArguments *arguments, SnugIoError *error) {
  return claim_inputs(claims, entry, arguments, error) &&
         snug_claim(claims, SNUG_USE_WRITE, "-o", arguments->output, error) &&
         snug_claim(claims, SNUG_USE_SAVE, "--save", arguments->save, error) &&
         snug_claim(claims, SNUG_USE_WRITE, "--log", arguments->log, error);
}
