// Keeps the list of files that a command reads and writes, and finds conflicts among them. An
// existing file is identified by its inode, and one that is still to be made by its canonical path.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/claims.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/destination.h"

struct SnugClaim {
  SnugClaim *next;
  SnugUse use;
  const char *role;
  const char *path;
  const char *place; // An output's canonical path.
  bool exists;
  struct stat status;
};

static bool writes(const SnugClaim *claim) {
  return claim->use != SNUG_USE_READ && claim->use != SNUG_USE_LOAD;
}

static SnugClaim describe(SnugUse use, const char *role, const char *path) {
  SnugClaim claim = {.use = use, .role = role, .path = path, .place = ""};
  claim.exists = stat(path, &claim.status) == 0;
  return claim;
}

// Like `realpath`, but the components that do not exist are kept as they are written.
static void canonicalize(const char *path, char result[PATH_MAX]) {
  if (realpath(*path == '/' ? "/" : ".", result) == NULL) {
    *result = '\0';
  }
  while (*path != '\0') {
    int length = (int)strcspn(path, "/");
    char joined[PATH_MAX];
    char *slash = strrchr(result, '/');
    if (strncmp(path, "..", 2) == 0 && length == 2 && slash != NULL) {
      slash[slash == result] = '\0';
    } else if (length > (*path == '.') &&
               snprintf(joined, PATH_MAX, "%s/%.*s", result, length, path) < PATH_MAX &&
               realpath(joined, result) == NULL) {
      memcpy(result, joined, PATH_MAX);
    }
    path += length + (path[length] == '/');
  }
}

// A terminal or /dev/null can take any number of outputs, and loses nothing by them.
static bool are_one_file(const SnugClaim *left, const SnugClaim *right) {
  if (left->exists && right->exists) {
    return left->status.st_dev == right->status.st_dev &&
           left->status.st_ino == right->status.st_ino && !S_ISCHR(left->status.st_mode);
  }
  return *left->place != '\0' && strcmp(left->place, right->place) == 0;
}

static bool refuse_outputs(const char *first, const char *second, const char *path,
                           SnugIoError *error) {
  return snug_io_misuse(error,
                        "%s and %s both name '%s', so one of two outputs would replace the other",
                        first, second, path);
}

static bool check_pair(const SnugClaim *earlier, const SnugClaim *later, SnugIoError *error) {
  const SnugClaim *output = writes(later) ? later : earlier;
  const SnugClaim *other = writes(later) ? earlier : later;
  bool is_update = output->use == SNUG_USE_SAVE && other->use == SNUG_USE_LOAD;
  if (!writes(output) || is_update || !are_one_file(output, other)) {
    return true;
  }
  if (writes(other)) {
    return refuse_outputs(earlier->role, later->role, later->path, error);
  }
  return snug_io_misuse(error, "the output '%s' would replace the %s '%s'", output->path,
                        other->role, other->path);
}

static bool check(const SnugClaims *claims, const SnugClaim *claim, SnugIoError *error) {
  for (const SnugClaim *earlier = claims->first; earlier != NULL; earlier = earlier->next) {
    if (!check_pair(earlier, claim, error)) {
      return false;
    }
  }
  if (!writes(claim)) {
    return true;
  }
  SnugClaim program = describe(SNUG_USE_READ, "program", "/proc/self/exe");
  if (are_one_file(claim, &program)) {
    return snug_io_misuse(error, "the output '%s' would replace the running program", claim->path);
  }
  struct stat status;
  return claim->use != SNUG_USE_CREATE || lstat(claim->path, &status) != 0 ||
         snug_io_misuse(error,
                        "%s would replace '%s', which Snug did not write for that purpose; move "
                        "it away, or choose another output",
                        claim->role, claim->path);
}

// The copy and its strings are one allocation.
static bool record(SnugClaims *claims, const SnugClaim *claim, SnugIoError *error) {
  size_t path_bytes = strlen(claim->path) + 1;
  size_t place_bytes = strlen(claim->place) + 1;
  SnugClaim *copy = malloc(sizeof *copy + path_bytes + place_bytes);
  if (copy == NULL) {
    return snug_io_no_memory(error);
  }
  char *strings = (char *)(copy + 1);
  *copy = *claim;
  copy->path = memcpy(strings, claim->path, path_bytes);
  copy->place = memcpy(strings + path_bytes, claim->place, place_bytes);
  copy->next = claims->first;
  claims->first = copy;
  return true;
}

bool snug_claim(SnugClaims *claims, SnugUse use, const char *role, const char *path,
                SnugIoError *error) {
  if (path == NULL) {
    return true;
  }
  SnugClaim claim = describe(use, role, path);
  char place[PATH_MAX];
  if (writes(&claim)) {
    SnugDestination destination;
    canonicalize(snug_find_destination(path, &destination) == 0 ? destination.path : path, place);
    claim.place = place;
  }
  return check(claims, &claim, error) && record(claims, &claim, error);
}

bool snug_claim_check_input(const SnugClaims *claims, const char *path, SnugIoError *error) {
  SnugClaim claim = describe(SNUG_USE_READ, "input", path);
  return check(claims, &claim, error);
}

bool snug_claim_names(const SnugClaims *claims, const char *role, const char *folder,
                      bool (*is_taken)(const char *name), SnugIoError *error) {
  char place[PATH_MAX];
  canonicalize(folder, place);
  size_t length = strlen(place);
  for (const SnugClaim *claim = claims->first; claim != NULL; claim = claim->next) {
    if (writes(claim) && strncmp(claim->place, place, length) == 0) {
      const char *rest = claim->place + length;
      if (*rest == '\0' || (*rest == '/' && is_taken(rest + 1))) {
        return refuse_outputs(claim->role, role, claim->path, error);
      }
    }
  }
  return true;
}

bool snug_is_claimed(const SnugClaims *claims, const char *path) {
  SnugClaim file = describe(SNUG_USE_READ, "input", path);
  const SnugClaim *claim = claims->first;
  while (claim != NULL && !are_one_file(claim, &file)) {
    claim = claim->next;
  }
  return claim != NULL;
}

void snug_claims_free(SnugClaims *claims) {
  while (claims->first != NULL) {
    SnugClaim *claim = claims->first;
    claims->first = claim->next;
    free(claim);
  }
}
