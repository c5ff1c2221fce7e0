// Recognises each kind of file by what it begins with.
#include "codegen/toolchain/provenance.h"

#include <string.h>

#include "codegen/toolchain/files.h"
#include "runtime/core/weights_file.h"
#include "support/text.h"

enum { LINE_BYTES = 512, MAKEFILE_BYTES = 32 << 10, SYMBOL_TABLE_BYTES = 1 << 20 };

static const char *first_line(Context *context, const char *path) {
  const char *start = file_read_start(context, path, LINE_BYTES);
  return string_format(context, "%.*s", (int)strcspn(start, "\r\n"), start);
}

bool is_snugs_makefile(Context *context, const char *path) {
  return string_starts_with(first_line(context, path), MAKEFILE_MARK);
}

bool is_snugs_header(Context *context, const char *path) {
  return string_ends_with(first_line(context, path), ", compiled by Snug.");
}

// Static and shared libraries both list their symbols near their start. This symbol is in every
// library that Snug makes, and a user's library that wraps one has no reason to call it.
bool is_snugs_library(Context *context, const char *path) {
  static const char symbol[] = "snug_mark_reloaded";
  const char *start = file_read_start(context, path, SYMBOL_TABLE_BYTES);
  return memmem(start, SYMBOL_TABLE_BYTES, symbol, sizeof symbol) != NULL;
}

bool is_snugs_weights(Context *context, const char *path) {
  return string_starts_with(file_read_start(context, path, LINE_BYTES), SNUG_WEIGHTS_MAGIC);
}

static bool is_in_makefile(Context *context, const char *folder, const char *name) {
  const char *text =
      file_read_start(context, path_join(context, folder, "Makefile"), MAKEFILE_BYTES);
  return string_starts_with(text, MAKEFILE_MARK) &&
         (strstr(text, string_format(context, " %s ", name)) ||
          strstr(text, string_format(context, " %s\n", name)));
}

// A generated file's first line depends only on its name. That of a file of the runtime may differ
// between releases. The constants have no room for a mark, and go with the file that includes them.
bool is_snugs_source(Context *context, const char *folder, const char *draft, const char *name) {
  if (string_ends_with(name, ".bin")) {
    name = string_format(context, "%s.S", path_stem(context, name));
  }
  const char *line = first_line(context, path_join(context, folder, name));
  return strcmp(line, first_line(context, path_join(context, draft, name))) == 0 ||
         (strchr(name, '/') && is_in_makefile(context, folder, name));
}
