// All that a generated kernel includes. It is parsed for every file of every model, so it and what
// it brings in stay clear of large system headers such as math.h and immintrin.h.
#ifndef SNUG_CORE_KERNEL_H
#define SNUG_CORE_KERNEL_H

#include "runtime/core/gemm.h"
#include "runtime/core/launch.h"
#include "runtime/core/scalar.h"
#include "runtime/core/small_gemm.h"
#include "runtime/core/topk.h"
#include "runtime/core/vector.h"

#endif
