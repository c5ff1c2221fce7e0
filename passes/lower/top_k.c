// Lowers top-k, whose inner loops are in the runtime.
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/lower/lower.h"
#include "runtime/cuda/limits.h"
#include "support/sizes.h"

// For a GPU.
enum {
  LONGEST_FOR_WARP = 2048,     // A longer row is shared by a block,
  LONGEST_FOR_BLOCK = 1 << 15, // and one longer than this is divided into parts,
  PART_MULTIPLE = 8192,        // of multiples of this, to fill the GPU twice.
  SELECTING_BLOCKS = 256,
  SELECTING_BYTES = 64 << 20,    // For the workspaces of all of them.
  SHORTEST_SELECTED_PART = 2048, // Of a long row whose parts are selected, and then merged.
};

// What a step reads and writes. The places of `input_indices` may have no buffer.
typedef struct TopKPlaces {
  Element element;
  Place values;
  Place indices;
  Place input;
  Place input_indices;
} TopKPlaces;

static Step *add_step(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  Element element = lists.element;
  Step *step = lower_step(lowerer, STEP_TOP_K, node);
  step->site = lowerer->program->site_count++;
  step->value = node->results[0];
  step->top_k = call;
  lower_operand(lowerer, step, lists.values, element, true);
  lower_operand(lowerer, step, lists.indices, SNUG_I64, true);
  lower_operand(lowerer, step, lists.input, element, false);
  if (lists.input_indices.buffer) {
    lower_operand(lowerer, step, lists.input_indices, SNUG_I64, false);
  }
  return step;
}

static Place candidates(Lowerer *lowerer, const Node *node, Element element, Shape shape) {
  Type type = {element, shape};
  return place_of_buffer(lowerer,
                         lower_buffer(lowerer, SPACE_ARENA, "candidates", type,
                                      type_bytes(lowerer->module->dims, type), node->location));
}

// Those of a step that reads what `lists` does, but writes candidates for a later one.
static TopKPlaces into_candidates(Lowerer *lowerer, const Node *node, TopKPlaces lists,
                                  const Dim *rows, const Dim *length) {
  Shape shape = shape_new(lowerer->module->dims, (const Dim *[]){rows, length}, 2);
  lists.values = candidates(lowerer, node, lists.element, shape);
  lists.indices = candidates(lowerer, node, SNUG_I64, shape);
  return lists;
}

static void add_stream(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  call.team = call.part_length->high > LONGEST_FOR_WARP ? BLOCK_THREADS : SNUG_CUDA_WARP;
  call.blocks = dim_ceil_divide(dim_multiply(call.rows, call.parts), BLOCK_THREADS / call.team);
  add_step(lowerer, node, call, lists);
}

// A few long rows are divided into parts, and a second step merges the best of each part.
static void add_streams(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  DimTable *dims = lowerer->module->dims;
  int64_t blocks = 2 * lowerer->target->resident_threads / BLOCK_THREADS;
  int64_t parts = blocks / lowerer->limits->parallel_divisor / call.rows->high;
  if (parts > 1 && call.length->high > LONGEST_FOR_BLOCK && !lists.input_indices.buffer) {
    int64_t length = size_round_up(size_ceil_divide(call.length->high, parts), PART_MULTIPLE);
    TopKCall first = call;
    first.merge = false;
    first.parts = dim_ceil_divide(call.length, length);
    first.part_length = dim_constant(dims, length);
    call.length = call.part_length = call.input_stride = dim_multiply(first.parts, call.k);
    TopKPlaces best = into_candidates(lowerer, node, lists, call.rows, call.length);
    add_stream(lowerer, node, first, best);
    lists.input = best.values;
    lists.input_indices = best.indices;
  }
  add_stream(lowerer, node, call, lists);
}

// The entries that each part's list has room for.
static const Dim *list_room(TopKCall call) {
  return dim_min(call.k, call.part_length);
}

static void add_selection(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  int64_t bytes = snug_cuda_topk_workspace(size_min(call.k->high, call.part_length->high));
  int64_t blocks =
      size_min(SELECTING_BLOCKS, SELECTING_BYTES / bytes) / lowerer->limits->parallel_divisor;
  call.team = SNUG_CUDA_SELECT_THREADS;
  call.blocks = dim_min(dim_multiply(call.rows, call.parts),
                        dim_constant(lowerer->module->dims, size_max(blocks, 1)));
  lower_workspace(lowerer, add_step(lowerer, node, call, lists), SPACE_ARENA,
                  size_multiply(bytes, call.blocks->high));
}

static void add_merge(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  call.team = 1;
  call.blocks = dim_ceil_divide(dim_multiply(dim_multiply(call.rows, call.parts), list_room(call)),
                                BLOCK_THREADS);
  add_step(lowerer, node, call, lists);
}

