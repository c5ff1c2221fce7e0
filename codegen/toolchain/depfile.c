// Writes the subset of Make's syntax that C compilers write, and that Ninja and CMake read too.
#include "codegen/toolchain/depfile.h"

#include <string.h>

#include "codegen/toolchain/output.h"
#include "support/text.h"

static void append_path(Text *text, const char *path) {
  if (strpbrk(path, "\n\r\t") || string_ends_with(path, "\\")) {
    fail_with(text->context, STATUS_BAD_USAGE, "--depfile: Make has no spelling for the path '%s'",
              path);
  }
  int backslashes = 0; // They count double before a character that is escaped.
  for (const char *at = path; *at; at++) {
    for (int i = 0; strchr(" #:", *at) && i <= backslashes; i++) {
      text_append(text, "\\");
    }
    text_append(text, *at == '$' ? "$" : "");
    text_append_bytes(text, at, 1);
    backslashes = *at == '\\' ? backslashes + 1 : 0;
  }
}

void depfile_write(Cleanups *cleanups, const char *path, Strings outputs, Strings inputs) {
  Context *context = cleanups->context;
  Text text = text_new(context);
  FOR_EACH (output, outputs) {
    append_path(&text, output);
    text_append(&text, output_at + 1 < outputs.count ? " " : ":");
  }
  FOR_EACH (input, inputs) {
    text_append(&text, " \\\n  ");
    append_path(&text, input);
  }
  text_append(&text, "\n");
  // Each input also gets an empty rule, so that a deleted one causes a rebuild instead of an error.
  FOR_EACH (input, inputs) {
    append_path(&text, input);
    text_append(&text, ":\n");
  }
  Output file = output_begin(cleanups, path, false);
  file_write(context, file.draft, text.bytes, text.length);
  output_finish(&file);
}
