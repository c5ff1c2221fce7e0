// Turns a model's emitted C into an executable, libraries, or a folder that builds by itself.
#ifndef CODEGEN_TOOLCHAIN_PACKAGE_H
#define CODEGEN_TOOLCHAIN_PACKAGE_H

#include "codegen/c/emit.h"
#include "codegen/toolchain/compiler.h"
#include "codegen/toolchain/nvrtc.h"

typedef struct Package {
  const char *name; // As in EmitOptions.
  Target target;
  EmittedFiles files;
  const char *constants_path; // A temporary file with the bytes of `<name>_constants`.
  const Nvrtc *nvrtc;         // For a CUDA model, unless only its sources are wanted.
} Package;

void package_executable(const CCompiler *compiler, const Package *package, const char *path);

// Writes lib<stem>.so, lib<stem>.a and <stem>.h into a folder.
void package_libraries(const CCompiler *compiler, const Package *package, const char *folder,
                       const char *stem);

void package_shared_library(const CCompiler *compiler, const Package *package, const char *path);

// The path of a shared library in the cache, which is built unless it is there already.
const char *package_cached_library(const CCompiler *compiler, const Package *package);

// Writes the sources and a Makefile into a folder, and moves the constants' file there.
void package_source(Context *context, const Package *package, const char *folder);

#endif
