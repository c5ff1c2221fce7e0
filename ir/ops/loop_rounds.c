// Decides whether a loop can be split into shorter loops over ranges of its rounds, and which of
// its captures are then sliced along with them.
#include "ir/ops/control_axes.h"
#include "ir/ops/rules.h"

// How a loop's body reads a capture.
typedef struct CaptureUse {
  int axis;
  bool is_by_rows;
} CaptureUse;

typedef struct RowSearch {
  Context *context;
  const Node *loop;
  Map uses; // From a capture.
  bool shapes_vary;
} RowSearch;

// The axis on which a slice takes the rows of the round, or -1.
static int axis_of_rows(const Node *loop, const Node *node) {
  for (int axis = 0; node->op == &op_slice && axis < result_shape(node).rank; axis++) {
    const Dim *length = result_shape(node).dims[axis];
    if (dim_is_constant(length) && length->constant > 0 && node->attributes->steps[axis] == 1 &&
        node->attributes->starts[axis] == dim_multiply(loop->attributes->symbol->dim, length) &&
        operand_shape(node, 0).dims[axis] == dim_multiply(loop->attributes->dim, length)) {
      return axis;
    }
  }
  return -1;
}

static void note_reading(RowSearch *search, const Value *value, int axis) {
  CaptureUse *use = map_get(&search->uses, value);
  if (use) {
    use->is_by_rows &= axis >= 0 && (use->axis < 0 || use->axis == axis);
    use->axis = axis;
  }
}

static void note_block_results(RowSearch *search, const Block *block) {
  FOR_EACH (result, block->results) {
    note_reading(search, result, -1);
  }
}

static void note_readings(void *data, Node *node) {
  RowSearch *search = data;
  const Symbol *round = search->loop->attributes->symbol;
  const Symbol *own = node->attributes->symbol;
  search->shapes_vary |= own && own->limit && dim_mentions(own->limit, round);
  for (int i = 0; i < node->result_count; i++) {
    Shape shape = node->results[i]->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      search->shapes_vary |= dim_mentions(shape.dims[axis], round);
    }
  }
  for (int i = 0; i < node->operand_count; i++) {
    note_reading(search, node->inputs[i], axis_of_rows(search->loop, node));
  }
  for (int i = 0; i < node->block_count; i++) {
    note_block_results(search, node->blocks[i]);
  }
}

static bool stacks_evenly(const Node *loop) {
  for (int i = loop->operand_count; i < loop->result_count; i++) {
    Stack stack = loop->attributes->stacks[i - loop->operand_count];
    if (!dim_is_constant(stack.step) ||
        stack.extent != dim_multiply(loop->attributes->dim, stack.step) ||
        loop->blocks[0]->results.items[i]->type.shape.dims[stack.axis] != stack.step) {
      return false;
    }
  }
  return true;
}

// A range of the rounds can run as a loop of its own only if all rounds have the same shapes.
void rule_add_rounds(Context *context, const Node *loop, AxisRule *rule) {
  RowSearch search = {.context = context, .loop = loop};
  CaptureUse *uses = NEW_ARRAY(context, CaptureUse, loop->input_count);
  for (int i = loop->operand_count; i < loop->input_count; i++) {
    uses[i] = (CaptureUse){.axis = -1, .is_by_rows = true};
    map_put(context, &search.uses, loop->inputs[i], &uses[i]);
  }
  block_walk(loop->blocks[0], note_readings, &search);
  note_block_results(&search, loop->blocks[0]);
  bool is_cuttable = !loop->attributes->has_condition && !search.shapes_vary && stacks_evenly(loop);
  rule_add(rule, is_cuttable ? FACTOR_SEQUENTIAL : FACTOR_WHOLE);
  for (int i = loop->operand_count; is_cuttable && i < loop->input_count; i++) {
    if (uses[i].is_by_rows && uses[i].axis >= 0) {
      rule->operands[i][uses[i].axis] = ROUNDS_FACTOR;
    }
  }
  for (int i = loop->operand_count; is_cuttable && i < loop->result_count; i++) {
    rule->results[i][loop->attributes->stacks[i - loop->operand_count].axis] = ROUNDS_FACTOR;
  }
}
