// cmocka, with the headers that must come before it, and an assertion that it lacks.
#ifndef TESTS_UNIT_ASSERTIONS_H
#define TESTS_UNIT_ASSERTIONS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

// A macro, so that a failure names the caller's line.
#define assert_contains(text, part)                                                                \
  do {                                                                                             \
    const char *searched = (text);                                                                 \
    if (!searched || !strstr(searched, part)) {                                                    \
      fail_msg("\"%s\" is not in:\n%s", part, searched ? searched : "");                           \
    }                                                                                              \
  } while (0)

#endif
