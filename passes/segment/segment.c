// Segment: runs a long loop segment by segment, together with everything else that has the axis of
// its rounds. This is gradient checkpointing through time.
//
// A sweep is a loop over the segments. sweeps.c decides which nodes each sweep holds, and this file
// builds them. A training step over a sequence becomes two sweeps. The forward one keeps only the
// checkpoints: the carried values with which each segment starts. The backward one computes a
// segment again from its checkpoint, goes back through it, and adds to the gradients. Inference
// needs one sweep, and computes nothing twice.
#include <inttypes.h>
#include <math.h>

#include "ir/rewrite.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "passes/segment/sweeps.h"
#include "support/sizes.h"

enum {
  MOST_EXTENTS = 8, // Different counts of rounds that are segmented in one function.
  SHORTEST_SEGMENT = 2,
};

typedef struct Segmenter {
  Compilation *compilation;
  SweepPlan plan;      // Each block makes a copy of this, with `block` set.
  Value **segments;    // By an old value's id: its segment in the sweep that is being built.
  Value **checkpoints; // Likewise: the stacked checkpoints of a carried result of a loop.
} Segmenter;

// A result of a sweep, and the old value that it is for.
typedef struct SweepOutput {
  const Value *old;
  Value *value;
  bool is_checkpoint;
} SweepOutput;

typedef struct Sweep {
  Segmenter *segmenter;
  Rewriter *rewriter;
  const SweepPlan *plan;
  int number;
  int64_t length; // Of a full segment.
  Tile tile;
  LoopPlan loop;
  Vector(const SweepRole *) roles;
  Values initial;
  Vector(SweepOutput) carried;
  Vector(SweepOutput) stacked;
  Vector(Stack) stacks;
} Sweep;

static bool runs_twice(const SweepRole *role) {
  return role->sweeps & (role->sweeps - 1);
}

// A result that lacks the axis of the rounds is carried from segment to segment. Only the first
// sweep that holds its node does that.
static bool is_carried(const Sweep *sweep, const SweepRole *role, int result) {
  return first_sweep(role->sweeps) == sweep->number && tiled_result_axis(&role->member, result) < 0;
}

static void find_initial(Sweep *sweep, const SweepRole *role) {
  Builder *builder = sweep->tile.builder;
  const Node *node = role->member.node;
  for (int i = 0; i < node->result_count; i++) {
    Type type = node->results[i]->type;
    if (is_carried(sweep, role, i)) {
      PUSH(builder->context, sweep->initial,
           i < node_base_count(node)
               ? rewrite_get(sweep->rewriter, node->inputs[i])
               : build_filled(builder, type,
                              combiner_identity(role->member.rule->combiner, type.element)));
    }
  }
}

static Value *segment_of(const Sweep *sweep, const TiledNode *member, int input) {
  const Value *old = member->node->inputs[input];
  const SweepPlan *plan = sweep->plan;
  int axis = tiled_operand_axis(member, input);
  if (axis >= 0 && old->node && old->block == plan->block && plan->needs[old->id].axis == axis &&
      has_sweep(plan->roles[old->node->id].sweeps, sweep->number)) {
    return sweep->segmenter->segments[old->id];
  }
  Value *whole = rewrite_get(sweep->rewriter, old);
  return axis < 0 ? whole : tile_slice(&sweep->tile, whole, axis);
}

static void add_stacked(Sweep *sweep, SweepOutput output, Stack stack) {
  PUSH(sweep->tile.builder->context, sweep->stacked, output);
  PUSH(sweep->tile.builder->context, sweep->stacks, stack);
}

static void keep_checkpoint(Sweep *sweep, const Value *old, Value *carried) {
  Builder *builder = sweep->tile.builder;
  Shape shape = shape_with_rank(builder->dims, old->type.shape, old->type.shape.rank + 1);
  add_stacked(sweep, (SweepOutput){old, build_reshape(builder, carried, shape), true},
              (Stack){0, dim_constant(builder->dims, 1), sweep->loop.count});
}

static Value *read_checkpoint(const Sweep *sweep, const Value *old) {
  Builder *builder = sweep->tile.builder;
  Value *row = build_slice_axis(builder, sweep->segmenter->checkpoints[old->id], 0,
                                sweep->loop.round->dim, dim_constant(builder->dims, 1));
  return build_reshape(builder, row, old->type.shape);
}

// The parameter of the sweep's body for the next carried result, or for one that is `ahead` later.
static Value *next_parameter(const Sweep *sweep, int ahead) {
  return sweep->tile.builder->block->parameters.items[sweep->carried.count + ahead];
}

