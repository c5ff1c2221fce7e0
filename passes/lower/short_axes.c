// Unrolls the short axes of a CPU's kernel, so that its vectors can lie along a long one.
//
// Points, pixels and boxes have a last axis of a few elements, which would leave most lanes idle.
// Written out, that axis makes records, which ir/records.h loads and stores with whole vectors. A
// reduction along it becomes elementwise, and the stages of a row kernel become one, whose rows
// stay in registers.
#include <string.h>

#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  MOST_POINTS = 16,         // That are written out for one stage.
  MOST_INSTRUCTIONS = 400,  // In the result. More take long to compile.
  FEWEST_ELEMENTS = 1 << 9, // A smaller kernel does not repay the longer code.
};

// Builds one stage from copies of others.
typedef struct Expander {
  Maker *maker;
  Stage *stage;
  Map known;     // From what an instruction computes to its number.
  bool forwards; // A load may read what an earlier stage has stored.
  bool has_failed;
} Expander;

static const Operand *operand_at(const Expander *expander, Address address) {
  return &expander->maker->step->operands.items[address.operand];
}

// The number of an equal instruction, which is added if there is none.
static int add_once(Expander *expander, Instruction instruction) {
  Context *context = expander->maker->lowerer->context;
  const int *arguments = instruction.arguments;
  const Dim *dim = instruction.dim ? instruction.dim : instruction.address.position;
  int64_t key[] = {instruction.kind,
                   instruction.element,
                   instruction.is_rounded,
                   (intptr_t)instruction.op,
                   instruction.constant.integer,
                   instruction.address.operand,
                   dim ? dim->id : -1,
                   arguments[0],
                   arguments[1],
                   arguments[2]};
  const int *known = map_get_bytes(&expander->known, key, sizeof key);
  if (known) {
    return *known;
  }
  int number = expander->stage->instructions.count;
  PUSH(context, expander->stage->instructions, instruction);
  map_put_bytes(context, &expander->known, key, sizeof key, COPY_ARRAY(context, int, &number, 1));
  return number;
}

// The earlier store to the address, or null. It is a failure if that cannot be told.
static Store *store_to(Expander *expander, Address address) {
  for (int i = 0; expander->forwards && i < expander->stage->stores.count; i++) {
    Store *store = &expander->stage->stores.items[i];
    if (store->destination.operand != address.operand) {
      continue;
    }
    const Dim *distance = dim_subtract(store->destination.position, address.position);
    expander->has_failed |= !dim_is_constant(distance);
    if (dim_is(distance, 0)) {
      return store;
    }
  }
  return NULL;
}

static int add_load(Expander *expander, Instruction load) {
  const Store *store = store_to(expander, load.address);
  if (store) {
    return store->result;
  }
  const Operand *operand = operand_at(expander, load.address);
  const Dim *position = dim_add(operand->offset, load.address.position);
  expander->has_failed |= expander->forwards && operand->is_scratch;
  if (operand->buffer->data && dim_is_constant(position)) {
    load = (Instruction){.kind = INSTRUCTION_CONSTANT,
                         .element = load.element,
                         .constant =
                             scalar_load(load.element, operand->buffer->data, position->constant)};
  }
  return add_once(expander, load);
}

// Each copy of a loaded index has a symbol of its own, unless it is a constant.
static int add_bind(Expander *expander, Stage *copy, Instruction bind) {
  Instruction index = expander->stage->instructions.items[bind.arguments[0]];
  const Symbol *old = bind.symbol;
  if (index.kind == INSTRUCTION_CONSTANT) {
    stage_substitute(copy, old, dim_constant(old->dim->table, index.constant.integer));
    return bind.arguments[0];
  }
  bind.symbol = maker_symbol(expander->maker, SYMBOL_INDIRECT, dim_offset(symbol_limit(old), 1));
  int number = add_once(expander, bind);
  stage_substitute(copy, old, expander->stage->instructions.items[number].symbol->dim);
  return number;
}

// Gives the new number of each of the copy's instructions.
static const int *add_instructions(Expander *expander, Stage *copy) {
  int *numbers = NEW_ARRAY(expander->maker->lowerer->context, int, copy->instructions.count);
  for (int at = 0; at < copy->instructions.count; at++) {
    Instruction instruction = copy->instructions.items[at];
    for (int i = 0; i < instruction.argument_count; i++) {
      instruction.arguments[i] = numbers[instruction.arguments[i]];
    }
    if (instruction.kind == INSTRUCTION_BIND) {
      numbers[at] = add_bind(expander, copy, instruction);
    } else {
      numbers[at] =
          (instruction.kind == INSTRUCTION_LOAD ? add_load : add_once)(expander, instruction);
    }
  }
  return numbers;
}

static void add_store(Expander *expander, Store store) {
  Store *earlier = store_to(expander, store.destination);
  if (earlier) {
    *earlier = store;
  } else {
    PUSH(expander->maker->lowerer->context, expander->stage->stores, store);
  }
}

