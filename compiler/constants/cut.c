// Follows the outermost stored axis of a global back through its initializer, by the nodes' axis
// rules. Packing, rounding and scaling all treat each row by itself, so the axis usually reaches
// the weights along parallel factors. If it does not, the global is made whole.
#include "compiler/constants/cut.h"

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum {
  UNSEEN = NO_AXIS - 1,
  MOST_WHOLE_BYTES = 2 * PIECE_BYTES, // So large a value need not be cut.
  LEAST_RUN_BYTES = 4 << 10,          // A file is read in stretches of at least this.
};

bool initializer_is_plain(Context *context, const Global *global) {
  Nodes nodes = function_nodes(context, global->initializer);
  FOR_EACH (node, nodes) {
    if (node->block_count > 0 || node->op == &op_seed || node_can_fail(node)) {
      return false;
    }
  }
  return true;
}

static int64_t length_of(const Value *value, int axis) {
  return value->type.shape.dims[axis]->constant;
}

static TiledNode tiled_node(Module *module, const Node *node, int axis) {
  const AxisRule *rule = node_axis_rule(module, node);
  return (TiledNode){node, rule, rule->results[0][axis], .step = NULL};
}

// Passes the axis of the node's result on to its operands. Fails if pieces would differ in more
// than their inputs, or if an operand is also wanted in another way.
static bool pass_axis_on(Module *module, const Node *node, int *axes) {
  int *own = &axes[node->results[0]->id];
  *own = *own == UNSEEN ? NO_AXIS : *own;
  bool is_cut = *own != NO_AXIS && node->op != &op_global;
  TiledNode tiled = is_cut ? tiled_node(module, node, *own) : (TiledNode){0};
  if (node->result_count > 1 || (is_cut && (node->operand_count == 0 || tiled.factor == NO_FACTOR ||
                                            tiled_kind(&tiled) != FACTOR_PARALLEL))) {
    return false;
  }
  for (int i = 0; i < node->operand_count; i++) {
    int wanted = is_cut ? tiled_operand_axis(&tiled, i) : NO_AXIS;
    int *known = &axes[node->inputs[i]->id];
    if (*known != UNSEEN && *known != wanted) {
      return false;
    }
    *known = wanted;
  }
  return true;
}

// Gives 1 if the global cannot be cut, or if every piece would need a large value whole.
static int64_t find_extent(Module *module, const Global *global, int *axes) {
  const Block *body = global->initializer->body;
  int64_t extent = 0;
  for (int i = 0; i < global->initializer->value_count; i++) {
    axes[i] = i == body->results.items[0]->id
                  ? layout_outermost_axis(global->layout, global->type.shape)
                  : UNSEEN;
  }
  for (int at = body->nodes.count - 1; at >= 0; at--) {
    const Value *value = body->nodes.items[at]->results[0];
    if (!pass_axis_on(module, value->node, axes) ||
        (axes[value->id] == NO_AXIS && value_bytes(value) > MOST_WHOLE_BYTES)) {
      return 1;
    }
    if (axes[value->id] != NO_AXIS) {
      extent = size_common_divisor(extent, length_of(value, axes[value->id]));
    }
  }
  return size_max(extent, 1);
}

// The elements that lie together in one unit of the value.
static int64_t run_length(Cut cut, const Value *value) {
  Shape shape = value->type.shape;
  Shape inner = shape_part(shape, cut.axes[value->id], shape.rank);
  return shape_bound(inner) / cut.extent;
}

static int64_t choose_step(Context *context, const Global *global, Cut cut) {
  const Value *result = global->initializer->body->results.items[0];
  Values reads = initializer_reads(context, global);
  int64_t bytes = value_bytes(result);
  int64_t least = 1;
  FOR_EACH (read, reads) {
    if (cut.axes[read->id] != NO_AXIS) {
      int64_t run_bytes = run_length(cut, read) * snug_element_bytes(read->type.element);
      bytes = size_max(bytes, value_bytes(read));
      least = size_max(least, size_ceil_divide(LEAST_RUN_BYTES, run_bytes));
    }
  }
  if (bytes <= MOST_WHOLE_BYTES) {
    return cut.extent;
  }
  Layout layout = global->layout;
  int64_t width = layout.width > 0 && cut.axes[result->id] >= layout.batch_rank ? layout.width : 1;
  int64_t grain = width / size_common_divisor(width, run_length(cut, result));
  return size_round_up(size_max(PIECE_BYTES / size_ceil_divide(bytes, cut.extent), least), grain);
}

Cut cut_choose(Module *module, const Global *global) {
  Context *context = module->context;
  int *axes = NEW_ARRAY(context, int, global->initializer->value_count);
  Cut cut = {.extent = 1, .step = 1, .axes = axes};
  if (initializer_is_plain(context, global)) {
    cut.extent = find_extent(module, global, axes);
    cut.step = cut.extent > 1 ? choose_step(context, global, cut) : 1;
  }
  if (cut.step < cut.extent) {
    return cut;
  }
  for (int i = 0; i < global->initializer->value_count; i++) {
    axes[i] = NO_AXIS;
  }
  return (Cut){.extent = 1, .step = 1, .axes = axes};
}

Type cut_type(Cut cut, const Value *value, int64_t units) {
  Type type = value->type;
  int axis = cut.axes[value->id];
  if (axis != NO_AXIS) {
    int64_t length = length_of(value, axis) / cut.extent * units;
    type.shape = shape_with(type.shape, axis, dim_constant(type.shape.dims[axis]->table, length));
  }
  return type;
}

// A function reads a global by one node, in its body.
Values initializer_reads(Context *context, const Global *global) {
  Values reads = {0};
  FOR_EACH (node, global->initializer->body->nodes) {
    if (node->op == &op_global) {
      PUSH(context, reads, node->results[0]);
    }
  }
  return reads;
}

typedef struct PieceBuilder {
  Cut cut;
  int64_t units;
} PieceBuilder;

// The new values are shorter than the old, which `rewrite_set` would refuse.
static void build_piece(Rewriter *rewriter, const Node *node) {
  const PieceBuilder *piece = rewriter->data;
  Builder *builder = rewriter->builder;
  const Value *value = node->result_count > 0 ? node->results[0] : NULL;
  int axis = value ? piece->cut.axes[value->id] : NO_AXIS;
  if (value && node->op == &op_global) {
    const Global *global = node->attributes->global;
    if (global->layout.width != 0) {
      fail_internal(builder->context, "an initializer reads '%s', which is packed", global->name);
    }
    rewriter->values[value->id] =
        builder_parameter(builder, cut_type(piece->cut, value, piece->units), global->name);
  } else if (axis != NO_AXIS) {
    Tile tile = {builder, dim_constant(builder->dims, piece->cut.extent),
                 dim_constant(builder->dims, 0), dim_constant(builder->dims, piece->units)};
    TiledNode tiled = tiled_node(builder->module, node, axis);
    rewriter->values[value->id] =
        tile_build_node(&tile, &tiled, rewrite_operands(rewriter, node))->results[0];
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *cut_entry(Module *module, const Global *global, Cut cut, int64_t units) {
  Context *context = module->context;
  Rewriter hooks = {.data = &(PieceBuilder){cut, units}, .node = build_piece};
  Function *entry = rewrite_function(module, global->initializer, hooks);
  *entry = (Function){
      .kind = FUNCTION_ENTRY,
      .name = string_format(context, "constant_%d", module->functions.count),
      .location = entry->location,
      .body = entry->body,
      .value_count = entry->value_count,
      .node_count = entry->node_count,
  };
  PUSH(context, entry->output_names, "result");
  return entry;
}
