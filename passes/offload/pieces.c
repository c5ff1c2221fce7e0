// Finds the part of a buffer that one round of a loop reaches, so that a table or a stack which a
// loop walks is moved piece by piece.
//
// Every position is split into a base, which is known when the round begins, and a rest, whose
// interval gives the piece. A piece may be larger than what is used, since it is always fetched
// before it is written.
#include "ir/kernel.h"
#include "passes/offload/offload.h"
#include "support/sizes.h"

// Positions from the base, in elements. Both ends are included.
typedef struct Reach {
  const Dim *base;
  int64_t low;
  int64_t high;
} Reach;

static bool is_known_in(const Track *track, const Symbol *symbol) {
  for (; track->owner; track = track->outer) {
    if (track->owner->kind == STEP_LOOP && track->owner->node->attributes->symbol == symbol) {
      return true;
    }
  }
  return symbol->kind == SYMBOL_INPUT;
}

static const Dim *known_part(const Track *track, const Dim *offset) {
  Symbols symbols = offset->symbols;
  FOR_EACH (symbol, symbols) {
    if (!is_known_in(track, symbol)) {
      offset = dim_substitute(offset, symbol, dim_constant(offset->table, 0));
    }
  }
  return offset;
}

// One side of a matrix.
typedef struct Side {
  int64_t count;
  const Dim *stride;
} Side;

static void reach_matrix(Reach *reach, Use use, Address address, Side rows, Side columns) {
  if (address.operand != use.operand) {
    return;
  }
  const Dim *offset = use.step->operands.items[use.operand].offset;
  const Dim *rest = dim_add(dim_subtract(offset, reach->base), address.position);
  int64_t low = rest->low;
  int64_t high = rest->high;
  Side sides[] = {rows, columns};
  for (const Side *side = sides; side < sides + COUNT_OF(sides); side++) {
    if (side->count > 1) {
      low = size_add(low, size_multiply(side->count - 1, size_min(side->stride->low, 0)));
      high = size_add(high, size_multiply(side->count - 1, size_max(side->stride->high, 0)));
    }
  }
  reach->low = size_min(reach->low, low);
  reach->high = size_max(reach->high, high);
}

static void reach_element(Reach *reach, Use use, Address address) {
  reach_matrix(reach, use, address, (Side){0}, (Side){0});
}

// A packed right operand is read in whole panels, each of which lies in one piece.
static void reach_product(Reach *reach, Use use, const Product *product) {
  int64_t rows = product->rows->high;
  int64_t columns = product->columns->high;
  int64_t depth = product->depth->high;
  const Dim *one = dim_constant(product->rows->table, 1);
  reach_matrix(reach, use, product->a, (Side){rows, product->a_row_stride},
               (Side){depth, product->a_depth_stride});
  reach_matrix(reach, use, product->c, (Side){rows, product->c_row_stride}, (Side){columns, one});
  if (product->is_b_plain) {
    reach_matrix(reach, use, product->b, (Side){depth, product->b_depth_stride},
                 (Side){columns, one});
  } else if (product_kernel_packs(product->kernel)) {
    const Dim *width = product->b_depth_stride;
    reach_matrix(
        reach, use, product->b, (Side){size_multiply(depth, width->high), one},
        (Side){size_ceil_divide(columns, size_max(width->low, 1)), product->b_column_stride});
  } else {
    reach_matrix(reach, use, product->b, (Side){depth, product->b_depth_stride},
                 (Side){columns, product->b_column_stride});
  }
}

// Returns false if the step does not say what it reaches.
static bool reach_use(Reach *reach, Use use) {
  const Kernel *kernel = use.step->kernel;
  const Product *product = kernel ? kernel->product : NULL;
  if (!kernel || (product && product->a_rows.offset && product->a.operand == use.operand)) {
    return false;
  }
  if (kernel->shortcut) {
    reach_element(reach, use, *kernel->shortcut);
  }
  if (product) {
    reach_product(reach, use, product);
  }
  FOR_EACH (stage, kernel->stages) {
    FOR_EACH (instruction, stage->instructions) {
      if (instruction.kind == INSTRUCTION_LOAD) {
        reach_element(reach, use, instruction.address);
      }
    }
    reach_element(reach, use, stage->destination);
    FOR_EACH (store, stage->other_stores) {
      reach_element(reach, use, store.destination);
    }
  }
  return true;
}

// Kernels rely on the alignment of a buffer, so a piece starts at a multiple of it.
static Piece aligned_piece(Reach reach, int64_t element_bytes, int alignment) {
  DimTable *dims = reach.base->table;
  const Dim *unit = dim_constant(dims, alignment);
  const Dim *first = dim_scale(dim_offset(reach.base, reach.low), element_bytes);
  first = dim_max(first, dim_constant(dims, 0));
  const Dim *start = dim_scale(dim_floor_divide(first, unit), alignment);
  return (Piece){start,
                 (reach.high - reach.low + 1) * element_bytes + (start == first ? 0 : alignment)};
}

Piece stay_piece(const Timeline *timeline, const Stay *stay) {
  const Target *target = &timeline->program->target;
  const Use *uses = stay->tenant->uses.items;
  const Use *first = &uses[stay->visits.items[0].first_use];
  Piece outer = stay->outer->piece;
  Operand operand = first->step->operands.items[first->operand];
  if (!stay->track->owner || !dim_mentions_kind(operand.offset, SYMBOL_ROUND)) {
    return outer;
  }
  Reach reach = {known_part(stay->track, operand.offset), INT64_MAX, -INT64_MAX};
  for (const Use *use = first; use < uses + LAST(stay->visits).end_use; use++) {
    if (use->step->operands.items[use->operand].element != operand.element ||
        !reach_use(&reach, *use)) {
      return outer;
    }
  }
  int64_t element_bytes = snug_element_bytes(operand.element);
  if (reach.low > reach.high || size_add(reach.high, -reach.low) >= outer.bytes / element_bytes) {
    return outer;
  }
  Piece piece = aligned_piece(reach, element_bytes, target->alignment);
  return piece.bytes < outer.bytes ? piece : outer;
}
