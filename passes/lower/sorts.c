// Chooses the runtime's function for a top-k on a CPU, and tells it how much of the result is read.
// A sort whose indices nobody reads is one of plain values, and one of which only a slice is read,
// as for a median, is a selection.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"
#include "runtime/core/topk.h"
#include "support/sizes.h"

enum {
  CACHED_ROW = 4096,  // Up to this length, selecting from the whole row beats streaming it
  FEWEST_SORTED = 9,  // from this k on.
  SORTED_SHARE = 32,  // A longer row is sorted if one in so many of its elements is wanted.
  SHORT_ARGMAX = 16,  // The longest row of f32 whose best element is found by ranking.
  HUGE_ROW = 1 << 22, // A longer one never takes more workspace than streaming would.
  INDEX_BYTES = 8,
};

// What is known as soon as the call begins, or else a bound of it.
static const Dim *known_early(const Dim *dim, int64_t bound) {
  bool is_late = dim_mentions_kind(dim, SYMBOL_DERIVED) || dim_mentions_kind(dim, SYMBOL_ROUND);
  return is_late ? dim_constant(dim->table, bound) : dim;
}

// Widens the call's ranks to those that the node reads of a result. Null stands for the block.
static void add_reader(TopKCall *call, const Node *reader) {
  const Dim *first = dim_constant(call->k->table, 0);
  const Dim *end = call->k;
  int last = reader && reader->op == &op_slice ? reader->results[0]->type.shape.rank - 1 : -1;
  if (last >= 0 && reader->attributes->steps[last] == 1) {
    const Dim *start = reader->attributes->starts[last];
    const Dim *stop = dim_add(start, reader->results[0]->type.shape.dims[last]);
    first = dim_max(first, known_early(start, start->low));
    end = dim_min(end, known_early(stop, stop->high));
  }
  call->first_rank = dim_min(call->first_rank, first);
  call->end_rank = dim_max(call->end_rank, end);
}

// Returns whether there are any.
static bool add_readers(TopKCall *call, const Value *result) {
  bool is_read = false;
  FOR_EACH (node, result->block->nodes) {
    for (int i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == result) {
        add_reader(call, node);
        is_read = true;
      }
    }
  }
  FOR_EACH (given, result->block->results) {
    if (given == result) {
      add_reader(call, NULL);
      is_read = true;
    }
  }
  return is_read;
}

static bool is_worth_sorting(const Lowerer *lowerer, const TopKCall *call) {
  int64_t length = call->length->high;
  int64_t k = call->k->high;
  if (lowerer->limits->prefers_memory || length > HUGE_ROW) {
    return length * INDEX_BYTES <= snug_topk_workspace(length, k);
  }
  return k >= FEWEST_SORTED && (length <= CACHED_ROW || length / SORTED_SHARE <= k);
}

int64_t top_k_choose_function(const Lowerer *lowerer, const Node *node, TopKCall *call) {
  Element element = node->results[0]->type.element;
  int64_t bytes = snug_element_bytes(element);
  int64_t length = call->length->high;
  TopKCall read = *call;
  read.first_rank = call->k;
  read.end_rank = dim_constant(lowerer->module->dims, 0);
  read.skips_values = !add_readers(&read, node->results[0]);
  read.skips_indices = !add_readers(&read, node->results[1]);
  bool is_argmax = element == SNUG_F32 && call->k->high == 1;
  if (!call->merge && length <= (is_argmax ? SHORT_ARGMAX : SNUG_TOPK_SHORT_ROW)) {
    *call = read;
    call->function = bytes <= 4 ? "snug_rank_32" : "snug_rank_64";
    return 0;
  }
  if (!call->merge && element == SNUG_BOOL && !read.skips_indices) {
    *call = read;
    call->function = "snug_sort_bools";
    return 0;
  }
  if (call->merge || !is_worth_sorting(lowerer, call)) {
    call->function = "snug_topk";
    return snug_topk_workspace(length, call->k->high);
  }
  *call = read;
  int64_t word_bytes = call->skips_indices ? size_max(bytes, 4) : INDEX_BYTES;
  call->function = word_bytes == 4 ? "snug_sort_32" : "snug_sort_64";
  // The words of a short row stay in the cache, unless the whole result is written anyway.
  bool is_whole = dim_is(call->first_rank, 0) && call->end_rank == call->k;
  call->is_in_place = call->k == call->length && (!call->skips_indices || bytes == word_bytes) &&
                      (is_whole || length > CACHED_ROW || lowerer->limits->prefers_memory);
  return call->is_in_place ? 0 : size_multiply(length, word_bytes);
}
