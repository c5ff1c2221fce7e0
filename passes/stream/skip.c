// Leaves out of each reduction and product the terms that a mask makes neutral.
//
// In a tile of queries, a causal mask leaves only a range of the keys. Outside it the operand of
// the maximum is -inf, and those of the sums and products are 0 (analysis/masks.c proves that).
// Each such node takes just that range, whose ends depend on the loop's round. A walk backward then
// narrows every producer that is read in this range alone.
//
// A range is never empty, so a row that is wholly masked still gives what the formula does.
#include "passes/analysis/inspect.h"
#include "passes/analysis/masks.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

enum {
  LEAST_SKIPPED = 4096, // Elements. Fewer do not pay for sizes that are only known at run time.
  SKIPPED_SHARE = 4,    // And they are at least this fraction of the axis.
  FORCED_GRAIN = 2,
};

// A range of one axis of a value. Without an extent it is the whole value.
typedef struct Part {
  int axis;
  Tile tile;
} Part;

typedef struct Skipper {
  Module *module;
  MaskAnalysis *masks;
  bool is_forced;
  int64_t grain;       // Ranges start and end at its multiples, so that they take whole panels.
  bool *is_read;       // By the value's id, as are the next two.
  Part *parts;         // What all of its readers read.
  Value **built;       // That part, if no more of the value is computed.
  TiledNode *narrowed; // By the node's id, as is the next. Without a node if it stays whole.
  Tile *ranges;
  bool has_narrowed;
} Skipper;

// Ranges

// The least constant below `most` that the dimension can be proved not to exceed, or else `most`.
static int64_t proved_bound(const Dim *dim, int64_t most) {
  for (int64_t least = 1; least < most;) {
    int64_t middle = least + (most - least) / 2;
    bool holds = dim_at_most(dim, dim_constant(dim->table, middle));
    least = holds ? least : middle + 1;
    most = holds ? middle : most;
  }
  return most;
}

// A range of whole grains that holds the span. That of a sliding window has a constant length where
// the axis allows, since buffers are planned by the intervals of their sizes.
static Tile range_around(const Skipper *skipper, Span span, const Dim *extent) {
  DimTable *dims = extent->table;
  const Dim *zero = dim_constant(dims, 0);
  const Dim *grain = dim_constant(dims, skipper->grain);
  const Dim *first = span.first && !span.is_empty ? dim_floor_divide(span.first, grain) : zero;
  const Dim *last = span.is_empty ? zero : span.last;
  const Dim *grains = dim_ceil_divide(extent, skipper->grain);
  const Dim *start = dim_max(dim_min(first, dim_offset(grains, -1)), zero);
  const Dim *count = dim_subtract(grains, start);
  if (last) {
    const Dim *end = dim_offset(dim_floor_divide(last, grain), 1);
    int64_t width = proved_bound(dim_subtract(end, first), grains->high);
    count = width < grains->high ? dim_constant(dims, width)
                                 : dim_max(dim_subtract(end, start), dim_constant(dims, 1));
  }
  // The length shows the divisors that the extent has, so kernels need no more code for tails.
  int64_t unit = tile_unit(extent, skipper->grain);
  const Dim *units = dim_exact_divide(extent, dim_constant(dims, unit));
  const Dim *left = dim_subtract(units, dim_scale(start, skipper->grain / unit));
  const Dim *length = dim_capped(dim_scale(count, skipper->grain / unit), left);
  return (Tile){NULL, extent, dim_multiply(start, grain), dim_scale(length, unit)};
}

// The share of the operand that the range leaves out, or 0 if that is not worth it.
static double skipped_share(const Skipper *skipper, const Value *operand, Tile range) {
  double whole = dim_typical(range.extent);
  double share = whole > 0 ? 1 - dim_typical(range.length) / whole : 0;
  bool pays = share * SKIPPED_SHARE >= 1 &&
              share * (double)shape_bound(operand->type.shape) >= LEAST_SKIPPED;
  return pays || skipper->is_forced ? share : 0;
}

// Planning, backward

static bool can_narrow(const TiledNode *tiled, const Dim *extent) {
  const Node *node = tiled->node;
  bool can = tiled->factor != NO_FACTOR && node_base_count(node) == 0;
  for (int i = 0; can && i < node->operand_count; i++) {
    int axis = tiled_operand_axis(tiled, i);
    can = axis == NO_AXIS || node->inputs[i]->type.shape.dims[axis] == extent;
  }
  return can;
}

