// A command's outputs. They follow the rule of io/claims.h, and appear whole or not at all:
// each is written to a draft beside its destination, and renamed once nothing else can fail.
#ifndef CODEGEN_TOOLCHAIN_OUTPUT_H
#define CODEGEN_TOOLCHAIN_OUTPUT_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/files.h"
#include "io/claims.h"

// The files that a command reads and writes. They are released with the cleanups.
typedef struct Claims {
  Cleanups *cleanups;
  SnugClaims files;
} Claims;

Claims *claims_new(Cleanups *cleanups, Strings inputs);

// Each fails if it breaks the rule. `role` is the option or a phrase, for messages.
void claim_output(Claims *claims, const char *role, const char *path); // Takes a null path too.
void claim_check_input(const Claims *claims, const char *path);

// For a path that the user did not name. `is_snugs` says that Snug wrote what is there, if anything
// is, as an output of the same kind.
void claim_unnamed_output(Claims *claims, const char *role, const char *path, bool is_snugs);

typedef struct Output {
  Context *context;
  const char *path;
  const char *draft;            // Write the file here, or the files into this folder.
  const char *temporary_folder; // It holds the draft.
  bool is_folder;
} Output;

// Fails now if the path cannot take the output. It has been claimed or, if it is a folder, each of
// its files will be before the output is finished.
Output output_begin(Cleanups *cleanups, const char *path, bool is_folder);

// A folder that exists already gets the new files and keeps its others.
void output_finish(const Output *output);

#endif
