// Builds the instructions of a kernel's stages.
//
// A value that is not stored is computed at the index that its reader asks for. A view only changes
// that index, and a gather puts loaded numbers into it.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"

Maker maker_new(Lowerer *lowerer, const Node *node, const Value *value) {
  Step *step = NEW(lowerer->context, Step);
  *step = (Step){.kind = STEP_KERNEL,
                 .node = node,
                 .value = value,
                 .location = value_location(value),
                 .kernel = NEW(lowerer->context, Kernel)};
  step->kernel->lanes = lowerer->target->lanes;
  step->kernel->team = 1;
  return (Maker){.lowerer = lowerer, .step = step, .kernel = step->kernel};
}

const Symbol *maker_symbol(Maker *maker, SymbolKind kind, const Dim *extent) {
  Lowerer *lowerer = maker->lowerer;
  int key[] = {(int)kind, maker->next_symbol++, extent->id};
  const Symbol *symbol = map_get_bytes(&lowerer->symbols, key, sizeof key);
  if (!symbol) {
    const char *name =
        string_format(lowerer->context, "%s%d", kind == SYMBOL_AXIS ? "i" : "at", key[1]);
    symbol = symbol_below(kind, name, extent);
    map_put_bytes(lowerer->context, &lowerer->symbols, key, sizeof key, symbol);
  }
  return symbol;
}

const Dim *maker_axis(Maker *maker, Axes *axes, const Dim *extent) {
  const Dim *zero = dim_constant(extent->table, 0);
  if (dim_is(extent, 1)) {
    return zero;
  }
  PUSH(maker->lowerer->context, *axes,
       (Axis){maker_symbol(maker, SYMBOL_AXIS, extent), zero, extent});
  return LAST(*axes).symbol->dim;
}

Shape maker_axes(Maker *maker, Axes *axes, Shape shape) {
  const Dim **index = NEW_ARRAY(maker->lowerer->context, const Dim *, shape.rank);
  for (int i = 0; i < shape.rank; i++) {
    index[i] = maker_axis(maker, axes, shape.dims[i]);
  }
  return (Shape){shape.rank, index};
}

Stage *maker_stage(Maker *maker) {
  maker->stage = NEW(maker->lowerer->context, Stage);
  maker->known = (Map){0};
  PUSH(maker->lowerer->context, maker->kernel->stages, maker->stage);
  return maker->stage;
}

// An operand points at the first element that the kernel uses, so that kernels which differ only in
// where they work come out the same.
Address maker_address(Maker *maker, Buffer *buffer, Element element, const Dim *position,
                      bool is_written) {
  Step *step = maker->step;
  int at = 0;
  while (at < step->operands.count && step->operands.items[at].buffer != buffer) {
    at++;
  }
  if (at == step->operands.count) {
    Operand operand = {
        .buffer = buffer, .element = element, .offset = dim_outside_kernel(position)};
    PUSH(maker->lowerer->context, step->operands, operand);
  }
  Operand *operand = &step->operands.items[at];
  operand->is_written |= is_written;
  return (Address){at, dim_subtract(position, operand->offset)};
}

Scratch *maker_scratch(Maker *maker, const Value *value, const char *name, Shape shape) {
  Lowerer *lowerer = maker->lowerer;
  Type type = {value->type.element, shape};
  Space space = lowerer->target->kind == TARGET_CUDA ? SPACE_SHARED : SPACE_THREAD;
  Buffer *buffer = lower_buffer(lowerer, space, name, type, type_bytes(lowerer->module->dims, type),
                                value_location(value));
  const Dim *zero = dim_constant(lowerer->module->dims, 0);
  maker_address(maker, buffer, type.element, zero, true);
  LAST(maker->step->operands).is_scratch = true;
  PUSH(lowerer->context, maker->scratch, (Scratch){value, buffer, zero, NULL});
  return &LAST(maker->scratch);
}

