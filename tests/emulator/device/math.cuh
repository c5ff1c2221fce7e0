// CUDA's mathematical functions and its intrinsics on bits. The host's libm does the work.
#ifndef SNUG_EMULATOR_MATH_CUH
#define SNUG_EMULATOR_MATH_CUH

// CUDA allows most functions an error of a unit in the last place or more, even where the true
// result is a whole number: its pow(3.0, 1.0) is 2.9999999999999996. So that nothing can rely on
// the host's being better, each of their results is moved a unit towards zero. Exempt are the
// special cases that CUDA lists, in which an operand is 0 or infinite, or the result is that or 1.
template <class Bits, class Type> Type emulator_inexact(Type result, Type x, Type y) {
  Type nearer = __builtin_bit_cast(Type, __builtin_bit_cast(Bits, result) - 1);
  bool is_special = !__builtin_isnormal(x) || !__builtin_isnormal(y) ||
                    !__builtin_isnormal(result) || result * result == 1;
  return is_special || !__builtin_isnormal(nearer) ? result : nearer;
}

template <class Bits, class Type> Type emulator_exact(Type result, Type, Type) {
  return result;
}

#define EMULATOR_FUNCTION(Result, name, parameters, value)                                         \
  inline Result name parameters {                                                                  \
    return value;                                                                                  \
  }
