// The parts that depend on the processor: switching stacks, and flushing subnormals. swapcontext
// makes a system call, which costs far more than most threads do, so x86-64 has its own switch.
#include "tests/emulator/driver/fiber.h"

#include <sys/mman.h>

enum { STACK_BYTES = 512 << 10, GUARD_BYTES = 64 << 10 };

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef void **Registers; // The stack pointer. The rest lie on the stack.

void switch_registers(Registers *from, const Registers *to);
__asm__(".pushsection .text\n"
        "switch_registers:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov (%rsi), %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  pop %rax\n"
        "  jmp *%rax\n" // A return would always be mispredicted.
        ".popsection");

// From the top: room for a return address, the address to jump to, and six registers.
static void prepare(Registers *registers, char *stack, size_t bytes, void (*function)(void)) {
  void **top = (void **)(stack + bytes);
  top[-1] = NULL;
  top[-2] = (void *)function;
  *registers = top - 8;
}

bool flush_subnormals(bool flushes) {
  const unsigned bits = 1 << 15 | 1 << 6; // Of results, and of operands.
  unsigned before = _mm_getcsr();
  _mm_setcsr(flushes ? before | bits : before & ~bits);
  return before & bits;
}
#else
#include <ucontext.h>

typedef ucontext_t Registers;

static void switch_registers(Registers *from, const Registers *to) {
  swapcontext(from, to);
}

static void prepare(Registers *registers, char *stack, size_t bytes, void (*function)(void)) {
  getcontext(registers);
  registers->uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
  registers->uc_link = NULL;
  makecontext(registers, function, 0);
}

bool flush_subnormals(bool flushes) {
#if defined(__aarch64__)
  const uint64_t bit = 1 << 24;
  uint64_t before = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(before));
  __asm__ volatile("msr fpcr, %0" : : "r"(flushes ? before | bit : before & ~bit));
  return before & bit;
#else
  (void)flushes;
  return false;
#endif
}
#endif

struct Fiber {
  Fiber *next; // Among the idle ones.
  char *stack;
  size_t stack_bytes;
  Registers registers;
};

static Fiber *idle;
static Registers scheduler;

static Fiber *create(void) {
  static size_t count;
  char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0) {
    give_up("cannot map a stack");
  }
  Fiber *fiber = zeroed(sizeof *fiber);
  fiber->stack = mapping + GUARD_BYTES;
  // The tops are staggered, or they would all compete for the same lines of the cache.
  fiber->stack_bytes = STACK_BYTES - count++ % 64 * 576;
  return fiber;
}

Fiber *fiber_take(void (*function)(void)) {
  Fiber *fiber = idle ? idle : create();
  idle = fiber->next;
  prepare(&fiber->registers, fiber->stack, fiber->stack_bytes, function);
  return fiber;
}

void fiber_give_back(Fiber *fiber) {
  fiber->next = idle;
  idle = fiber;
}

Range fiber_stack(const Fiber *fiber) {
  return (Range){(uintptr_t)fiber->stack, fiber->stack_bytes};
}

void fiber_run(Fiber *fiber) {
  switch_registers(&scheduler, &fiber->registers);
}

void fiber_yield(Fiber *fiber) {
  switch_registers(&fiber->registers, &scheduler);
}
