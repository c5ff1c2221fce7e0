// Compiles CUDA source into a shared object for the host.
#ifndef SNUG_EMULATOR_COMPILE_H
#define SNUG_EMULATOR_COMPILE_H

#include "tests/emulator/common.h"

typedef struct SourceFile {
  Bytes name; // A relative path without "..".
  Bytes text;
} SourceFile;

typedef struct Sources {
  SourceFile *files; // The program, and then its headers.
  int count;
} Sources;

// `macros` is text that comes before the program. The object lasts as long as the process, and is
// NULL after an error, which is added to the log. Any thread may call this.
const Bytes *compile_object(const Sources *sources, const char *macros, Bytes *log);

// A number that changes whenever the same sources would give another object.
uint32_t compile_digest(void);

#endif
