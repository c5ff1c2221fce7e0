// Arranges the stages of a CPU's kernel for its registers, once their vectors and tasks are chosen.
//
// A map that reads across its source's rows loads squares and transposes them. A map whose
// neighbouring elements read the same things, as over the windows of a depthwise convolution,
// computes several at once. A long reduction keeps several totals: chains of one result or, over
// windows, a tile of results that share their loads.
#include "passes/analysis/windows.h"
#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  CHAINS = 4,           // They cover the latency of an addition or a maximum.
  CHAIN_STEPS = 12,     // With fewer terms, the processor overlaps the next row anyway.
  SMALLEST_SQUARE = 16, // Fewer elements are quicker to load lane by lane.
  FEWEST_SQUARE_ROWS = 4,
  FEWEST_LOADS = 8, // A stage with fewer is not limited by its loads.
  MOST_STORES = 3,  // A stage with more has no registers to spare.
  MOST_TOTALS = 27,
  KEPT_PERCENT = 70,    // Unrolling has to leave at most so many of the loads.
  HOT_POINTS = 1 << 12, // What has fewer is not worth more code.
};

// Whether its indices follow from its points alone.
static bool has_plain_indices(const Stage *stage) {
  FOR_EACH (instruction, stage->instructions) {
    if (instruction.kind == INSTRUCTION_BIND || instruction.kind == INSTRUCTION_CHECK) {
      return false;
    }
  }
  return true;
}

// Whether the order of its points is free too.
static bool is_plain_map(const Stage *stage) {
  return has_plain_indices(stage) && stage->combiner == COMBINE_NONE && stage->vector_axis > 0;
}

bool stage_axis_is_free(const Stage *stage, int at) {
  const Symbol *symbol = stage->axes.items[at].symbol;
  for (int i = at + 1; i < stage->axes.count; i++) {
    Axis inner = stage->axes.items[i];
    if (dim_mentions(inner.start, symbol) || dim_mentions(inner.end, symbol)) {
      return false;
    }
  }
  return true;
}

static bool has_squares_across(const Stage *stage, int at) {
  FOR_EACH (load, stage->instructions) {
    if (instruction_loads_square(&load, LAST(stage->axes).symbol, stage->axes.items[at].symbol)) {
      int64_t area =
          size_multiply(axis_bound(stage->axes.items[at]), axis_bound(LAST(stage->axes)));
      return area >= SMALLEST_SQUARE && axis_bound(stage->axes.items[at]) >= FEWEST_SQUARE_ROWS &&
             stage_axis_is_free(stage, at);
    }
  }
  return false;
}

// Replaces the axis by one that counts `count` blocks of it, and gives a block's first point.
static const Dim *step_by_blocks(Maker *maker, Axis *axis, const Dim *count, int64_t block) {
  const Dim *start = axis->start;
  *axis = (Axis){maker_symbol(maker, SYMBOL_AXIS, count), dim_constant(count->table, 0), count};
  return dim_add(start, dim_scale(axis->symbol->dim, block));
}

static void add_squares(Maker *maker, Stage *stage, int at) {
  int lanes = maker->kernel->lanes;
  Axis *axis = &stage->axes.items[at];
  Axis across = *axis;
  const Dim *count = dim_ceil_divide(dim_subtract(across.end, across.start), lanes);
  across.start = step_by_blocks(maker, axis, count, lanes);
  across.end = dim_min(dim_offset(across.start, lanes), across.end);
  PUSH(maker->lowerer->context, stage->axes, across);
  stage->has_squares = true;
}

static bool try_squares(Maker *maker, Stage *stage) {
  for (int at = stage->vector_axis - 1; at >= 0; at--) {
    if (has_squares_across(stage, at)) {
      add_squares(maker, stage, at);
      return true;
    }
  }
  return false;
}

// A total whose lanes are rows takes their terms from squares.
static void try_squares_for_total(Maker *maker, Stage *stage) {
  int at = stage->vector_axis;
  if (at == NO_VECTOR || at >= stage->kept || at == stage->axes.count - 1 ||
      axis_bound(LAST(stage->axes)) < maker->kernel->lanes) {
    return;
  }
  FOR_EACH (load, stage->instructions) {
    if (instruction_loads_square(&load, stage->axes.items[at].symbol, LAST(stage->axes).symbol)) {
      add_squares(maker, stage, stage->axes.count - 1);
      return;
    }
  }
}

