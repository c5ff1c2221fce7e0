// The manual page, which `snug --manual` prints and the installation keeps as snug.1.
#ifndef CLI_MANUAL_H
#define CLI_MANUAL_H

#include "support/context.h"

// In roff, with the macros of man(7).
const char *manual_page(Context *context);

#endif