#define EMULATOR_UNARY_OF(Type, Bits, name, accuracy)                                              \
  Type emulator_host_##name(Type) asm(#name);                                                      \
  EMULATOR_FUNCTION(Type, name, (Type x), emulator_##accuracy<Bits>(emulator_host_##name(x), x, x))
#define EMULATOR_BINARY_OF(Type, Bits, name, accuracy)                                             \
  Type emulator_host_##name(Type, Type) asm(#name);                                                \
  EMULATOR_FUNCTION(Type, name, (Type x, Type y),                                                  \
                    emulator_##accuracy<Bits>(emulator_host_##name(x, y), x, y))
#define EMULATOR_UNARY(name, accuracy)                                                             \
  EMULATOR_UNARY_OF(double, unsigned long long, name, accuracy)                                    \
  EMULATOR_UNARY_OF(float, unsigned, name##f, accuracy)                                            \
  EMULATOR_FUNCTION(float, name, (float x), name##f(x))
#define EMULATOR_BINARY(name, accuracy)                                                            \
  EMULATOR_BINARY_OF(double, unsigned long long, name, accuracy)                                   \
  EMULATOR_BINARY_OF(float, unsigned, name##f, accuracy)                                           \
  EMULATOR_FUNCTION(float, name, (float x, float y), name##f(x, y))

extern "C" {
double fma(double, double, double);
float fmaf(float, float, float);
double ldexp(double, int);
float ldexpf(float, int);
int abs(int);
long long llabs(long long);
}

// clang-format off
EMULATOR_UNARY(fabs, exact) EMULATOR_UNARY(sqrt, exact) EMULATOR_UNARY(floor, exact)
EMULATOR_UNARY(ceil, exact) EMULATOR_UNARY(trunc, exact) EMULATOR_UNARY(round, exact)
EMULATOR_UNARY(rint, exact) EMULATOR_UNARY(nearbyint, exact)
EMULATOR_BINARY(fmin, exact) EMULATOR_BINARY(fmax, exact) EMULATOR_BINARY(copysign, exact)
EMULATOR_BINARY(nextafter, exact) EMULATOR_BINARY(fmod, exact) EMULATOR_BINARY(remainder, exact)

EMULATOR_UNARY(exp, inexact) EMULATOR_UNARY(exp2, inexact) EMULATOR_UNARY(expm1, inexact)
EMULATOR_UNARY(log, inexact) EMULATOR_UNARY(log2, inexact) EMULATOR_UNARY(log10, inexact)
EMULATOR_UNARY(log1p, inexact) EMULATOR_UNARY(cbrt, inexact)
EMULATOR_UNARY(sin, inexact) EMULATOR_UNARY(cos, inexact) EMULATOR_UNARY(tan, inexact)
EMULATOR_UNARY(asin, inexact) EMULATOR_UNARY(acos, inexact) EMULATOR_UNARY(atan, inexact)
EMULATOR_UNARY(sinh, inexact) EMULATOR_UNARY(cosh, inexact) EMULATOR_UNARY(tanh, inexact)
EMULATOR_UNARY(asinh, inexact) EMULATOR_UNARY(acosh, inexact) EMULATOR_UNARY(atanh, inexact)
EMULATOR_UNARY(erf, inexact) EMULATOR_UNARY(erfc, inexact)
EMULATOR_UNARY(lgamma, inexact) EMULATOR_UNARY(tgamma, inexact)
EMULATOR_BINARY(pow, inexact) EMULATOR_BINARY(atan2, inexact) EMULATOR_BINARY(hypot, inexact)

EMULATOR_FUNCTION(float, __fmaf_rn, (float x, float y, float z), fmaf(x, y, z))
EMULATOR_FUNCTION(double, __fma_rn, (double x, double y, double z), fma(x, y, z))
    // clang-format on

    EMULATOR_FUNCTION(float, fma, (float x, float y, float z), fmaf(x, y, z))
        EMULATOR_FUNCTION(double, rsqrt, (double x), 1 / sqrt(x))
            EMULATOR_FUNCTION(float, rsqrtf, (float x), 1 / sqrtf(x))
                EMULATOR_FUNCTION(float, __expf, (float x), expf(x))
                    EMULATOR_FUNCTION(float, __logf, (float x), logf(x))
                        EMULATOR_FUNCTION(float, __fdividef, (float x, float y), x / y)
                            EMULATOR_FUNCTION(float, __frcp_rn, (float x), 1 / x)
    // This file comes before the pragma that allows contraction, so these are never contracted.
    EMULATOR_FUNCTION(float, __fadd_rn, (float x, float y),
                      x + y) EMULATOR_FUNCTION(float, __fsub_rn, (float x, float y),
                                               x - y) EMULATOR_FUNCTION(float, __fmul_rn,
                                                                        (float x, float y), (x * y))
        EMULATOR_FUNCTION(double, __dadd_rn, (double x, double y),
                          x + y) EMULATOR_FUNCTION(double, __dsub_rn, (double x, double y),
                                                   x - y) EMULATOR_FUNCTION(double, __dmul_rn,
                                                                            (double x, double y),
                                                                            (x * y))

#define EMULATOR_FLOAT_FUNCTIONS(Type)                                                             \
  EMULATOR_FUNCTION(bool, isnan, (Type x), __builtin_isnan(x))                                     \
  EMULATOR_FUNCTION(bool, isinf, (Type x), __builtin_isinf(x))                                     \
  EMULATOR_FUNCTION(bool, isfinite, (Type x), __builtin_isfinite(x))                               \
  EMULATOR_FUNCTION(bool, signbit, (Type x), __builtin_signbit(x))                                 \
  EMULATOR_FUNCTION(Type, abs, (Type x), fabs(x))                                                  \
  EMULATOR_FUNCTION(Type, min, (Type x, Type y), fmin(x, y))                                       \
  EMULATOR_FUNCTION(Type, max, (Type x, Type y), fmax(x, y))
            EMULATOR_FLOAT_FUNCTIONS(float) EMULATOR_FLOAT_FUNCTIONS(double)

#define EMULATOR_INTEGER_FUNCTIONS(Type)                                                           \
  EMULATOR_FUNCTION(Type, min, (Type x, Type y), x < y ? x : y)                                    \
  EMULATOR_FUNCTION(Type, max, (Type x, Type y), x > y ? x : y)
                EMULATOR_INTEGER_FUNCTIONS(int) EMULATOR_INTEGER_FUNCTIONS(
                    unsigned) EMULATOR_INTEGER_FUNCTIONS(long)
                    EMULATOR_INTEGER_FUNCTIONS(unsigned long) EMULATOR_INTEGER_FUNCTIONS(
                        long long) EMULATOR_INTEGER_FUNCTIONS(unsigned long long)

                        EMULATOR_FUNCTION(unsigned, __float_as_uint, (float x),
                                          __builtin_bit_cast(unsigned, x))
                            EMULATOR_FUNCTION(
                                int, __float_as_int, (float x),
                                __builtin_bit_cast(
                                    int, x)) EMULATOR_FUNCTION(float, __uint_as_float, (unsigned x),
                                                               __builtin_bit_cast(float, x))
                                EMULATOR_FUNCTION(float, __int_as_float, (int x),
                                                  __builtin_bit_cast(float, x))
                                    EMULATOR_FUNCTION(long long, __double_as_longlong, (double x),
                                                      __builtin_bit_cast(long long, x))
                                        EMULATOR_FUNCTION(double, __longlong_as_double,
                                                          (long long x),
                                                          __builtin_bit_cast(double, x))

                                            EMULATOR_FUNCTION(int, __ffs, (int x), __builtin_ffs(x))
                                                EMULATOR_FUNCTION(int, __ffsll, (long long x),
                                                                  __builtin_ffsll(x))
                                                    EMULATOR_FUNCTION(int, __popc, (unsigned x),
                                                                      __builtin_popcount(x))
                                                        EMULATOR_FUNCTION(
                                                            int, __popcll, (unsigned long long x),
                                                            __builtin_popcountll(x))
                                                            EMULATOR_FUNCTION(int, __clz, (int x),
                                                                              x
                                                                                  ? __builtin_clz(x)
                                                                                  : 32)
                                                                EMULATOR_FUNCTION(
                                                                    int, __clzll,
                                                                    (long long x),
                                                                    x ? __builtin_clzll(x) : 64)
                                                                    EMULATOR_FUNCTION(
                                                                        unsigned, __umulhi,
                                                                        (unsigned x, unsigned y),
                                                                        (1ULL * x * y) >> 32)
                                                                        EMULATOR_FUNCTION(
                                                                            unsigned long long,
                                                                            __umul64hi,
                                                                            (unsigned long long x,
                                                                             unsigned long long y),
                                                                            ((unsigned __int128)x *
                                                                             y) >>
                                                                                64)

#endif
