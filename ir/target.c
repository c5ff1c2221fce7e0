// The CPUs and the GPU that Snug knows.
#include "ir/target.h"

#include <string.h>

#include "runtime/core/host.h"
#include "runtime/cuda/limits.h"

// The best of each architecture first.
// clang-format off
#define CPU(name, flags, ...) {.cpu = (name), .cc_flag = (flags), __VA_ARGS__}
static const Target targets[] = {
    CPU("x86-64-v4-vnni", "-march=x86-64-v4 -mavx512vnni", .lanes = 16, .registers = 32,
        .has_byte_dot = true),
    CPU("x86-64-v4", "-march=x86-64-v4", .lanes = 16, .registers = 32),
    CPU("x86-64-v3-vnni", "-march=x86-64-v3 -mavxvnni", .lanes = 8, .registers = 16,
        .has_byte_dot = true),
    CPU("x86-64-v3", "-march=x86-64-v3", .lanes = 8, .registers = 16),
    CPU("aarch64-dotprod", "-march=armv8.2-a+dotprod", .lanes = 4, .registers = 32,
        .has_byte_dot = true),
    CPU("aarch64", "", .lanes = 4, .registers = 32),
    CPU("generic", "", .lanes = 4, .registers = 16, .gemm = GEMM_OPENBLAS),
};
// clang-format on

static const char *native_cpu(void) {
  char error[SNUG_ERROR_BYTES];
  const Target *target = targets;
  while (!snug_host_runs(target->cpu, error)) {
    target++;
  }
  return target->cpu;
}

Target target_for_cpu(Context *context, const char *cpu) {
  const char *name = strcmp(cpu, "native") == 0 ? native_cpu() : cpu;
  for (int i = 0; i < COUNT_OF(targets); i++) {
    if (strcmp(targets[i].cpu, name) == 0) {
      Target target = targets[i];
      target.first_cache_bytes = 32 << 10;
      target.cache_bytes = 512 << 10;
      target.last_cache_bytes = 12 << 20;
      target.large_bytes = 4 << 20;
      target.rates = (Rates){4e9 * target.lanes, 25e9, 2e9, 1e-7};
      target.long_side = 256;
      target.alignment = 64;
      target.max_fan_in = 32;
      target.max_threads = snug_host_cores();
      return target;
    }
  }
  fail_with(context, STATUS_BAD_USAGE,
            "unknown CPU '%s'; choose native, x86-64-v3, x86-64-v3-vnni, x86-64-v4, "
            "x86-64-v4-vnni, aarch64, aarch64-dotprod or generic",
            cpu);
}

void target_use_native_bf16(Target *target) {
  static const char cpu[] = "x86-64-v4-bf16";
  char error[SNUG_ERROR_BYTES];
  if (target->gemm == GEMM_BUILTIN && snug_host_runs(cpu, error)) {
    target->cpu = cpu;
    target->cc_flag = "-march=x86-64-v4 -mavx512vnni -mavx512bf16";
    target->multiplies_bf16 = true;
  }
}

// Tiles fill the second-level cache of an A100 or H100, and give each of their cores a block.
Target target_for_cuda(void) {
  return (Target){.kind = TARGET_CUDA,
                  .cpu = "generic",
                  .cc_flag = "",
                  .lanes = SNUG_CUDA_WARP,
                  .long_side = 1024,
                  .cache_bytes = 32 << 20,
                  .last_cache_bytes = 32 << 20,
                  .large_bytes = 256 << 20,
                  .resident_threads = 1 << 17,
                  .alignment = SNUG_CUDA_ALIGNMENT,
                  .control_bytes = SNUG_CUDA_ALIGNMENT,
                  .shared_bytes = 40 << 10,
                  .max_fan_in = 32,
                  .max_threads = 1,
                  .gemm = GEMM_CUBLAS,
                  .rates = {15e12, 2e12, 25e9, 3e-6},
                  .archs = {80, 90},
                  .arch_count = 2};
}
