// The object files of a package, which come from the cache, from Snug itself or from the C
// compiler.
#ifndef CODEGEN_TOOLCHAIN_OBJECTS_H
#define CODEGEN_TOOLCHAIN_OBJECTS_H

#include "codegen/toolchain/mpi.h"
#include "codegen/toolchain/sources.h"
#include "support/embedded.h"

typedef struct ObjectFile {
  SourceFile source;
  SourceFiles headers;          // All that it includes, unless it is prebuilt.
  const EmbeddedFile *prebuilt; // Or null.
  const char *path;             // In the cache.
} ObjectFile;

typedef struct Objects {
  const CCompiler *compiler;
  const Package *package;
  MpiFlags mpi;
  SourceFiles sources;
  Vector(ObjectFile) files;
} Objects;

// Says where the objects of the package's sources, up to a part, are or will be. A GPU's kernels
// are compiled at once.
Objects objects_plan(const CCompiler *compiler, const Package *package, SourcePart last);

// Makes those that the cache lacks. It also assembles `constants`, and returns that object's path.
const char *objects_make(const Objects *objects, SourceFile constants);

#endif