// Makes copies of a stage's instructions for neighbouring points, and shares what is equal.
typedef struct Unroller {
  Context *context;
  const Symbol *symbol;
  const Dim *first;
  int copies;
  int distance; // From one copy to the next, along the axis.
  Stage *stage;
  int *numbers; // The new instruction for each old one and each copy.
  Map known;
} Unroller;

static const Dim *in_copy(const Unroller *unroller, const Dim *dim, int copy) {
  return dim ? dim_substitute(dim, unroller->symbol,
                              dim_offset(unroller->first, (int64_t)copy * unroller->distance))
             : NULL;
}

static int add_copy(Unroller *unroller, Instruction instruction, int at, int copy) {
  instruction.dim = in_copy(unroller, instruction.dim, copy);
  instruction.address.position = in_copy(unroller, instruction.address.position, copy);
  const Dim *dim = instruction.dim ? instruction.dim : instruction.address.position;
  // Loads of one place are equal wherever they stand, and anything else only to its own copies.
  int key[5] = {instruction.kind == INSTRUCTION_LOAD ? ~instruction.address.operand : at,
                dim ? dim->id : 0};
  for (int i = 0; i < instruction.argument_count; i++) {
    key[2 + i] = instruction.arguments[i] =
        unroller->numbers[instruction.arguments[i] * unroller->copies + copy];
  }
  const int *known = map_get_bytes(&unroller->known, key, sizeof key);
  if (known) {
    return *known;
  }
  int number = unroller->stage->instructions.count;
  PUSH(unroller->context, unroller->stage->instructions, instruction);
  map_put_bytes(unroller->context, &unroller->known, key, sizeof key,
                COPY_ARRAY(unroller->context, int, &number, 1));
  return number;
}

static Store store_in_copy(const Unroller *unroller, Store store, int copy) {
  store.result = unroller->numbers[store.result * unroller->copies + copy];
  store.destination.position = in_copy(unroller, store.destination.position, copy);
  return store;
}

// Adds an axis for the lanes of one vector, inside the one that had the vectors, and gives its
// index.
static const Dim *insert_lanes(Maker *maker, Stage *stage) {
  const Dim *lane = maker_axis(maker, &stage->axes,
                               dim_constant(maker->lowerer->module->dims, maker->kernel->lanes));
  Axis axis = LAST(stage->axes);
  stage->kept++;
  stage->vector_axis++;
  for (int at = stage->axes.count - 1; at > stage->vector_axis; at--) {
    stage->axes.items[at] = stage->axes.items[at - 1];
  }
  stage->axes.items[stage->vector_axis] = axis;
  return lane;
}

// Unroll and jam: the stage for whole blocks of the axis. The copies are interleaved instruction by
// instruction, so what they share is soon dead.
static Stage *unrolled(Maker *maker, const Stage *old, int at, int copies) {
  Context *context = maker->lowerer->context;
  Axis axis = old->axes.items[at];
  Stage *stage = NEW(context, Stage);
  *stage = (Stage){.combiner = old->combiner, .kept = old->kept, .vector_axis = old->vector_axis};
  stage->axes = (Axes){COPY_ARRAY(context, Axis, old->axes.items, old->axes.count), old->axes.count,
                       old->axes.count};
  int distance = at == old->vector_axis ? maker->kernel->lanes : 1;
  int block = copies * distance;
  const Dim *count =
      dim_floor_divide(dim_subtract(axis.end, axis.start), dim_constant(axis.end->table, block));
  const Dim *first = step_by_blocks(maker, &stage->axes.items[at], count, block);
  if (distance > 1) {
    first = dim_add(first, insert_lanes(maker, stage));
  }
  Unroller unroller = {.context = context,
                       .symbol = axis.symbol,
                       .first = first,
                       .copies = copies,
                       .distance = distance,
                       .stage = stage,
                       .numbers = NEW_ARRAY(context, int, old->instructions.count *copies)};
  FOR_EACH (instruction, old->instructions) {
    for (int copy = 0; copy < copies; copy++) {
      unroller.numbers[instruction_at * copies + copy] =
          add_copy(&unroller, instruction, instruction_at, copy);
    }
  }
  for (int copy = 0; copy < copies; copy++) {
    FOR_EACH (store, old->stores) {
      PUSH(context, stage->stores, store_in_copy(&unroller, store, copy));
    }
  }
  stage->more_totals = stage->combiner == COMBINE_NONE ? 0 : stage->stores.count - 1;
  return stage;
}

