// What the parts of the dimension algebra share.
#ifndef IR_DIM_INTERNAL_H
#define IR_DIM_INTERNAL_H

#include "ir/dim.h"

// Interns a sum of terms, which may be in any order, repeat or be zero. Reorders `terms`.
const Dim *dim_intern(DimTable *table, Term *terms, int count, int64_t constant);

// Interns an atom that cannot be simplified.
const Dim *dim_of_atom(AtomKind kind, const Dim *left, const Dim *right);

// Splits `dim` into `*factor` * `divisor` + `*rest`, where no term of the rest holds all of the
// divisor's atoms with a multiple of its coefficient.
void dim_split(const Dim *dim, Term divisor, const Dim **factor, const Dim **rest);

#endif
