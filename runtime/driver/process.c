// Reads the clock, and the figures on memory that Linux keeps in /proc.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/driver/process.h"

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

// The bytes on a line such as "VmHWM:   1204 kB", or -1.
static int64_t read_figure(const char *path, const char *label) {
  FILE *file = fopen(path, "r");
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
  int64_t bytes = read_figure("/proc/self/status", "VmHWM:");
  struct rusage usage;
  // This figure survives `exec`, so it may be that of a larger parent. It is only a last resort.
  if (bytes < 0 && getrusage(RUSAGE_SELF, &usage) == 0) {
    bytes = 1024 * (int64_t)usage.ru_maxrss;
  }
  return bytes;
}

int64_t snug_spare_bytes(void) {
  int64_t memory = read_figure("/proc/meminfo", "MemAvailable:");
  int64_t swap = read_figure("/proc/meminfo", "SwapFree:");
  return memory < 0 || swap < 0 ? INT64_MAX : memory + swap;
}
