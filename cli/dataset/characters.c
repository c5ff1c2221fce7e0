// Opens a text, and turns a failure to read it into the command's.
#include "cli/dataset/characters.h"

#include <string.h>

#include "cli/dataset/streams.h"
#include "compiler/tensor_file.h"

Characters characters_open(Cleanups *cleanups, const char *path) {
  bool is_piped = strcmp(path, "-") == 0;
  return (Characters){cleanups->context,
                      {.path = is_piped ? "standard input" : path,
                       .file = is_piped ? stdin : stream_open(cleanups, path, "rb"),
                       .line = 1}};
}

bool characters_next(Characters *characters) {
  SnugIoError error;
  if (!snug_characters_next(&characters->text, &error)) {
    fail_with_io(characters->context, &error);
  }
  return characters->text.current[0] != '\0';
}
