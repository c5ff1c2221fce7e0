// Digests of everything outside Snug and the model that affects what the C toolchain produces. Each
// of them includes the one before it. The system's own headers and shared libraries are assumed to
// stay compatible.
#ifndef CODEGEN_TOOLCHAIN_IDENTITY_H
#define CODEGEN_TOOLCHAIN_IDENTITY_H

#include "codegen/toolchain/package.h"

// For objects: the compiler's words, the files that they name, its version and its environment.
Digest identity_of_compiler(const CCompiler *compiler, const char *version);

// For shared libraries: also the linker's flags and environment, and MPI.
Digest identity_of_libraries(const CCompiler *compiler, const Target *target);

// For executables: also the static libraries that are copied into them.
Digest identity_of_executables(const CCompiler *compiler, const Target *target, TextBlock text);

#endif
