// What, outside Snug and the model, decides the bytes that the C toolchain makes. Each digest
// covers the one before it. The system's own headers and shared libraries are taken to stay
// compatible.
#ifndef CODEGEN_TOOLCHAIN_IDENTITY_H
#define CODEGEN_TOOLCHAIN_IDENTITY_H

#include "codegen/toolchain/compiler.h"

// For objects: the compiler's words, the files that they name, its version and its environment.
Digest identity_of_compiler(const Compiler *compiler, const char *version);

// For shared libraries: also the linker's flags and environment, and MPI.
Digest identity_of_libraries(const Compiler *compiler, const Target *target);

// For executables: also the static libraries that are copied into them.
Digest identity_of_executables(const Compiler *compiler, const Target *target);

#endif
