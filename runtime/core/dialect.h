// What lets a header serve both as C and as CUDA device code. NVRTC has no system headers, and
// takes no function that is not marked for the device.
#ifndef SNUG_CORE_DIALECT_H
#define SNUG_CORE_DIALECT_H

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
typedef unsigned long uintptr_t;
#define INT64_C(digits) digits##L
#define UINT64_C(digits) digits##UL
#define INT32_MAX 0x7FFFFFFF
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xFFFFFFFFU
#define INT64_MAX INT64_C(0x7FFFFFFFFFFFFFFF)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX UINT64_C(0xFFFFFFFFFFFFFFFF)
#else
#include <stdbool.h>
#include <stdint.h>
#endif

// SNUG_INLINE is for what is a few instructions, or must see its constant arguments. SNUG_MATH
// names a function of math.h without that header.
#ifdef __CUDACC__
#define SNUG_FUNCTION __device__ inline
#define SNUG_INLINE __device__ __forceinline__
#define SNUG_MATH(name) name
#else
#define SNUG_FUNCTION static inline
#define SNUG_INLINE static inline __attribute__((always_inline))
#define SNUG_MATH(name) __builtin_##name
#endif

#endif
