// Gathers the stored nodes of each block into kernels.
//
// A map takes in the product that only it reads, as an epilogue, or else the maps that it reads
// element for element. A reduction over trailing axes, and the maps and reductions that go on
// working on the same rows, make one row kernel. A group merges with a later one by moving down to
// it. That is safe while the group is open, which it is until some other group reads its results.
#include "passes/analysis/epilogue.h"
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "support/sizes.h"

enum {
  MOST_STAGES = 16,
  MOST_MAP_OPERATIONS = 256,
  MOST_UNROLLED_TERMS = 49,
  MOST_UNROLLED_PRODUCTS = 81,  // Terms that multiply windows, on a CPU.
  MOST_UNROLLED_OPERATIONS = 6, // In each term.
  ZERO_POINT_OPERATIONS = 5,    // More in a term of integers, which neighbouring terms share.
};

// On a GPU one block takes a whole row, so rows may only be long if there are enough of them to
// fill the machine.
enum { LONGEST_OF_FEW_ROWS = 1 << 15, LONGEST_OF_MANY_ROWS = 1 << 21, MANY_GPU_ROWS = 256 };

// A group while others can still merge with it.
typedef struct GroupDraft {
  Group group;
  const Block *block;
  int size;         // Operations.
  bool is_unrolled; // It is a map in which a short reduction is written out.
  bool is_closed;
  bool is_absorbed;
} GroupDraft;

typedef struct Grouper {
  const Storage *storage;
  Context *context;
  bool merges;
  GroupDraft **producer; // By the value's id, as are the next three.
  int *readers;          // How many stored nodes read it; a block's result counts as read.
  bool *escapes;
  int *slot; // Where it stands in the list that `merge_repeats` is making, from 1.
} Grouper;

static bool starts_group(const Storage *storage, const Node *node) {
  if (node->op->class == CLASS_SOURCE) {
    return false;
  }
  return !storage_can_inline(storage, node) || storage_fails_alone(storage, node) ||
         storage->is_stored[node->results[0]->id];
}

static Reads merge_repeats(Grouper *grouper, Reads reads) {
  Reads merged = {0};
  FOR_EACH (read, reads) {
    int *slot = &grouper->slot[read.value->id];
    if (*slot && merged.items) {
      merged.items[*slot - 1].access = access_merge(merged.items[*slot - 1].access, read.access);
    } else {
      PUSH(grouper->context, merged, read);
      *slot = merged.count;
    }
  }
  FOR_EACH (read, merged) {
    grouper->slot[read.value->id] = 0;
  }
  return merged;
}

// The number of rows, if the node reduces rows that lie in one piece each.
static const Dim *reduced_rows(const Grouper *grouper, const Node *node) {
  if (node->op != &op_reduce || node_keeps_order(node) ||
      storage_operand(grouper->storage, node->inputs[0]).is_transposed) {
    return NULL;
  }
  Shape shape = node->inputs[0]->type.shape;
  for (int i = 0; i < shape.rank; i++) {
    uint32_t axes = node->attributes->axes;
    bool follows_reduced = (axes & ((1U << i) - 1)) != 0;
    if (follows_reduced && !(axes >> i & 1) && !dim_is(shape.dims[i], 1)) {
      return NULL;
    }
  }
  return shape_count(grouper->storage->module->dims, node->results[0]->type.shape);
}

static Type row_of(const Value *value, const Dim *rows) {
  Shape shape = value->type.shape;
  return (Type){value->type.element,
                shape_part(shape, shape_leading_rank(shape, rows), shape.rank)};
}

// Whether the leading axes make up the rows, and one row is work for one core.
static bool has_short_rows(const Grouper *grouper, const Node *node, const Dim *rows) {
  const Value *walked = node->op == &op_reduce ? node->inputs[0] : node->results[0];
  const Target *target = grouper->storage->target;
  if (shape_leading_rank(walked->type.shape, rows) < 0) {
    return false;
  }
  Type row = row_of(walked, rows);
  if (row.element == SNUG_I8 || row.element == SNUG_U8) { // They take as long as floats to make.
    row.element = SNUG_F32;
  }
  return target->kind == TARGET_CPU
             ? type_bytes(rows->table, row) <= target->cache_bytes / 2
             : shape_bound(row.shape) <=
                   (rows->high < MANY_GPU_ROWS ? LONGEST_OF_FEW_ROWS : LONGEST_OF_MANY_ROWS);
}

