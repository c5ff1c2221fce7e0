// Gives every stored value a place in a buffer, so that as little as possible is copied. This is
// destination passing, and the counterpart of a register allocator's coalescing.
//
// Places are offered backward through the block. A result is offered its destination: an output, a
// state, a loop's carried value or its slice of a stacked result. A value whose last use is in a
// group is offered the place of that group's result, if the group can overwrite it, or its part of
// a concat. A value takes the first offer that is safe, and otherwise gets a buffer of its own,
// from which it is copied.
#include <limits.h>

#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"
#include "runtime/cuda/limits.h"

// A stored value's live range in the block that is being placed.
typedef struct ValueRange {
  const Block *block;
  const Group *producer;
  int definition; // Positions among the block's groups.
  int last_use;
  int readers;
} ValueRange;

typedef struct Placer {
  Lowerer *lowerer;
  const Block *block;
  Values binds; // The results of the block's own binds.
} Placer;

Buffer *lower_buffer(Lowerer *lowerer, Space space, const char *name, Type type, int64_t bytes,
                     const Location *location) {
  Program *program = lowerer->program;
  Buffer *buffer = NEW(lowerer->context, Buffer);
  *buffer = (Buffer){.id = program->buffer_count++,
                     .name = name,
                     .space = space,
                     .type = type,
                     .bytes = bytes,
                     .location = location};
  if (space >= SPACE_ARENA) {
    buffer->owner = lowerer->owner;
    buffer->sharing = lowerer->sharing;
  }
  Buffers *list = space == SPACE_CONSTANT ? &program->constants : &program->states;
  list = space > SPACE_STATE ? &lowerer->routine->buffers : list;
  PUSH(lowerer->context, *list, buffer);
  return buffer;
}

Place place_of_buffer(Lowerer *lowerer, Buffer *buffer) {
  return (Place){buffer, dim_constant(lowerer->module->dims, 0), NULL};
}

Place place_of_global(Lowerer *lowerer, const Global *global) {
  Buffer *buffer = map_get(&lowerer->globals, global);
  if (!buffer) {
    Type type = module_stored_type(lowerer->module, global);
    buffer =
        lower_buffer(lowerer, global->is_mutable ? SPACE_STATE : SPACE_CONSTANT, global->name, type,
                     layout_bytes(lowerer->module->dims, global->layout, type), global->location);
    buffer->global = global;
    map_put(lowerer->context, &lowerer->globals, global, buffer);
  }
  return place_of_buffer(lowerer, buffer);
}

// Sources get their buffers when they are first read, so an unused weight is never linked.
static Place place_of_source(Lowerer *lowerer, const Value *value) {
  const Node *node = value->node;
  if (node->op == &op_global) {
    return place_of_global(lowerer, node->attributes->global);
  }
  Buffer *buffer =
      lower_buffer(lowerer, node->op == &op_seed ? SPACE_SEED : SPACE_CONSTANT, value_label(value),
                   value->type, value_bytes(value), node->location);
  buffer->data = node->attributes->data;
  return place_of_buffer(lowerer, buffer);
}

Place place_of(Lowerer *lowerer, const Value *value) {
  value = value_under(value, &op_reshape);
  Place *place = &lowerer->offers[value->id].place;
  if (!place->buffer) {
    if (!value->node || value->node->op->class != CLASS_SOURCE) {
      fail_internal(lowerer->context, "a value is read from memory but has no place");
    }
    *place = place_of_source(lowerer, value);
  }
  return *place;
}

static bool place_equal(Place a, Place b) {
  return a.buffer == b.buffer && a.offset == b.offset && !a.strides == !b.strides;
}

bool place_holds(Lowerer *lowerer, Place place, const Value *value) {
  const Value *root = value_under(value, &op_reshape);
  return lowerer->is_stored[root->id] && place_equal(place_of(lowerer, root), place);
}

