// What the tests of the runtime's core share: cmocka, repeatable random bits, memory that ends at
// an unreadable page, and a worker to run kernels on.
#ifndef TESTS_UNIT_CORE_FIXTURE_H
#define TESTS_UNIT_CORE_FIXTURE_H

#include "runtime/core/scalar.h"
#include "tests/unit/assertions.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline uint64_t random_bits(uint64_t *counter) {
  return snug_hash_u64(0, (*counter)++);
}

// From -1 to 1.
static inline float random_float(uint64_t *counter) {
  return (float)(random_bits(counter) >> 40) * 0x1p-23F - 1;
}

static inline size_t fenced_span(size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  return (bytes + page - 1) / page * page;
}

// Zeroed bytes, of which the next can be neither read nor written.
static inline void *fenced_new(size_t bytes) {
  size_t span = fenced_span(bytes);
  char *pages = mmap(NULL, span + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(pages != MAP_FAILED);
  assert_int_equal(mprotect(pages + span, 1, PROT_NONE), 0);
  return pages + span - bytes;
}

static inline void fenced_free(void *data, size_t bytes) {
  munmap((char *)data + bytes - fenced_span(bytes), fenced_span(bytes) + 1);
}

// A model of one entry, whose one input is whatever a test wants to hand to `run`.
typedef struct Harness {
  SnugTensorInfo input;
  SnugEntryInfo entry;
  SnugModel model;
  SnugContext *context;
} Harness;

static inline void harness_start(Harness *harness, void (*run)(SnugWorker *, const SnugCall *),
                                 int threads, int64_t thread_bytes, bool keep_subnormals) {
  harness->input = (SnugTensorInfo){.name = "data"};
  harness->entry =
      (SnugEntryInfo){.name = "test", .input_count = 1, .inputs = &harness->input, .run = run};
  harness->model = (SnugModel){.cpu = "generic",
                               .keep_subnormals = keep_subnormals,
                               .plan = {.thread_bytes = thread_bytes, .max_threads = threads},
                               .entry_count = 1,
                               .entries = &harness->entry};
  SnugOptions options = {.threads = threads};
  assert_int_equal(snug_create(&harness->model, &options, &harness->context, NULL), SNUG_OK);
}

static inline SnugStatus harness_call(Harness *harness, const void *data) {
  return snug_call(harness->context, 0, NULL, &data, NULL, NULL);
}

#endif