// Whether a GPU's shared memory holds one row of each value of the merged group. The last value
// needs no room, since it is a result in any case.
static bool fits_shared_memory(const Grouper *grouper, const Group *first, const Group *second,
                               const Dim *rows) {
  const Target *target = grouper->storage->target;
  int64_t bytes = 0;
  for (int i = 0; target->kind == TARGET_CUDA && i < first->nodes.count + second->nodes.count - 1;
       i++) {
    const Node *node = i < first->nodes.count ? first->nodes.items[i]
                                              : second->nodes.items[i - first->nodes.count];
    bytes += type_bytes(rows->table, row_of(node->results[0], rows));
  }
  return bytes <= target->shared_bytes;
}

static bool is_within_fan_in(const Grouper *grouper, const Group *a, const Group *b) {
  int operands = a->reads.count + a->nodes.count + b->nodes.count;
  FOR_EACH (read, b->reads) {
    bool is_new =
        !grouper->producer[read.value->id] || &grouper->producer[read.value->id]->group != a;
    FOR_EACH (known, a->reads) {
      is_new &= known.value != read.value;
    }
    operands += is_new;
  }
  return operands <= grouper->storage->target->max_fan_in;
}

static void absorb(Grouper *grouper, GroupDraft *draft, GroupDraft *source) {
  Group *group = &source->group;
  FOR_EACH (read, draft->group.reads) {
    if (grouper->producer[read.value->id] != source) {
      reads_add(grouper->context, &group->reads, read);
    }
  }
  FOR_EACH (node, draft->group.nodes) {
    PUSH(grouper->context, group->nodes, node);
  }
  FOR_EACH (node, group->nodes) {
    grouper->producer[node->results[0]->id] = draft;
  }
  draft->group.nodes = group->nodes;
  draft->group.reads = group->reads;
  draft->size += source->size;
  draft->is_unrolled |= source->is_unrolled;
  source->is_absorbed = true;
}

// Whether the node can be the epilogue of the value's kernel. A mix takes any.
static bool can_follow(const Grouper *grouper, const Node *node, const Value *product) {
  const ProductKernel *kernel = product->node->attributes->kernel;
  if (!kernel || kernel->epilogue != EPILOGUE_LINEAR) {
    return !kernel || kernel->epilogue == EPILOGUE_ANY;
  }
  const Storage *storage = grouper->storage;
  return node->op->class == CLASS_ELEMENTWISE &&
         epilogue_find(storage->module, storage->target, storage->is_stored, product,
                       node->results[0], &(LinearEpilogue){0});
}

static void try_epilogue(Grouper *grouper, GroupDraft *draft, GroupDraft *source, Read read) {
  if (!can_follow(grouper, LAST(draft->group.nodes), read.value) ||
      draft->group.kind != GROUP_MAP || source->group.kind != GROUP_PRODUCT ||
      source->group.nodes.count > 1 || read.access != ACCESS_SAME ||
      grouper->readers[read.value->id] > 1 ||
      !is_within_fan_in(grouper, &source->group, &draft->group)) {
    return;
  }
  absorb(grouper, draft, source);
  draft->group.kind = GROUP_PRODUCT;
}

// The limits that a merged map and a merged row kernel have in common.
static bool can_merge(const Grouper *grouper, const GroupDraft *draft, const GroupDraft *source,
                      Access widest) {
  FOR_EACH (read, draft->group.reads) {
    if (grouper->producer[read.value->id] == source && read.access > widest) {
      return false;
    }
  }
  return draft->group.nodes.count + source->group.nodes.count <= MOST_STAGES &&
         is_within_fan_in(grouper, &source->group, &draft->group);
}

