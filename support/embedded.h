// Files that the build puts inside the compiler, so that it works from anywhere.
//
// `snug_embed` in cmake/Embed.cmake defines an array of them, ended by one with a null path.
#ifndef SUPPORT_EMBEDDED_H
#define SUPPORT_EMBEDDED_H

#include <stddef.h>

typedef struct EmbeddedFile {
  const char *path; // Relative to the base folder.
  const char *text; // Followed by a zero byte.
  size_t length;
} EmbeddedFile;

#endif