Address maker_value_address(Maker *maker, const Value *value, Shape index, bool is_written) {
  Lowerer *lowerer = maker->lowerer;
  Type type = value->type;
  FOR_EACH (scratch, maker->scratch) {
    if (scratch.value == value) {
      const Dim *position =
          scratch.position ? scratch.position
                           : dim_subtract(shape_position(lowerer->module->dims, type.shape, index),
                                          scratch.base);
      return maker_address(maker, scratch.buffer, type.element, position, is_written);
    }
  }
  Place place = place_of(lowerer, value);
  return maker_address(maker, place.buffer, type.element,
                       place_position(lowerer, place, value_layout(value), type.shape, index),
                       is_written);
}

int maker_add(Maker *maker, Instruction instruction) {
  PUSH(maker->lowerer->context, maker->stage->instructions, instruction);
  return maker->stage->instructions.count - 1;
}

int maker_load(Maker *maker, Address address) {
  Element element = maker->step->operands.items[address.operand].element;
  return maker_add(maker,
                   (Instruction){.kind = INSTRUCTION_LOAD, .element = element, .address = address});
}

const Dim *maker_bind(Maker *maker, int index, const Dim *extent) {
  const Symbol *symbol = maker_symbol(maker, SYMBOL_INDIRECT, extent);
  maker_add(maker, (Instruction){.kind = INSTRUCTION_BIND,
                                 .element = SNUG_I64,
                                 .arguments = {index},
                                 .argument_count = 1,
                                 .symbol = symbol});
  return symbol->dim;
}

void maker_skip_below_zero(Maker *maker, const Dim *dim) {
  maker_add(maker, (Instruction){.kind = INSTRUCTION_SKIP, .element = SNUG_BOOL, .dim = dim});
}

static Element element_of(const Maker *maker, int instruction) {
  return maker->stage->instructions.items[instruction].element;
}

static int add_apply(Maker *maker, const Op *op, Element element, const int *arguments, int count) {
  Instruction instruction = {
      .kind = INSTRUCTION_APPLY, .element = element, .op = op, .argument_count = count};
  for (int i = 0; i < count; i++) {
    instruction.arguments[i] = arguments[i];
  }
  return maker_add(maker, instruction);
}

int maker_cast(Maker *maker, int argument, Element element) {
  return element_of(maker, argument) == element ? argument
                                                : add_apply(maker, &op_cast, element, &argument, 1);
}

int maker_bitcast(Maker *maker, int argument, Element element) {
  return add_apply(maker, &op_bitcast, element, &argument, 1);
}

// Arithmetic on 16-bit floats is done in f32 and rounded at once, so fusion does not change it.
int maker_apply(Maker *maker, const Op *op, Element element, const int *arguments, int count) {
  if (op == &op_copy || op == &op_cast) {
    return maker_cast(maker, arguments[0], element);
  }
  if (op == &op_where || !snug_element_is_half(element_of(maker, arguments[0]))) {
    return add_apply(maker, op, element, arguments, count);
  }
  int wide[3];
  for (int i = 0; i < count; i++) {
    wide[i] = maker_cast(maker, arguments[i], SNUG_F32);
  }
  return maker_cast(maker, add_apply(maker, op, op->gives_bool ? SNUG_BOOL : SNUG_F32, wide, count),
                    element);
}

int maker_index(Maker *maker, const Dim *dim, Element element) {
  bool is_narrow = snug_element_bytes(element) < 8 && dim->low > INT32_MIN && dim->high < INT32_MAX;
  Instruction index = {
      .kind = INSTRUCTION_INDEX, .element = is_narrow ? SNUG_I32 : SNUG_I64, .dim = dim};
  return maker_cast(maker, maker_add(maker, index), element);
}

