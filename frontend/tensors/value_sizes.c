// Binds integer scalars to dimensions. A scalar is first followed back, through the operations that
// only move it, to the element that was computed. That element is what has a name, an interval and,
// once it is bound, a dimension.
#include "frontend/tensors/value_sizes.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "frontend/eval/size_bounds.h"
#include "frontend/tensors/intervals.h"
#include "frontend/tensors/known.h"
#include "frontend/tensors/size_formula.h"
#include "frontend/tensors/tensors.h"
#include "support/sizes.h"

// One element of a tensor.
typedef struct TensorElement {
  Value *value;
  Shape index;
} TensorElement;

typedef struct BoundElement {
  TensorElement element;
  const Value *binder;
} BoundElement;

// A scalar on its way to being a size.
typedef struct NewSize {
  int position; // Among the operation's sizes.
  TensorElement origin;
  Value *scalar; // As an i64.
  const char *name;
  int64_t low;
  const Dim *limit;
  SizeBound bound;
} NewSize;

bool is_integer_scalar(Object object) {
  return object.kind == OBJECT_TENSOR && object.value->type.shape.rank == 0 &&
         snug_element_is_integer(element_of(object));
}

// Following an element back.

static TensorElement in_operand(TensorElement element, int operand) {
  Value *value = element.value->node->inputs[operand];
  return (TensorElement){value, value->type.shape.rank ? element.index : (Shape){0}};
}

static bool step_into_concat(TensorElement *element) {
  const Node *node = element->value->node;
  int axis = node->attributes->axis;
  const Dim *position = element->index.dims[axis];
  for (int i = 0; i < node->operand_count && position->low >= 0; i++) {
    const Dim *length = node->inputs[i]->type.shape.dims[axis];
    if (dim_at_most(dim_offset(position, 1), length)) {
      *element = (TensorElement){node->inputs[i], shape_with(element->index, axis, position)};
      return true;
    }
    position = dim_subtract(position, length);
  }
  return false;
}

// Goes to the element of an operand that this one is a copy of, if there is one. An index without
// axes may also stand for a whole tensor, which is no copy.
static bool step_back(Evaluator *evaluator, TensorElement *element) {
  bool is_element = element->index.rank == element->value->type.shape.rank;
  const Node *node = is_element ? element->value->node : NULL;
  if (node && node->op->source_index) {
    *element = (TensorElement){
        node->inputs[0], node->op->source_index(evaluator->model.module, node, element->index)};
    return true;
  }
  if (node && node->op == &op_cast && element->value->type.element == SNUG_I64 &&
      snug_element_is_integer(node->inputs[0]->type.element)) {
    *element = in_operand(*element, 0);
    return true;
  }
  return node && node->op == &op_concat && element->index.rank > 0 && step_into_concat(element);
}

static TensorElement origin_of(Evaluator *evaluator, TensorElement element) {
  while (step_back(evaluator, &element)) {
  }
  return element;
}

// What is known already.

static bool is_same_element(Evaluator *evaluator, TensorElement a, TensorElement b) {
  return shape_equal(a.index, b.index) && computed_alike(evaluator, a.value, b.value);
}

static const Dim *bound_dim(Evaluator *evaluator, TensorElement origin) {
  enum { MOST_SEARCHED = 256 };
  int count = evaluator->bound_elements.count;
  for (int i = count - 1; i >= 0 && i >= count - MOST_SEARCHED; i--) {
    const BoundElement *bound = evaluator->bound_elements.items[i];
    if (is_same_element(evaluator, bound->element, origin) &&
        block_encloses(bound->binder->block, evaluator->builder->block)) {
      return bound->binder->node->attributes->symbol->dim;
    }
  }
  return NULL;
}

typedef struct FactWalk {
  Evaluator *evaluator;
  int allowance;          // Of elementwise operations to look at.
  const NewSize *pending; // Sizes that are about to be bound. Each counts as its limit.
  int pending_count;
} FactWalk;