static int vector_loads(const Stage *stage) {
  int count = 0;
  FOR_EACH (load, stage->instructions) {
    count += load.kind == INSTRUCTION_LOAD &&
             dim_mentions(load.address.position, LAST(stage->axes).symbol);
  }
  return count;
}

// The unroll factor: as many copies as leave registers for what they share, or a few less if that
// leaves fewer points over.
static int copies_for(const Target *target, Axis axis) {
  int most = (int)size_min(target->registers / 4, axis_bound(axis));
  const Dim *length = dim_subtract(axis.end, axis.start);
  if (!dim_is_constant(length)) { // Most calls are well below the bound.
    return (int)size_min(most, size_max(axis_bound(axis) / 4, 2));
  }
  int best = most;
  for (int copies = most; 2 * copies >= most && copies > 2; copies--) {
    best = length->constant % copies < length->constant % best ? copies : best;
  }
  return best;
}

int maker_unroll_factor(Maker *maker) {
  const Stage *old = maker->kernel->stages.items[0];
  int at = old->vector_axis - 1;
  if (!is_plain_map(old) || vector_loads(old) < FEWEST_LOADS || old->stores.count > MOST_STORES ||
      !stage_axis_is_free(old, at) ||
      size_multiply(axes_bound(maker->kernel->tasks, 0), axes_bound(old->axes, 0)) < HOT_POINTS) {
    return 1;
  }
  int copies = copies_for(maker->lowerer->target, old->axes.items[at]);
  bool pays = copies > 1 && 100 * vector_loads(unrolled(maker, old, at, copies)) <=
                                KEPT_PERCENT * copies * vector_loads(old);
  // A few long rows are better shared among threads, each in parts.
  enum { FEW_BLOCKS = 4, LONG_ROW = 1 << 12 };
  int64_t row = axis_bound(LAST(old->axes));
  bool are_few = row > LONG_ROW && axes_bound(old->axes, 0) / row < (int64_t)FEW_BLOCKS * copies;
  return pays && !are_few ? copies : 1;
}

// The old stage stays for the points of the axis that the new one's blocks leave over.
static void put_before(Maker *maker, Stage *stage, Stage *old, int at, int block) {
  Axis *axis = &old->axes.items[at];
  axis->start = dim_add(axis->start, dim_scale(stage->axes.items[at].end, block));
  maker->kernel->stages.items[0] = stage;
  if (axis->start != axis->end) {
    PUSH(maker->lowerer->context, maker->kernel->stages, old);
  }
}

static void try_unrolling(Maker *maker, Stage *old) {
  int at = old->vector_axis - 1;
  int copies = maker->copies;
  if (copies < 2) {
    return;
  }
  Stage *stage = unrolled(maker, old, at, copies);
  put_before(maker, stage, old, at, copies);
}

// Down a column, each step is in another page, and no prefetcher follows.
int stage_column_vectors(const Maker *maker, const Stage *stage) {
  enum { COLUMN_VECTORS = 4, FEWEST_STEPS = 48, FAR_ELEMENTS = 128, MOST_INSTRUCTIONS = 16 };
  int at = stage->vector_axis;
  if (stage->combiner == COMBINE_NONE || at == NO_VECTOR || at >= stage->kept ||
      stage->is_running || stage->stores.count > 1 || maker->kernel->stages.count > 1 ||
      stage->instructions.count > MOST_INSTRUCTIONS || !has_plain_indices(stage) ||
      !stage_axis_is_free(stage, at) || axes_bound(stage->axes, stage->kept) < FEWEST_STEPS ||
      axis_bound(stage->axes.items[at]) < (int64_t)COLUMN_VECTORS * maker->kernel->lanes) {
    return 1;
  }
  bool is_far = false;
  FOR_EACH (load, stage->instructions) {
    if (load.kind == INSTRUCTION_LOAD) {
      const Dim *across = dim_coefficient(load.address.position, stage->axes.items[at].symbol);
      const Dim *down = dim_coefficient(load.address.position, LAST(stage->axes).symbol);
      if (!across || across->low < 0 || across->high > 1) {
        return 1;
      }
      is_far |= dim_is(across, 1) && down && down->high >= FAR_ELEMENTS;
    }
  }
  return is_far ? COLUMN_VECTORS : 1;
}

static void try_wide_columns(Maker *maker, Stage *old) {
  int at = old->vector_axis;
  int vectors = stage_column_vectors(maker, old);
  if (vectors > 1) {
    put_before(maker, unrolled(maker, old, at, vectors), old, at, vectors * maker->kernel->lanes);
  }
}

