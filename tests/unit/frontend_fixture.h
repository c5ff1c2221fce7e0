// Loads models from text, for the tests of the front end.
#ifndef TESTS_UNIT_FRONTEND_FIXTURE_H
#define TESTS_UNIT_FRONTEND_FIXTURE_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "frontend/frontend.h"
#include "ir/verify.h"
#include "tests/unit/assertions.h"

typedef struct Loading {
  Context context;
  FrontendOptions options;
  const char *path;
  Module *module;
} Loading;

static inline void load_and_verify(void *data) {
  Loading *loading = data;
  loading->module = frontend_load(&loading->context, loading->path, &loading->options).module;
  verify_module(loading->module, "the front end");
}

static inline bool try_loading(Loading *loading, const char *bytes, size_t length) {
  const char *folder = getenv("TMPDIR");
  char *path = string_format(&loading->context, "%s/model XXXXXX", folder ? folder : "/tmp");
  int file = mkstemp(path);
  assert_true(file >= 0);
  assert_int_equal(write(file, bytes, length), length);
  close(file);
  loading->path = path;
  bool is_loaded = context_try(&loading->context, load_and_verify, loading);
  unlink(path);
  return is_loaded;
}

static inline Module *load(Loading *loading, const char *text) {
  if (!try_loading(loading, text, strlen(text))) {
    fail_msg("%s", loading->context.message);
  }
  return loading->module;
}

// Loading must fail with this status, and with a message that holds `wanted`.
static inline void check_refusal(Loading *loading, const char *text, Status status,
                                 const char *wanted) {
  if (try_loading(loading, text, strlen(text))) {
    fail_msg("no error for: %.200s", text);
  }
  if (!strstr(loading->context.message, wanted) || loading->context.status != status) {
    fail_msg("wanted \"%s\", but got:\n%s", wanted, loading->context.message);
  }
}

// `before` `count` times, then `middle`, then `after` as often.
static inline const char *nested(Context *context, const char *before, const char *middle,
                                 const char *after, int count) {
  Text text = text_new(context);
  for (int i = 0; i < 2 * count + 1; i++) {
    text_append(&text, i < count ? before : i == count ? middle : after);
  }
  return text_string(&text);
}

#endif
