// Chooses the axis along which a CPU's vectors lie, by an estimate of the instructions that each
// choice would run.
#include "ir/records.h"
#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  FOLD_COST = 8,   // Of combining the lanes of a vector.
  SQUARE_COST = 5, // For each row of a square that is transposed.
  LOOP_COST = 2,
};

static double access_cost(const Maker *maker, const Stage *stage, Axis axis, const bool *varies,
                          Address address, Field field, bool is_leader) {
  int lanes = maker->kernel->lanes;
  if (field.count > 0 && field.stride == 0) {
    return 1 + (is_leader ? SQUARE_COST * lanes : 0);
  }
  if (field.count > 0) { // The shuffles, and for all of the record its vectors.
    return (double)size_abs(field.stride) * (is_leader ? 2 : 1) - 1;
  }
  return stage_dim_is_contiguous(stage, address.position, axis, lanes, varies)
             ? 1
             : 2 * (double)size_min(axis_bound(axis), lanes);
}

static double combining_cost(const Stage *stage) {
  return stage->combiner == COMBINE_NONE
             ? 0
             : stage_total_count(stage) * combiner_op(stage->combiner)->cost;
}

// What does not change along the axis is taken to stand outside its loop, unless others are inside.
static double step_cost(const Maker *maker, const Stage *stage, int at) {
  Context *context = maker->lowerer->context;
  Axis axis = stage->axes.items[at];
  const bool *varies = stage_dependence(context, stage, axis.symbol);
  const Field *loads = stage_loaded_fields(context, stage, axis.symbol, maker->kernel->lanes);
  const Field *stores = stage_stored_fields(context, stage, axis.symbol, maker->kernel->lanes);
  bool is_innermost = at == stage->axes.count - 1;
  double cost = LOOP_COST;
  FOR_EACH (instruction, stage->instructions) {
    if (instruction.kind == INSTRUCTION_LOAD && varies[instruction_at]) {
      Field field = loads[instruction_at];
      bool is_in_square =
          !is_innermost && axis_bound(LAST(stage->axes)) >= maker->kernel->lanes &&
          instruction_loads_square(&instruction, axis.symbol, LAST(stage->axes).symbol);
      if (instruction_repeat(&instruction, axis, maker->kernel->lanes).run > 0) {
        cost += 2;
        continue;
      }
      cost += is_in_square ? 1 + SQUARE_COST
                           : access_cost(maker, stage, axis, varies, instruction.address, field,
                                         field.leader == instruction_at);
    } else if (varies[instruction_at] || !is_innermost) {
      cost += instruction.op ? instruction.op->cost : instruction.kind != INSTRUCTION_CONSTANT;
    }
  }
  for (int i = 0; i < stage->stores.count - stage_total_count(stage); i++) {
    cost += access_cost(maker, stage, axis, varies, stage->stores.items[i].destination, stores[i],
                        stores[i].leader == i);
  }
  return cost + combining_cost(stage);
}

// An ordered total of scalars waits for each of its steps.
static double scalar_cost(const Stage *stage) {
  double cost = LOOP_COST + (stage->combiner == COMBINE_NONE ? 0 : FOLD_COST);
  FOR_EACH (instruction, stage->instructions) {
    cost += instruction.op ? instruction.op->cost : 1;
  }
  return cost * (double)axes_bound(stage->axes, 0);
}

double stage_cost(const Maker *maker, const Stage *stage, int at) {
  if (at == NO_VECTOR) {
    return scalar_cost(stage);
  }
  int64_t length = size_max(axis_bound(stage->axes.items[at]), 1);
  double points = (double)axes_bound(stage->axes, 0);
  double lines = points / (double)length;
  double cost = lines * (LOOP_COST + (double)size_ceil_divide(length, maker->kernel->lanes) *
                                         step_cost(maker, stage, at));
  if (stage->combiner != COMBINE_NONE && at >= stage->kept) {
    cost += FOLD_COST * combining_cost(stage) * points /
            (double)size_max(axes_bound(stage->axes, stage->kept), 1);
  }
  return cost;
}

// Whether a map does little but load from positions that it has loaded, as a walk down trees does.
// Moving those through the lanes of vectors would cost more than its arithmetic.
static bool mostly_gathers(const Maker *maker, const Stage *stage) {
  enum { FEWEST_GATHERS = 3, WORK_OF_GATHER = 2 };
  const Symbol *symbol = LAST(stage->axes).symbol;
  const bool *varies = stage_dependence(maker->lowerer->context, stage, symbol);
  int gathers = 0;
  int work = 0;
  bool has_picks = false;
  FOR_EACH (instruction, stage->instructions) {
    if (varies[instruction_at] && instruction.kind == INSTRUCTION_LOAD) {
      const Dim *position = instruction.address.position;
      has_picks |=
          !stage_dim_stride(stage, position, symbol, varies) && dim_coefficient(position, symbol);
      gathers += !dim_mentions(position, symbol) && !snug_element_is_half(instruction.element);
    } else if (varies[instruction_at] && instruction.op && instruction.op != &op_bitcast) {
      work += instruction.op->cost;
    }
  }
  return (has_picks && work == 0) ||
         (gathers >= FEWEST_GATHERS && work <= WORK_OF_GATHER * gathers);
}

// Whether a running total may combine the terms of a vector as a tree. A sum whose every digit is
// stored may not: it could fall where no term is negative.
static bool can_scan_lanes(const Maker *maker, const Stage *stage) {
  Element element = stage_element(stage);
  Element stored = maker->step->operands.items[LAST(stage->stores).destination.operand].element;
  bool is_free = stage->combiner == COMBINE_SUM
                     ? !snug_element_is_float(element) || stored != element
                     : stage->combiner == COMBINE_MAX || stage->combiner == COMBINE_MIN;
  int64_t bytes = snug_element_bytes(element);
  return is_free && (bytes == 4 || (bytes == 8 && maker->kernel->lanes > 4)) &&
         stage->kept == stage->axes.count - 1 && stage->stores.count == 1 &&
         axis_bound(LAST(stage->axes)) > SHORT_SUM;
}

static bool stores_totals_together(const Maker *maker, const Stage *stage, Axis axis) {
  return stage_dim_is_contiguous(stage, LAST(stage->stores).destination.position, axis,
                                 maker->kernel->lanes,
                                 stage_dependence(maker->lowerer->context, stage, axis.symbol));
}

int stage_choose_vector_axis(const Maker *maker, const Stage *stage) {
  int last = stage->axes.count - 1;
  if (stage->combiner == COMBINE_NONE && last >= 0 && mostly_gathers(maker, stage)) {
    return NO_VECTOR;
  }
  if (stage->combiner == COMBINE_NONE || stage->kept > last) {
    return last;
  }
  int kept = stage->kept - 1;
  bool is_ordered = stage->is_running ? !can_scan_lanes(maker, stage) : stage_keeps_order(stage);
  int other = is_ordered ? NO_VECTOR : last;
  if (kept < 0) {
    return other;
  }
  // The stores decide for a cheap running total. Apart they would be slow, and if they lie together
  // no two threads should share them.
  if (stage->is_running && combiner_op(stage->combiner)->cost < FOLD_COST) {
    return stores_totals_together(maker, stage, stage->axes.items[kept]) ? kept : other;
  }
  return stage_cost(maker, stage, kept) < stage_cost(maker, stage, other) ? kept : other;
}

double stage_least_cost(const Maker *maker, const Stage *stage) {
  return stage_cost(maker, stage, stage_choose_vector_axis(maker, stage));
}