static int add_identity(Expander *expander, const Stage *stage) {
  Element element = stage_element(stage);
  return add_once(expander, (Instruction){.kind = INSTRUCTION_CONSTANT,
                                          .element = element,
                                          .constant = combiner_identity(stage->combiner, element)});
}

static int add_term(Expander *expander, const Stage *stage, int total, int term) {
  return add_once(expander, (Instruction){.kind = INSTRUCTION_APPLY,
                                          .element = stage_element(stage),
                                          .op = combiner_op(stage->combiner),
                                          .arguments = {total, term},
                                          .argument_count = 2});
}

// The stage at one point of its axes from `first` on, which are counted in row-major order.
static Stage *at_point(Context *context, const Stage *stage, int first, int64_t point) {
  Stage *copy = stage_copy(context, stage);
  for (int at = stage->axes.count - 1; at >= first; at--) {
    Axis axis = stage->axes.items[at];
    stage_substitute(copy, axis.symbol, dim_constant(axis.end->table, point % axis.end->constant));
    point /= axis.end->constant;
  }
  return copy;
}

// Writes out the axes from `first` on. No total needs a cast: only a long one is widened.
static void expand(Expander *expander, const Stage *stage, int first) {
  bool combines = stage->combiner != COMBINE_NONE;
  int64_t terms = axes_bound(stage->axes, (int)size_max(stage->kept, first));
  int total = 0;
  for (int64_t point = 0; point < axes_bound(stage->axes, first); point++) {
    Stage *copy = at_point(expander->maker->lowerer->context, stage, first, point);
    const int *numbers = add_instructions(expander, copy);
    for (int at = 0; at < copy->stores.count - combines; at++) {
      Store store = copy->stores.items[at];
      add_store(expander, (Store){numbers[store.result], store.destination});
    }
    if (combines) {
      total = add_term(expander, stage, point % terms ? total : add_identity(expander, stage),
                       numbers[LAST(copy->stores).result]);
    }
    if (combines && (stage->is_running || (point + 1) % terms == 0)) {
      add_store(expander, (Store){total, LAST(copy->stores).destination});
    }
    expander->has_failed |= expander->stage->instructions.count > MOST_INSTRUCTIONS;
  }
}

// Scatters and checks have to keep the order of their points.
static bool is_in_any_order(const Stage *stage) {
  bool is_free = stage->vector_axis != NO_VECTOR;
  FOR_EACH (store, stage->stores) {
    is_free &= !dim_mentions_kind(store.destination.position, SYMBOL_INDIRECT);
  }
  FOR_EACH (instruction, stage->instructions) {
    is_free &= instruction.kind != INSTRUCTION_CHECK;
  }
  for (int at = 0; at < stage->axes.count; at++) {
    is_free &= stage_axis_is_free(stage, at);
  }
  return is_free;
}

static bool are_short(Axes axes, int first) {
  for (int at = first; at < axes.count; at++) {
    Axis axis = axes.items[at];
    if (!dim_is(axis.start, 0) || !dim_is_constant(axis.end) || axis_bound(axis) == 0) {
      return false;
    }
  }
  return axes_bound(axes, first) <= MOST_POINTS;
}

static Stage *stage_along(Context *context, const Axis *axes, int count) {
  Stage *stage = NEW(context, Stage);
  stage->axes = (Axes){COPY_ARRAY(context, Axis, axes, count), count, count};
  stage->kept = count;
  return stage;
}

// The stage without its axes from `first` on, or null if that cannot be.
static Stage *unrolled(Maker *maker, const Stage *old, int first) {
  Stage *stage = stage_along(maker->lowerer->context, old->axes.items, first);
  if (old->combiner != COMBINE_NONE && old->kept < first) {
    if (old->is_running || stage_keeps_order(old)) {
      return NULL;
    }
    stage->combiner = old->combiner;
    stage->kept = old->kept;
  }
  Expander expander = {.maker = maker, .stage = stage};
  expand(&expander, old, first);
  return expander.has_failed ? NULL : stage;
}

static double cost_along_last(const Maker *maker, const Stage *stage) {
  return stage_cost(maker, stage, stage->axes.count - 1);
}

// Replaces `best` by the stage with some last axes unrolled, if that is cheaper.
static void try_last_axes(Maker *maker, const Stage *stage, Stage *best, double *cost) {
  for (int first = stage->axes.count - 1; first > 0 && are_short(stage->axes, first); first--) {
    Stage *other = unrolled(maker, stage, first);
    if (other && cost_along_last(maker, other) < *cost) {
      *cost = cost_along_last(maker, other);
      *best = *other;
    }
  }
}

// Whether a load walks its records along the axis, as when pixels are turned into planes.
static bool walks_fields(const Stage *stage, int at) {
  FOR_EACH (load, stage->instructions) {
    if (instruction_loads_square(&load, LAST(stage->axes).symbol, stage->axes.items[at].symbol)) {
      return true;
    }
  }
  return false;
}

