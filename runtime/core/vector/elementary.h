// The vector forms of the rows of the tables in elementwise.h. A TUNED row's is in vector/real.h or
// vector/division.h, and any other calls the scalar function for each lane.
#ifndef SNUG_CORE_VECTOR_ELEMENTARY_H
#define SNUG_CORE_VECTOR_ELEMENTARY_H

#include "runtime/core/vector/division.h"

// A function is sealed off from its neighbours, so that it rounds alike wherever it stands.
#define SNUG_SEALED_UNARY(Register, name, function, opaque)                                        \
  SNUG_UNARY(Register, name, Register, opaque(function(opaque(x))))
#define SNUG_SEALED_BINARY(Register, name, function, opaque)                                       \
  SNUG_BINARY(Register, name, Register, opaque(function(opaque(a), opaque(b))))

#define SNUG_OF_F32(T, name, ARITY, value)                                                         \
  SNUG_SEALED_##ARITY(snug_vf32, snug_##name##_vf32, snug_##name, snug_opaque)
#define SNUG_OF_F64(T, name, ARITY, value)                                                         \
  SNUG_SEALED_##ARITY(snug_half_vf64, snug_sealed_##name, snug_double_##name, snug_double_opaque)  \
      SNUG_##ARITY##_BY_HALVES(f64, snug_##name##_vf64, snug_sealed_##name)
#define SNUG_BY_LANE(T, name, ARITY, value) SNUG_LIFT_##ARITY(name, T)
#define SNUG_BY_HAND(T, name, ARITY, value)

SNUG_FLOAT_FUNCTIONS(SNUG_BY_LANE, SNUG_OF_F32, f32, f)
SNUG_FLOAT_FUNCTIONS(SNUG_BY_LANE, SNUG_OF_F64, f64, )
#define SNUG_OF_INTEGER(T) SNUG_INTEGER_FUNCTIONS(SNUG_BY_LANE, SNUG_BY_HAND, T)
SNUG_EACH_INTEGER(SNUG_OF_INTEGER)

#endif
