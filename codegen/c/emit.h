// Writes a planned program as C, with its kernels in CUDA if that is its target.
#ifndef CODEGEN_C_EMIT_H
#define CODEGEN_C_EMIT_H

#include "ir/program.h"

// Each file of a CPU's kernels starts by including this, so it can be precompiled.
#define KERNEL_HEADER "runtime/core/kernel.h"

typedef struct EmittedFile {
  const char *name;
  const char *text;
  size_t length;
  bool uses_target; // Compile it with the target's flag. The others must run on any CPU.
} EmittedFile;

typedef Vector(EmittedFile) EmittedFiles;

typedef struct EmitOptions {
  const char *name;         // A C identifier: the prefix of every external name, and of the files.
  const char *built;        // For `info`.
  const char *weights_name; // Of the file that holds the constants, or null if they are linked.
  int64_t tokenizer_offset; // Of its tables in the text block, or 0 if there are none.
} EmitOptions;

// The first file is the public header, <name>.h. The sources include the runtime's headers by their
// paths, "runtime/core/...". They define `const SnugModel <name>_model`, and expect the plan's
// `linked_bytes` as `const char <name>_constants[]`: each constant and initial value at its offset,
// and after those bytes the strings of SnugModel's `frozen`. If a file holds the constants, its
// header stands in their place.
// One that takes text expects its block as `<name>_text_block`.
// For CUDA they also expect <name>_kernels.cu, compiled, as `const SnugCudaImage <name>_images[]`.
EmittedFiles emit_c(const Program *program, const EmitOptions *options);

// The code of one step that launches something.
typedef struct SiteListing {
  const Step *step;
  const char *launch;
  int kernel; // Its place among the listing's kernels, or -1 if the step calls a library.
} SiteListing;

// The same code, site by site, for people to read.
typedef struct CodeListing {
  SiteListing *sites;
  Vector(const char *) kernels; // Their definitions. Sites that do the same work share one.
  const char *fingerprint;      // As in SnugModel.
} CodeListing;

CodeListing emit_listing(const Program *program, const EmitOptions *options);

// A C identifier that resembles the text.
const char *c_identifier(Context *context, const char *text);

#endif