Place place_part(Lowerer *lowerer, Place place, Shape whole, Shape part, int axis,
                 const Dim *start) {
  DimTable *dims = lowerer->module->dims;
  const Dim **strides = NEW_ARRAY(lowerer->context, const Dim *, part.rank);
  const Dim *offset = place.offset;
  for (int i = 0, taken = 0, given = 0; i < whole.rank; i++) {
    const Dim *stride = place.strides && !dim_is(whole.dims[i], 1)
                            ? place.strides[taken++]
                            : shape_count(dims, shape_part(whole, i + 1, whole.rank));
    offset = i == axis ? dim_add(offset, dim_multiply(start, stride)) : offset;
    if (!dim_is(part.dims[i], 1)) {
      strides[given++] = stride;
    }
  }
  bool is_dense = !place.strides && dim_is(shape_count(dims, shape_part(whole, 0, axis)), 1);
  return (Place){place.buffer, offset, is_dense ? NULL : strides};
}

const Dim *place_position(Lowerer *lowerer, Place place, Layout layout, Shape shape, Shape index) {
  if (!place.strides) {
    return dim_add(place.offset, layout_position(lowerer->module->dims, layout, shape, index));
  }
  const Dim *position = place.offset;
  for (int i = 0; i < index.rank; i++) {
    if (!dim_is(shape.dims[i], 1)) {
      position = dim_add(position, dim_multiply(index.dims[i], *place.strides++));
    }
  }
  return position;
}

const Dim *place_row_stride(Place place, Shape shape, const Dim *columns) {
  const Dim *const *stride = place.strides;
  for (int i = 0; stride && i < shape.rank; i++) {
    stride += !dim_is(shape.dims[i], 1);
  }
  const Dim *row_stride = NULL;
  const Dim *next = dim_constant(columns->table, 1); // The stride that would leave no gap.
  for (int i = shape.rank - 1; stride && i >= 0; i--) {
    if (dim_is(shape.dims[i], 1)) {
      continue;
    }
    if (!row_stride && next == columns) {
      next = row_stride = stride[-1];
    }
    if (*--stride != next) {
      return NULL;
    }
    next = dim_multiply(next, shape.dims[i]);
  }
  return row_stride ? row_stride : (!stride || next == columns ? columns : NULL);
}

static ValueRange *range_of(const Placer *placer, const Value *value) {
  ValueRange *range = &placer->lowerer->ranges[value->id];
  if (range->block != placer->block) {
    *range = (ValueRange){.block = placer->block, .definition = -1, .last_use = -1};
  }
  return range;
}

static Access access_of(const Group *group, const Value *value) {
  const Read *read = group_read(group, value);
  return read ? read->access : ACCESS_ANY;
}

// The operand that the node updates in place to give this result, or null.
static const Value *base_of(const Value *result) {
  const Node *node = result->node;
  return result->index < node_base_count(node)
             ? value_under(node->inputs[result->index], &op_reshape)
             : NULL;
}

static bool is_stacked(const Value *result) {
  return value_is(result, &op_loop) && result->index >= result->node->operand_count;
}

static bool is_alike(const Placer *placer, const Value *a, const Value *b) {
  DimTable *dims = placer->lowerer->module->dims;
  return a->type.element == b->type.element &&
         shape_count(dims, a->type.shape) == shape_count(dims, b->type.shape);
}

// A map stores only when it has loaded everything. Other kernels store node by node.
static bool stores_after_loads(const Placer *placer, const Group *group, const Node *node,
                               const Value *value) {
  for (int at = group->nodes.count - 1; group->kind != GROUP_MAP && group->nodes.items[at] != node;
       at--) {
    if (node_reads(placer->lowerer, group->nodes.items[at], value)) {
      return false;
    }
  }
  return true;
}

// Whether the group, which reads the offer's old value, may write its result over that.
static bool may_overwrite(const Placer *placer, const Group *group, const Value *result,
                          Offer offer) {
  const Node *node = result->node;
  bool is_stripe = offer.origin.rank > 0;
  if (is_stacked(result)) {
    return (is_stripe || is_alike(placer, result, offer.old)) &&
           loop_reads_own_stripes(placer->lowerer, offer, result);
  }
  Access access = access_of(group, offer.old);
  if (access == ACCESS_BASE) {
    return !is_stripe && base_of(result) == offer.old;
  }
  return node->op->class == CLASS_ELEMENTWISE &&
         stores_after_loads(placer, group, node, offer.old) &&
         (is_stripe ? group_reads_stripe_in_place(placer->lowerer, offer, group)
                    : access == ACCESS_SAME && is_alike(placer, result, offer.old));
}