// The length of the parts that give each selecting block one, with a workspace that they can all
// have. It is 0 if the rows are better left whole.
static int64_t selected_part_length(const Lowerer *lowerer, TopKCall call) {
  int64_t parts = SELECTING_BLOCKS / lowerer->limits->workspace_divisor / call.rows->high;
  if (parts < SNUG_CUDA_MERGED_LISTS ||
      call.length->high <= (int64_t)SNUG_CUDA_MERGED_LISTS * SHORTEST_SELECTED_PART) {
    return 0;
  }
  int64_t length =
      size_round_up(size_ceil_divide(call.length->high, parts), SHORTEST_SELECTED_PART);
  int64_t most_room = SELECTING_BYTES / SELECTING_BLOCKS / snug_cuda_topk_workspace(1);
  return call.k->high > most_room ? size_min(length, most_room) : length;
}

static TopKCall with_parts(TopKCall call, int64_t length) {
  call.parts = dim_ceil_divide(call.length, length);
  call.part_length = dim_constant(call.length->table, length);
  return call;
}

// Each part of a few long rows gives a sorted list, and merges leave fewer and fewer of them.
static void add_selections(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  int64_t length = selected_part_length(lowerer, call);
  if (length == 0) {
    add_selection(lowerer, node, call, lists);
    return;
  }
  for (TopKCall read = {0}; !read.parts || read.parts->high > 1; length *= SNUG_CUDA_MERGED_LISTS) {
    TopKCall made = with_parts(call, length);
    TopKPlaces step = made.parts->high > 1
                          ? into_candidates(lowerer, node, lists, call.rows,
                                            dim_multiply(made.parts, list_room(made)))
                          : lists;
    if (read.parts) {
      add_merge(lowerer, node, read, step);
    } else {
      add_selection(lowerer, node, made, step);
    }
    lists.input = step.values;
    lists.input_indices = step.indices;
    read = made;
  }
}

void lower_sort(Lowerer *lowerer, const Node *node, Buffer *input, Buffer *values,
                Buffer *indices) {
  DimTable *dims = lowerer->module->dims;
  const Dim *length = input->type.shape.dims[1];
  TopKCall call = {.rows = input->type.shape.dims[0],
                   .length = length,
                   .k = length,
                   .input_stride = length,
                   .first_index = dim_constant(dims, 0),
                   .parts = dim_constant(dims, 1),
                   .part_length = length};
  add_selections(lowerer, node, call,
                 (TopKPlaces){.element = input->type.element,
                              .values = place_of_buffer(lowerer, values),
                              .indices = place_of_buffer(lowerer, indices),
                              .input = place_of_buffer(lowerer, input)});
}

// A result that nothing reads has a buffer of its own, which then needs no room.
static void add_call(Lowerer *lowerer, const Node *node, TopKCall call, TopKPlaces lists) {
  int64_t workspace = top_k_choose_function(lowerer, node, &call);
  if (call.skips_values) {
    lists.values.buffer->bytes = 0;
  }
  if (call.skips_indices) {
    lists.indices.buffer->bytes = 0;
  }
  lower_workspace(lowerer, add_step(lowerer, node, call, lists), SPACE_THREAD, workspace);
}

void lower_top_k(Lowerer *lowerer, const Node *node) {
  DimTable *dims = lowerer->module->dims;
  int bases = node->op->base_count;
  if (value_bytes(node->results[0]) == 0) {
    return;
  }
  for (int i = 0; i < bases; i++) {
    lower_copy(lowerer, node->inputs[i], place_of(lowerer, node->results[i]));
  }
  Value *input = node->inputs[bases];
  Shape shape = input->type.shape;
  Matrix matrix;
  if (!matrix_find_rows(lowerer->module, input, &matrix)) {
    fail_internal(lowerer->context, "the operand of a top-k has no rows");
  }
  TopKCall call = {.merge = bases > 0,
                   .rows = shape_count(dims, shape_part(shape, 0, shape.rank - 1)),
                   .length = shape.dims[shape.rank - 1],
                   .k = node->results[0]->type.shape.dims[shape.rank - 1],
                   .input_stride = matrix.row_stride,
                   .first_index = bases > 0 ? node->attributes->dim : dim_constant(dims, 0),
                   .parts = dim_constant(dims, 1),
                   .part_length = shape.dims[shape.rank - 1]};
  TopKPlaces lists = {.element = input->type.element,
                      .values = place_of(lowerer, node->results[0]),
                      .indices = place_of(lowerer, node->results[1]),
                      .input = place_of(lowerer, matrix.root)};
  lists.input.offset = dim_add(lists.input.offset, matrix.offset);
  if (node->operand_count > bases + 1) {
    lists.input_indices = place_of(lowerer, node->inputs[bases + 1]);
  }
  if (lowerer->target->kind == TARGET_CPU) {
    add_call(lowerer, node, call, lists);
  } else {
    (call.k->high <= SNUG_CUDA_TOPK_SMALL ? add_streams : add_selections)(lowerer, node, call,
                                                                          lists);
  }
}
