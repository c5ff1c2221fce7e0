// Reads the largest constants tile by tile, so that offload need never fetch one whole.
//
// What one kernel uses is resident while it runs, and a language model's table of embeddings is
// many times as large as any other weight. Its product with the last layer's output becomes a loop
// over columns, and so does the reduction that stands for such a product on a GPU. A gather becomes
// a loop over rows, each round of which supplies the picks that lie in its tile. Both carry their
// result, so they run in sequence and copies can come between the rounds.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

enum {
  SMALL_BYTES = 8 << 20, // A constant of no more is always read whole.
  LEAST_RATIO = 4,       // Of a constant to the result that is carried.
};

// What a value has of a large constant, of which it is a view, a decoding or an elementwise
// function.
typedef struct TableUse {
  const Global *table; // Null if nothing.
  int axis;            // Along which its tiles need stretches of the table's storage, or NO_AXIS.
} TableUse;

typedef struct TableTiler {
  Module *module;
  TableUse *uses; // By the id of a value of the function's body.
  int64_t most_bytes;
} TableTiler;

static int64_t table_bytes(const Module *module, const Global *table) {
  return table ? type_bytes(module->dims, table->type) : 0;
}

// The node along the factor of the one operand that has a table. The factor is NO_FACTOR unless it
// is parallel, and as long in the result.
static TiledNode along_table(const TableTiler *tiler, const Node *node, TableUse *use) {
  TiledNode tiled = {.node = node, .factor = NO_FACTOR};
  *use = (TableUse){NULL, NO_AXIS};
  for (int i = 0; i < node->operand_count; i++) {
    TableUse own = tiler->uses[node->inputs[i]->id];
    if (own.table && (use->table || own.axis == NO_AXIS)) {
      use->table = own.table;
      tiled.factor = NO_FACTOR;
    } else if (own.table) {
      use->table = own.table;
      tiled.rule = node_axis_rule(tiler->module, node);
      tiled.factor = tiled.rule->operands[i][own.axis];
    }
  }
  if (tiled.factor != NO_FACTOR && tiled_kind(&tiled) == FACTOR_PARALLEL) {
    Shape shape = use->table->type.shape;
    int axis = tiled_result_axis(&tiled, 0);
    bool is_as_long = node->results[0]->type.shape.dims[axis] ==
                      shape.dims[layout_outermost_axis(use->table->layout, shape)];
    use->axis = is_as_long ? axis : NO_AXIS;
  }
  return tiled;
}

static bool passes_table_on(const Node *node) {
  OpClass class = node->op->class;
  return class == CLASS_VIEW || class == CLASS_DECODE || class == CLASS_ELEMENTWISE;
}

static TableTiler tiler_new(Module *module, const Function *function) {
  TableTiler tiler = {module, .uses = NEW_ARRAY(function->arena, TableUse, function->value_count)};
  FOR_EACH (node, function->body->nodes) {
    const Global *global = node->op == &op_global ? node->attributes->global : NULL;
    if (table_bytes(module, global) > SMALL_BYTES && !global->is_mutable) {
      tiler.uses[node->results[0]->id] =
          (TableUse){global, layout_outermost_axis(global->layout, global->type.shape)};
    } else if (passes_table_on(node)) {
      along_table(&tiler, node, &tiler.uses[node->results[0]->id]);
    }
  }
  return tiler;
}

// The table that the node can read in tiles, or null.
static const Global *table_read_by(const TableTiler *tiler, const Node *node) {
  TableUse use = {NULL, NO_AXIS};
  if (node->op == &op_gather && node->operand_count == 2 && node->attributes->batch_rank == 0) {
    use = tiler->uses[node->inputs[0]->id].axis == 0 ? tiler->uses[node->inputs[0]->id] : use;
  } else if (node_is_product(node) || node->op == &op_reduce) {
    along_table(tiler, node, &use);
  }
  return use.axis != NO_AXIS && value_bytes(node->results[0]) <=
                                    table_bytes(tiler->module, use.table) / LEAST_RATIO
             ? use.table
             : NULL;
}

// The largest constant that some node needs whole. Nothing is gained by tiling a smaller one.
static int64_t largest_whole(const TableTiler *tiler, const Function *function) {
  int64_t largest = SMALL_BYTES;
  FOR_EACH (node, function->body->nodes) {
    bool needs_whole = !passes_table_on(node) && !table_read_by(tiler, node);
    for (int i = 0; needs_whole && i < node->input_count; i++) {
      largest =
          size_max(largest, table_bytes(tiler->module, tiler->uses[node->inputs[i]->id].table));
    }
  }
  return largest;
}

static Value *tile_of_result(Rewriter *rewriter, const Tile *tile, const Node *node);

