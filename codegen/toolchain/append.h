// Adds large constants to a finished ELF file, in which a placeholder stands for them.
//
// They are written once, at the end of the file, and the headers of the placeholder's section and
// segment are then pointed at them. The result is what the linker would have made of them, except
// for the order of the file's parts, so the system's loader and tools such as `strip` take it.
#ifndef CODEGEN_TOOLCHAIN_APPEND_H
#define CODEGEN_TOOLCHAIN_APPEND_H

#include "codegen/toolchain/constants.h"

// A stretch of a file.
typedef struct FileRange {
  const char *path;
  int64_t start;
  int64_t bytes;
} FileRange;

// For an executable or a shared library, linked with FAR_CONSTANTS_FLAG. Returns where they now
// lie, or a null path if the linker has left the placeholder no room to grow.
FileRange append_to_program(const Package *package, const char *path);

// Fails if the format of a static library cannot hold the constants.
void append_check_archive(const Package *package);

// Copies them into a static library whose last member is the placeholder's object, from `object`.
void append_to_archive(Context *context, FileRange constants, const char *path, const char *object);

#endif
