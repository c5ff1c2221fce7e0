// NVRTC, the CUDA Toolkit's compiler as a library. It is loaded when a model first needs it, so
// Snug builds and runs without the toolkit.
#ifndef CODEGEN_TOOLCHAIN_NVRTC_H
#define CODEGEN_TOOLCHAIN_NVRTC_H

#include "codegen/toolchain/digest.h"
#include "ir/target.h"

typedef struct Nvrtc Nvrtc;

typedef struct NvrtcRequest {
  const char *path;
  const char *text;
  Strings header_paths; // As they are included.
  Strings header_texts;
  Strings options;
} NvrtcRequest;

// Loads $SNUG_NVRTC if that is set. Otherwise looks where the system does, and then in $CUDA_HOME,
// $CUDA_PATH and /usr/local/cuda. A failure says what to install.
const Nvrtc *nvrtc_load(Context *context);

// Of the library's path, version and file.
Digest nvrtc_identity(const Nvrtc *nvrtc);

// A usage error unless it makes code for each of the target's architectures.
void nvrtc_check_target(const Nvrtc *nvrtc, const Target *target);

// Writes the machine code to a file, and the PTX too unless its path is null.
void nvrtc_compile(const Nvrtc *nvrtc, const NvrtcRequest *request, const char *cubin_path,
                   const char *ptx_path);

#endif
