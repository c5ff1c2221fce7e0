// The CPU's instructions and floating-point mode, its cores and the clock.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/host.h"

#include "runtime/core/cgroup.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)

#include <cpuid.h>

#define ARCHITECTURE "x86-64"
#define BASE_CPU "generic"

// The words that report features: four of CPUID's, and the registers that the system saves.
typedef enum FeatureWord {
  WORD_BASIC,
  WORD_STRUCTURED,
  WORD_NEWER,
  WORD_EXTENDED,
  WORD_SAVED,
  WORD_COUNT
} FeatureWord;

enum { SAVES_REGISTERS = 1 << 27, SAVED_256 = 0x06, SAVED_512 = 0xE6 };

typedef struct Feature {
  const char *name;
  int level; // The first x86-64-v<level> that we target which has it. 5 is v4 with bf16.
  FeatureWord word;
  int bit;
  uint32_t saved; // It is usable only if the system saves these registers.
} Feature;

static const Feature features[] = {
    {"SSE3", 3, WORD_BASIC, 0, 0},
    {"SSSE3", 3, WORD_BASIC, 9, 0},
    {"SSE4.1", 3, WORD_BASIC, 19, 0},
    {"SSE4.2", 3, WORD_BASIC, 20, 0},
    {"POPCNT", 3, WORD_BASIC, 23, 0},
    {"AVX", 3, WORD_BASIC, 28, SAVED_256},
    {"AVX2", 3, WORD_STRUCTURED, 5, SAVED_256},
    {"FMA", 3, WORD_BASIC, 12, SAVED_256},
    {"F16C", 3, WORD_BASIC, 29, SAVED_256},
    {"BMI1", 3, WORD_STRUCTURED, 3, 0},
    {"BMI2", 3, WORD_STRUCTURED, 8, 0},
    {"LZCNT", 3, WORD_EXTENDED, 5, 0},
    {"MOVBE", 3, WORD_BASIC, 22, 0},
    {"AVX-512F", 4, WORD_STRUCTURED, 16, SAVED_512},
    {"AVX-512BW", 4, WORD_STRUCTURED, 30, SAVED_512},
    {"AVX-512CD", 4, WORD_STRUCTURED, 28, SAVED_512},
    {"AVX-512DQ", 4, WORD_STRUCTURED, 17, SAVED_512},
    {"AVX-512VL", 4, WORD_STRUCTURED, 31, SAVED_512},
    {"AVX-512 BF16", 5, WORD_NEWER, 5, SAVED_512},
};

static void read_words(uint32_t words[WORD_COUNT]) {
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  uint32_t d = 0;
  words[WORD_BASIC] = __get_cpuid(1, &a, &b, &c, &d) ? c : 0;
  words[WORD_STRUCTURED] = __get_cpuid_count(7, 0, &a, &b, &c, &d) ? b : 0;
  words[WORD_NEWER] = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) ? a : 0;
  words[WORD_EXTENDED] = __get_cpuid(0x80000001, &a, &b, &c, &d) ? c : 0;
  words[WORD_SAVED] = 0;
  if (words[WORD_BASIC] & SAVES_REGISTERS) {
    __asm__ volatile("xgetbv" : "=a"(words[WORD_SAVED]), "=d"(d) : "c"(0));
  }
}

static bool has_instructions(const char *cpu, char error[SNUG_ERROR_BYTES]) {
  int level = strcmp(cpu, "x86-64-v3") == 0 ? 3 : 4 + (strstr(cpu, "bf16") != NULL);
  uint32_t words[WORD_COUNT];
  read_words(words);
  char missing[SNUG_ERROR_BYTES / 2] = "";
  static const char *const below[] = {[3] = BASE_CPU, [4] = "x86-64-v3", [5] = "x86-64-v4"};
  const char *best = NULL;
  for (size_t i = 0; i < sizeof features / sizeof *features && features[i].level <= level; i++) {
    const Feature *feature = &features[i];
    if (!(words[feature->word] >> feature->bit & 1) || (feature->saved & ~words[WORD_SAVED])) {
      size_t length = strlen(missing);
      snprintf(missing + length, sizeof missing - length, "%s%s", length > 0 ? ", " : "",
               feature->name);
      best = best ? best : below[feature->level];
    }
  }
  if (missing[0] != '\0') {
    snprintf(error, SNUG_ERROR_BYTES,
             "the model was compiled for %s, but this CPU lacks %s; compile it with --cpu %s", cpu,
             missing, best);
  }
  return missing[0] == '\0';
}

// Writing the register stalls some CPUs, and more so if that changes the flags of past exceptions.
uint64_t snug_set_float_mode(bool keep_subnormals) {
  enum { FLAGS = 0x3F, NO_TRAPS = 0x1F80, FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x0040 };
  uint32_t mode = __builtin_ia32_stmxcsr();
  uint32_t wanted =
      (mode & FLAGS) | NO_TRAPS | (keep_subnormals ? 0 : FLUSH_RESULTS | FLUSH_OPERANDS);
  if (wanted != mode) {
    __builtin_ia32_ldmxcsr(wanted);
  }
  return mode;
}

void snug_restore_float_mode(uint64_t mode) {
  __builtin_ia32_ldmxcsr((uint32_t)mode);
}

#elif defined(__aarch64__)

#define ARCHITECTURE "aarch64"
#define BASE_CPU "aarch64"

static bool has_instructions(const char *cpu, char error[SNUG_ERROR_BYTES]) {
  (void)cpu;
  (void)error;
  return true;
}

static uint64_t float_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

uint64_t snug_set_float_mode(bool keep_subnormals) {
  enum { FLUSH = 1 << 24 };
  uint64_t mode = float_mode();
  snug_restore_float_mode(keep_subnormals ? 0 : FLUSH);
  return mode;
}

// Writing the register waits for all earlier instructions, and reading it does not.
void snug_restore_float_mode(uint64_t mode) {
  if (mode != float_mode()) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
}

#else
#error "The runtime supports x86-64 and aarch64."
#endif

bool snug_host_runs(const char *cpu, char error[SNUG_ERROR_BYTES]) {
  if (strcmp(cpu, "generic") == 0) {
    return true;
  }
  if (strncmp(cpu, ARCHITECTURE, strlen(ARCHITECTURE)) != 0) {
    snprintf(error, SNUG_ERROR_BYTES,
             "the model was compiled for %s, but this CPU is " ARCHITECTURE
             "; compile it with --cpu " BASE_CPU,
             cpu);
    return false;
  }
  return has_instructions(cpu, error);
}

static int allowed_cores(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (int)online : 1;
}

int snug_host_cores(void) {
  int allowed = allowed_cores();
  int64_t quota = snug_cgroup_cores("");
  return quota < allowed ? (int)quota : allowed;
}

int64_t snug_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
