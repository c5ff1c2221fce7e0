// Turns a model's emitted C into an executable, libraries, or a folder that builds by itself.
#ifndef CODEGEN_TOOLCHAIN_PACKAGE_H
#define CODEGEN_TOOLCHAIN_PACKAGE_H

#include "codegen/c/emit.h"
#include "codegen/toolchain/compiler.h"
#include "codegen/toolchain/nvrtc.h"

typedef struct ConstantsFile ConstantsFile; // See constants.h.

// What a program that takes text links for that; see runner/text/record.h. Otherwise it is zeroed.
typedef struct TextBlock {
  const void *bytes;
  size_t length;
  bool has_tokenizer; // Without one, it only says why not.
} TextBlock;

typedef struct Package {
  Cleanups *cleanups;
  const char *name; // As in EmitOptions.
  Target target;
  EmittedFiles files;
  const Nvrtc *nvrtc; // For a CUDA model, unless only its sources are wanted.

  // The constants are made only when their place is ready, so that they are written just once. The
  // function is called once, and returns the strings of SnugModel's `frozen`.
  int64_t constant_bytes;
  Text (*write_constants)(void *writer, ConstantsFile *file);
  void *writer;
  const char *weights_path; // Where their own file is to be made. Null if they are to be linked.
  TextBlock text;
} Package;

void package_executable(const CCompiler *compiler, const Package *package, const char *path);

// Writes lib<stem>.so, lib<stem>.a and <stem>.h into a folder.
void package_libraries(const CCompiler *compiler, const Package *package, const char *folder,
                       const char *stem);

void package_shared_library(const CCompiler *compiler, const Package *package, const char *path);

// The path of a shared library in the cache, which is built unless it is there already.
const char *package_cached_library(const CCompiler *compiler, const Package *package);

// Writes the sources and a Makefile into a folder.
void package_source(Context *context, const Package *package, const char *folder);

#endif
