// What happens at the start of every call: the lock, the log, a failure on request, and the checks
// that many functions share.
#include "tests/emulator/driver/driver.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char current_function[64];
static long calls_to_fail;
static long calls_to_interrupt;

// The file is opened for each line, so that a test may start it afresh while a program runs.
void call_log(const char *format, ...) {
  const char *path = setting_text("LOG", NULL);
  if (!path) {
    return;
  }
  FILE *file = fopen(path, "ae");
  if (!file) {
    give_up("cannot write %s: %s", path, strerror(errno));
  }
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  va_end(arguments);
  fputs("\n", file);
  fclose(file);
}

Result call_refuse(Result result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "emulator: %s: ", current_function);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  va_end(arguments);
  return result;
}

// Counts the calls that a setting is about, and says whether this is the one that it names.
static bool is_named_by(const char *setting, long *calls) {
  const char *request = setting_text(setting, NULL);
  if (!request) {
    return false;
  }
  const char *colon = strchr(request, ':');
  size_t length = strlen(current_function);
  if (colon && (colon != request + length || strncmp(request, current_function, length) != 0)) {
    return false;
  }
  long number = strtol(colon ? colon + 1 : request, NULL, 10);
  if (number < 1) {
    give_up("SNUG_EMULATOR_%s takes NUMBER or FUNCTION:NUMBER, not '%s'", setting, request);
  }
  return ++*calls == number;
}

static Result check_needs(Need need) {
  if (need >= NEED_START && !driver_has_started()) {
    return call_refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  }
  if (need >= NEED_CONTEXT) {
    const Context *context = context_current();
    if (!context || context->references == 0) {
      return call_refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    }
    TRY(context->fault);
  }
  return need >= NEED_NO_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

Result call_enter(const char *function, Need need) {
  pthread_mutex_lock(&lock);
  snprintf(current_function, sizeof current_function, "%.*s", (int)strcspn(function, "_"),
           function);
  call_log("%s", current_function);
  if (is_named_by("INTERRUPT", &calls_to_interrupt) && context_current()) {
    call_log("interrupted %s", current_function);
    stream_wait_for_device(context_current());
  }
  if (is_named_by("FAIL", &calls_to_fail)) {
    call_log("failed %s", current_function);
    return strstr(function, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
  }
  return check_needs(need);
}

void call_leave(const Result *entered) {
  (void)entered;
  pthread_mutex_unlock(&lock);
}

static Result describe(Result result, const char **name, const char **text) {
#define DESCRIBE(constant, value, description)                                                     \
  case constant:                                                                                   \
    *name = #constant;                                                                             \
    *text = description;                                                                           \
    return CUDA_SUCCESS;
  switch (result) {
    EMULATOR_DRIVER_RESULTS(DESCRIBE)
  default:
    *name = *text = NULL;
    return CUDA_ERROR_INVALID_VALUE;
  }
}

Result cuGetErrorName(Result result, const char **name) {
  const char *text = NULL;
  return describe(result, name, &text);
}

Result cuGetErrorString(Result result, const char **text) {
  const char *name = NULL;
  return describe(result, &name, text);
}
