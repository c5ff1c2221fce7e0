// Finds the 8-bit operands of integer products, so that the kernels for bytes can take them.
//
// An operand may be widened, less a zero point, and then padded or viewed in any way. Where the
// zero points are the same along the depth, they leave the product:
//
//     sum (a - za) (b - zb)  =  sum a b  -  za sum (b - zb)  -  zb sum a
//
// This holds in arithmetic that wraps, so no bit changes. The sums of a weight are constants, and
// the rest is the product's epilogue. Padding with zeros becomes padding with the zero point.
//
// Bytes of the other sign are the same numbers, with a zero point that is 128 further. So an
// operand is shifted where the target has no kernel for its sign, or a faster one for the other.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "passes/passes.h"

enum {
  DEEPEST = 64, // Nodes between a product and its bytes.
  SHIFT_REACH = 1024,
  LONGEST_EXACT = INT32_MAX / (255 * 255), // Up to this depth no sum passes 32 bits.
};

typedef struct Finder {
  const Target *target;
  const bool *is_constant; // By the value's id.
  Map tables;              // The globals that any entry gathers from.
} Finder;

// The numbers `bytes - point - offset`.
typedef struct ByteForm {
  Value *bytes; // Null if the numbers have no such form.
  Value *point; // A scalar, or with the shape of the bytes, or null.
  int64_t offset;
} ByteForm;

// What turns the bytes that are found into those that are wanted.
typedef struct Shift {
  Builder *builder;
  Element from;
  Element to;
} Shift;

static bool is_byte(Element element) {
  return element == SNUG_I8 || element == SNUG_U8;
}

static bool passes_bytes_on(const Value *value) {
  return value_is_view(value) || value_is(value, &op_copy);
}

// The operand that leads to the bytes, or null. Zero points and padding are broadcast.
static Value *main_operand(const Value *value) {
  if (passes_bytes_on(value) || value_is(value, &op_subtract) || value_is(value, &op_cast)) {
    return value->node->inputs[0];
  }
  bool has_choice = value_is(value, &op_concat) || value_is(value, &op_add);
  for (int i = 0; has_choice && i < value->node->operand_count; i++) {
    Value *operand = value->node->inputs[i];
    if (operand->type.shape.rank > 0 && !value_is(operand, &op_broadcast)) {
      return operand;
    }
  }
  return NULL;
}

// The bytes, if the value may have any.
static const Value *value_beneath(const Value *value) {
  for (int i = 0; i < DEEPEST && !is_byte(value->type.element) && main_operand(value); i++) {
    value = main_operand(value);
  }
  return value;
}

// The global that holds those bytes, or null.
static const Global *global_beneath(const Value *value) {
  const Value *root = value_under_views(value_beneath(value));
  return value_is(root, &op_global) ? root->node->attributes->global : NULL;
}

static int64_t shift_amount(Shift shift) {
  return shift.from == shift.to ? 0 : shift.to == SNUG_U8 ? 128 : -128;
}

static Value *build_integer(Builder *builder, Element element, int64_t integer) {
  return build_scalar(builder, element,
                      scalar_cast(SNUG_I64, element, (Scalar){.integer = integer}));
}

// The shift goes beneath windows and padding, where it can be the end of an epilogue. It
// copies at most `reach` nodes on its way.
static Value *shifted(Shift shift, Value *bytes, int reach) {
  Builder *builder = shift.builder;
  if (shift.from == shift.to) {
    return bytes;
  }
  if (reach <= 0 || !(passes_bytes_on(bytes) || value_is(bytes, &op_concat))) {
    return build_binary(builder, &op_add, build_cast(builder, bytes, shift.to),
                        build_integer(builder, shift.to, shift_amount(shift)));
  }
  const Node *node = bytes->node;
  Value **operands = NEW_ARRAY(builder->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = shifted(shift, node->inputs[i], reach / node->operand_count - 1);
  }
  return builder_add_like(builder, node, operands, NULL)->results[0];
}

static ByteForm byte_form(Shift shift, Value *value, int depth);

// The byte that stands for 0, or null if none is sure to.
static Value *zero_byte(Shift shift, ByteForm form) {
  if (!form.point) {
    bool fits = form.offset >= scalar_lowest(shift.to).integer &&
                form.offset <= scalar_highest(shift.to).integer;
    return fits ? build_integer(shift.builder, shift.to, form.offset) : NULL;
  }
  bool fits = form.point->type.shape.rank == 0 && value_is(form.point, &op_cast) &&
              value_source_element(form.point) == shift.from && form.offset == shift_amount(shift);
  return fits ? shifted(shift, form.point->node->inputs[0], 0) : NULL;
}

