// Implements excess precision by keeping an f32 version of each 16-bit value that the library
// computes.
//
// A single operation on exact operands rounds only once anyway, so it is built in 16 bits, and its
// f32 version is built only if more arithmetic reads it. The same holds for the views, gathers and
// concats in between. So a function that only moves data, or is a single primitive, stays 16 bits
// wide.
#include "frontend/tensors/excess.h"

#include "ir/gradient.h"

typedef struct HalfValue {
  bool has_excess;
  bool is_derived; // Its f32 version is the same operation on f32 operands, not a cast.
  Value *wide;
} HalfValue;

Excess *excess_enter(Evaluator *evaluator, bool is_library, Excess *storage) {
  Excess *outer = evaluator->excess;
  *storage = (Excess){.first_node = evaluator->builder->function->node_count};
  evaluator->excess = !is_library ? NULL : outer ? outer : storage;
  return outer;
}

static bool is_tracked(const Evaluator *evaluator, const Value *value) {
  return evaluator->excess && snug_element_is_half(value->type.element) &&
         value->block->function == evaluator->builder->function;
}

static bool moves_data(const Evaluator *evaluator, const Node *node) {
  return node && node->id >= evaluator->excess->first_node && node->op != &op_custom &&
         (node->op->class == CLASS_VIEW || node->op == &op_require || node->op == &op_gather ||
          node->op == &op_concat);
}

static HalfValue *note(Evaluator *evaluator, const Value *value, HalfValue half) {
  HalfValue *copy = COPY_ARRAY(evaluator->context, HalfValue, &half, 1);
  map_put(evaluator->context, &evaluator->excess->values, value, copy);
  return copy;
}

static HalfValue *half_of(Evaluator *evaluator, const Value *value) {
  HalfValue *known = map_get(&evaluator->excess->values, value);
  if (known) {
    return known;
  }
  HalfValue half = {.is_derived = moves_data(evaluator, value->node)};
  for (int i = 0; half.is_derived && i < value->node->operand_count; i++) {
    half.has_excess |= has_excess(evaluator, value->node->inputs[i]);
  }
  return note(evaluator, value, half);
}

bool has_excess(Evaluator *evaluator, const Value *value) {
  return is_tracked(evaluator, value) && half_of(evaluator, value)->has_excess;
}

typedef Value *(*Widening)(Evaluator *evaluator, Value *value);

static Value *on_wide_operands(Evaluator *evaluator, const Node *node, Widening widen) {
  Value **operands = NEW_ARRAY(evaluator->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = widen(evaluator, node->inputs[i]);
  }
  return node->op == &op_cast
             ? build_cast(evaluator->builder, operands[0], SNUG_F32)
             : builder_add_like(evaluator->builder, node, operands, NULL)->results[0];
}

// Calls `make` in the block that defines the value, which may be outside the current loop.
static Value *beside(Evaluator *evaluator, Value *value, Widening make) {
  Block *open = evaluator->builder->block;
  evaluator->builder->block = value->block;
  Value *made = make(evaluator, value);
  evaluator->builder->block = open;
  return made;
}

// A straight-through estimator: gives `rounded`, but passes its gradient unrounded to the f32 that
// it was rounded from.
static Value *straight_through(Evaluator *evaluator, Value *rounded, Value *source) {
  Builder *builder = evaluator->builder;
  builder_open(builder);
  Value *gradient = builder_parameter(builder, rounded->type, NULL);
  evaluator->has_customs = true;
  return build_custom(builder, rounded, &source, 1, builder_close(builder, &gradient, 1));
}

static Value *product_operand(Evaluator *evaluator, Value *value);

// Puts the cast before the views. `layout` looks for it there, and an unfold has not yet repeated
// the elements. A slice is the exception, as it may be a small part of its source.
static Value *make_product_operand(Evaluator *evaluator, Value *value) {
  const Node *node = value->node;
  if (moves_data(evaluator, node) && node->op->class == CLASS_VIEW && node->op != &op_slice) {
    return on_wide_operands(evaluator, node, product_operand);
  }
  Value *rounded = build_cast(evaluator->builder, value, SNUG_F32);
  return has_excess(evaluator, value)
             ? straight_through(evaluator, rounded, excess_widened(evaluator, value))
             : rounded;
}

static Value *product_operand(Evaluator *evaluator, Value *value) {
  return beside(evaluator, value, make_product_operand);
}

static Value *make_wide(Evaluator *evaluator, Value *value) {
  if (!half_of(evaluator, value)->is_derived) {
    return build_widened(evaluator->builder, value);
  }
  bool is_product = value->node->op == &op_contract;
  return on_wide_operands(evaluator, value->node, is_product ? product_operand : excess_widened);
}

Value *excess_widened(Evaluator *evaluator, Value *value) {
  if (!is_tracked(evaluator, value)) {
    return build_widened(evaluator->builder, value);
  }
  HalfValue *half = half_of(evaluator, value);
  half->wide = half->wide ? half->wide : beside(evaluator, value, make_wide);
  return half->wide;
}

Value *excess_result(Evaluator *evaluator, Value *value, Element element) {
  value = build_cast(evaluator->builder, value, element);
  if (is_tracked(evaluator, value)) {
    note(evaluator, value, (HalfValue){.has_excess = true, .is_derived = true});
  }
  return value;
}

Value *excess_rounded(Evaluator *evaluator, Value *value) {
  if (!has_excess(evaluator, value)) {
    return value;
  }
  Attributes same = {.shape = value->type.shape};
  Value *rounded = builder_add(evaluator->builder, &op_reshape, &value, 1, &same)->results[0];
  note(evaluator, rounded, (HalfValue){0});
  return rounded;
}

Value *excess_cast(Evaluator *evaluator, Value *x, Element element) {
  if (x->type.element == element) {
    return x;
  }
  bool takes_wide = has_excess(evaluator, x) || element == SNUG_F32;
  x = takes_wide ? excess_widened(evaluator, x) : x;
  return excess_result(evaluator, x, element);
}

// The gradients of products and log-sum-exps are formulas of their own, so those are always wide.
static Value *terms_of(Evaluator *evaluator, Value *x, Combiner combiner) {
  bool is_wide =
      has_excess(evaluator, x) || combiner == COMBINE_PRODUCT || combiner == COMBINE_LOG_SUM_EXP;
  return is_wide ? excess_widened(evaluator, x) : x;
}

Value *excess_reduce(Evaluator *evaluator, Value *x, uint32_t axes, Combiner combiner) {
  Value *total = build_reduce(evaluator->builder, terms_of(evaluator, x, combiner), axes, combiner);
  return excess_result(evaluator, total, x->type.element);
}

// Even the gradient of a running maximum is a running sum.
Value *excess_cumulative(Evaluator *evaluator, Value *x, int axis, Combiner combiner) {
  Value *totals =
      build_cumulative(evaluator->builder, excess_widened(evaluator, x), axis, combiner);
  return excess_result(evaluator, totals, x->type.element);
}

Value *excess_contract(Evaluator *evaluator, Value *left, Value *right, int batch_rank,
                       int depth_rank) {
  Element element = left->type.element;
  if (element == right->type.element &&
      (has_excess(evaluator, left) || has_excess(evaluator, right))) {
    left = product_operand(evaluator, left);
    right = product_operand(evaluator, right);
  }
  Value *product = build_contract(evaluator->builder, left, right, batch_rank, depth_rank);
  return excess_result(evaluator, product, element);
}
