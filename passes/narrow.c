// Narrow: a value of which only slices or picks are read is computed just where it is read.
//
// It is bounds inference (boxes/bounds.h) over the whole function, starting from its results. The
// last row of a product thus takes one row of the left operand, and of all that comes before that.
#include "passes/analysis/inspect.h"
#include "passes/boxes/bounds.h"
#include "passes/passes.h"
#include "support/sizes.h"

enum { FEWEST_ELEMENTS = 1024 }; // A smaller value takes no time that more nodes would save.

static const double MOST_SHARE = 0.875; // Of a value, in all its boxes together.

typedef struct Narrower {
  Bounds bounds;
  int64_t fewest_elements;
  int64_t large_bytes;
  const bool *is_compressed; // By the value's id.
  Map readers;               // From each slice or gather that is computed whole to its part.
} Narrower;

// Whether the node takes a part of a value that is computed, and large enough to matter.
static bool reads_part(const Narrower *narrower, const Node *node) {
  if (node->op != &op_slice &&
      (node->op != &op_gather || gather_needs_copy(node, node->inputs[0]))) {
    return false;
  }
  const Value *source = value_under_views(node->inputs[0]);
  return source->node && source->node->op->class > CLASS_IOTA &&
         source->block == node->results[0]->block &&
         shape_bound(source->type.shape) >= narrower->fewest_elements;
}

// Finds the constants that are smaller than a weight that they are made of, such as a rounded
// table. They stay whole, so that `hoist` stores them in the weight's place.
static bool *find_compressed(Context *context, const Function *function, Nodes nodes) {
  bool *is_compressed = function_constants(context, function);
  int64_t *weight_bytes = NEW_ARRAY(context, int64_t, function->value_count);
  FOR_EACH (node, nodes) {
    int64_t largest = node->op == &op_global ? value_bytes(node->results[0]) : 0;
    for (int i = 0; i < node->input_count; i++) {
      largest = size_max(largest, weight_bytes[node->inputs[i]->id]);
    }
    for (int i = 0; i < node->result_count; i++) {
      const Value *result = node->results[i];
      weight_bytes[result->id] =
          node_is_view(node) ? size_min(largest, value_bytes(result)) : largest;
      is_compressed[result->id] &= value_bytes(result) < weight_bytes[result->id];
    }
  }
  return is_compressed;
}

// Even a small saving is taken in a large value: without the slice, its readers can take over its
// buffer, and stream with it. A loop that can fail runs whole.
static bool saves_work(const Narrower *narrower, const Node *node, Parts parts, int whole_demands) {
  double share = 0;
  FOR_EACH (part, parts) {
    share += box_share(part->box, part->value->type.shape);
  }
  bool is_large = value_bytes(node->results[0]) > narrower->large_bytes;
  return whole_demands == 0 && !narrower->is_compressed[node->results[0]->id] &&
         (share <= MOST_SHARE || (is_large && share < 1 && parts.count == 1)) &&
         !node_exchanges(node) && (node->op == &op_require || !node_can_fail(node)) &&
         !node_edits_resident(node);
}

static void demand_results(Bounds *bounds, const Block *block) {
  FOR_EACH (result, block->results) {
    bounds_demand(bounds, result, whole_box);
  }
}

// A node that stays as it is has its own demands, so that its operands know all their readers.
static bool computes_parts(Bounds *bounds, const Node *node, Parts parts, int whole_demands) {
  Narrower *narrower = bounds->data;
  if (saves_work(narrower, node, parts, whole_demands)) {
    return true;
  }
  if (reads_part(narrower, node)) {
    map_put(bounds->module->context, &narrower->readers, node, bounds_add_reader(bounds, node));
    return false;
  }
  for (int i = 0; i < node->input_count; i++) {
    bounds_demand(bounds, node->inputs[i], whole_box);
  }
  for (int i = 0; i < node->block_count; i++) {
    demand_results(bounds, node->blocks[i]);
  }
  return false;
}

static void narrow_node(Rewriter *rewriter, const Node *node) {
  Narrower *narrower = rewriter->data;
  Part *part = map_get(&narrower->readers, node);
  if (part && part->operands[0]->part) {
    PartBuilder builder = {.bounds = &narrower->bounds, .rewriter = rewriter};
    rewrite_set(rewriter, node->results[0], part_build(&builder, part)[0]);
  } else {
    rewrite_copy(rewriter, node);
  }
}

// Returns null if nothing gets narrower.
static Function *narrowed(const Compilation *compilation, const Function *function) {
  Module *module = compilation->module;
  Narrower narrower = {{module, &(Map){0}, computes_parts, &narrower, .round = NULL},
                       .fewest_elements = compilation->options->forced_tile ? 0 : FEWEST_ELEMENTS,
                       .large_bytes = compilation->options->target.last_cache_bytes};
  Nodes nodes = function_nodes(module->context, function);
  bool has_reader = false;
  FOR_EACH (node, nodes) {
    has_reader |= reads_part(&narrower, node);
  }
  if (!has_reader) {
    return NULL;
  }
  narrower.is_compressed = find_compressed(module->context, function, nodes);
  demand_results(&narrower.bounds, function->body);
  bounds_infer(&narrower.bounds);
  bool has_narrowed = false;
  FOR_EACH (part, narrower.bounds.parts) {
    has_narrowed |= part->box.axis != NO_AXIS && !node_is_view(part->node);
  }
  Rewriter hooks = {.data = &narrower, .node = narrow_node};
  return has_narrowed
             ? function_without_dead_code(module, rewrite_function(module, function, hooks))
             : NULL;
}

// Each sweep narrows along one axis.
void pass_narrow(Compilation *compilation) {
  enum { MOST_SWEEPS = 3, LARGE_CHECK_BYTES = 256 << 10 };
  Functions *functions = &compilation->module->functions;
  for (int i = 0; i < functions->count; i++) {
    functions->items[i] =
        function_with_extremes_checked(compilation->module, functions->items[i],
                                       compilation->options->forced_tile ? 0 : LARGE_CHECK_BYTES);
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
      Function *function = narrowed(compilation, functions->items[i]);
      if (!function) {
        break;
      }
      functions->items[i] = function;
    }
  }
}
