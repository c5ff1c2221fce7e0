// Shows the compiler's notes on standard error and, if that is a terminal, its progress.
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "support/context.h"

typedef struct Terminal {
  bool is_drawn; // The cursor stands on a line of progress.
} Terminal;

Listener terminal_listener(Terminal *terminal);

#endif