// A library writes rows at any one stride, but is slow unless they start on whole accesses.
static bool suits_library(const Node *product, const Value *value, Offer offer) {
  DimTable *dims = offer.place.offset->table;
  const Dim *stride = place_row_stride(offer.place, value->type.shape,
                                       shape_count(dims, contract_shape(product).columns));
  const Dim *unit =
      dim_constant(dims, SNUG_CUDA_ACCESS_BYTES / snug_element_bytes(value->type.element));
  return !offer.old && stride && stride->high <= INT32_MAX && dim_exact_divide(stride, unit) &&
         dim_exact_divide(offer.place.offset, unit);
}

// Only what is written element by element, or part by part, can lie in a part of a larger tensor.
static bool can_be_strided(const Group *producer, const Value *value, Offer offer) {
  const Node *node = value->node;
  OpClass class = node->op->class;
  const ProductKernel *kernel = producer->nodes.items[0]->attributes->kernel;
  if (kernel && kernel->epilogue == EPILOGUE_LINEAR) {
    return suits_library(producer->nodes.items[0], value, offer);
  }
  bool is_library_call = class == CLASS_TOP_K || class == CLASS_COLLECTIVE ||
                         (kernel && kernel->epilogue != EPILOGUE_ANY);
  return !is_library_call && class != CLASS_BRANCH && class != CLASS_PACK && !base_of(value);
}

static bool place_mentions(Place place, Shape shape, const Symbol *symbol) {
  bool mentions = dim_mentions(place.offset, symbol);
  for (int i = 0; place.strides && i < shape.rank; i++) {
    mentions |= !dim_is(shape.dims[i], 1) && dim_mentions(*place.strides++, symbol);
  }
  return mentions;
}

// Where a part of a concat lies may depend on a size that is bound only after the part is made.
static bool is_known_at(const Placer *placer, Offer offer, int position) {
  FOR_EACH (bind, placer->binds) {
    if (range_of(placer, bind)->definition > position &&
        place_mentions(offer.place, offer.shape, bind->node->attributes->symbol)) {
      return false;
    }
  }
  return true;
}

// A kernel of the target may read such elements only from places that are aligned further.
static bool is_misaligned(const Placer *placer, const Value *value, Place place) {
  const ProductKernel *kernel = target_product_kernels(placer->lowerer->target);
  while (kernel->name && (kernel->alignment == 0 || kernel->left != value->type.element)) {
    kernel++;
  }
  return kernel->name && !place.strides &&
         !dim_exact_divide(place.offset, dim_constant(place.offset->table, kernel->alignment));
}

// A strided offer for a shape that splits its axes, as heads do a width, or else the offer itself.
static Offer split_offer(Context *context, Offer offer, Shape shape) {
  const Dim **strides = NEW_ARRAY(context, const Dim *, shape.rank);
  const Dim *const *outer = offer.place.strides;
  int given = 0;
  for (int i = 0, at = 0; i < offer.shape.rank; i++) {
    const Dim *rest = offer.shape.dims[i];
    const Dim *stride = dim_is(rest, 1) ? NULL : *outer++;
    for (; !dim_is(rest, 1); at++) {
      rest = at < shape.rank ? dim_exact_divide(rest, shape.dims[at]) : NULL;
      if (!rest) {
        return offer;
      }
      if (!dim_is(shape.dims[at], 1)) {
        strides[given++] = dim_multiply(stride, rest);
      }
    }
  }
  offer.place.strides = strides;
  offer.shape = shape;
  return offer;
}

