// zlib computes the CRC by tables, more slowly than files are read. So on x86-64 a long message is
// first folded into a short one with the same remainder, by carry-less multiplication.
#include "io/crc.h"

#include <stdbool.h>
#include <string.h>
#include <zlib.h>

#ifdef __x86_64__
#include <wmmintrin.h>

enum { LANES = 4, STEP_BYTES = LANES * 16, WIDE_FROM_BYTES = 512 };

// A lane moves a step on when its halves are multiplied by x^544 and x^480, modulo the CRC's
// polynomial. The bits of those are reflected, as the message's are.
#define POWERS 0x154442BD4, 0x1C6E41596

// These two add the data, which is whole steps, to the lanes.
__attribute__((target("pclmul"))) static void fold(__m128i *restrict lanes, const char *data,
                                                   const char *end) {
  const __m128i powers = {POWERS};
  __m128i sums[LANES] = {lanes[0], lanes[1], lanes[2], lanes[3]};
  for (; data < end; data += STEP_BYTES) {
#pragma GCC unroll 4
    for (int lane = 0; lane < LANES; lane++) {
      sums[lane] = _mm_clmulepi64_si128(sums[lane], powers, 0x00) ^
                   _mm_clmulepi64_si128(sums[lane], powers, 0x11) ^
                   _mm_loadu_si128((const __m128i *)data + lane);
    }
  }
  memcpy(lanes, sums, sizeof sums);
}

// The header with this instruction takes longer to compile than all the other code here.
__attribute__((target("avx512f,vpclmulqdq"))) static void
fold_wide(__m128i *lanes, const char *data, const char *end) {
  typedef uint64_t Step __attribute__((vector_size(STEP_BYTES), aligned(1), may_alias));
  const Step powers = {POWERS, POWERS, POWERS, POWERS};
  Step sums = *(Step *)lanes;
  for (Step low, high; data < end; data += STEP_BYTES) {
    __asm__("vpclmulqdq $0x00, %2, %1, %0" : "=v"(low) : "v"(sums), "v"(powers));
    __asm__("vpclmulqdq $0x11, %2, %1, %0" : "=v"(high) : "v"(sums), "v"(powers));
    sums = low ^ high ^ *(const Step *)data;
  }
  *(Step *)lanes = sums;
}

static uint32_t crc_of_steps(uint32_t crc, const char *data, int64_t bytes) {
  __m128i lanes[LANES];
  memcpy(lanes, data, sizeof lanes);
  lanes[0] ^= _mm_cvtsi32_si128((int)~crc);
  // A short message is not worth waking the wide units for.
  bool is_wide = bytes >= WIDE_FROM_BYTES && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("vpclmulqdq");
  (is_wide ? fold_wide : fold)(lanes, data + STEP_BYTES, data + bytes);
  return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)lanes, sizeof lanes);
}
#endif

uint32_t snug_crc(uint32_t crc, const void *data, int64_t bytes) {
  int64_t done = 0;
#ifdef __x86_64__
  if (bytes / STEP_BYTES > 1 && __builtin_cpu_supports("pclmul")) {
    done = bytes - bytes % STEP_BYTES;
    crc = crc_of_steps(crc, data, done);
  }
#endif
  return done < bytes ? (uint32_t)crc32_z(crc, (const Bytef *)data + done, (size_t)(bytes - done))
                      : crc;
}