static Fact element_fact(FactWalk *walk, TensorElement element) {
  Evaluator *evaluator = walk->evaluator;
  TensorElement origin = origin_of(evaluator, element);
  Element type = origin.value->type.element;
  const Node *node = origin.value->node;
  const Dim *dim = bound_dim(evaluator, origin);
  for (int i = 0; i < walk->pending_count; i++) {
    dim =
        is_same_element(evaluator, walk->pending[i].origin, origin) ? walk->pending[i].limit : dim;
  }
  Fact fact = dim ? fact_of_dim(dim, type) : known_fact(evaluator, origin.value, origin.index);
  if (fact.kind == FACT_UNKNOWN && node && node->op->class == CLASS_ELEMENTWISE &&
      --walk->allowance >= 0) {
    Fact operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = element_fact(walk, in_operand(origin, i));
    }
    Element last = node->inputs[node->operand_count - 1]->type.element;
    fact = node->op == &op_cast ? fact_cast(operands[0], last, type)
                                : fact_apply(evaluator, node->op, last, operands);
  }
  Element wanted = element.value->type.element;
  return type == wanted ? fact : fact_cast(fact, type, wanted);
}

static Object known_after(Evaluator *evaluator, Value *scalar, const NewSize *pending, int count) {
  enum { MOST_OPERATIONS = 32 };
  FactWalk walk = {evaluator, MOST_OPERATIONS, pending, count};
  return fact_object(element_fact(&walk, (TensorElement){scalar, {0}}), scalar->type.element);
}

Object known_scalar(Evaluator *evaluator, Value *scalar) {
  return known_after(evaluator, scalar, NULL, 0);
}

// How an element is computed, back to numbers and dimensions, or until the allowance of operations
// is spent.
static const SizeFormula *formula_of(Evaluator *evaluator, TensorElement element, int *allowance) {
  TensorElement origin = origin_of(evaluator, element);
  const Node *node = origin.value->node;
  Fact fact = known_fact(evaluator, origin.value, origin.index);
  SizeFormula *formula = budget_allocate(evaluator->budget, 1, sizeof *formula);
  *formula = (SizeFormula){
      .dim = fact.kind == FACT_SIZE && fact.divisor == 1 ? fact.dim : bound_dim(evaluator, origin)};
  if (fact.kind == FACT_NUMBER) {
    double number = scalar_cast(origin.value->type.element, SNUG_F64, fact.number).real;
    formula->interval = (ValueInterval){number, number};
  } else if (!formula->dim && node && node->op->class == CLASS_ELEMENTWISE && --*allowance >= 0) {
    formula->node = node;
    for (int i = 0; i < node->operand_count; i++) {
      formula->operands[i] = formula_of(evaluator, in_operand(origin, i), allowance);
    }
  } else if (!formula->dim) {
    formula->interval = value_interval(evaluator, origin.value);
  }
  return formula;
}

static ValueInterval element_interval(Evaluator *evaluator, TensorElement element) {
  enum { MOST_OPERATIONS = 64 };
  ValueInterval interval = value_interval(evaluator, element.value);
  const SizeFormula *formula = formula_of(evaluator, element, &(int){MOST_OPERATIONS});
  interval.high = fmin(interval.high, size_formula_highest(evaluator, formula));
  return interval;
}

// Names.

static bool has_own_name(const Evaluator *evaluator, const Value *value) {
  const Op *op = value->node ? value->node->op : NULL;
  return value->name && !map_get(&evaluator->library_names, value->name) && op != &op_constant &&
         op != &op_iota;
}

const char *size_name_of(Evaluator *evaluator, const char *path) {
  Text name = text_new(evaluator->context);
  for (const char *at = path; *at; at++) {
    text_append_bytes(&name, isalnum((unsigned char)*at) ? at : "_", 1);
  }
  return text_string(&name);
}

// An element of a vector has its position after the vector's name.
static const char *element_name(Evaluator *evaluator, TensorElement element) {
  const char *name = size_name_of(evaluator, element.value->name);
  Shape shape = element.value->type.shape;
  if (element.index.rank == 1 && dim_is_constant(element.index.dims[0]) &&
      dim_is_constant(shape.dims[0]) && !dim_is(shape.dims[0], 1)) {
    return string_format(evaluator->context, "%s_%" PRId64, name, element.index.dims[0]->constant);
  }
  return name;
}