// Narrows a reduction or a product to the range outside which its terms are neutral. A sum may
// also be narrowed along an axis that it keeps, and is then 0 outside the range.
static void narrow_terms(Skipper *skipper, const Node *node) {
  Combiner combiner = node->op == &op_reduce ? node->attributes->combiner : COMBINE_SUM;
  double best = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    Scalar neutral = combiner_identity(combiner, operand->type.element);
    for (int axis = 0; axis < operand->type.shape.rank; axis++) {
      const Dim *extent = operand->type.shape.dims[axis];
      Span span = extent->high > skipper->grain ? mask_span(skipper->masks, operand, axis, neutral)
                                                : (Span){0};
      if (span_is_all(span)) {
        continue;
      }
      const AxisRule *rule = node_axis_rule(skipper->module, node);
      TiledNode tiled = {node, rule, rule->operands[i][axis], .escapes = {false}};
      Tile range = range_around(skipper, span, extent);
      bool can = can_narrow(&tiled, extent) &&
                 (combiner == COMBINE_SUM || tiled_result_axis(&tiled, 0) == NO_AXIS);
      double share = can ? skipped_share(skipper, operand, range) : 0;
      if (share > best) {
        best = share;
        skipper->narrowed[node->id] = tiled;
        skipper->ranges[node->id] = range;
        skipper->has_narrowed = true;
      }
    }
  }
}

// Narrows a node to the part of its result that is read. A check of indices has to see them all.
static void narrow_producer(Skipper *skipper, const Node *node) {
  Part part = skipper->parts[node->results[0]->id];
  if (!part.tile.extent || node->result_count > 1 || node->block_count > 0 ||
      node->op == &op_check_index || node_exchanges(node)) {
    return;
  }
  const AxisRule *rule = node_axis_rule(skipper->module, node);
  TiledNode tiled = {node, rule, rule->results[0][part.axis], .escapes = {false}};
  if (can_narrow(&tiled, part.tile.extent) && tiled_kind(&tiled) == FACTOR_PARALLEL) {
    skipper->narrowed[node->id] = tiled;
    skipper->ranges[node->id] = part.tile;
  }
}

static void note_read(Skipper *skipper, const Value *value, Part part) {
  Part *known = &skipper->parts[value->id];
  bool agrees = known->axis == part.axis && known->tile.extent == part.tile.extent &&
                known->tile.start == part.tile.start && known->tile.length == part.tile.length;
  *known = agrees || !skipper->is_read[value->id] ? part : (Part){0};
  skipper->is_read[value->id] = true;
}

static bool is_live(const Skipper *skipper, const Node *node) {
  bool is = false;
  for (int i = 0; i < node->result_count; i++) {
    is |= skipper->is_read[node->results[i]->id];
  }
  return is;
}

// A loop or a branch reads the whole of what it captures.
static void plan_block(Skipper *skipper, const Block *block) {
  FOR_EACH (result, block->results) {
    note_read(skipper, result, (Part){0});
  }
  for (int at = block->nodes.count - 1; at >= 0; at--) {
    const Node *node = block->nodes.items[at];
    if (!is_live(skipper, node)) {
      continue;
    }
    const TiledNode *tiled = &skipper->narrowed[node->id];
    narrow_producer(skipper, node);
    if (!tiled->node) {
      skipper->parts[node->results[0]->id] = (Part){0};
    }
    if (!tiled->node && (node->op == &op_reduce || node->op == &op_contract)) {
      narrow_terms(skipper, node);
    }
    for (int i = 0; i < node->input_count; i++) {
      int axis = tiled->node && i < node->operand_count ? tiled_operand_axis(tiled, i) : NO_AXIS;
      note_read(skipper, node->inputs[i],
                axis == NO_AXIS ? (Part){0} : (Part){axis, skipper->ranges[node->id]});
    }
    for (int i = 0; i < node->block_count; i++) {
      plan_block(skipper, node->blocks[i]);
    }
  }
}

// Building, forward