static bool can_be_one_map(const Grouper *grouper, const GroupDraft *draft,
                           const GroupDraft *source) {
  return draft->group.kind == GROUP_MAP && source->group.kind == GROUP_MAP &&
         shapes_differ_only_by_ones(LAST(draft->group.nodes)->results[0]->type.shape,
                                    LAST(source->group.nodes)->results[0]->type.shape) &&
         draft->size + source->size <= MOST_MAP_OPERATIONS &&
         can_merge(grouper, draft, source, ACCESS_SAME);
}

static void try_row(Grouper *grouper, GroupDraft *draft, GroupDraft *source) {
  Group *group = &draft->group;
  const Group *other = &source->group;
  const Dim *rows = group->rows ? group->rows : other->rows;
  if (group->kind > GROUP_ROW || other->kind > GROUP_ROW || !rows || draft->is_unrolled ||
      source->is_unrolled || (other->rows && other->rows != rows) ||
      !has_short_rows(grouper, LAST(group->nodes), rows) ||
      !has_short_rows(grouper, LAST(other->nodes), rows) ||
      !fits_shared_memory(grouper, other, group, rows) ||
      !can_merge(grouper, draft, source, ACCESS_ROW)) {
    return;
  }
  absorb(grouper, draft, source);
  group->kind = GROUP_ROW;
  group->rows = rows;
}

// The group that makes the value, if it can still move down to the draft.
static GroupDraft *open_source(const Grouper *grouper, const GroupDraft *draft,
                               const Value *value) {
  GroupDraft *source = grouper->producer[value->id];
  bool is_open = source && source != draft && source->block == draft->block && !source->is_closed;
  return grouper->merges && is_open ? source : NULL;
}

static void merge_sources(Grouper *grouper, GroupDraft *draft) {
  Reads reads = draft->group.reads;
  FOR_EACH (read, reads) {
    GroupDraft *source = open_source(grouper, draft, read.value);
    if (source) {
      try_epilogue(grouper, draft, source, read);
    }
  }
  FOR_EACH (read, reads) {
    GroupDraft *source = open_source(grouper, draft, read.value);
    if (source && can_be_one_map(grouper, draft, source)) {
      absorb(grouper, draft, source);
    } else if (source) {
      try_row(grouper, draft, source);
    }
  }
  FOR_EACH (read, draft->group.reads) {
    grouper->escapes[read.value->id] = true;
    if (grouper->producer[read.value->id]) {
      grouper->producer[read.value->id]->is_closed = true;
    }
  }
}

// A `require` looks at no element; it only follows the checks before it.
static Reads own_reads(const Grouper *grouper, const Node *node) {
  Reads reads = storage_node(grouper->storage, node).reads;
  Reads checks = {0};
  FOR_EACH (read, reads) {
    if (node->op == &op_require && !grouper->storage->is_stored[read.value->id]) {
      PUSH(grouper->context, checks, read);
    }
  }
  return node->op == &op_require ? checks : reads;
}

static void group_block(Grouper *grouper, Block *block);

static Reads reads_of(Grouper *grouper, const Node *node) {
  Reads reads = own_reads(grouper, node);
  for (int i = 0; i < node->block_count; i++) {
    Block *block = node->blocks[i];
    group_block(grouper, block);
    FOR_EACH (group, block->groups) {
      FOR_EACH (read, group->reads) {
        if (read.value->block != block) {
          PUSH(grouper->context, reads, (Read){read.value, ACCESS_ANY});
        }
      }
    }
  }
  return merge_repeats(grouper, reads);
}

