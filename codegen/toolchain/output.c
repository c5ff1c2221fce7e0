// Checks a destination, and moves a finished draft there.
#include "codegen/toolchain/output.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void output_spare_inputs(Context *context, const char *path, Strings inputs) {
  struct stat old;
  if (stat(path, &old) != 0) {
    return;
  }
  FOR_EACH (input, inputs) {
    struct stat status;
    if (stat(input, &status) == 0 && status.st_dev == old.st_dev && status.st_ino == old.st_ino) {
      fail_with(context, STATUS_BAD_USAGE, "the output '%s' would replace the input '%s'", path,
                input);
    }
  }
}

// Renaming replaces whatever has the name, even a device, so only a plain file may have it.
static void check_replaceable(const Output *output, const char *path) {
  struct stat old;
  if (stat(path, &old) != 0) {
    if (errno != ENOENT) {
      fail_on_file(output->context, "write", path);
    }
    return;
  }
  if (!S_ISREG(old.st_mode)) {
    fail_with(output->context, STATUS_BAD_USAGE, "the output '%s' exists and is %s", path,
              S_ISDIR(old.st_mode) ? "a folder" : "not a plain file");
  }
  output_spare_inputs(output->context, path, output->inputs);
}

Output output_begin(Cleanups *cleanups, const char *path, bool is_folder, Strings inputs) {
  Context *context = cleanups->context;
  Output output = {.context = context, .path = path, .is_folder = is_folder, .inputs = inputs};
  if (!is_folder) {
    check_replaceable(&output, path);
  }
  // What exists is written through its links, and a folder that exists holds its own draft.
  const char *existing = path_resolve(context, path);
  output.path = existing ? existing : path;
  const char *home = is_folder && existing ? existing : path_folder(context, output.path);
  output.workshop = temporary_folder(cleanups, home);
  if (!output.workshop) {
    fail_on_file(context, "write", path);
  }
  output.draft = path_join(context, output.workshop, "draft");
  if (is_folder && !folder_make(context, output.draft)) {
    fail_on_file(context, "write", path);
  }
  return output;
}

static void move(Context *context, const char *draft, const char *path) {
  if (!folder_make(context, path_folder(context, path)) || rename(draft, path) != 0) {
    fail_on_file(context, "write", path);
  }
}

void output_finish(const Output *output) {
  Context *context = output->context;
  if (!output->is_folder || access(output->path, F_OK) != 0) {
    move(context, output->draft, output->path);
    return;
  }
  Strings names = folder_files(context, output->draft);
  FOR_EACH (name, names) {
    check_replaceable(output, path_join(context, output->path, name));
  }
  FOR_EACH (name, names) {
    move(context, path_join(context, output->draft, name), path_join(context, output->path, name));
  }
}
