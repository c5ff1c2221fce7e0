// Checks each access of a kernel. It must lie, to the byte, in an allocation of the context, in a
// shared array, on the thread's own stack or, for a read, among the module's constants.
#include "tests/emulator/driver/kernel.h"

#include <stdio.h>
#include <string.h>

static const Kernel *running;
static Range recent; // The allocation of the last access, which is mostly that of the next.

void access_begin(const Kernel *kernel) {
  running = kernel;
  recent = (Range){0};
}

static _Noreturn void refuse(uintptr_t start, size_t bytes, bool writes) {
  Bytes text = {0};
  for (const SharedArray *array = running->shared; array->bytes && !text.size; array++) {
    ptrdiff_t offset = (ptrdiff_t)(start - (uintptr_t)array->start);
    if (offset >= -1024 && offset < (ptrdiff_t)array->bytes + 1024) {
      bytes_print(&text, "at offset %td of a shared array of %zu bytes", offset, array->bytes);
    }
  }
  if (!text.size) {
    memory_describe(start, &text);
  }
  char place[128];
  snprintf(place, sizeof place, "%s", text.data);
  bytes_free(&text);
  threads_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal %s of %zu bytes %s", writes ? "write" : "read",
                bytes, place);
}

static void check_slowly(uintptr_t start, size_t bytes, bool writes) {
  for (const SharedArray *array = running->shared; array->bytes; array++) {
    if (range_holds((Range){(uintptr_t)array->start, array->bytes}, start, bytes)) {
      return;
    }
  }
  if (bytes == 0 || (!writes && range_holds(running->constants, start, bytes))) {
    return;
  }
  recent = memory_find(running->context, start, bytes);
  if (recent.bytes == 0) {
    refuse(start, bytes, writes);
  }
}

static inline void check(const void *address, size_t bytes, bool writes) {
  uintptr_t start = (uintptr_t)address;
  if (!range_holds(threads_stack, start, bytes) && !range_holds(recent, start, bytes)) {
    check_slowly(start, bytes, writes);
  }
}

void *emulator_copy(void *to, const void *from, size_t bytes) {
  check(from, bytes, false);
  check(to, bytes, true);
  return memmove(to, from, bytes);
}

void *emulator_fill(void *to, int value, size_t bytes) {
  check(to, bytes, true);
  return memset(to, value, bytes);
}

// The address sanitizer's calls, with the prefix that the compiler is given.

void emulator_loadN_noabort(const void *address, size_t bytes) {
  check(address, bytes, false);
}

void emulator_storeN_noabort(const void *address, size_t bytes) {
  check(address, bytes, true);
}

#define CHECKS_OF_SIZE(bytes)                                                                      \
  void emulator_load##bytes##_noabort(const void *address) {                                       \
    check(address, bytes, false);                                                                  \
  }                                                                                                \
  void emulator_store##bytes##_noabort(const void *address) {                                      \
    check(address, bytes, true);                                                                   \
  }
CHECKS_OF_SIZE(1)
CHECKS_OF_SIZE(2)
CHECKS_OF_SIZE(4)
CHECKS_OF_SIZE(8)
CHECKS_OF_SIZE(16)

// What the compiler records of an access whose alignment it checks.
typedef struct AccessSite {
  const char *file;
  uint32_t line;
  uint32_t column;
  const void *type;
  unsigned char alignment_logarithm;
} AccessSite;

void emulator_misaligned(const void *site, size_t address) {
  const AccessSite *access = site;
  threads_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s:%u needs an alignment of %d bytes, and has %#zx",
                access->file, access->line, 1 << access->alignment_logarithm, address);
}
