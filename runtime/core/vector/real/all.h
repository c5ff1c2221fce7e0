// The templates of vector/real.h, each after those that it uses.
// clang-format off
#include "runtime/core/vector/real/instructions.h"
#include "runtime/core/vector/real/basic.h"
#include "runtime/core/vector/real/exponential.h"
#include "runtime/core/vector/real/erf.h"
#include "runtime/core/vector/real/logarithm.h"
#include "runtime/core/vector/real/power.h"
#include "runtime/core/vector/real/trigonometry.h"
// clang-format on
