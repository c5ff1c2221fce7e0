// CUDA's mathematical functions and its intrinsics on bits. The host's libm does the work.
#ifndef SNUG_EMULATOR_MATH_CUH
#define SNUG_EMULATOR_MATH_CUH

#define EMULATOR_UNARY(name)                                                                       \
  extern "C" double name(double);                                                                  \
  extern "C" float name##f(float);                                                                 \
  inline float name(float x) {                                                                     \
    return name##f(x);                                                                             \
  }
#define EMULATOR_BINARY(name)                                                                      \
  extern "C" double name(double, double);                                                          \
  extern "C" float name##f(float, float);                                                          \
  inline float name(float x, float y) {                                                            \
    return name##f(x, y);                                                                          \
  }
#define EMULATOR_FUNCTION(Result, name, parameters, value)                                         \
  inline Result name parameters {                                                                  \
    return value;                                                                                  \
  }

// clang-format off
EMULATOR_UNARY(fabs) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(cbrt)
EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil) EMULATOR_UNARY(trunc) EMULATOR_UNARY(round)
EMULATOR_UNARY(rint) EMULATOR_UNARY(nearbyint)
EMULATOR_UNARY(exp) EMULATOR_UNARY(exp2) EMULATOR_UNARY(expm1)
EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan)
EMULATOR_UNARY(asin) EMULATOR_UNARY(acos) EMULATOR_UNARY(atan)
EMULATOR_UNARY(sinh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(tanh)
EMULATOR_UNARY(asinh) EMULATOR_UNARY(acosh) EMULATOR_UNARY(atanh)
EMULATOR_UNARY(erf) EMULATOR_UNARY(erfc) EMULATOR_UNARY(lgamma) EMULATOR_UNARY(tgamma)
EMULATOR_BINARY(fmin) EMULATOR_BINARY(fmax) EMULATOR_BINARY(copysign) EMULATOR_BINARY(nextafter)
EMULATOR_BINARY(fmod) EMULATOR_BINARY(remainder)
EMULATOR_BINARY(pow) EMULATOR_BINARY(atan2) EMULATOR_BINARY(hypot)
    // clang-format on

    extern "C" {
  double fma(double, double, double);
  float fmaf(float, float, float);
  double ldexp(double, int);
  float ldexpf(float, int);
  int abs(int);
  long long llabs(long long);
}

EMULATOR_FUNCTION(float, fma, (float x, float y, float z), fmaf(x, y, z))
EMULATOR_FUNCTION(double, rsqrt, (double x), 1 / sqrt(x))
EMULATOR_FUNCTION(float, rsqrtf, (float x), 1 / sqrtf(x))
EMULATOR_FUNCTION(float, __expf, (float x), expf(x))
EMULATOR_FUNCTION(float, __logf, (float x), logf(x))
EMULATOR_FUNCTION(float, __fdividef, (float x, float y), x / y)
EMULATOR_FUNCTION(float, __frcp_rn, (float x), 1 / x)
EMULATOR_FUNCTION(float, __fadd_rn, (float x, float y), x + y)
EMULATOR_FUNCTION(float, __fsub_rn, (float x, float y), x - y)
EMULATOR_FUNCTION(float, __fmul_rn, (float x, float y), (x * y))
EMULATOR_FUNCTION(double, __dadd_rn, (double x, double y), x + y)
EMULATOR_FUNCTION(double, __dmul_rn, (double x, double y), (x * y))

#define EMULATOR_FLOAT_FUNCTIONS(Type)                                                             \
  EMULATOR_FUNCTION(bool, isnan, (Type x), __builtin_isnan(x))                                     \
  EMULATOR_FUNCTION(bool, isinf, (Type x), __builtin_isinf(x))                                     \
  EMULATOR_FUNCTION(bool, isfinite, (Type x), __builtin_isfinite(x))                               \
  EMULATOR_FUNCTION(bool, signbit, (Type x), __builtin_signbit(x))                                 \
  EMULATOR_FUNCTION(Type, abs, (Type x), fabs(x))                                                  \
  EMULATOR_FUNCTION(Type, min, (Type x, Type y), fmin(x, y))                                       \
  EMULATOR_FUNCTION(Type, max, (Type x, Type y), fmax(x, y))
EMULATOR_FLOAT_FUNCTIONS(float)
EMULATOR_FLOAT_FUNCTIONS(double)

#define EMULATOR_INTEGER_FUNCTIONS(Type)                                                           \
  EMULATOR_FUNCTION(Type, min, (Type x, Type y), x < y ? x : y)                                    \
  EMULATOR_FUNCTION(Type, max, (Type x, Type y), x > y ? x : y)
EMULATOR_INTEGER_FUNCTIONS(int)
EMULATOR_INTEGER_FUNCTIONS(unsigned)
EMULATOR_INTEGER_FUNCTIONS(long)
EMULATOR_INTEGER_FUNCTIONS(unsigned long)
EMULATOR_INTEGER_FUNCTIONS(long long)
EMULATOR_INTEGER_FUNCTIONS(unsigned long long)

EMULATOR_FUNCTION(unsigned, __float_as_uint, (float x), __builtin_bit_cast(unsigned, x))
EMULATOR_FUNCTION(int, __float_as_int, (float x), __builtin_bit_cast(int, x))
EMULATOR_FUNCTION(float, __uint_as_float, (unsigned x), __builtin_bit_cast(float, x))
EMULATOR_FUNCTION(float, __int_as_float, (int x), __builtin_bit_cast(float, x))
EMULATOR_FUNCTION(long long, __double_as_longlong, (double x), __builtin_bit_cast(long long, x))
EMULATOR_FUNCTION(double, __longlong_as_double, (long long x), __builtin_bit_cast(double, x))

EMULATOR_FUNCTION(int, __ffs, (int x), __builtin_ffs(x))
EMULATOR_FUNCTION(int, __ffsll, (long long x), __builtin_ffsll(x))
EMULATOR_FUNCTION(int, __popc, (unsigned x), __builtin_popcount(x))
EMULATOR_FUNCTION(int, __popcll, (unsigned long long x), __builtin_popcountll(x))
EMULATOR_FUNCTION(int, __clz, (int x), x ? __builtin_clz(x) : 32)
EMULATOR_FUNCTION(int, __clzll, (long long x), x ? __builtin_clzll(x) : 64)
EMULATOR_FUNCTION(unsigned, __umulhi, (unsigned x, unsigned y), (1ULL * x * y) >> 32)
EMULATOR_FUNCTION(unsigned long long, __umul64hi, (unsigned long long x, unsigned long long y),
                  ((unsigned __int128)x * y) >> 64)

#endif