// An element that is a product of positions and sizes, as a dimension. Null for any other.
static const Dim *element_as_dim(const Maker *maker, const Value *value, Shape index) {
  const Node *node = value->node;
  if (!node || value->type.element != SNUG_I64) {
    return NULL;
  }
  index = value->type.shape.rank ? index : (Shape){0};
  if (node->op == &op_iota) {
    return index.rank ? dim_add(node->attributes->dim, index.dims[0]) : node->attributes->dim;
  }
  if (node_is_view(node)) {
    return element_as_dim(maker, node->inputs[0],
                          node->op->source_index(maker->lowerer->module, node, index));
  }
  if (node->op != &op_multiply || !value_is(node->inputs[1], &op_iota)) {
    return NULL;
  }
  const Dim *left = element_as_dim(maker, node->inputs[0], index);
  return left ? dim_multiply(left, element_as_dim(maker, node->inputs[1], index)) : NULL;
}

Shape maker_table_index(Maker *maker, const Node *node, int first_index, Shape index) {
  Shape table = node->inputs[0]->type.shape;
  int batch_rank = node->attributes->batch_rank;
  int count = node->operand_count - first_index;
  int pick_end = node->inputs[first_index]->type.shape.rank;
  const Dim *dims[MAX_RANK];
  for (int axis = 0; axis < table.rank; axis++) {
    int picked = axis - batch_rank;
    if (picked < 0 || picked >= count) {
      dims[axis] = index.dims[picked < 0 ? axis : pick_end + picked - count];
      continue;
    }
    const Value *picks = node->inputs[first_index + picked];
    dims[axis] = node->op == &op_gather
                     ? element_as_dim(maker, picks, shape_part(index, 0, pick_end))
                     : NULL;
    if (dims[axis]) {
      continue;
    }
    int loaded = maker_read(maker, picks, shape_part(index, 0, pick_end));
    dims[axis] = maker_bind(maker, loaded, table.dims[axis]);
  }
  return shape_new(maker->lowerer->module->dims, dims, table.rank);
}

// A product is rounded before anything reads it, so that it has the same bits in every kernel.
static int compute_elementwise(Maker *maker, const Node *node, Shape index) {
  int arguments[3] = {0};
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    arguments[i] = maker_read(maker, operand, operand->type.shape.rank ? index : (Shape){0});
  }
  int result =
      maker_apply(maker, node->op, node->results[0]->type.element, arguments, node->operand_count);
  maker->stage->instructions.items[result].is_rounded |= node->op == &op_multiply;
  return result;
}

int maker_read_term(Maker *maker, const Node *reduction, Shape index) {
  const Value *term = reduction->inputs[0];
  if (reduction->attributes->combiner != COMBINE_SUM || !value_is(term, &op_multiply) ||
      maker->lowerer->is_stored[term->id] || map_get(&maker->held, term)) {
    return maker_read(maker, term, index);
  }
  int result = compute_elementwise(maker, term->node, index);
  maker->stage->instructions.items[result].is_rounded = false;
  return result;
}

// A short reduction, term by term in row-major order.
static int compute_reduction(Maker *maker, const Node *node, Shape kept) {
  DimTable *dims = maker->lowerer->module->dims;
  Shape shape = node->inputs[0]->type.shape;
  uint32_t axes = node->attributes->axes;
  Shape reduced = shape_with_ones(shape, ~axes);
  Element element = node->results[0]->type.element;
  Combiner combiner = node->attributes->combiner;
  int total = maker_add(maker, (Instruction){.kind = INSTRUCTION_CONSTANT,
                                             .element = element,
                                             .constant = combiner_identity(combiner, element)});
  for (int64_t term = 0; term < shape_bound(reduced); term++) {
    Shape index = shape_index(dims, reduced, dim_constant(dims, term));
    for (int axis = 0, next = 0; axis < shape.rank; axis++) {
      index = axes >> axis & 1 ? index : shape_with(index, axis, kept.dims[next++]);
    }
    int terms[] = {total, maker_read_term(maker, node, index)};
    total = maker_apply(maker, combiner_op(combiner), element, terms, 2);
  }
  return total;
}

