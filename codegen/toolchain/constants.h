// Puts a package's constants into files: one for the assembler to include, a program's own file of
// weights, or the end of a program that has been linked already.
#ifndef CODEGEN_TOOLCHAIN_CONSTANTS_H
#define CODEGEN_TOOLCHAIN_CONSTANTS_H

#include "codegen/toolchain/sources.h"

// The section that holds `<name>_constants`. On x86-64, linkers put it after all the others.
#define CONSTANTS_SECTION ".lrodata"

// Gives it an address beyond the rest of any program. It may then be of any size without putting
// other data out of the code's reach.
#define FAR_CONSTANTS_FLAG "-Wl,--section-start=" CONSTANTS_SECTION "=0x10000000"

// Writes at an offset among the constants, and returns 0 or an error number. Threads may call it at
// the same time.
int constants_write(ConstantsFile *file, int64_t offset, const void *data, int64_t bytes);

_Noreturn void constants_fail(const ConstantsFile *file, int failure);

// Whether `<name>_constants` is so large that it should not pass through the assembler and the
// linker, each of which would hold all of it in memory and copy it.
bool constants_are_large(const Package *package);

// Of the constants in a file and in memory.
int64_t constants_alignment(const Package *package);

// Writes the bytes of `<name>_constants` into a file, from `start` on, and returns their number.
// The package's file of weights, if it has one, is written too.
int64_t constants_save(const Package *package, const char *path, int64_t start);

// An assembly file that defines `<name>_constants` as the content of the file at `data_path`, or
// as a few bytes in its stead if that is null.
SourceFile constants_source(Context *context, const Package *package, const char *data_path);

enum { PLACEHOLDER_BYTES = 64 };

#endif