static Value *with_part(Value *base, Value *part, int axis, const Tile *range) {
  const Dim *starts[MAX_RANK];
  for (int i = 0; i < base->type.shape.rank; i++) {
    starts[i] = i == axis ? range->start : dim_constant(range->builder->dims, 0);
  }
  return build_update(range->builder, base, part, starts, NULL);
}

static void build_narrowed(Rewriter *rewriter, const TiledNode *tiled) {
  Skipper *skipper = rewriter->data;
  const Node *node = tiled->node;
  const Value *result = node->results[0];
  Tile *range = &skipper->ranges[node->id];
  range->builder = rewriter->builder;
  Value **operands = NEW_ARRAY(range->builder->context, Value *, node->operand_count + 1);
  for (int i = 0; i < node->operand_count; i++) {
    Value *whole = rewrite_get(rewriter, node->inputs[i]);
    int axis = tiled_operand_axis(tiled, i);
    operands[i] = !whole ? skipper->built[node->inputs[i]->id]
                         : (axis == NO_AXIS ? whole : tile_slice(range, whole, axis));
  }
  Value *part = skipper->built[result->id] = tile_build_node(range, tiled, operands)->results[0];
  int axis = tiled_result_axis(tiled, 0);
  if (axis == NO_AXIS) {
    rewrite_set(rewriter, result, part);
  } else if (!skipper->parts[result->id].tile.extent) {
    Value *zeros = build_filled(range->builder, result->type, (Scalar){0});
    rewrite_set(rewriter, result, with_part(zeros, part, axis, range));
  }
}

// Adds a sum that is 0 outside a range, such as a tile's gradient of the keys, to that range alone.
static bool add_in_range(Rewriter *rewriter, const Node *node, int operand) {
  const Skipper *skipper = rewriter->data;
  if (node->op != &op_add) {
    return false;
  }
  const Value *term = node->inputs[operand];
  const Value *total = node->inputs[!operand];
  const TiledNode *tiled = term->node ? &skipper->narrowed[term->node->id] : NULL;
  if (!tiled || !tiled->node || tiled_result_axis(tiled, 0) == NO_AXIS ||
      !type_equal(term->type, total->type)) {
    return false;
  }
  const Tile *range = &skipper->ranges[term->node->id];
  int axis = tiled_result_axis(tiled, 0);
  Value *base = rewrite_get(rewriter, total);
  Value *sum = build_binary(rewriter->builder, &op_add, tile_slice(range, base, axis),
                            skipper->built[term->id]);
  rewrite_set(rewriter, node->results[0], with_part(base, sum, axis, range));
  return true;
}

static void build_block(Rewriter *rewriter, const Block *block) {
  const Skipper *skipper = rewriter->data;
  FOR_EACH (node, block->nodes) {
    rewriter->builder->context->location = node->location;
    if (skipper->narrowed[node->id].node) {
      build_narrowed(rewriter, &skipper->narrowed[node->id]);
    } else if (is_live(skipper, node) && !add_in_range(rewriter, node, 1) &&
               !add_in_range(rewriter, node, 0)) {
      rewrite_copy(rewriter, node);
    }
  }
}

Function *function_with_masked_terms_skipped(const Compilation *compilation, Function *function) {
  Module *module = compilation->module;
  MaskAnalysis *masks = mask_analysis_new(module, function);
  if (!masks) {
    return function;
  }
  bool is_forced = compilation->options->forced_tile > 0;
  const ProductKernel *kernel = target_plain_kernel(&compilation->options->target, SNUG_F32);
  Context *context = context_child(module->context);
  Skipper skipper = {.module = module,
                     .masks = masks,
                     .is_forced = is_forced,
                     .grain = is_forced ? FORCED_GRAIN : kernel->tile_columns,
                     .is_read = NEW_ARRAY(context, bool, function->value_count),
                     .parts = NEW_ARRAY(context, Part, function->value_count),
                     .built = NEW_ARRAY(context, Value *, function->value_count),
                     .narrowed = NEW_ARRAY(context, TiledNode, function->node_count),
                     .ranges = NEW_ARRAY(context, Tile, function->node_count)};
  plan_block(&skipper, function->body);
  Rewriter hooks = {.data = &skipper, .block = build_block};
  function = skipper.has_narrowed ? rewrite_function(module, function, hooks) : function;
  context_release(context);
  return function;
}
