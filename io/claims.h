// The rule for outputs, which the compiler, the executables and the Python package all follow. An
// output never replaces
//
//   - an input of the same command, except that state may be saved where it was loaded from,
//   - the running program,
//   - another output of the same command, or
//   - a file that the user did not name and Snug did not write.
//
// A command claims each of its files before it starts work, and a claim that breaks the rule is a
// usage error. Files are compared by identity, so links and other spellings make no difference.
#ifndef SNUG_IO_CLAIMS_H
#define SNUG_IO_CLAIMS_H

#include "io/error.h"

typedef enum SnugUse {
  SNUG_USE_READ,
  SNUG_USE_LOAD,   // Reads state.
  SNUG_USE_SAVE,   // Writes state.
  SNUG_USE_WRITE,  // The user named the path, or else it holds what Snug wrote there before.
  SNUG_USE_CREATE, // Neither is so, and nothing may be at the path.
} SnugUse;

typedef struct SnugClaim SnugClaim;

// Zeroed, it has none.
typedef struct SnugClaims {
  SnugClaim *first;
} SnugClaims;

// `role` is what messages call the file: a noun such as "input" for one that is read, and an option
// or a phrase for one that is written. It must outlive the claims. A null path claims nothing.
bool snug_claim(SnugClaims *claims, SnugUse use, const char *role, const char *path,
                SnugIoError *error);

// Checks an input against the outputs so far, but keeps no record of it, for a command that reads
// any number of files.
bool snug_claim_check_input(const SnugClaims *claims, const char *path, SnugIoError *error);

// Claims for writing every name in a folder that `is_taken` accepts. This comes after the other
// outputs. Such a file may be an input too, so ask `snug_is_claimed` before removing one.
bool snug_claim_names(const SnugClaims *claims, const char *role, const char *folder,
                      bool (*is_taken)(const char *name), SnugIoError *error);

bool snug_is_claimed(const SnugClaims *claims, const char *path);

void snug_claims_free(SnugClaims *claims);

#endif
