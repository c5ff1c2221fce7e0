// Finds the picks of a gather or a scatter that name the same row.
//
// Each pick writes its position into a table with one number for each row, and reads back what
// stayed there. If the rows far outnumber the picks, the picked ones are first renumbered by a
// sort, so that time and memory follow the picks alone.
#include "ir/picks.h"

enum {
  SPARSE_ROWS_PER_PICK = 32,
  SORTED_LISTS = 4, // Of one number for each pick, which the renumbering holds at once.
};

static Value *zero_indices(Builder *builder, Shape shape) {
  return build_filled(builder, (Type){SNUG_I64, shape}, (Scalar){0});
}

Value *build_row_numbers(Builder *builder, Shape rows, Value *const *indices, int batch_rank) {
  Shape picks = indices[0]->type.shape;
  Value *numbers = build_spread(builder, build_positions(builder, shape_part(rows, 0, batch_rank)),
                                picks, (1U << picks.rank) - (1U << batch_rank));
  for (int axis = batch_rank; axis < rows.rank; axis++) {
    Value *extent = build_iota(builder, (Type){.element = SNUG_I64}, rows.dims[axis]);
    numbers = build_binary(builder, &op_add, build_binary(builder, &op_multiply, numbers, extent),
                           indices[axis - batch_rank]);
  }
  return numbers;
}

// For each of a list of numbers, how many different ones are smaller.
static Value *dense_ranks(Builder *builder, Value *numbers) {
  Shape line = numbers->type.shape;
  const Node *sort = build_topk(builder, numbers, line.dims[0], false);
  Value *before = build_iota(builder, numbers->type, dim_constant(builder->dims, -1));
  before = build_binary(builder, &op_maximum, before, zero_indices(builder, line));
  Value *rises = build_binary(builder, &op_not_equal, sort->results[0],
                              build_gather(builder, sort->results[0], &before, 1, 0));
  Value *ranks = build_cumulative(builder, build_cast(builder, rises, SNUG_I64), 0, COMBINE_SUM);
  return build_scatter(builder, zero_indices(builder, line), ranks, &sort->results[1], 1, 0,
                       COMBINE_NONE);
}

static bool is_sparse(int64_t rows, int64_t picks) {
  return rows / SPARSE_ROWS_PER_PICK > picks;
}

double last_picks_bytes(int64_t rows, int64_t picks) {
  return (double)sizeof(int64_t) * (double)(is_sparse(rows, picks) ? SORTED_LISTS * picks : rows);
}

Value *build_last_picks(Builder *builder, Shape rows, Value *const *indices, int batch_rank) {
  Shape picks = indices[0]->type.shape;
  Value *ranks = NULL;
  const Dim *pick_count = shape_count(builder->dims, picks);
  if (is_sparse(shape_count(builder->dims, rows)->high, pick_count->high)) {
    Value *numbers = build_row_numbers(builder, rows, indices, batch_rank);
    rows = shape_new(builder->dims, &pick_count, 1);
    ranks = dense_ranks(builder, build_reshape(builder, numbers, rows));
    ranks = build_reshape(builder, ranks, picks);
    indices = &ranks;
    batch_rank = 0;
  }
  int count = rows.rank - batch_rank;
  Value *last = build_scatter(builder, zero_indices(builder, rows), build_positions(builder, picks),
                              indices, count, batch_rank, COMBINE_NONE);
  return build_gather(builder, last, indices, count, batch_rank);
}