// The operations of a reduction, if it is short enough to be written out term by term, as over the
// windows of a depthwise convolution. Otherwise 0.
static int unrolled_size(const Grouper *grouper, const Node *node) {
  if (node->op != &op_reduce) {
    return 0;
  }
  Shape shape = node->inputs[0]->type.shape;
  int64_t terms = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (node->attributes->axes >> axis & 1) {
      terms = dim_is_constant(shape.dims[axis]) ? size_multiply(terms, shape.dims[axis]->constant)
                                                : INT64_MAX;
    }
  }
  int size = storage_operand(grouper->storage, node->inputs[0]).size;
  if (node->results[0]->type.element == SNUG_I32) {
    size = (int)size_max(size - ZERO_POINT_OPERATIONS, 1);
  }
  bool is_convolution =
      grouper->storage->target->kind == TARGET_CPU && value_multiplies_windows(node->inputs[0]);
  int most = is_convolution ? MOST_UNROLLED_PRODUCTS : MOST_UNROLLED_TERMS;
  return terms <= most && size <= MOST_UNROLLED_OPERATIONS ? (int)terms * (size + 1) : 0;
}

static GroupDraft *start_group(Grouper *grouper, Block *block, Node *node) {
  GroupDraft *draft = NEW(grouper->context, GroupDraft);
  Group *group = &draft->group;
  draft->block = block;
  group->reads = reads_of(grouper, node);
  group->rows = reduced_rows(grouper, node);
  group->kind = group->rows ? GROUP_ROW : GROUP_OTHER;
  if (node->op->class == CLASS_CONTRACT || node->op == &op_mix) {
    group->kind = GROUP_PRODUCT;
  } else if (storage_can_inline(grouper->storage, node) && !node_can_fail(node)) {
    group->kind = GROUP_MAP;
    draft->size = storage_node(grouper->storage, node).size;
  } else if (!group->rows && unrolled_size(grouper, node) > 0) {
    group->kind = GROUP_MAP;
    draft->size = unrolled_size(grouper, node);
    draft->is_unrolled = true;
    FOR_EACH (read, group->reads) {
      group->reads.items[read_at] = (Read){read.value, ACCESS_ANY};
    }
  }
  PUSH(grouper->context, group->nodes, node);
  for (int i = 0; i < node->result_count; i++) {
    grouper->producer[node->results[i]->id] = draft;
  }
  return draft;
}

static void group_block(Grouper *grouper, Block *block) {
  Vector(GroupDraft *) drafts = {0};
  FOR_EACH (node, block->nodes) {
    if (starts_group(grouper->storage, node)) {
      PUSH(grouper->context, drafts, start_group(grouper, block, node));
      merge_sources(grouper, LAST(drafts));
    }
  }
  FOR_EACH (draft, drafts) {
    if (draft->is_absorbed) {
      continue;
    }
    FOR_EACH (node, draft->group.nodes) {
      for (int i = 0; i < node->result_count; i++) {
        if (grouper->escapes[node->results[i]->id] || node == LAST(draft->group.nodes)) {
          PUSH(grouper->context, draft->group.results, node->results[i]);
        }
      }
    }
    PUSH(grouper->context, block->groups, &draft->group);
  }
}

static void count_results(Grouper *grouper, const Block *block) {
  FOR_EACH (result, block->results) {
    grouper->readers[value_under_views(result)->id]++;
    grouper->escapes[value_under_views(result)->id] = true;
  }
}

static void count_readers(void *data, Node *node) {
  Grouper *grouper = data;
  if (starts_group(grouper->storage, node)) {
    Reads reads = own_reads(grouper, node);
    FOR_EACH (read, reads) {
      grouper->readers[read.value->id]++;
    }
  }
  for (int i = 0; i < node->block_count; i++) {
    count_results(grouper, node->blocks[i]);
  }
}

void function_form_groups(const Storage *storage, Function *function, bool merges) {
  Context *context = function->arena;
  Grouper grouper = {.storage = storage,
                     .context = context,
                     .merges = merges,
                     .producer = NEW_ARRAY(context, GroupDraft *, function->value_count),
                     .readers = NEW_ARRAY(context, int, function->value_count),
                     .escapes = NEW_ARRAY(context, bool, function->value_count),
                     .slot = NEW_ARRAY(context, int, function->value_count)};
  block_walk(function->body, count_readers, &grouper);
  count_results(&grouper, function->body);
  group_block(&grouper, function->body);
}