// The value takes the offer if it has no place yet and that is safe. `readers` is how many of its
// readers are known to accept a strided place.
static void make_offer(const Placer *placer, const Value *value, Offer offer, int readers) {
  value = value_under(value, &op_reshape);
  const ValueRange *range = range_of(placer, value);
  Offer *taken = &placer->lowerer->offers[value->id];
  if (!range->producer || taken->place.buffer || range->definition < offer.earliest ||
      !is_known_at(placer, offer, range->definition) || is_misaligned(placer, value, offer.place)) {
    return;
  }
  if (offer.place.strides && !offer.old && value->node->op->class == CLASS_ATTENTION) {
    offer = split_offer(placer->lowerer->context, offer, value->type.shape);
  }
  if (offer.place.strides &&
      (range->readers > readers || !shapes_differ_only_by_ones(value->type.shape, offer.shape) ||
       !can_be_strided(range->producer, value, offer))) {
    return;
  }
  if (!offer.old) {
    *taken = offer;
    return;
  }
  int old_last_use = range_of(placer, offer.old)->last_use;
  // A branch leaves the decision to its arms, which know where they read the old value.
  bool is_handed_on = value->node->op == &op_branch;
  if (old_last_use < range->definition ||
      (old_last_use == range->definition &&
       (is_handed_on || may_overwrite(placer, range->producer, value, offer)))) {
    *taken = offer;
  }
}

static void offer_parts(const Placer *placer, const Group *group, int position) {
  Lowerer *lowerer = placer->lowerer;
  const Node *node = group->nodes.items[0];
  Offer whole = lowerer->offers[node->results[0]->id];
  int axis = node->attributes->axis;
  Map bases = {0};
  FOR_EACH (read, group->reads) {
    bool dies = read.access == ACCESS_BASE && range_of(placer, read.value)->last_use == position;
    map_put(lowerer->context, &bases, read.value, dies ? read.value : NULL);
  }
  // A part is written early, when the whole's place must already be free.
  if (whole.old) {
    int free_at = range_of(placer, whole.old)->last_use + 1;
    whole.earliest = free_at > whole.earliest ? free_at : whole.earliest;
  }
  const Dim *start = dim_constant(lowerer->module->dims, 0);
  for (int i = 0; i < node->operand_count; i++) {
    const Value *part = node->inputs[i];
    if (map_get(&bases, value_under(part, &op_reshape))) {
      Place place = place_part(lowerer, whole.place, node->results[0]->type.shape, part->type.shape,
                               axis, start);
      make_offer(placer, part, (Offer){place, part->type.shape, .earliest = whole.earliest}, 1);
    }
    start = dim_add(start, part->type.shape.dims[axis]);
  }
}

// Whether the loop's body, if it stacks the result over the old value, can still compute each
// stripe where it belongs. Otherwise it has to copy every stripe.
static bool stacks_directly(const Placer *placer, const Value *result, Offer whole) {
  const Block *body = result->node->blocks[0];
  const Value *part = value_under(body->results.items[result->index], &op_reshape);
  Offer stripe = stripe_offer(placer->lowerer, whole, result);
  for (int at = body->groups.count - 1; part->node->op != &op_concat; at--) {
    const Group *group = body->groups.items[at];
    bool reads = group_read(group, whole.old) != NULL;
    FOR_EACH (made, group->results) {
      if (made == part) {
        return !reads || (may_overwrite(placer, group, part, stripe) &&
                          (!is_stacked(part) || stacks_directly(placer, part, stripe)));
      }
    }
    if (reads) {
      break;
    }
  }
  return false;
}

static void offer_to_one_source(const Placer *placer, const Group *group, const Value *result,
                                int position) {
  Lowerer *lowerer = placer->lowerer;
  Offer offer = lowerer->offers[result->id];
  if (offer.place.strides ||
      (group->kind == GROUP_OTHER && !base_of(result) && !is_stacked(result))) {
    return;
  }
  Read base = {(Value *)base_of(result), ACCESS_BASE};
  Reads candidates = base.value ? (Reads){&base, 1, 1} : group->reads;
  FOR_EACH (read, candidates) {
    const Offer *taken = &lowerer->offers[read.value->id];
    const ValueRange *range = range_of(placer, read.value);
    Offer over = {offer.place, result->type.shape, .old = read.value};
    if (!taken->place.buffer && range->producer && range->last_use == position &&
        value_layout(read.value).width == 0 && may_overwrite(placer, group, result, over) &&
        (!is_stacked(result) || stacks_directly(placer, result, over))) {
      make_offer(placer, read.value, offer, 0);
      if (taken->place.buffer) {
        lowerer->offers[result->id] = over; // A loop's body has to know what it writes over.
        return;
      }
    }
  }
}

