// The operations of scalar.h on SNUG_LANES elements at once: snug_<operation>_v<type> and
// snug_cast_v<from>_v<to>, with loads, stores and folds across the lanes.
//
// They are written with the vector extensions of GCC and Clang, so every machine shares the code
// but for single instructions. A lane's result is that of the scalar function, except that the
// elementary functions of vector/real.h may differ from it in the last bits.
#ifndef SNUG_CORE_VECTOR_H
#define SNUG_CORE_VECTOR_H

#include "runtime/core/vector/arithmetic.h"
#include "runtime/core/vector/cast.h"
#include "runtime/core/vector/check.h"
#include "runtime/core/vector/elementary.h"
#include "runtime/core/vector/fold.h"
#include "runtime/core/vector/idioms.h"
#include "runtime/core/vector/memory.h"
#include "runtime/core/vector/repeat.h"
#include "runtime/core/vector/scan.h"
#include "runtime/core/vector/square.h"
#include "runtime/core/vector/strided.h"

#endif
