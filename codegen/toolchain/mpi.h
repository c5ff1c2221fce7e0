// Where this machine's MPI is, for a model that is distributed.
#ifndef CODEGEN_TOOLCHAIN_MPI_H
#define CODEGEN_TOOLCHAIN_MPI_H

#include "codegen/toolchain/process.h"

typedef struct MpiFlags {
  Strings compile;
  Strings link;
  Digest identity; // Of the flags, and the header that they lead to.
} MpiFlags;

// Asks the wrapper that $MPICC names, or else `mpicc`. A missing one is the user's error.
MpiFlags mpi_flags(Cache *cache);

#endif