static Value **segment_inputs(Sweep *sweep, const SweepRole *role) {
  const Node *node = role->member.node;
  Value **inputs = NEW_ARRAY(sweep->tile.builder->context, Value *, node_tensor_count(node));
  for (int i = 0, ahead = 0; i < node_tensor_count(node); i++) {
    bool is_base = i < node_base_count(node);
    if (is_base && is_carried(sweep, role, i)) {
      inputs[i] = next_parameter(sweep, ahead++);
      if (role_is_scan(role) && runs_twice(role)) {
        keep_checkpoint(sweep, node->results[i], inputs[i]);
      }
    } else {
      inputs[i] = is_base && role_is_scan(role) ? read_checkpoint(sweep, node->results[i])
                                                : segment_of(sweep, &role->member, i);
    }
  }
  return inputs;
}

static void add_member(Sweep *sweep, const SweepRole *role) {
  Builder *builder = sweep->tile.builder;
  const TiledNode *member = &role->member;
  builder->context->location = member->node->location;
  const Node *copy = tile_build_node(&sweep->tile, member, segment_inputs(sweep, role));
  for (int i = 0; i < copy->result_count; i++) {
    const Value *old = member->node->results[i];
    Value *segment = sweep->segmenter->segments[old->id] = copy->results[i];
    if (is_carried(sweep, role, i)) {
      Value *next = i < node_base_count(copy)
                        ? segment
                        : build_binary(builder, combiner_op(member->rule->combiner),
                                       next_parameter(sweep, 0), segment);
      PUSH(builder->context, sweep->carried, (SweepOutput){old, next, false});
    } else if (sweep->plan->needs[old->id].is_stacked &&
               first_sweep(role->sweeps) == sweep->number) {
      int axis = tiled_result_axis(member, i);
      const Dim *step = dim_scale(tile_scale(&sweep->tile, old, axis), sweep->length);
      add_stacked(sweep, (SweepOutput){old, segment, false},
                  (Stack){axis, step, old->type.shape.dims[axis]});
    }
  }
}

// A check on sizes must fail even if there is no segment, so it is repeated on what comes out.
static void take_result(const Sweep *sweep, SweepOutput output, Value *result) {
  result->name = output.old->name;
  if (output.is_checkpoint) {
    sweep->segmenter->checkpoints[output.old->id] = result;
    return;
  }
  FOR_EACH (role, sweep->roles) {
    if (role->member.node->op == &op_require && first_sweep(role->sweeps) == sweep->number) {
      result = build_require_like(sweep->tile.builder, result, role->member.node);
    }
  }
  rewrite_set(sweep->rewriter, output.old, result);
}

static void build_sweep(Sweep *sweep) {
  Builder *builder = sweep->tile.builder;
  Context *context = builder->context;
  const Location *location = sweep->roles.items[0]->member.node->location;
  FOR_EACH (role, sweep->roles) {
    context->location = role->member.node->location;
    location = role_is_scan(role) ? context->location : location;
    find_initial(sweep, role);
  }
  sweep->loop = tile_open_loop(&sweep->tile, "segment", sweep->length);
  FOR_EACH (value, sweep->initial) {
    builder_parameter(builder, value->type, value->name);
  }
  FOR_EACH (role, sweep->roles) {
    add_member(sweep, role);
  }
  FOR_EACH (output, sweep->stacked) {
    PUSH(context, sweep->carried, output);
  }
  Values results = {0};
  FOR_EACH (output, sweep->carried) {
    PUSH(context, results, output.value);
  }
  sweep->loop.reverse = sweep->number % 2;
  sweep->loop.stacks = sweep->stacks.items;
  context->location = location;
  const Node *loop = build_loop(builder, sweep->loop, sweep->initial.items,
                                builder_close(builder, results.items, results.count));
  FOR_EACH (output, sweep->carried) {
    take_result(sweep, output, loop->results[output_at]);
  }
}

static void build_block(Rewriter *rewriter, const SweepPlan *plan, int64_t length) {
  Builder *builder = rewriter->builder;
  for (int number = 0; number <= AFTER_SWEEPS; number++) {
    Sweep sweep = {.segmenter = rewriter->data,
                   .rewriter = rewriter,
                   .plan = plan,
                   .number = number,
                   .length = length,
                   .tile = tile_whole(builder, plan->extent)};
    FOR_EACH (node, plan->block->nodes) {
      const SweepRole *role = &plan->roles[node->id];
      if (role->deadline == number) {
        rewrite_copy(rewriter, node);
      }
      if (has_sweep(role->sweeps, number)) {
        PUSH(builder->context, sweep.roles, role);
      }
    }
    if (sweep.roles.count > 0) {
      build_sweep(&sweep);
    }
  }
}

// What the sweeps would save and cost, with every dimension at its bound.
typedef struct SweepEstimate {
  double freed_bytes;   // Of values that are never whole, and that fusion would not remove.
  double carried_bytes; // Of the checkpoints of one segment.
  Move move;
} SweepEstimate;