// A register tile of a reduction: so many points of each kept axis, or vectors of the last.
typedef struct Tile {
  int copies[MAX_RANK];
  int totals;
  double loads; // For each term, or 0 if the registers do not hold the tile.
} Tile;

// Of the axes before `end`. A load that several totals share takes a register, as each total does.
static double loads_of_tile(const Target *target, const Stage *stage, const Tile *tile, int end) {
  int loads = 0;
  int registers = tile->totals + 1;
  FOR_EACH (load, stage->instructions) {
    int count = load.kind == INSTRUCTION_LOAD;
    for (int at = 0; count > 0 && at < end; at++) {
      count *=
          dim_mentions(load.address.position, stage->axes.items[at].symbol) ? tile->copies[at] : 1;
    }
    loads += count;
    registers += count < tile->totals ? count : 0;
  }
  return registers <= target->registers ? (double)loads / tile->totals : 0;
}

// The tile with the fewest loads, among those that divide the axes from `at` on evenly.
static Tile best_tile(const Target *target, const Stage *stage, Tile tile, int at) {
  if (at == stage->kept) {
    tile.loads = loads_of_tile(target, stage, &tile, at);
    return tile;
  }
  const Dim *length = stage->axes.items[at].end;
  int unit = at == stage->vector_axis ? target->lanes : 1;
  Tile best = {0};
  for (int copies = 1; copies * tile.totals <= MOST_TOTALS; copies++) {
    if (copies == 1 ||
        dim_exact_divide(length, dim_constant(length->table, (int64_t)copies * unit))) {
      Tile wider = tile;
      wider.copies[at] = copies;
      wider.totals *= copies;
      wider = best_tile(target, stage, wider, at + 1);
      best = wider.loads > 0 && (best.loads == 0 || wider.loads < best.loads) ? wider : best;
    }
  }
  return best;
}

bool maker_multiplies_windows(const Maker *maker) {
  const Node *node = maker->step->node;
  return node && node->op == &op_reduce && value_multiplies_windows(node->inputs[0]);
}

static bool sums_windows(const Maker *maker) {
  const Stage *stage = maker->stage;
  return maker_multiplies_windows(maker) && maker->kernel->stages.count == 1 &&
         maker->kernel->rows.count == 0 && stage->combiner == COMBINE_SUM &&
         stage->stores.count == 1 && stage->kept <= MAX_RANK && stage->vector_axis != NO_VECTOR &&
         stage_element(stage) == SNUG_F32 && has_plain_indices(stage);
}

void maker_tile_totals(Maker *maker) {
  if (!sums_windows(maker) || axes_bound(maker->stage->axes, 0) < HOT_POINTS) {
    return;
  }
  Tile tile = best_tile(maker->lowerer->target, maker->stage, (Tile){.totals = 1}, 0);
  for (int at = 0, kept = maker->stage->kept; tile.totals >= CHAINS && at < kept; at++) {
    if (tile.copies[at] > 1) {
      maker->kernel->stages.items[0] = maker->stage =
          unrolled(maker, maker->stage, at, tile.copies[at]);
    }
  }
}

// Gives `Stage.chains`.
static int chains_for(const Kernel *kernel, const Stage *stage) {
  bool is_quick = stage->combiner == COMBINE_SUM || stage->combiner == COMBINE_MAX ||
                  stage->combiner == COMBINE_MIN;
  if (!is_quick || stage->is_running || stage->vector_axis == NO_VECTOR || stage->more_totals > 0 ||
      !snug_element_is_float(stage_element(stage))) {
    return 1;
  }
  int64_t steps = axes_bound(stage->axes, stage->kept);
  if (steps / (stage->vector_axis < stage->kept ? 1 : kernel->lanes) < CHAIN_STEPS) {
    return 1;
  }
  return stage_element(stage) == SNUG_F64 ? CHAINS / 2 : CHAINS;
}

void maker_tile_for_registers(Maker *maker) {
  Kernel *kernel = maker->kernel;
  for (int i = 0, count = kernel->stages.count; i < count; i++) {
    Stage *stage = kernel->stages.items[i];
    stage->chains = chains_for(kernel, stage);
    if (is_plain_map(stage) && !try_squares(maker, stage)) {
      try_unrolling(maker, stage);
    } else if (stage->combiner != COMBINE_NONE) {
      try_wide_columns(maker, stage);
      try_squares_for_total(maker, stage);
    }
  }
}
