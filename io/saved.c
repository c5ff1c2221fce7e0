// Reads the metadata that marks a file as saved state.
#include "io/saved.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "io/digest.h"
#include "io/frozen.h"
#include "io/literal.h"

const char *snug_saved_path(const char *path, char last[PATH_MAX]) {
  snprintf(last, PATH_MAX, "%s/" SNUG_LAST_CHECKPOINT, path);
  return access(last, F_OK) == 0 ? last : path;
}

bool snug_saved_number(const SnugFile *file, const char *key, uint64_t *number,
                       SnugIoError *error) {
  const char *text = snug_file_metadata(file, key);
  *number = 0;
  return text == NULL || snug_parse_unsigned(text, number) ||
         snug_io_fail(error, "%s: the metadata is corrupt: %s is '%s', not a whole number",
                      snug_file_path(file), key, text);
}

static bool check_version(const SnugFile *file, const char *key, const char *what, uint64_t newest,
                          SnugIoError *error) {
  uint64_t version = 0;
  return snug_saved_number(file, key, &version, error) &&
         (version <= newest ||
          snug_io_fail(error,
                       "%s: %s was saved in format version %" PRIu64 " by a newer "
                       "Snug; this one reads version %" PRIu64,
                       snug_file_path(file), what, version, newest));
}

static bool check_checksum(const SnugFile *file, SnugIoError *error) {
  uint64_t recorded = 0;
  uint32_t digest = 0;
  return snug_saved_number(file, SNUG_CHECKSUM_KEY, &recorded, error) &&
         snug_digest_file(file, SNUG_CHECKSUM_KEY, &digest, error) &&
         (digest == recorded ||
          snug_io_fail(error, "%s: the file is damaged: it does not match its " SNUG_CHECKSUM_KEY,
                       snug_file_path(file)));
}

bool snug_saved_check(const SnugFile *file, SnugIoError *error) {
  return check_version(file, SNUG_VERSION_KEY, "the state", SNUG_SAVED_VERSION, error) &&
         check_version(file, SNUG_FROZEN_KEY, "the record of frozen weights", SNUG_FROZEN_VERSION,
                       error) &&
         (snug_file_metadata(file, SNUG_CHECKSUM_KEY) == NULL || check_checksum(file, error));
}

const SnugFileTensor *snug_saved_find(const SnugFile *file, const char *name,
                                      const char *file_name) {
  const SnugFileTensor *tensor = file_name != NULL ? snug_file_find(file, file_name) : NULL;
  return tensor != NULL ? tensor : snug_file_find(file, name);
}

bool snug_saved_is_state(const SnugFile *file, const char *name) {
  size_t root = strcspn(name, ".");
  const char *list = snug_file_metadata(file, SNUG_STATES_KEY);
  while (list != NULL && *list != '\0') {
    size_t length = strcspn(list, " ");
    if (length == root && memcmp(list, name, root) == 0) {
      return true;
    }
    list += length + (list[length] == ' ');
  }
  return false;
}
