// Reserves, loads and drops pages of memory, through Linux's mmap, madvise and /proc.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/pages.h"

#include "runtime/core/cgroup.h"
#include "runtime/core/host.h"
#include "runtime/core/scalar.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  SMALLEST_PAGE = 4 << 10,
  HUGE_PAGE = 2 << 20,
};

int64_t snug_pages_available(void) {
  return snug_cgroup_memory("");
}

// How far it is from the address to the next multiple of the unit.
static int64_t gap_before(const char *address, int64_t unit) {
  return (int64_t)(-(uintptr_t)address % (uintptr_t)unit);
}

bool snug_pages_populate(char *pages, int64_t bytes) {
  if (madvise(pages, (size_t)bytes, SNUG_POPULATE_WRITE) == 0) {
    return true;
  }
  if (errno == ENOMEM) {
    return false;
  }
  for (int64_t offset = 0; offset < bytes; offset += SMALLEST_PAGE) {
    ((volatile char *)pages)[offset] = 0;
  }
  return true;
}

// All of it will be resident, so huge pages cost nothing, and they spare the TLB.
SNUG_COLD void *snug_pages_reserve(int64_t bytes) {
  char *pages =
      mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return NULL;
  }
  madvise(pages, (size_t)bytes, MADV_HUGEPAGE);
  return pages;
}

void snug_pages_release(void *pages, int64_t bytes) {
  munmap(pages, (size_t)bytes);
}

// The advice makes the system read what it has not cached in huge pages, where the file system can.
SNUG_COLD void snug_pages_load(const char *data, int64_t bytes) {
  int64_t skipped = gap_before(data, HUGE_PAGE);
  int64_t whole = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
  if (whole > 0) {
    madvise((void *)(data + skipped), (size_t)whole, MADV_HUGEPAGE);
  }
  int64_t before = (int64_t)((uintptr_t)data % (uintptr_t)sysconf(_SC_PAGESIZE));
  if (bytes == 0 ||
      madvise((void *)(data - before), (size_t)(before + bytes), SNUG_POPULATE_READ) == 0) {
    return;
  }
  for (int64_t offset = 0; offset < bytes; offset += SMALLEST_PAGE) {
    (void)((const volatile char *)data)[offset];
  }
  (void)((const volatile char *)data)[bytes - 1];
}

// A line reads "start-end permissions offset device inode path".
static bool maps_file_over(const char *line, uintptr_t start, uintptr_t end) {
  char *rest = NULL;
  if (strtoull(line, &rest, 16) > start || *rest != '-' || strtoull(rest + 1, &rest, 16) < end ||
      strncmp(rest, " r-", 3) != 0) {
    return false;
  }
  for (int field = 0; field < 3 && rest != NULL; field++) {
    rest = strchr(rest + 1, ' ');
  }
  return rest != NULL && strtoull(rest, NULL, 10) != 0;
}

SNUG_COLD bool snug_pages_file(const char *data, int64_t bytes, char *path, int capacity) {
  *path = '\0';
  FILE *maps = fopen("/proc/self/maps", "re");
  if (maps == NULL) {
    return false;
  }
  bool found = false;
  char *line = NULL;
  size_t room = 0;
  while (!found && getline(&line, &room, maps) > 0) {
    found = maps_file_over(line, (uintptr_t)data, (uintptr_t)data + (uintptr_t)bytes);
  }
  const char *name = found ? strchr(line, '/') : NULL;
  if (name != NULL) {
    snprintf(path, (size_t)capacity, "%.*s", (int)strcspn(name, "\n"), name);
  }
  free(line);
  fclose(maps);
  return found;
}

bool snug_pages_are_linked(const char *data, int64_t bytes) {
  char path[1];
  return snug_pages_file(data, bytes, path, sizeof path);
}

void snug_pages_drop(const char *data, int64_t bytes) {
  int64_t page = sysconf(_SC_PAGESIZE);
  int64_t skipped = gap_before(data, page);
  int64_t whole = (bytes - skipped) / page * page;
  if (whole > 0) {
    madvise((void *)(data + skipped), (size_t)whole, MADV_DONTNEED);
  }
}

// The system maps a page's neighbours along with it, within an aligned block of at most a huge
// page.
void snug_pages_copy(char *to, const char *data, int64_t offset, int64_t bytes,
                     int64_t linked_bytes) {
  for (int64_t at = offset, end = offset + bytes; at < end;) {
    int64_t block = at - (int64_t)((uintptr_t)(data + at) % HUGE_PAGE);
    int64_t next = snug_size_min(block + HUGE_PAGE, end);
    memcpy(to + (at - offset), data + at, (size_t)(next - at));
    int64_t first = snug_size_max(block, 0);
    snug_pages_drop(data + first, snug_size_min(block + HUGE_PAGE, linked_bytes) - first);
    at = next;
  }
}
