// What every fuzzing target needs: a folder to work in, the input as a file, a cap on the time of
// one input, and a way to report a fault.
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The names that libFuzzer gives its interface.
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

// For a function that CMakeLists.txt lists under WRAP: the one to call instead, and the original.
#define WRAPPER_OF(function) __asm__("__wrap_" #function)
#define ORIGINAL(function) __asm__("__real_" #function)

typedef struct FuzzPath {
  char text[512];
} FuzzPath;

// A path in this process's own folder under $TMPDIR, which is removed when the process exits.
FuzzPath fuzz_path(const char *name);

// Writes the input to that folder, and gives it a few seconds of CPU time from now.
FuzzPath fuzz_begin(const char *name, const uint8_t *data, size_t size);

void fuzz_remove(const char *path); // A file, or a folder with all that is in it.

// Ends the process in the way that makes libFuzzer keep the input.
_Noreturn void fuzz_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A number from 0 to below `limit`, which is positive.
size_t fuzz_random(uint64_t *state, size_t limit);

#endif
