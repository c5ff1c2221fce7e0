// Fits a match to the kernels, so that no other kernel has to run only to cast, scale or transpose
// their operands and results.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/attention/attention.h"
#include "runtime/cuda/attention.h"
#include "support/sizes.h"

enum {
  MOST_FOLLOWED = 16,    // Nodes after an outlet.
  LONG_STREAM = 1 << 14, // A gradient's kernel that goes through more than so many keys or rows
  FEW_ROWS = 1 << 10,    // for fewer than so many of the others leaves most of a GPU idle.
};

static const Node *only_reader(const Match *match, const Value *value) {
  return match->uses->counts[value->id] == 1 ? match->uses->last_readers[value->id] : NULL;
}

// The type of a number before it was widened.
static Element narrow_element(const Match *match, Point point) {
  Point source = point_operand(match->uses->module, point, &op_cast, 0);
  bool is_half = source.value && snug_element_is_half(source.value->type.element);
  return (point.value->type.element == SNUG_F32 && is_half ? source : point).value->type.element;
}

// Tensor cores take over only where the program has rounded all operands of its products.
static Element product_element(const Match *match) {
  const Outlet *outlet = match->outlets;
  while (!outlet->sum) {
    outlet++;
  }
  Element element = value_source_element(outlet->sum->inputs[outlet->operand]);
  const Value *weights = outlet->sum->inputs[outlet->operand];
  element = snug_element_is_half(weights->type.element) ? weights->type.element : element;
  for (int i = OPERAND_QUERIES; i <= OPERAND_VALUES; i++) {
    element = narrow_element(match, match->tensors[i]) == element ? element : SNUG_F32;
  }
  return snug_element_is_half(element) ? element : SNUG_F32;
}

// The kernels widen what they load. They also round it, which spares a copy of what is stored
// anyway, as a cache is. A map or a product can round as it stores.
static Point stored_form(const Match *match, Point point) {
  Module *module = match->uses->module;
  if (narrow_element(match, point) != point.value->type.element) {
    point = point_operand(module, point, &op_cast, 0);
  }
  Point wide = point_operand(module, point, &op_cast, 0);
  const Node *source = wide.value ? wide.value->node : NULL;
  bool can_round = source && (source->op->class == CLASS_ELEMENTWISE || node_is_product(source));
  return wide.value && wide.value->type.element == SNUG_F32 && !can_round &&
                 point.value->type.element == match->element
             ? wide
             : point;
}

// The operand that the node multiplies by the number, or -1.
static int scaled_operand(const Node *node, double number) {
  for (int i = 0; node && node->op == &op_multiply && i < 2; i++) {
    if (point_number((Point){.value = node->inputs[!i]}) == number) {
      return i;
    }
  }
  return -1;
}

// The library scales probabilities up before it rounds them to f16, and the output back down. The
// kernels round weights whose greatest is 1, and need neither.
static void cancel_scale(Match *match) {
  Outlet *output = &match->outlets[OUTLET_OUTPUT];
  Point *gradient = &match->tensors[OPERAND_OUTPUT_GRADIENT];
  FOR_EACH (factor, match->factors) {
    double inverse = 1 / point_number(factor.other);
    const Node *after = output->sum ? only_reader(match, output->last->results[0]) : NULL;
    int operand = gradient->value ? scaled_operand(gradient->value->node, inverse) : 0;
    if (factor.op == &op_multiply && frexp(inverse, &(int){0}) == 0.5 && operand >= 0 &&
        (!output->sum || scaled_operand(after, inverse) >= 0)) {
      output->last = after;
      *gradient = point_operand(match->uses->module, *gradient, &op_multiply, operand);
      match->factors.items[factor_at] = match->factors.items[--match->factors.count];
      return;
    }
  }
}

static bool only_rearranges(const Node *node) {
  return node && (node->op == &op_transpose || node->op == &op_reshape);
}

// Takes in the views and the cast that are all that reads the outlet.
static void extend(const Match *match, Outlet *outlet) {
  for (int i = 0; i < MOST_FOLLOWED; i++) {
    Node *reader = (Node *)only_reader(match, outlet->last->results[0]);
    if (only_rearranges(reader)) {
      PUSH(match->uses->module->context, outlet->views, reader);
    } else if (!reader || !node_narrows_float(reader)) {
      return;
    }
    outlet->last = reader;
  }
}

