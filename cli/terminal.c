// Progress is one line that is drawn over, and erased before anything else is written.
#include "cli/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

// A line that wrapped could not be erased.
static int room_in_line(void) {
  enum { USUAL_COLUMNS = 80 };
  struct winsize size = {0};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return (size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS) - 1;
}

static void show_progress(void *data, const char *words) {
  Terminal *terminal = data;
  if (words || terminal->is_drawn) {
    fprintf(stderr, "\r\033[K%.*s", room_in_line(), words ? words : "");
  }
  terminal->is_drawn = words != NULL;
}

static void show_note(void *terminal, const char *lines) {
  show_progress(terminal, NULL);
  fputs(lines, stderr);
}

Listener terminal_listener(Terminal *terminal) {
  const char *kind = getenv("TERM");
  bool can_draw = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
  return (Listener){terminal, show_note, can_draw ? show_progress : NULL};
}
