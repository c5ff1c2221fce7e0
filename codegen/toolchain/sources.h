// What a model is built from, and with which flags. Our own calls of the C compiler and the
// Makefile of a source folder both follow this.
#ifndef CODEGEN_TOOLCHAIN_SOURCES_H
#define CODEGEN_TOOLCHAIN_SOURCES_H

#include "codegen/toolchain/package.h"

// COMPILE_FLAGS comes from cmake/Prebuilt.cmake. It hides every name and gives it a section, so
// this drops whatever the public functions cannot reach.
#define LINK_FLAGS "-Wl,--gc-sections"

// A library binds to its own kernels, even if another model's have been loaded.
#define SHARED_FLAGS LINK_FLAGS " -shared -Wl,-Bsymbolic"

// Linked statically, so that an executable needs only the C library.
#define RUNNER_LIBRARIES "-l:libjansson.a -l:libz.a"
#define TOKENIZER_LIBRARIES "-l:libpcre2-8.a -l:libutf8proc.a"

// Its files are compiled with the flags of MPI.
#define DISTRIBUTED_FOLDER "runtime/distributed/"

typedef enum SourcePart {
  PART_MODEL,  // Differs between models or targets: the generated code and the runtime's kernels.
  PART_CORE,   // The rest of what a library needs. Models in one program can share it.
  PART_RUNNER, // What an executable needs as well.
} SourcePart;

typedef struct SourceFile {
  const char *path; // Relative to the folder that includes start from.
  const char *text;
  size_t length;
  SourcePart part;
  bool uses_target;
  bool is_generated; // It may include generated headers.
} SourceFile;

typedef Vector(SourceFile) SourceFiles;

// The sources and headers of the model and the runtime, up to a part. The first is the public
// header, which includes nothing of the runtime.
SourceFiles package_sources(Context *context, const Package *package, SourcePart last);

// The same for `<name>_text_block`, the package's text block.
SourceFile text_source(Context *context, const Package *package, const char *data_path);

// What an executable links with, besides what its model does.
const char *runner_libraries(TextBlock text);

// The same for a shared library, which shows none of their names.
const char *shared_libraries(TextBlock text);

bool source_is_header(SourceFile source);

// Null if none has that path.
const SourceFile *sources_find(SourceFiles sources, const char *path);

// Those among `all` that the source includes, directly or not, under any condition.
SourceFiles source_headers(Context *context, SourceFile source, SourceFiles all);

// The text in quotes, as an assembler reads it.
const char *assembly_string(Context *context, const char *string);

// What NVRTC and nvcc compile kernels with, besides the architecture.
const char *device_flags(const Target *target);

// What the model and the core link with, besides MPI.
const char *model_libraries(const Target *target);

#endif