// Where an element of the outlet comes to lie, after the views and maps up to `last`, or as far as
// they go if that is null.
static const Dim *later_position(const Match *match, const Outlet *outlet, const Node *last) {
  Module *module = match->uses->module;
  const Value *value = outlet->sum->results[0];
  Shape index = product_index(module, outlet->sum, outlet->operand, outlet->axes);
  for (int i = 0; value->node != last && (last || i < MOST_FOLLOWED); i++) {
    const Node *reader = match->uses->last_readers[value->id];
    if (!only_rearranges(reader) && (!reader || reader->op->class != CLASS_ELEMENTWISE)) {
      break;
    }
    const Dim *moved[MAX_RANK];
    for (int axis = 0; reader->op == &op_transpose && axis < index.rank; axis++) {
      moved[axis] = index.dims[reader->attributes->permutation[axis]];
    }
    index = reader->op == &op_transpose
                ? shape_new(module->dims, moved, index.rank)
                : axis_group_index(module, (AxisGroup){value->type.shape, index},
                                   reader->results[0]->type.shape);
    value = reader->results[0];
  }
  return shape_position(module->dims, value->type.shape, index);
}

static const Dim *own_position(DimTable *dims, const Outlet *outlet) {
  AxisGroup all = matrix_axes_joined(dims, outlet->axes);
  return shape_position(dims, attention_result_order(dims, outlet->result, all.shape),
                        attention_result_order(dims, outlet->result, all.index));
}

// Looks for the order in which the readers want the outlet, which has positions before heads if
// they merge those. Any order is right.
static void choose_order(const Match *match, Outlet *outlet) {
  DimTable *dims = match->uses->module->dims;
  const Dim *wanted = later_position(match, outlet, NULL);
  int *axis = &outlet->result.position_axis;
  int plain = outlet->axes.batch.shape.rank + outlet->axes.first.shape.rank - 1;
  for (*axis = 0; *axis < plain && own_position(dims, outlet) != wanted;) {
    ++*axis;
  }
  outlet->is_in_order = own_position(dims, outlet) == later_position(match, outlet, outlet->last);
}

static bool is_supported(const Match *match) {
  bool is = snug_attention_takes(match->product.value->type.element) &&
            snug_attention_takes(match->score.value->type.element) &&
            shape_bound(match->product.value->type.shape) > 0;
  for (int i = 0; i < 2; i++) {
    const Dim *width = (i == 0 ? match->key_width : match->value_width).shape.dims[0];
    is &= dim_is_constant(width) && width->constant >= 1 &&
          width->constant <= SNUG_ATTENTION_MOST_WIDTH;
  }
  for (const Outlet *outlet = match->outlets; outlet < match->outlets + OUTLET_COUNT; outlet++) {
    is &= !outlet->sum || snug_attention_takes(outlet->sum->results[0]->type.element);
  }
  // `hoist` would run a constant one on the host.
  return is && !match->uses->is_constant[match->score.value->id] &&
         !(match_has_gradient(match) && match->empty_rows == NAN_IS_ZERO);
}

// Only the forward kernel can split its sums among blocks.
static bool is_lopsided(const Match *match) {
  int64_t batches = shape_bound(match->axes.batch.shape);
  int64_t rows = shape_bound(match->axes.first.shape);
  int64_t keys = shape_bound(match->axes.second.shape);
  return match_has_gradient(match) && size_max(rows, keys) > LONG_STREAM &&
         size_multiply(batches, size_min(rows, keys)) < FEW_ROWS;
}

bool match_fit_to_kernels(Match *match) {
  if (!is_supported(match) || is_lopsided(match)) {
    return false;
  }
  match->element = product_element(match);
  for (Outlet *outlet = match->outlets; outlet < match->outlets + OUTLET_COUNT; outlet++) {
    outlet->last = outlet->last ? outlet->last : outlet->sum;
  }
  cancel_scale(match);
  for (int i = 0; i < COUNT_OF(match->tensors) && match->tensors[i].value; i++) {
    match->tensors[i] = stored_form(match, match->tensors[i]);
  }
  for (OutletKind kind = OUTLET_OUTPUT; kind < OUTLET_COUNT; kind++) {
    Outlet *outlet = &match->outlets[kind];
    if (!outlet->sum) {
      continue;
    }
    extend(match, outlet);
    outlet->result = (AttentionResult){outlet->last->results[0]->type.element, .is_wanted = true};
    choose_order(match, outlet);
  }
  return true;
}
