// Tells the concats that are written row by row.
#include "passes/analysis/interleaving.h"

#include "passes/analysis/inspect.h"

enum { FEWEST_ROWS = 32, MOST_PARTS = 31, LONGEST_RECORD = 8 };

static int64_t row_length(const Node *node) {
  Shape shape = node->results[0]->type.shape;
  return shape_bound(shape_part(shape, node->attributes->axis, shape.rank));
}

bool concat_goes_by_rows(const Target *target, const Node *node) {
  const Value *whole = node->results[0];
  Shape rows = shape_part(whole->type.shape, 0, node->attributes->axis);
  bool suits =
      target->kind == TARGET_CPU && node->operand_count <= MOST_PARTS &&
      shape_bound(rows) >= FEWEST_ROWS &&
      row_length(node) <= target->first_cache_bytes / snug_element_bytes(whole->type.element);
  for (int i = 0; suits && i < node->operand_count; i++) {
    suits = !value_is_walked_across(node->inputs[i]);
  }
  return suits;
}

bool concat_interleaves(const Target *target, const Node *node) {
  return row_length(node) <= LONGEST_RECORD && concat_goes_by_rows(target, node);
}
