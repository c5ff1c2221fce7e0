// Claims and checks a destination, and moves a finished draft there.
#include "codegen/toolchain/output.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void release_claims(void *claims) {
  snug_claims_free(claims);
}

static _Noreturn void refuse(const Claims *claims, const SnugIoError *error) {
  fail_with(claims->cleanups->context, STATUS_BAD_USAGE, "%s", error->message);
}

static void claim(Claims *claims, SnugUse use, const char *role, const char *path) {
  SnugIoError error;
  if (!snug_claim(&claims->files, use, role, path, &error)) {
    refuse(claims, &error);
  }
}

Claims *claims_new(Cleanups *cleanups, Strings inputs) {
  Claims *claims = NEW(cleanups->context, Claims);
  claims->cleanups = cleanups;
  cleanups_add(cleanups, release_claims, &claims->files);
  FOR_EACH (input, inputs) {
    claim(claims, SNUG_USE_READ, "input", input);
  }
  return claims;
}

void claim_output(Claims *claims, const char *role, const char *path) {
  claim(claims, SNUG_USE_WRITE, role, path);
}

void claim_check_input(const Claims *claims, const char *path) {
  SnugIoError error;
  if (!snug_claim_check_input(&claims->files, path, &error)) {
    refuse(claims, &error);
  }
}

void claim_unnamed_output(Claims *claims, const char *role, const char *path, bool is_snugs) {
  claim(claims, is_snugs ? SNUG_USE_WRITE : SNUG_USE_CREATE, role, path);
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
}

Output output_begin(Cleanups *cleanups, const char *path, bool is_folder) {
  Context *context = cleanups->context;
  Output output = {.context = context, .path = path, .is_folder = is_folder};
  if (!is_folder) {
    check_replaceable(&output, path);
  }
  // An existing destination is reached through its symbolic links. The draft for an existing folder
  // is made inside that folder.
  const char *existing = path_resolve(context, path);
  output.path = existing ? existing : path;
  const char *home = is_folder && existing ? existing : path_folder(context, output.path);
  output.temporary_folder = temporary_folder(cleanups, home);
  if (!output.temporary_folder) {
    fail_on_file(context, "write", path);
  }
  output.draft = path_join(context, output.temporary_folder, "draft");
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
