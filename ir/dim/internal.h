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

// Whether it is modest, and no index of a loop or a kernel.
static inline bool dim_is_plain_size(const Dim *dim) {
  return !dim_is_in_kernel(dim) && !dim_mentions_kind(dim, SYMBOL_ROUND) && dim_is_modest(dim);
}

// Layers repeat, and every pass asks again what the last one did, so most arithmetic has been done
// before. The table remembers one result in each of its slots.
typedef enum DimOperation {
  DIM_CONSTANT = 1,
  DIM_ADD,
  DIM_SUBTRACT,
  DIM_MULTIPLY,
  DIM_EXACT_DIVIDE,
  DIM_FLOOR_DIVIDE,
  DIM_AT_MOST,
} DimOperation;

enum { MEMO_BITS = 12 };

typedef struct DimMemo {
  uint64_t key; // The ids of the operands, or a constant's value.
  DimOperation operation;
  const Dim *result;
} DimMemo;

static inline DimMemo *dim_memo(const DimTable *table, DimOperation operation, uint64_t key) {
  return &table->memos[(key + ((uint64_t)operation << 28)) * 0x9E3779B97F4A7C15U >>
                       (64 - MEMO_BITS)];
}

// The remembered result, or else that of `compute`.
static inline const Dim *dim_remembered(DimOperation operation, const Dim *a, const Dim *b,
                                        const Dim *(*compute)(const Dim *a, const Dim *b)) {
  uint64_t key = (uint64_t)a->id << 32 | (uint64_t)b->id;
  DimMemo *memo = dim_memo(a->table, operation, key);
  if (memo->key != key || memo->operation != operation) {
    const Dim *result = compute(a, b);
    *memo = (DimMemo){key, operation, result};
  }
  return memo->result;
}

#endif