static void move_to_end(Axes axes, int at) {
  Axis axis = axes.items[at];
  memmove(&axes.items[at], &axes.items[at + 1], sizeof(Axis) * (size_t)(axes.count - 1 - at));
  LAST(axes) = axis;
}

// A long reduction with a short last axis of totals keeps all of those at once, as for the mean of
// points. Null for any other.
static Stage *with_totals_unrolled(Maker *maker, const Stage *old) {
  int at = old->kept - 1;
  if (at < 0 || old->kept == old->axes.count || old->stores.count > 1 || old->is_running ||
      stage_keeps_order(old) || maker_multiplies_windows(maker) ||
      !are_short((Axes){old->axes.items, old->kept, 0}, at) ||
      axis_bound(old->axes.items[at]) > maker->lowerer->target->registers / 4) {
    return NULL;
  }
  Stage *terms = stage_copy(maker->lowerer->context, old);
  terms->combiner = COMBINE_NONE;
  move_to_end(terms->axes, at);
  Stage *stage = unrolled(maker, terms, terms->axes.count - 1);
  if (stage) {
    stage->combiner = old->combiner;
    stage->kept = at;
    stage->more_totals = stage->stores.count - 1;
  }
  return stage;
}

static void unroll_stage(Maker *maker, Stage *best) {
  Context *context = maker->lowerer->context;
  if (best->axes.count < 2 || !is_in_any_order(best)) {
    return;
  }
  Stage *stage = stage_copy(context, best);
  double cost = stage_least_cost(maker, stage);
  try_last_axes(maker, stage, best, &cost);
  Stage *totals = stage->combiner == COMBINE_NONE ? NULL : with_totals_unrolled(maker, stage);
  if (totals && stage_least_cost(maker, totals) < cost) {
    *best = *totals;
  }
  for (int at = stage->axes.count - 2; stage->combiner == COMBINE_NONE && at >= 0; at--) {
    if (are_short((Axes){stage->axes.items, at + 1, 0}, at) && walks_fields(stage, at)) {
      move_to_end(stage->axes, at);
      try_last_axes(maker, stage, best, &cost);
      return;
    }
  }
}

// Nothing reads the scratch any more, so its operands go.
static void drop_scratch(Maker *maker, Stage *stage) {
  Step *step = maker->step;
  int *numbers = NEW_ARRAY(maker->lowerer->context, int, step->operands.count);
  int kept = 0;
  FOR_EACH (operand, step->operands) {
    numbers[operand_at] = operand.is_scratch ? -1 : kept;
    if (!operand.is_scratch) {
      step->operands.items[kept++] = operand;
    }
  }
  step->operands.count = kept;
  FOR_EACH (load, stage->instructions) {
    if (load.kind == INSTRUCTION_LOAD) {
      stage->instructions.items[load_at].address.operand = numbers[load.address.operand];
    }
  }
  FOR_EACH (store, stage->stores) {
    stage->stores.items[store_at].destination.operand = numbers[store.destination.operand];
  }
}

bool maker_unroll_rows(Maker *maker) {
  Kernel *kernel = maker->kernel;
  Stage *flat = stage_along(maker->lowerer->context, kernel->rows.items, kernel->rows.count);
  Expander expander = {.maker = maker, .stage = flat, .forwards = true};
  double cost = 0;
  FOR_EACH (stage, kernel->stages) {
    if (!are_short(stage->axes, 0) || !is_in_any_order(stage) || expander.has_failed) {
      return false;
    }
    expand(&expander, stage, 0);
    cost += stage_least_cost(maker, stage) * (double)axes_bound(kernel->rows, 0);
  }
  Stage *map = stage_copy(maker->lowerer->context, flat);
  map->stores.count = 0;
  FOR_EACH (store, flat->stores) {
    if (!operand_at(&expander, store.destination)->is_scratch) {
      map->stores.items[map->stores.count++] = store;
    }
  }
  if (expander.has_failed || !is_in_any_order(map) || cost_along_last(maker, map) >= cost) {
    return false;
  }
  drop_scratch(maker, map);
  kernel->rows.count = 0;
  kernel->stages.count = 1;
  kernel->stages.items[0] = maker->stage = map;
  return true;
}

bool maker_may_unroll(const Maker *maker) {
  const Kernel *kernel = maker->kernel;
  int64_t points = 0;
  FOR_EACH (stage, kernel->stages) {
    points = size_add(points, axes_bound(stage->axes, 0));
  }
  return !kernel->product && !kernel->fast_path &&
         size_multiply(points, axes_bound(kernel->rows, 0)) >= FEWEST_ELEMENTS;
}

void maker_unroll_short_axes(Maker *maker) {
  Kernel *kernel = maker->kernel;
  if (!maker_may_unroll(maker) || (kernel->rows.count > 0 && maker_unroll_rows(maker))) {
    return;
  }
  FOR_EACH (stage, kernel->stages) {
    unroll_stage(maker, stage);
  }
}
