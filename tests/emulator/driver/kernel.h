// Running a kernel: its threads (threads.c), and the checks on their accesses (access.c).
#ifndef SNUG_EMULATOR_KERNEL_H
#define SNUG_EMULATOR_KERNEL_H

#include "tests/emulator/device/interface.h"
#include "tests/emulator/driver/driver.h"

typedef struct SharedArray {
  char *start;
  size_t bytes;
} SharedArray;

typedef struct CUfunc_st {
  struct CUfunc_st *next;
  Context *context; // NULL once its module is unloaded.
  SnugCuModule module;
  Bytes name;
  const EmulatorKernel *entry;
  bool flushes_subnormals;
  SharedArray *shared; // Those that it may use. The last has no bytes.
  Range constants;     // The module's code and initialised data, which it may read.
} Kernel;

// Runs the whole grid, or up to the first fault.
Result threads_run(const Kernel *kernel, unsigned blocks, unsigned threads, const void *parameter);

// For the running thread: ends the kernel, with a message.
_Noreturn void threads_fault(Result result, const char *format, ...) PRINTF_LIKE(2);

// The running thread's stack, which is its local memory.
extern Range threads_stack;

void access_begin(const Kernel *kernel);

#endif