// A value that an arm only passes on can be made in the branch's place, for the other arm to
// overwrite. A state has to wait for the checks in the arms.
static void offer_to_passed_value(const Placer *placer, const Value *result, int position) {
  Offer *offers = placer->lowerer->offers;
  Place place = offers[result->id].place;
  if (place.strides || (place.buffer->space == SPACE_STATE && node_can_fail(result->node))) {
    return;
  }
  for (int arm = 0; arm < 2; arm++) {
    const Value *value = branch_passed_value(result, arm);
    if (!value || value->block != placer->block || offers[value->id].place.buffer ||
        range_of(placer, value)->last_use != position || value_layout(value).width > 0) {
      continue;
    }
    make_offer(placer, value, offers[result->id], 0);
    if (offers[value->id].place.buffer) {
      offers[result->id] = (Offer){place, result->type.shape, .old = value};
      return;
    }
  }
}

// A loop that `stream` makes spans many lines and has many results. For people, each comes from the
// node inside that computes it.
static const Value *value_inside_loops(const Value *value) {
  while (value->node->op == &op_loop) {
    const Block *body = value->node->blocks[0];
    const Value *inner = value_under(body->results.items[value->index], &op_reshape);
    if (!inner->node || inner->block != body) {
      break;
    }
    value = inner;
  }
  return value;
}

static Buffer *buffer_for_result(Lowerer *lowerer, const Value *result) {
  const Value *origin = value_inside_loops(result);
  return lower_buffer(lowerer, lowerer->sharing ? SPACE_THREAD : SPACE_ARENA,
                      result->name ? result->name : value_label(origin), result->type,
                      value_bytes(result), value_location(origin));
}

static void place_group(const Placer *placer, const Group *group, int position) {
  Lowerer *lowerer = placer->lowerer;
  FOR_EACH (result, group->results) {
    if (!lowerer->is_stored[result->id]) {
      continue;
    }
    Offer *offer = &lowerer->offers[result->id];
    if (!offer->place.buffer) {
      Buffer *buffer = buffer_for_result(lowerer, result);
      *offer = (Offer){place_of_buffer(lowerer, buffer), .shape = result->type.shape};
    }
    if (result->node->op == &op_concat && group->kind == GROUP_OTHER) {
      offer_parts(placer, group, position);
    } else if (result->node->op == &op_branch) {
      offer_to_passed_value(placer, result, position);
    } else {
      offer_to_one_source(placer, group, result, position);
    }
  }
}

void place_block(Lowerer *lowerer, const Block *block, const Offer *results) {
  if (!lowerer->ranges) {
    lowerer->ranges = NEW_ARRAY(lowerer->context, ValueRange, block->function->value_count);
  }
  Placer placer = {.lowerer = lowerer, .block = block};
  FOR_EACH (group, block->groups) {
    FOR_EACH (read, group->reads) {
      range_of(&placer, read.value)->last_use = group_at;
      range_of(&placer, read.value)->readers++;
    }
    FOR_EACH (result, group->results) {
      range_of(&placer, result)->producer = group;
      range_of(&placer, result)->definition = group_at;
      if (value_is(result, &op_bind)) {
        PUSH(lowerer->context, placer.binds, result);
      }
    }
  }
  FOR_EACH (result, block->results) {
    range_of(&placer, value_under(result, &op_reshape))->last_use = INT_MAX;
    make_offer(&placer, result, results[result_at], 0);
  }
  for (int at = block->groups.count - 1; at >= 0; at--) {
    place_group(&placer, block->groups.items[at], at);
  }
}
