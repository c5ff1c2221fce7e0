// Reads the clock, and the figure for peak memory that Linux keeps in /proc.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

double snug_now_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The bytes on the line "VmHWM:   1204 kB", or -1.
static int64_t read_high_water_mark(void) {
  const char *label = "VmHWM:";
  FILE *file = fopen("/proc/self/status", "r");
  if (file == NULL) {
    return -1;
  }
  int64_t bytes = -1;
  char line[256];
  while (bytes < 0 && fgets(line, sizeof line, file) != NULL) {
    if (strncmp(line, label, strlen(label)) == 0) {
      bytes = 1024 * strtoll(line + strlen(label), NULL, 10);
    }
  }
  fclose(file);
  return bytes;
}

int64_t snug_peak_resident_bytes(void) {
  int64_t bytes = read_high_water_mark();
  struct rusage usage;
  // This figure survives `exec`, so it may be that of a larger parent. It is only a last resort.
  if (bytes < 0 && getrusage(RUSAGE_SELF, &usage) == 0) {
    bytes = 1024 * (int64_t)usage.ru_maxrss;
  }
  return bytes;
}
