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

static bool refuse(const char *cpu, const char *missing, const char *best,
                   char error[SNUG_ERROR_BYTES]) {
  snprintf(error, SNUG_ERROR_BYTES,
           "the model was compiled for %s, but this CPU lacks %s; compile it with --cpu %s", cpu,
           missing, best);
  return false;
}

#if defined(__x86_64__)

#include <cpuid.h>

#define ARCHITECTURE "x86-64"
#define BASE_CPU "generic"

// The words that report features: five of CPUID's, and the registers that the system saves.
typedef enum FeatureWord {
  WORD_BASIC,
  WORD_STRUCTURED,
  WORD_MORE_STRUCTURED,
  WORD_NEWER,
  WORD_EXTENDED,
  WORD_SAVED,
  WORD_COUNT
} FeatureWord;

enum { SAVES_REGISTERS = 1 << 27, SAVED_256 = 0x06, SAVED_512 = 0xE6 };

// The groups of features that the targets differ in.
enum { V3 = 1, V3_VNNI = 2, V4 = 4, V4_VNNI = 8, V4_BF16 = 16 };

// Each before those that it improves on.
static const struct {
  const char *name;
  int groups;
} levels[] = {
    {"x86-64-v4-bf16", V3 | V4 | V4_VNNI | V4_BF16},
    {"x86-64-v4-vnni", V3 | V4 | V4_VNNI},
    {"x86-64-v4", V3 | V4},
    {"x86-64-v3-vnni", V3 | V3_VNNI},
    {"x86-64-v3", V3},
    {BASE_CPU, 0},
};

typedef struct Feature {
  const char *name;
  int group;
  FeatureWord word;
  int bit;
  uint32_t saved; // It is usable only if the system saves these registers.
} Feature;

static const Feature features[] = {
    {"SSE3", V3, WORD_BASIC, 0, 0},
    {"SSSE3", V3, WORD_BASIC, 9, 0},
    {"SSE4.1", V3, WORD_BASIC, 19, 0},
    {"SSE4.2", V3, WORD_BASIC, 20, 0},
    {"POPCNT", V3, WORD_BASIC, 23, 0},
    {"AVX", V3, WORD_BASIC, 28, SAVED_256},
    {"AVX2", V3, WORD_STRUCTURED, 5, SAVED_256},
    {"FMA", V3, WORD_BASIC, 12, SAVED_256},
    {"F16C", V3, WORD_BASIC, 29, SAVED_256},
    {"BMI1", V3, WORD_STRUCTURED, 3, 0},
    {"BMI2", V3, WORD_STRUCTURED, 8, 0},
    {"LZCNT", V3, WORD_EXTENDED, 5, 0},
    {"MOVBE", V3, WORD_BASIC, 22, 0},
    {"AVX-512F", V4, WORD_STRUCTURED, 16, SAVED_512},
    {"AVX-512BW", V4, WORD_STRUCTURED, 30, SAVED_512},
    {"AVX-512CD", V4, WORD_STRUCTURED, 28, SAVED_512},
    {"AVX-512DQ", V4, WORD_STRUCTURED, 17, SAVED_512},
    {"AVX-512VL", V4, WORD_STRUCTURED, 31, SAVED_512},
    {"AVX-VNNI", V3_VNNI, WORD_NEWER, 4, SAVED_256},
    {"AVX-512 VNNI", V4_VNNI, WORD_MORE_STRUCTURED, 11, SAVED_512},
    {"AVX-512 BF16", V4_BF16, WORD_NEWER, 5, SAVED_512},
};

static void read_words(uint32_t words[WORD_COUNT]) {
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  uint32_t d = 0;
  words[WORD_BASIC] = __get_cpuid(1, &a, &b, &c, &d) ? c : 0;
  words[WORD_STRUCTURED] = __get_cpuid_count(7, 0, &a, &b, &c, &d) ? b : 0;
  words[WORD_MORE_STRUCTURED] = words[WORD_STRUCTURED] ? c : 0;
  words[WORD_NEWER] = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) ? a : 0;
  words[WORD_EXTENDED] = __get_cpuid(0x80000001, &a, &b, &c, &d) ? c : 0;
  words[WORD_SAVED] = 0;
  if (words[WORD_BASIC] & SAVES_REGISTERS) {
    __asm__ volatile("xgetbv" : "=a"(words[WORD_SAVED]), "=d"(d) : "c"(0));
  }
}

static bool has_instructions(const char *cpu, char error[SNUG_ERROR_BYTES]) {
  int level = 0;
  while (levels[level].groups != 0 && strcmp(levels[level].name, cpu) != 0) {
    level++;
  }
  uint32_t words[WORD_COUNT];
  read_words(words);
  char missing[SNUG_ERROR_BYTES / 2] = "";
  int lacking = 0;
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    const Feature *feature = &features[i];
    if ((words[feature->word] >> feature->bit & 1) && !(feature->saved & ~words[WORD_SAVED])) {
      continue;
    }
    lacking |= feature->group;
    if (feature->group & levels[level].groups) {
      size_t length = strlen(missing);
      snprintf(missing + length, sizeof missing - length, "%s%s", length > 0 ? ", " : "",
               feature->name);
    }
  }
  while (levels[level].groups & lacking) {
    level++;
  }
  return missing[0] == '\0' || refuse(cpu, missing, levels[level].name, error);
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

#include <sys/auxv.h>

#define ARCHITECTURE "aarch64"
#define BASE_CPU "aarch64"

static bool has_instructions(const char *cpu, char error[SNUG_ERROR_BYTES]) {
  return strcmp(cpu, BASE_CPU) == 0 || (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) ||
         refuse(cpu, "the dot product", BASE_CPU, error);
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
