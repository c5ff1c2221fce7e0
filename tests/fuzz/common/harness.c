// The cap is on CPU time, unlike libFuzzer's own, so a busy machine makes no input look slow.
#include "tests/fuzz/common/harness.h"

#include <ftw.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { MOST_SECONDS = 20 };

static char folder[256];

void fuzz_fail(const char *format, ...) {
  char message[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  __sanitizer_report_error_summary(message); // It is heard even if standard error is closed.
  abort();
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status;
  (void)kind;
  (void)place;
  return remove(path);
}

void fuzz_remove(const char *path) {
  nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void) {
  fuzz_remove(folder);
}

FuzzPath fuzz_path(const char *name) {
  if (!folder[0]) {
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/snug-fuzz-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder)) {
      fuzz_fail("cannot make %s", folder);
    }
    atexit(remove_folder);
  }
  FuzzPath path;
  snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
  return path;
}

static void time_out(int number) {
  (void)number;
  abort();
}

FuzzPath fuzz_begin(const char *name, const uint8_t *data, size_t size) {
  signal(SIGPROF, time_out);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS}, NULL);
  FuzzPath path = fuzz_path(name);
  remove(path.text); // Some file systems wait for the disk when a file is truncated and rewritten.
  FILE *file = fopen(path.text, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) {
    fuzz_fail("cannot write %s", path.text);
  }
  return path;
}

size_t fuzz_random(uint64_t *state, size_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (size_t)(*state >> 33) % limit;
}
