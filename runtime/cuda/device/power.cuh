// A power that is exact whenever its type can hold it, as on the CPU. CUDA's own is not: its
// pow(3.0, 1.0) is 2.9999999999999996, which a cast to an integer or a comparison would show.
#ifndef SNUG_CUDA_DEVICE_POWER_CUH
#define SNUG_CUDA_DEVICE_POWER_CUH

#include "runtime/core/dialect.h"

// Multiplies, and gives whether nothing was rounded off. An overflow leaves a rest that is not 0.
template <typename T> SNUG_INLINE bool snug_multiply_exactly(T *product, T factor) {
  T rounded = *product * factor;
  bool is_exact = fma(*product, factor, -rounded) == 0 && rounded != 0;
  *product = rounded;
  return is_exact;
}

// An exponent is a whole number over a power of two, so an exact power is some exact square roots
// and then exact multiplications. Other operands mostly fail at the first step.
template <typename T> SNUG_FUNCTION bool snug_try_exact_power(T base, T exponent, T *power) {
  enum { MOST_ROOTS = 10, HIGHEST_EXPONENT = 2048 }; // Beyond them, only powers of 1 are exact.
  for (int roots = 0; exponent != floor(exponent); roots++) {
    T root = sqrt(base);
    if (roots == MOST_ROOTS || !(root > 0) || fma(root, root, -base) != 0) {
      return false;
    }
    base = root;
    exponent *= 2;
  }
  if (fabs(exponent) > HIGHEST_EXPONENT) {
    return false;
  }
  T product = 1;
  for (int bits = (int)fabs(exponent); bits > 0; bits /= 2) {
    if ((bits % 2 && !snug_multiply_exactly(&product, base)) ||
        (bits > 1 && !snug_multiply_exactly(&base, base))) {
      return false;
    }
  }
  *power = exponent < 0 ? 1 / product : product;
  return true;
}

template <typename T> SNUG_FUNCTION T snug_power(T base, T exponent) {
  T power;
  return snug_try_exact_power(base, exponent, &power) ? power : pow(base, exponent);
}

// The logarithm of a whole power of the base is whole, so that floor(log2(x)) is right.
template <typename T> SNUG_FUNCTION T snug_logarithm(T rough, int base, T x) {
  T whole = rint(rough);
  bool is_near = fabs(rough - whole) < (T)0x1p-10;
  return is_near && snug_power((T)base, whole) == x ? whole : rough;
}

#define SNUG_POWER(F) snug_power
#define SNUG_LOGARITHM snug_logarithm

#endif
