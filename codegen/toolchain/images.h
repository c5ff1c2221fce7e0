// The images of a CUDA model: its kernels, compiled for each architecture.
#ifndef CODEGEN_TOOLCHAIN_IMAGES_H
#define CODEGEN_TOOLCHAIN_IMAGES_H

#include "codegen/toolchain/sources.h"

typedef struct Image {
  int arch; // 0 for a fat binary.
  bool is_ptx;
  const char *path;
} Image;

typedef Vector(Image) Images;

// Machine code for each of the target's architectures, and PTX for the lowest, which the driver can
// translate for any later one. They are files in the cache, and are compiled unless they are there.
Images images_compile(Cache *cache, const Package *package, SourceFiles sources);

// An assembly file that defines `const SnugCudaImage <name>_images[]`.
SourceFile images_source(Context *context, const char *name, Images images);

#endif