static ByteForm padded_form(Shift shift, const Value *value, int depth) {
  const Node *concat = value->node;
  ByteForm form = byte_form(shift, main_operand(value), depth + 1);
  Value *zero = form.bytes ? zero_byte(shift, form) : NULL;
  Value **parts = NEW_ARRAY(shift.builder->context, Value *, concat->operand_count);
  for (int i = 0; i < concat->operand_count; i++) {
    Value *part = concat->inputs[i];
    if (!zero || (part != main_operand(value) && !value_is_zeros(part))) {
      return (ByteForm){0};
    }
    parts[i] =
        value_is_zeros(part) ? build_broadcast(shift.builder, zero, part->type.shape) : form.bytes;
  }
  form.bytes = builder_add_like(shift.builder, concat, parts, NULL)->results[0];
  return form;
}

// The value is a sum or a difference, and `form` is that of its main operand.
static ByteForm with_zero_point(ByteForm form, const Value *value) {
  Value *other = value->node->inputs[value->node->inputs[0] == main_operand(value)];
  bool subtracts = value_is(value, &op_subtract);
  if (value_is_literal(other)) {
    uint64_t amount =
        (uint64_t)scalar_load(other->type.element, other->node->attributes->data, 0).integer;
    form.offset = (int64_t)((uint64_t)form.offset + (subtracts ? amount : -amount));
    return form;
  }
  return subtracts && !form.point ? (ByteForm){form.bytes, other, form.offset} : (ByteForm){0};
}

// A cast between wider types might wrap what has been subtracted, so only one from bytes is passed.
static ByteForm byte_form(Shift shift, Value *value, int depth) {
  Value *operand = main_operand(value);
  if (value->type.element == shift.from) {
    return (ByteForm){shifted(shift, value, SHIFT_REACH), NULL, shift_amount(shift)};
  }
  if (!operand || depth > DEEPEST ||
      (value_is(value, &op_cast) && !is_byte(operand->type.element))) {
    return (ByteForm){0};
  }
  if (value_is(value, &op_concat)) {
    return padded_form(shift, value, depth);
  }
  ByteForm form = byte_form(shift, operand, depth + 1);
  if (!form.bytes || value_is(value, &op_cast)) {
    return form;
  }
  if (!passes_bytes_on(value)) {
    return shape_equal(operand->type.shape, value->type.shape) ? with_zero_point(form, value)
                                                               : (ByteForm){0};
  }
  form.bytes = builder_add_like(shift.builder, value->node, &form.bytes, NULL)->results[0];
  if (form.point && form.point->type.shape.rank > 0 && value_is_view(value)) {
    form.point = builder_add_like(shift.builder, value->node, &form.point, NULL)->results[0];
  }
  return form;
}

// Takes the axes of the depth from the zero point. Returns false if it varies along them.
static bool drop_depth(Builder *builder, ByteForm *form, uint32_t depth_axes) {
  Shape shape = form->point ? form->point->type.shape : (Shape){0};
  if (shape.rank == 0) {
    return true;
  }
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!(depth_axes >> axis & 1)) {
      continue;
    }
    if (shape.dims[axis]->low < 1 ||
        !value_repeats_in_runs(builder->module, form->point, axis, shape.dims[axis])) {
      return false;
    }
    form->point = build_slice_axis(builder, form->point, axis, dim_constant(builder->dims, 0),
                                   dim_constant(builder->dims, 1));
  }
  form->point =
      build_reshape(builder, form->point, shape_of_axes(builder->dims, shape, ~depth_axes));
  return true;
}

// The whole zero point, or null if it is 0.
static Value *zero_point(Builder *builder, ByteForm form, Element element) {
  Value *point = form.point ? build_cast(builder, form.point, element) : NULL;
  Value *offset = form.offset ? build_integer(builder, element, form.offset) : NULL;
  return point && offset ? build_binary(builder, &op_add, point, offset) : point ? point : offset;
}

// `sums - zero * totals`. Each of the two lacks its axes of the sums, and `zero` may be a scalar.
static Value *less_product(Builder *builder, Value *sums, Value *zero, uint32_t zero_lacks,
                           Value *totals, uint32_t totals_lack) {
  Shape shape = sums->type.shape;
  Value *excess =
      zero->type.shape.rank == 0
          ? build_spread(builder, build_binary(builder, &op_multiply, zero, totals), shape,
                         totals_lack)
          : build_binary(builder, &op_multiply, build_spread(builder, zero, shape, zero_lacks),
                         build_spread(builder, totals, shape, totals_lack));
  return build_binary(builder, &op_subtract, sums, excess);
}