static int compute_check(Maker *maker, const Node *node, Shape index) {
  int raw = maker_read(maker, node->inputs[0], index);
  if (node->inputs[0]->type.element == SNUG_U64) {
    // The largest u64 indices would otherwise turn negative, and count from the end.
    Instruction most = {.element = SNUG_U64, .constant = scalar_highest(SNUG_I64)};
    raw = maker_apply(maker, &op_minimum, SNUG_U64, (int[]){raw, maker_add(maker, most)}, 2);
  }
  Instruction check = {.kind = INSTRUCTION_CHECK,
                       .element = SNUG_I64,
                       .arguments = {maker_cast(maker, raw, SNUG_I64)},
                       .argument_count = 1,
                       .dim = node->attributes->dim,
                       .wraps = node->attributes->wraps};
  return maker_add(maker, check);
}

int maker_compute(Maker *maker, const Value *value, Shape index) {
  const Node *node = value->node;
  const Attributes *with = node->attributes;
  Element element = value->type.element;
  if (node_is_view(node)) {
    return maker_read(maker, node->inputs[0],
                      node->op->source_index(maker->lowerer->module, node, index));
  }
  if (node->op == &op_gather) {
    return maker_read(maker, node->inputs[0], maker_table_index(maker, node, 1, index));
  }
  if (node->op == &op_check_index) {
    return compute_check(maker, node, index);
  }
  if (node->op == &op_dequantize) {
    return maker_dequantize(maker, node, index);
  }
  if (node->op == &op_concat) {
    return maker_padding(maker, value, index);
  }
  if (node->op == &op_bitcast) {
    return maker_bitcast(maker, maker_read(maker, node->inputs[0], index), element);
  }
  if (node->op == &op_reduce) {
    return compute_reduction(maker, node, index);
  }
  if (node->op == &op_iota) {
    return maker_index(maker, index.rank ? dim_add(with->dim, index.dims[0]) : with->dim, element);
  }
  if (node->op == &op_bind) {
    return maker_index(maker, with->symbol->dim, element);
  }
  if (node->op == &op_constant) {
    return maker_add(maker, (Instruction){.kind = INSTRUCTION_CONSTANT,
                                          .element = element,
                                          .constant = scalar_load(element, with->data, 0)});
  }
  return compute_elementwise(maker, node, index);
}

int maker_read(Maker *maker, const Value *value, Shape index) {
  Context *context = maker->lowerer->context;
  int key[MAX_RANK + 1] = {value->id};
  for (int i = 0; i < index.rank; i++) {
    key[i + 1] = index.dims[i]->id;
  }
  size_t key_bytes = sizeof(int) * ((size_t)index.rank + 1);
  const int *known = map_get(&maker->held, value);
  known = known ? known : map_get_bytes(&maker->known, key, key_bytes);
  if (known) {
    return *known;
  }
  int result =
      maker->lowerer->is_stored[value->id]
          ? maker_add(maker,
                      (Instruction){.kind = INSTRUCTION_LOAD,
                                    .element = value->type.element,
                                    .address = maker_value_address(maker, value, index, false)})
          : maker_compute(maker, value, index);
  Instruction *instruction = &maker->stage->instructions.items[result];
  instruction->name = instruction->name ? instruction->name : value->name;
  map_put_bytes(context, &maker->known, key, key_bytes, COPY_ARRAY(context, int, &result, 1));
  return result;
}

void maker_store(Maker *maker, int result, const Value *value, Shape index) {
  Address destination = maker_value_address(maker, value, index, true);
  PUSH(maker->lowerer->context, maker->stage->stores, (Store){result, destination});
}

void maker_combine_into_store(Maker *maker, Combiner combiner) {
  Store *store = &LAST(maker->stage->stores);
  int terms[] = {maker_load(maker, store->destination), store->result};
  store->result = maker_apply(maker, combiner_op(combiner), element_of(maker, terms[0]), terms, 2);
}

void maker_store_at(Maker *maker, int result, Place place, Type type, Shape index) {
  const Dim *position = place_position(maker->lowerer, place, (Layout){0}, type.shape, index);
  Address destination = maker_address(maker, place.buffer, type.element, position, true);
  PUSH(maker->lowerer->context, maker->stage->stores, (Store){result, destination});
}
