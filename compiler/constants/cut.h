// Cuts a global into pieces that are made one by one, so that it is never in memory whole.
//
// A piece is a stretch of the global's storage: some rows, or some panels if it is packed. It is
// computed from the same share of each global that the initializer reads.
#ifndef COMPILER_CONSTANTS_CUT_H
#define COMPILER_CONSTANTS_CUT_H

#include "passes/analysis/tiling.h"

// About the size of a piece. It is then still in the cache when it is written out.
enum { PIECE_BYTES = 2 << 20 };

// Each axis that is cut consists of `extent` equal units, and a piece has `step` of them. The last
// may have fewer. If the global is made whole, both are 1.
typedef struct Cut {
  int64_t extent;
  int64_t step;
  const int
      *axes; // For each value of the initializer, by its id: the axis that is cut, or NO_AXIS.
} Cut;

Cut cut_choose(Module *module, const Global *global);

// The value's type in a piece of so many units.
Type cut_type(Cut cut, const Value *value, int64_t units);

// The values by which the initializer reads globals, in the order of `function_reads`.
Values initializer_reads(Context *context, const Global *global);

// An entry that computes such a piece, in the global's layout, from the pieces of those values.
Function *cut_entry(Module *module, const Global *global, Cut cut, int64_t units);

// Whether an entry gives the same wherever and however often it is called, and cannot fail.
bool initializer_is_plain(Context *context, const Global *global);

#endif