// All that lies between the table and the value is computed again, for the tile alone.
static Value *tile_of(Rewriter *rewriter, const Tile *tile, const Value *value, int axis) {
  const TableTiler *tiler = rewriter->data;
  if (tiler->uses[value->id].table && !value_is(value, &op_global)) {
    return tile_of_result(rewriter, tile, value->node);
  }
  Value *whole = rewrite_get(rewriter, value);
  return axis == NO_AXIS ? whole : tile_slice(tile, whole, axis);
}

static Value *tile_of_result(Rewriter *rewriter, const Tile *tile, const Node *node) {
  TiledNode tiled = along_table(rewriter->data, node, &(TableUse){0});
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = tile_of(rewriter, tile, node->inputs[i], tiled_operand_axis(&tiled, i));
  }
  return tile_build_node(tile, &tiled, operands)->results[0];
}

static Value *with_columns(Rewriter *rewriter, const Tile *tile, const Node *node, Value *so_far) {
  TableUse use;
  along_table(rewriter->data, node, &use);
  const Dim *starts[MAX_RANK];
  for (int axis = 0; axis < so_far->type.shape.rank; axis++) {
    starts[axis] = axis == use.axis ? tile->start : dim_constant(tile->builder->dims, 0);
  }
  return build_update(tile->builder, so_far, tile_of_result(rewriter, tile, node), starts, NULL);
}

// A pick beyond the tile gets its last row for now, and the right one from a later round.
static Value *with_rows(Rewriter *rewriter, const Tile *tile, const Node *node, Value *so_far) {
  Builder *builder = tile->builder;
  Type index = {.element = SNUG_I64};
  Value *zero = build_scalar(builder, SNUG_I64, (Scalar){0});
  Value *places = build_binary(builder, &op_subtract, rewrite_get(rewriter, node->inputs[1]),
                               build_iota(builder, index, tile->start));
  Value *nearest =
      build_binary(builder, &op_minimum, build_binary(builder, &op_maximum, places, zero),
                   build_iota(builder, index, dim_offset(tile->length, -1)));
  Value *rows = build_gather(builder, tile_of(rewriter, tile, node->inputs[0], 0), &nearest, 1, 0);
  Shape shape = so_far->type.shape;
  int pick_rank = places->type.shape.rank;
  Value *is_earlier = build_spread(builder, build_binary(builder, &op_less, places, zero), shape,
                                   axes_from(pick_rank, shape.rank - pick_rank));
  return build_where(builder, is_earlier, so_far, rows);
}

static bool is_tiled(const TableTiler *tiler, const Node *node) {
  return table_bytes(tiler->module, table_read_by(tiler, node)) > tiler->most_bytes;
}

static void tile_node(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  const TableTiler *tiler = rewriter->data;
  if (builder->block->parent || !is_tiled(tiler, node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  const Global *table = table_read_by(tiler, node);
  const Dim *extent =
      table->type.shape.dims[layout_outermost_axis(table->layout, table->type.shape)];
  int64_t rows =
      size_ceil_divide(tiler->most_bytes / 2, table_bytes(tiler->module, table) / extent->constant);
  Type type = node->results[0]->type;
  Value *initial = build_filled(builder, type, (Scalar){0});
  Tile tile = tile_whole(builder, extent);
  LoopPlan plan =
      tile_open_loop(&tile, "part", size_round_up(rows, size_max(table->layout.width, 1)));
  Value *so_far = builder_parameter(builder, type, node->results[0]->name);
  Value *result =
      (node->op == &op_gather ? with_rows : with_columns)(rewriter, &tile, node, so_far);
  Block *body = builder_close(builder, &result, 1);
  rewrite_set(rewriter, node->results[0], build_loop(builder, plan, &initial, body)->results[0]);
}

void stream_tables(Compilation *compilation) {
  Module *module = compilation->module;
  TableTiler *tilers = NEW_ARRAY(module->context, TableTiler, module->functions.count);
  int64_t most_bytes = 0;
  FOR_EACH (function, module->functions) {
    tilers[function_at] = tiler_new(module, function);
    most_bytes = size_max(most_bytes, largest_whole(&tilers[function_at], function));
  }
  FOR_EACH (function, module->functions) {
    TableTiler *tiler = &tilers[function_at];
    tiler->most_bytes = most_bytes;
    bool has_any = false;
    FOR_EACH (node, function->body->nodes) {
      has_any |= is_tiled(tiler, node);
    }
    compilation->is_spent[DIAL_OFFLOAD] &= !has_any;
    if (has_any && compilation->limits.streams_tables) {
      Rewriter hooks = {.data = tiler, .node = tile_node};
      module->functions.items[function_at] =
          function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
  }
}