static SweepEstimate estimate_sweeps(const Target *target, const SweepPlan *plan) {
  SweepEstimate estimate = {.move = {.kind = MOVE_STREAM, .function = plan->block->function->name}};
  FOR_EACH (node, plan->block->nodes) {
    const SweepRole *role = &plan->roles[node->id];
    bool is_stored = node->op->class >= CLASS_CONCAT && !node_is_view(node);
    for (int i = 0; role->sweeps && is_stored && i < node->result_count; i++) {
      const SweepNeed *need = &plan->needs[node->results[i]->id];
      double bytes = (double)value_bytes(node->results[i]);
      estimate.freed_bytes += need->sweeps && !need->is_stacked ? bytes : 0;
      estimate.carried_bytes +=
          role_is_scan(role) && runs_twice(role) && need->axis < 0 ? bytes : 0;
    }
    if (runs_twice(role)) {
      estimate.move.seconds += node_seconds(target, node, 0);
      estimate.move.kind = role_is_scan(role) ? MOVE_RECOMPUTE : estimate.move.kind;
    }
    if (role->sweeps && role_is_scan(role)) {
      PUSH(plan->module->context, estimate.move.locations, node->location);
    }
  }
  return estimate;
}

// The dial gives the number of segments, up to the point where all checkpoints together take as
// much memory as one segment: beyond it, more segments would save nothing.
// Returns 0 if the block is best left as it is.
static int64_t choose_length(Compilation *compilation, const SweepPlan *plan) {
  if (compilation->options->forced_tile) {
    return compilation->options->forced_tile;
  }
  SweepEstimate estimate = estimate_sweeps(&compilation->options->target, plan);
  if (estimate.freed_bytes == 0) {
    return 0;
  }
  int64_t rounds = plan->extent->high;
  double best = (double)rounds * sqrt(fmin(estimate.carried_bytes / estimate.freed_bytes, 1));
  int64_t shortest = size_max((int64_t)best, SHORTEST_SEGMENT);
  int64_t length = size_ceil_divide(rounds, compilation->limits.segments);
  compilation->is_spent[DIAL_SEGMENTS] &= length <= shortest;
  length = size_max(length, shortest);
  double count = (double)size_ceil_divide(rounds, length);
  double saved = estimate.freed_bytes * (1 - 1 / count) - estimate.carried_bytes * count;
  if (saved <= 0) {
    return 0;
  }
  Context *context = plan->module->context;
  estimate.move.saved_bytes = (int64_t)fmin(saved, (double)MAX_TENSOR_BYTES);
  estimate.move.what = string_format(context, "loops of %s rounds, in %.0f segments of %" PRId64,
                                     dim_text(plan->extent), count, length);
  PUSH(context, compilation->moves, estimate.move);
  return length;
}

static void segment_block(Rewriter *rewriter, const Block *block) {
  Segmenter *segmenter = rewriter->data;
  SweepPlan plan = segmenter->plan;
  plan.block = block;
  FOR_EACH (node, block->nodes) {
    if (node_is_scan(node) && node->attributes->dim == plan.extent) {
      sweeps_plan(&plan);
      int64_t length = choose_length(segmenter->compilation, &plan);
      if (length > 0) {
        build_block(rewriter, &plan, length);
        return;
      }
      break;
    }
  }
  rewrite_nodes(rewriter, block);
}

static Function *function_in_segments(Compilation *compilation, const Function *function,
                                      const Dim *extent) {
  Module *module = compilation->module;
  Context *context = module->context;
  Segmenter segmenter = {.compilation = compilation,
                         .plan = {.module = module,
                                  .extent = extent,
                                  .roles = NEW_ARRAY(context, SweepRole, function->node_count),
                                  .needs = NEW_ARRAY(context, SweepNeed, function->value_count)},
                         .segments = NEW_ARRAY(context, Value *, function->value_count),
                         .checkpoints = NEW_ARRAY(context, Value *, function->value_count)};
  Rewriter hooks = {.data = &segmenter, .block = segment_block};
  return function_without_dead_code(module, rewrite_function(module, function, hooks));
}

// The distinct counts of a function's loops.
static Dims loop_extents(Context *context, const Function *function) {
  Dims extents = {0};
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    bool is_new = node_is_scan(node) && node->attributes->dim->high > SHORTEST_SEGMENT;
    FOR_EACH (known, extents) {
      is_new &= known != node->attributes->dim;
    }
    if (is_new && extents.count < MOST_EXTENTS) {
      PUSH(context, extents, node->attributes->dim);
    }
  }
  return extents;
}

void pass_segment(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  for (int i = 0; i < functions->count; i++) {
    Dims extents = loop_extents(compilation->module->context, functions->items[i]);
    FOR_EACH (extent, extents) {
      if (compilation->limits.segments == 1) {
        compilation->is_spent[DIAL_SEGMENTS] = false;
      } else {
        functions->items[i] = function_in_segments(compilation, functions->items[i], extent);
      }
    }
  }
}