// Breadth first. Among copies of one element, the earliest name counts.
static const char *nearest_name(Evaluator *evaluator, TensorElement start) {
  enum { MOST_ELEMENTS = 64 };
  TensorElement queue[MOST_ELEMENTS];
  queue[0] = start;
  for (int at = 0, count = 1; at < count; at++) {
    TensorElement element = queue[at];
    TensorElement named = {0};
    do {
      named = has_own_name(evaluator, element.value) ? element : named;
    } while (step_back(evaluator, &element));
    if (named.value) {
      return element_name(evaluator, named);
    }
    const Node *node = element.value->node;
    for (int i = 0; node && i < node->operand_count && count < MOST_ELEMENTS; i++) {
      queue[count++] = node->op->class == CLASS_ELEMENTWISE ? in_operand(element, i)
                                                            : (TensorElement){node->inputs[i], {0}};
    }
  }
  return "size";
}

const char *size_name_for(Evaluator *evaluator, const Value *value) {
  return nearest_name(evaluator, (TensorElement){(Value *)value, {0}});
}

// Binding.

static Value *integer_scalar(Evaluator *evaluator, int64_t integer) {
  return build_scalar(evaluator->builder, SNUG_I64, (Scalar){.integer = integer});
}

// Fails the call unless `tested` is from `low` to `high`, and returns a 0 that waits for the check.
static Value *zero_after_check(Evaluator *evaluator, Value *tested, int64_t low, int64_t high,
                               const char *message) {
  Builder *builder = evaluator->builder;
  Value *checked = build_bind(
      builder, tested, symbol_new(builder->dims, SYMBOL_DERIVED, "check", low, high), message);
  return build_binary(builder, &op_subtract, checked, checked);
}

// A negative size has a check of its own, since no bound would help it.
static Value *without_negatives(Evaluator *evaluator, Value *scalar, const char *name) {
  Builder *builder = evaluator->builder;
  Value *shortfall = build_binary(builder, &op_minimum, scalar, integer_scalar(evaluator, 0));
  const char *message = string_format(evaluator->context, "the size `%s` is negative: {0}", name);
  return build_binary(builder, &op_add, scalar,
                      zero_after_check(evaluator, shortfall, 0, 0, message));
}

static NewSize describe_size(Evaluator *evaluator, Value *scalar, SizeLimits limits) {
  TensorElement whole = {scalar, {0}};
  NewSize size = {.origin = origin_of(evaluator, whole), .name = nearest_name(evaluator, whole)};
  ValueInterval interval = element_interval(evaluator, size.origin);
  if (interval.high < 0) {
    FAIL(evaluator, "the size `%s` is always negative", size.name);
  }
  size.scalar = build_cast(evaluator->builder, scalar, SNUG_I64);
  if (interval.low < 0) {
    size.scalar = without_negatives(evaluator, size.scalar, size.name);
  }
  size.low = (int64_t)fmin(fmax(interval.low, 0), (double)MAX_TENSOR_BYTES);
  int64_t own = interval.high < INT32_MAX ? (int64_t)interval.high : NO_SIZE_BOUND;
  own = limits.each ? size_min(own, size_max(limits.each->high, 0)) : own;
  own = limits.product ? size_min(own, limits.product) : own;
  size.bound = size_bound(evaluator, (SizeRequest){size.name, size.low, own, scalar});
  size.limit = dim_constant(evaluator->dims, size.bound.most);
  size.limit = limits.each ? dim_capped(limits.each, size.limit) : size.limit;
  return size;
}

// The product is taken in f64, where it cannot wrap. A size of 0 counts as 1, so that the bound
// holds for the product of any of them.
static void check_product(Evaluator *evaluator, NewSize *sizes, int count, int64_t most,
                          const char *message) {
  Builder *builder = evaluator->builder;
  Value *product = NULL;
  for (int i = 0; i < count; i++) {
    Value *factor =
        build_binary(builder, &op_maximum, sizes[i].scalar, integer_scalar(evaluator, 1));
    factor = build_cast(builder, factor, SNUG_F64);
    product = product ? build_binary(builder, &op_multiply, product, factor) : factor;
  }
  Value *zero =
      zero_after_check(evaluator, build_cast(builder, product, SNUG_I64), 1, most, message);
  for (int i = 0; i < count; i++) {
    sizes[i].scalar = build_binary(builder, &op_add, sizes[i].scalar, zero);
  }
}

