// Lowers a mix, and the map that may follow it, to one stage.
//
// The stage runs over the axes that are not mixed. At each point it loads the few elements along
// the others, mixes them in registers one axis after another, and stores every result.
//
// In a `contract_or_mix` that stage is the fast path of a kernel with a row for each block.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"

typedef struct Mixer {
  Maker *maker;
  const Node *node;
  const Value *operand;
  const Value *result; // Of the whole group.
  Map known;           // From the axes that are mixed and an index, to the instruction.
} Mixer;

static int add_term(Maker *maker, Element element, int sum, double factor, int term) {
  if (factor == -1 && sum >= 0) {
    return maker_apply(maker, &op_subtract, element, (int[]){sum, term}, 2);
  }
  if (factor != 1) {
    int constant = maker_add(maker, (Instruction){.element = element, .constant.real = factor});
    term = maker_apply(maker, &op_multiply, element, (int[]){constant, term}, 2);
  }
  return sum < 0 ? term : maker_apply(maker, &op_add, element, (int[]){sum, term}, 2);
}

static int mixed(Mixer *mixer, uint32_t axes, Shape index);

// The terms that need no multiplication come first, so that each other one is a multiply-add.
static int add_terms(Mixer *mixer, uint32_t axes, Shape index) {
  const Mixture *mixture = mixer->node->attributes->mixture;
  int axis = __builtin_ctz(axes);
  const double *factors = mixture->factors[index.dims[axis]->constant];
  int sum = -1;
  for (int is_scaled = 0; is_scaled < 2; is_scaled++) {
    for (int i = 0; i < mixture->inputs; i++) {
      if (factors[i] != 0 && (factors[i] != 1) == is_scaled) {
        Shape source = shape_with(index, axis, dim_constant(index.dims[axis]->table, i));
        sum = add_term(mixer->maker, mixer->node->results[0]->type.element, sum, factors[i],
                       mixed(mixer, axes & (axes - 1), source));
      }
    }
  }
  return sum;
}

// An element of the operand with just these axes mixed.
static int mixed(Mixer *mixer, uint32_t axes, Shape index) {
  if (!axes) {
    return maker_read(mixer->maker, mixer->operand, index);
  }
  Context *context = mixer->maker->lowerer->context;
  int key[MAX_RANK + 1] = {(int)axes};
  for (int i = 0; i < index.rank; i++) {
    key[i + 1] = index.dims[i]->id;
  }
  const int *known = map_get_bytes(&mixer->known, key, sizeof key);
  int sum = known ? *known : add_terms(mixer, axes, index);
  map_put_bytes(context, &mixer->known, key, sizeof key, COPY_ARRAY(context, int, &sum, 1));
  return sum;
}

static void add_store(Mixer *mixer, Shape index) {
  Maker *maker = mixer->maker;
  Context *context = maker->lowerer->context;
  const Value *own = mixer->node->results[0];
  int result = mixed(mixer, mixer->node->attributes->axes, index);
  if (mixer->result != own) {
    map_put(context, &maker->held, own, COPY_ARRAY(context, int, &result, 1));
    index = shape_reshaped_index(maker->lowerer->module, own->type.shape, index,
                                 mixer->result->type.shape);
    result = maker_compute(maker, mixer->result, index);
  }
  maker_store(maker, result, mixer->result, index);
}

// Goes through the indices along these axes.
static void add_stores(Mixer *mixer, uint32_t axes, Shape index) {
  if (!axes) {
    add_store(mixer, index);
    return;
  }
  for (int i = 0; i < mixer->node->attributes->mixture->outputs; i++) {
    const Dim *place = dim_constant(mixer->maker->lowerer->module->dims, i);
    add_stores(mixer, axes & (axes - 1), shape_with(index, __builtin_ctz(axes), place));
  }
}

// `outer` fixes the first axes of the node's result.
static void add_mixing_stage(Maker *maker, const Group *group, int operand, Shape outer) {
  const Node *node = group->nodes.items[0];
  Mixer mixer = {.maker = maker,
                 .node = node,
                 .operand = node->inputs[operand],
                 .result = LAST(group->nodes)->results[0]};
  uint32_t axes = node->attributes->axes;
  Shape points = shape_with_ones(node->results[0]->type.shape, axes);
  Stage *stage = maker_stage(maker);
  Shape inner = maker_axes(maker, &stage->axes, shape_part(points, outer.rank, points.rank));
  add_stores(&mixer, axes, shape_join(maker->lowerer->module->dims, outer, inner));
  maker->held = (Map){0};
}

void lower_mix(Lowerer *lowerer, const Group *group) {
  Maker maker = maker_new(lowerer, LAST(group->nodes), LAST(group->nodes)->results[0]);
  add_mixing_stage(&maker, group, 0, (Shape){0});
  maker_finish(&maker, true);
}

void lower_contract_or_mix(Lowerer *lowerer, const Group *group) {
  const Node *node = group->nodes.items[0];
  if (value_bytes(node->results[0]) == 0) {
    return;
  }
  Maker maker = maker_new(lowerer, LAST(group->nodes), LAST(group->nodes)->results[0]);
  uint32_t axes = node->attributes->axes;
  Shape points = shape_with_ones(node->results[0]->type.shape, axes);
  Shape outer = maker_axes(&maker, &maker.kernel->rows, shape_part(points, 0, points.rank - 1));
  add_mixing_stage(&maker, group, OPERAND_MIXED, outer);
  maker_add_block_product(&maker, group, outer);

  Shape block = shape_of_axes(lowerer->module->dims, outer, ~axes);
  const Value *mixes = node->inputs[OPERAND_MIXES];
  Address fast_path = maker_value_address(&maker, value_under_views(mixes),
                                          index_under_views(lowerer->module, mixes, block), false);
  maker.kernel->fast_path = COPY_ARRAY(lowerer->context, Address, &fast_path, 1);
  maker_finish(&maker, true);
}