static Value *product_of_forms(Builder *builder, const Node *node, const ByteForm forms[2],
                               const uint32_t depth_axes[2]) {
  ContractShape shape = contract_shape(node);
  Element result = node->results[0]->type.element;
  Element wide = snug_element_bytes(result) > snug_element_bytes(SNUG_I32) ? result : SNUG_I32;
  Value *sums = build_contract(builder, build_cast(builder, forms[0].bytes, SNUG_I32),
                               build_cast(builder, forms[1].bytes, SNUG_I32), shape.batch.rank,
                               shape.depth.rank);
  sums = build_cast(builder, sums, wide);
  Value *zeros[2];
  Value *totals[2];
  for (int i = 0; i < 2; i++) {
    zeros[i] = zero_point(builder, forms[i], wide);
    totals[i] = build_reduce(builder, build_cast(builder, forms[i].bytes, wide), depth_axes[i],
                             COMBINE_SUM);
  }
  uint32_t rows = axes_from(shape.batch.rank, shape.rows.rank);
  uint32_t columns = axes_from(shape.batch.rank + shape.rows.rank, shape.columns.rank);
  if (zeros[1]) {
    Value *depth =
        build_iota(builder, (Type){.element = wide}, shape_count(builder->dims, shape.depth));
    totals[1] = build_binary(builder, &op_subtract, totals[1],
                             build_binary(builder, &op_multiply, zeros[1], depth));
    sums = less_product(builder, sums, zeros[1], rows, totals[0], columns);
  }
  if (zeros[0]) {
    sums = less_product(builder, sums, zeros[0], columns, totals[1], rows);
  }
  return build_cast(builder, sums, result);
}

// A weight takes the place of the right operand. Other operands are left for a kernel to shift
// while it stages them, if there is one for their signs. So is a weight that is also a table, which
// would have to be stored twice.
static void choose_signs(const Finder *finder, const Node *node, Shift shifts[2]) {
  bool is_left_weight = finder->is_constant[node->inputs[0]->id];
  const Value *weight = node->inputs[!is_left_weight];
  const Global *global = global_beneath(weight);
  bool has_weight =
      finder->is_constant[weight->id] && !(global && map_get(&finder->tables, global));
  Shift *left = &shifts[is_left_weight];
  Shift *right = &shifts[!is_left_weight];
  const ProductKernel *chosen = NULL;
  for (const ProductKernel *kernel = target_product_kernels(finder->target); kernel->name;
       kernel++) {
    if (kernel->result == SNUG_I32 &&
        (!chosen || (kernel->left == left->from && kernel->right == right->from &&
                     (!has_weight || kernel->speed >= chosen->speed)))) {
      chosen = kernel;
    }
  }
  left->to = chosen ? chosen->left : left->from;
  right->to = chosen ? chosen->right : right->from;
}

// Null if the operands have no such form.
static Value *product_of_bytes(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  Value **operands = rewrite_operands(rewriter, node);
  Shift shifts[] = {{builder, .from = value_beneath(operands[0])->type.element},
                    {builder, .from = value_beneath(operands[1])->type.element}};
  if (!is_byte(shifts[0].from) || !is_byte(shifts[1].from)) {
    return NULL;
  }
  choose_signs(rewriter->data, node, shifts);
  uint32_t depth_axes[] = {axes_from(shape.batch.rank + shape.rows.rank, shape.depth.rank),
                           axes_from(shape.batch.rank, shape.depth.rank)};
  ByteForm forms[2];
  for (int i = 0; i < 2; i++) {
    forms[i] = byte_form(shifts[i], operands[i], 0);
    if (!forms[i].bytes || !drop_depth(builder, &forms[i], depth_axes[i])) {
      return NULL;
    }
  }
  return product_of_forms(builder, node, forms, depth_axes);
}

// A constant product is compiled again, for the host.
static bool is_candidate(const Finder *finder, const Node *node) {
  if (node->op != &op_contract || node->attributes->kernel || node->attributes->depth_rank == 0) {
    return false;
  }
  const Value *result = node->results[0];
  return !snug_element_is_float(result->type.element) && !finder->is_constant[result->id] &&
         (snug_element_bytes(result->type.element) <= snug_element_bytes(SNUG_I32) ||
          shape_bound(contract_shape(node).depth) <= LONGEST_EXACT);
}

static void find_bytes(Rewriter *rewriter, const Node *node) {
  Finder *finder = rewriter->data;
  Value *product = is_candidate(finder, node) ? product_of_bytes(rewriter, node) : NULL;
  if (product) {
    rewrite_set(rewriter, node->results[0], product);
  } else {
    rewrite_copy(rewriter, node);
  }
}

static void find_tables(Finder *finder, const Module *module) {
  FOR_EACH (function, module->functions) {
    Nodes nodes = function_nodes(module->context, function);
    FOR_EACH (node, nodes) {
      const Global *table = node->op == &op_gather ? global_beneath(node->inputs[0]) : NULL;
      if (table) {
        map_put(module->context, &finder->tables, table, node);
      }
    }
  }
}

Function *function_with_byte_products(Module *module, const Target *target, Function *function) {
  Finder finder = {target, .is_constant = function_constants(module->context, function)};
  bool has_candidates = false;
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    has_candidates |= is_candidate(&finder, node);
  }
  if (!has_candidates) {
    return function;
  }
  find_tables(&finder, module);
  Rewriter hooks = {.data = &finder, .node = find_bytes};
  return function_simplified(module, rewrite_function(module, function, hooks));
}
