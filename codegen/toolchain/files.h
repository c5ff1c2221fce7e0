// Paths, files and folders. What fails is reported with the path and the system's reason.
#ifndef CODEGEN_TOOLCHAIN_FILES_H
#define CODEGEN_TOOLCHAIN_FILES_H

#include <time.h>

#include "io/options/kinds.h"
#include "support/text.h"
#include "support/vector.h"

typedef SnugWords Strings;

const char *path_join(Context *context, const char *folder, const char *name);

// What stands before and after the last slash. The folder of a bare name is ".".
const char *path_folder(Context *context, const char *path);
const char *path_name(const char *path);

// The name without its last extension.
const char *path_stem(Context *context, const char *path);

// The path from the root and without links, or null if it does not exist.
const char *path_resolve(Context *context, const char *path);

bool path_is_file(const char *path);

// Says "cannot <action> '<path>'", and the reason in `errno`.
_Noreturn void fail_on_file(Context *context, const char *action, const char *path);

// Also makes the folders above it. Returns whether it now exists.
bool folder_make(Context *context, const char *path);

// Every file in a folder and below it, relative to it.
Strings folder_files(Context *context, const char *folder);

// Removes a folder and all that is in it, as far as it can. Follows no links.
void folder_remove(const char *path);

// Whether it is a plain file that has been neither changed nor replaced since that time.
bool file_is_unchanged(const char *path, struct timespec since);

// Makes the file's folder if need be.
void file_write(Context *context, const char *path, const void *bytes, size_t length);

// At most `limit` bytes from the start of a plain file, and then zeros up to one past the limit.
// It is the empty string if there is no such file to read.
const char *file_read_start(Context *context, const char *path, size_t limit);

#endif
