// Finds the lines and the callers that messages show.
#include "support/source.h"

#include <string.h>

const Location *location_for_user(const Location *location) {
  while (location && location->source->is_library && location->caller) {
    location = location->caller;
  }
  return location;
}

const char *location_line(const Location *location, int *length) {
  const char *start = location->source->text;
  for (int line = 1; line < location->line && *start; line++) {
    start += strcspn(start, "\r\n");
    if (start[0] == '\r' && start[1] == '\n') {
      start++;
    }
    start += *start != '\0';
  }
  *length = (int)strcspn(start, "\r\n");
  return start;
}