// One bound for all sizes would plan N^4 elements for four of them. So unless the operation bounds
// their product, that has a bound of its own, which only large plans meet.
static const SymbolGroup *bound_product(Evaluator *evaluator, NewSize *sizes, int count,
                                        SizeLimits limits) {
  enum { USUAL_ELEMENTS = 1 << 24 };
  int64_t product = 1;
  int64_t most = USUAL_ELEMENTS / size_max(limits.unit, 1);
  int64_t least = 1;
  int general = 0;
  for (int i = 0; i < count; i++) {
    product = size_multiply(product, size_max(sizes[i].bound.most, 1));
    most = size_max(most, sizes[i].bound.most);
    least = size_multiply(least, size_max(sizes[i].low, 1));
    general += sizes[i].bound.is_general;
  }
  const char *message = "the sizes multiply to {0}, but there are at most {1} elements";
  if (limits.product) {
    most = limits.product;
  } else if (general > 1 && product > most) {
    const char *name = string_format(evaluator->context, "%s_product", sizes[0].name);
    most = size_bound_by_name(evaluator, name, size_max(most, least));
    message = size_bound_advice(evaluator, name);
  } else {
    return NULL;
  }
  if (product <= most) {
    return NULL;
  }
  check_product(evaluator, sizes, count, most, message);
  return COPY_ARRAY(evaluator->context, SymbolGroup, &(SymbolGroup){most}, 1);
}

static const Dim *bind_size(Evaluator *evaluator, const NewSize *size, const SymbolGroup *group) {
  Symbol *symbol = symbol_up_to(SYMBOL_DERIVED, size->name, size->low, size->limit);
  symbol_join(symbol, group);
  const char *message =
      size->bound.is_own ? string_format(evaluator->context,
                                         "the size `%s` is {0}, but can be at most {1}", size->name)
                         : size_bound_advice(evaluator, size->name);
  BoundElement bound = {size->origin,
                        build_bind(evaluator->builder, size->scalar, symbol, message)};
  PUSH(evaluator->context, evaluator->bound_elements,
       COPY_ARRAY(evaluator->context, BoundElement, &bound, 1));
  return symbol->dim;
}

static const Dim *size_of_item(Evaluator *evaluator, Object item, SizeLimits limits,
                               const char *what) {
  Value *scalar = is_integer_scalar(item) ? tensor_of(evaluator, item) : NULL;
  Object known = scalar ? known_scalar(evaluator, scalar) : item;
  if (!scalar || known.kind != OBJECT_NONE) {
    return unwrap_dim(evaluator, known, what);
  }
  NewSize size = describe_size(evaluator, scalar, limits);
  return bind_size(evaluator, &size, NULL);
}

// The new sizes are bound together, apart from those that follow from earlier ones.
Shape sizes_of_values(Evaluator *evaluator, const Object *items, int count, SizeLimits limits,
                      const char *what) {
  NewSize sizes[MAX_RANK];
  int new_count = 0;
  for (int i = 0; i < count; i++) {
    Value *scalar = is_integer_scalar(items[i]) ? tensor_of(evaluator, items[i]) : NULL;
    if (scalar && known_after(evaluator, scalar, sizes, new_count).kind == OBJECT_NONE) {
      sizes[new_count] = describe_size(evaluator, scalar, limits);
      sizes[new_count++].position = i;
    }
  }
  const SymbolGroup *group = bound_product(evaluator, sizes, new_count, limits);
  const Dim *dims[MAX_RANK] = {0};
  for (int i = 0; i < new_count; i++) {
    dims[sizes[i].position] = bind_size(evaluator, &sizes[i], group);
  }
  for (int i = 0; i < count; i++) {
    dims[i] = dims[i] ? dims[i] : size_of_item(evaluator, items[i], limits, what);
  }
  return shape_new(evaluator->dims, dims, count);
}
