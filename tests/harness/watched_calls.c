// Calls each entry of a library named `model`, at its bounds and then at its smallest sizes, and
// prints as JSON what the calls did to the process.
//
// The allocation functions are defined here, so that every library's use of them is counted. What
// the C library maps for itself shows in the size of the address space.
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/model.h"
#include "runtime/core/snug.h"

enum { MOST_PORTS = 16 };

extern const SnugModel model_model;

// The replacements below have nowhere else to count.
static atomic_long allocations;

// glibc's own allocator.
void *libc_malloc(size_t bytes) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void *libc_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");

// The parameters have the names that glibc's headers give them.
void *malloc(size_t size) {
  allocations++;
  return libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
  allocations++;
  return libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
  allocations++;
  return libc_realloc(ptr, size);
}

void *memalign(size_t alignment, size_t size) {
  allocations++;
  return libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
  return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
  *memptr = memalign(alignment, size);
  return *memptr ? 0 : ENOMEM;
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
  allocations++;
  return mmap64(addr, len, prot, flags, fd, offset);
}

static long mapped_pages(void) {
  char text[64] = {0};
  int file = open("/proc/self/statm", O_RDONLY);
  if (file < 0 || read(file, text, sizeof text - 1) <= 0) {
    abort();
  }
  close(file);
  return strtol(text, NULL, 10);
}

static bool keeps_subnormals(void) {
  volatile float small = 1e-20F;
  volatile float subnormal = small * small;
  return subnormal * 1e30F > 0;
}

typedef struct Effects {
  long calls;
  long allocations;
  long pages;
  long mode_changes;
} Effects;

static void watch_call(SnugContext *context, int number, bool at_bounds, Effects *effects) {
  const SnugEntryInfo *entry = &model_model.entries[number];
  int64_t sizes[MOST_PORTS];
  void *inputs[MOST_PORTS];
  void *outputs[MOST_PORTS];
  for (int i = 0; i < entry->size_count; i++) {
    sizes[i] = at_bounds ? entry->sizes[i].high : entry->sizes[i].low;
  }
  for (int i = 0; i < entry->input_count; i++) {
    inputs[i] = calloc(1, (size_t)entry->inputs[i].bytes);
  }
  for (int i = 0; i < entry->output_count; i++) {
    outputs[i] = calloc(1, (size_t)entry->outputs[i].bytes);
  }

  bool kept = keeps_subnormals();
  effects->pages -= mapped_pages();
  effects->allocations -= allocations;
  SnugStatus status = snug_call(context, number, sizes, (const void *const *)inputs, outputs, NULL);
  effects->allocations += allocations;
  effects->pages += mapped_pages();
  effects->mode_changes += kept != keeps_subnormals();
  effects->calls += status == SNUG_OK;

  for (int i = 0; i < entry->input_count; i++) {
    free(inputs[i]);
  }
  for (int i = 0; i < entry->output_count; i++) {
    free(outputs[i]);
  }
}

int main(void) {
  SnugContext *context = NULL;
  char error[SNUG_ERROR_BYTES];
  long before = allocations;
  if (snug_create(&model_model, &(SnugOptions){.threads = 4}, &context, error) != SNUG_OK) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  long at_creation = allocations - before;
  Effects effects = {0};
  for (int number = 0; number < model_model.entry_count; number++) {
    watch_call(context, number, true, &effects);
    watch_call(context, number, false, &effects);
  }
  snug_destroy(context);
  printf("{\"allocations_at_creation\": %ld, \"successful_calls\": %ld, \"allocations\": %ld, "
         "\"pages\": %ld, \"mode_changes\": %ld, \"keeps_subnormals\": %d}\n",
         at_creation, effects.calls, effects.allocations, effects.pages, effects.mode_changes,
         keeps_subnormals());
  return 0;
}
