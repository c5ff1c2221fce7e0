// Finds duplicate indices in a gather or a scatter. A pick is one tuple of its indices, which
// selects one row of the table. `rows` is the table's batch and indexed axes.
#ifndef IR_PICKS_H
#define IR_PICKS_H

#include "ir/build.h"

// The place of each pick's row among all rows, in row-major order.
Value *build_row_numbers(Builder *builder, Shape rows, Value *const *indices, int batch_rank);

// For each pick, the position of the last pick of the same row.
Value *build_last_picks(Builder *builder, Shape rows, Value *const *indices, int batch_rank);

// About how much memory that takes, for so many rows and picks.
double last_picks_bytes(int64_t rows, int64_t picks);

#endif
