// Sends an index of the result back through the views. If the source's position is linear in it,
// then both ends of each move are a sum of three offsets: one for the batch, one for the depth and
// one for the column. Those are listed, and one loop serves every shape and layout.
#include "compiler/constants/rearrange.h"

#include <string.h>

#include "ir/ops/op.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum { BATCH, DEPTH, COLUMNS, KIND_COUNT };

enum {
  MOST_OFFSETS = 1 << 16, // Longer lists would take more memory than their piece.
  BLOCK_COLUMNS = 64,     // A block's reads and writes all stay in the first-level cache.
  BLOCK_DEPTH = 32,
};

// In elements.
typedef struct Offset {
  int64_t from;
  int64_t to;
} Offset;

typedef struct Offsets {
  Offset *items;
  int64_t count;
} Offsets;

struct Rearrangement {
  const Value *source; // An input, or a literal.
  int64_t start;       // The position in it of the result's first element.
  Offsets kinds[KIND_COUNT];
};

// Finds the source, the start, and how far each axis of the result leads in the source.
static bool find_strides(Module *module, const Value *value, Rearrangement *found,
                         int64_t *strides) {
  const Dim *probes[MAX_RANK];
  int rank = value->type.shape.rank;
  for (int axis = 0; axis < rank; axis++) {
    probes[axis] = symbol_probe(axis, value->type.shape.dims[axis])->dim;
  }
  Shape index = {rank, probes};
  for (; value->node && value->node->op != &op_constant; value = value->node->inputs[0]) {
    const Op *op = value->node->op;
    if (op != &op_pack && op->class != CLASS_VIEW) {
      return false;
    }
    index = op == &op_pack ? index : op->source_index(module, value->node, index);
  }
  const Dim *position = shape_position(module->dims, value->type.shape, index);
  int matched = 0;
  for (int i = 0; i < position->term_count; i++) {
    const Term *term = &position->terms[i];
    for (int axis = 0; axis < rank; axis++) {
      if (term->atom_count == 1 && term->atoms[0]->dim == probes[axis]) {
        strides[axis] = term->coefficient;
        matched++;
      }
    }
  }
  found->source = value;
  found->start = position->constant;
  return matched == position->term_count;
}

// Where each index of some axes leads in the source, in row-major order.
static Offsets source_offsets(Context *context, Shape axes, const int64_t *strides) {
  Offsets list = {NEW_ARRAY(context, Offset, shape_bound(axes)), shape_bound(axes)};
  int64_t done = 1;
  for (int axis = axes.rank - 1; axis >= 0; axis--) {
    int64_t next = done * axes.dims[axis]->constant;
    for (int64_t at = done; at < next; at++) {
      list.items[at].from = list.items[at - done].from + strides[axis];
    }
    done = next;
  }
  return list;
}

static void add_destinations(Offsets *kinds, Layout layout) {
  int64_t group = layout_group(layout);
  int64_t width = layout.width > 0 ? layout.width : kinds[COLUMNS].count;
  int64_t panel = size_round_up(kinds[DEPTH].count, group) * width;
  for (int64_t i = 0; i < kinds[BATCH].count; i++) {
    kinds[BATCH].items[i].to = i * size_ceil_divide(kinds[COLUMNS].count, width) * panel;
  }
  for (int64_t i = 0; i < kinds[DEPTH].count; i++) {
    kinds[DEPTH].items[i].to = i / group * group * width + i % group;
  }
  for (int64_t i = 0; i < kinds[COLUMNS].count; i++) {
    kinds[COLUMNS].items[i].to = i / width * panel + i % width * group;
  }
}

const Rearrangement *rearrangement_of(Module *module, const Function *entry, Layout layout) {
  const Value *result = entry->body->results.items[0];
  Shape shape = result->type.shape;
  Rearrangement found = {0};
  int64_t strides[MAX_RANK] = {0};
  if (shape_bound(shape) == 0 || !find_strides(module, result, &found, strides)) {
    return NULL;
  }
  if (layout.width == 0) { // A single panel, as wide as the last axis.
    layout =
        (Layout){.batch_rank = shape.rank > 2 ? shape.rank - 2 : 0, .depth_rank = shape.rank > 1};
  }
  int ends[] = {0, layout.batch_rank, layout.batch_rank + layout.depth_rank, shape.rank};
  for (int kind = 0; kind < KIND_COUNT; kind++) {
    Shape axes = shape_part(shape, ends[kind], ends[kind + 1]);
    if (shape_bound(axes) > MOST_OFFSETS) {
      return NULL;
    }
    found.kinds[kind] = source_offsets(module->context, axes, strides + ends[kind]);
  }
  add_destinations(found.kinds, layout);
  return COPY_ARRAY(module->context, Rearrangement, &found, 1);
}

static Offsets block_of(Offsets all, int64_t first, int64_t most) {
  return (Offsets){all.items + first, size_min(all.count - first, most)};
}

// Inlined, so that the size is a constant and each copy one load and one store. A few columns share
// each step's offsets, and the last is moved again where they do not come out even.
static inline __attribute__((always_inline)) void
move_block(char *to, const char *from, Offsets columns, Offsets depth, int64_t bytes) {
  enum { TOGETHER = 4 };
  for (int64_t first = 0; first < columns.count; first += TOGETHER) {
    char *targets[TOGETHER];
    const char *sources[TOGETHER];
    for (int i = 0; i < TOGETHER; i++) {
      Offset column = columns.items[size_min(first + i, columns.count - 1)];
      targets[i] = to + column.to * bytes;
      sources[i] = from + column.from * bytes;
    }
    for (int64_t at = 0; at < depth.count; at++) {
      Offset step = depth.items[at];
#pragma GCC unroll 4
      for (int i = 0; i < TOGETHER; i++) {
        memcpy(targets[i] + step.to * bytes, sources[i] + step.from * bytes, (size_t)bytes);
      }
    }
  }
}

static void move_matrix(char *to, const char *from, const Offsets *kinds, int64_t bytes) {
  for (int64_t column = 0; column < kinds[COLUMNS].count; column += BLOCK_COLUMNS) {
    Offsets columns = block_of(kinds[COLUMNS], column, BLOCK_COLUMNS);
    for (int64_t step = 0; step < kinds[DEPTH].count; step += BLOCK_DEPTH) {
      Offsets depth = block_of(kinds[DEPTH], step, BLOCK_DEPTH);
      switch (bytes) {
      case 1:
        move_block(to, from, columns, depth, 1);
        break;
      case 2:
        move_block(to, from, columns, depth, 2);
        break;
      case 4:
        move_block(to, from, columns, depth, 4);
        break;
      default:
        move_block(to, from, columns, depth, 8);
      }
    }
  }
}

void rearrangement_run(const Rearrangement *rearrangement, const void *const *inputs,
                       void *result) {
  const Value *source = rearrangement->source;
  const char *data = source->node ? source->node->attributes->data : inputs[source->index];
  int64_t bytes = snug_element_bytes(source->type.element);
  Offsets batch = rearrangement->kinds[BATCH];
  for (int64_t i = 0; i < batch.count; i++) {
    move_matrix((char *)result + batch.items[i].to * bytes,
                data + (rearrangement->start + batch.items[i].from) * bytes, rearrangement->kinds,
                bytes);
  }
}
