// Reads and replaces parts of tensors. Slices and integers are one view, or one update. With
// integer tensors among the subscripts it is one gather or scatter, laid out as NumPy lays out its
// result: whole axes at the front are its batch, those at the back are carried along, and any slice
// in between is indexed by an iota, so the tensor itself is never transposed.
#include "frontend/tensors/index.h"

#include "frontend/eval/evaluate.h"
#include "frontend/tensors/tensors.h"

// What the subscripts take from one axis.
typedef struct AxisSubscript {
  SliceRange span;
  bool is_point;  // An integer or a tensor, which drops the axis.
  Value *indices; // Of a tensor, in range.
  int place;      // Of a slice: its axis in `shape`.
} AxisSubscript;

typedef struct IndexedPart {
  Value *tensor; // Behind the checks of integer subscripts.
  AxisSubscript axes[MAX_RANK];
  int rank;
  bool has_tensors;
  Shape picks;     // What the tensors broadcast to.
  int picks_place; // Where that lies in `shape`.
  Shape shape;     // Of the part, without the axes of `none`.
  Shape full_shape;
} IndexedPart;

static bool is_point(Object subscript) {
  return subscript.kind != OBJECT_NONE && subscript.kind != OBJECT_ELLIPSIS &&
         subscript.kind != OBJECT_SLICE;
}

static const Dim *select_position(Evaluator *evaluator, IndexedPart *selection, int axis,
                                  const Dim *index) {
  Context *context = evaluator->context;
  Type type = selection->tensor->type;
  const Dim *extent = type.shape.dims[axis];
  if (dim_at_most(extent, index) || dim_at_most(dim_offset(extent, 1), dim_scale(index, -1))) {
    FAIL(evaluator, "index %s is out of range for axis %d of %s", dim_text(index), axis,
         type_text(context, type));
  }
  if (index->high >= 0) {
    selection->tensor = require_at_most(evaluator, selection->tensor, index, dim_offset(extent, -1),
                                        "index {0} is out of range: the last is {1}");
  }
  if (index->low < 0) {
    selection->tensor = require_at_most(evaluator, selection->tensor, dim_scale(extent, -1), index,
                                        "index {1} is out of range: the first is {0}");
  }
  return dim_from_end(index, extent);
}

static Value *select_indices(Evaluator *evaluator, IndexedPart *selection, int axis,
                             Object subscript) {
  bool is_empty = subscript.kind == OBJECT_LIST && count_of(subscript) == 0;
  Value *indices = is_empty ? tensor_of_literal(evaluator, subscript, object_element(SNUG_I64))
                            : tensor_of(evaluator, subscript);
  const char *found = type_text(evaluator->context, indices->type);
  if (!snug_element_is_integer(indices->type.element)) {
    FAIL(evaluator, "indices must be integers, not %s", found);
  }
  Shape before = selection->picks;
  if (!broadcast_shapes(evaluator, before, indices->type.shape, &selection->picks)) {
    FAIL(evaluator, "cannot broadcast the indices %s with those of shape %s", found,
         shape_text(evaluator->context, before));
  }
  selection->has_tensors = true;
  return build_check_index(evaluator->builder, indices, selection->tensor->type.shape.dims[axis],
                           true);
}

static void select_axis(Evaluator *evaluator, IndexedPart *selection, int axis, Object subscript) {
  AxisSubscript *selector = &selection->axes[axis];
  if (subscript.kind == OBJECT_SLICE) {
    selector->span = slice_span(evaluator, subscript.slice, selector->span.length);
    return;
  }
  selector->is_point = true;
  if (is_size(subscript)) {
    const Dim *index = unwrap_dim(evaluator, subscript, "an index");
    selector->span.start = select_position(evaluator, selection, axis, index);
    selector->span.length = dim_constant(evaluator->dims, 1);
  } else if (subscript.kind == OBJECT_TENSOR || subscript.kind == OBJECT_LIST) {
    selector->indices = select_indices(evaluator, selection, axis, subscript);
  } else {
    FAIL(evaluator, "a tensor is indexed by integers, slices, `none` and `...`, not by %s",
         describe(evaluator, subscript));
  }
}

// How many axes `...` stands for. Without one, they are the last.
static int count_skipped(Evaluator *evaluator, Type type, Object subscripts) {
  int used = 0;
  int ellipses = 0;
  for (int i = 0; i < count_of(subscripts); i++) {
    ObjectKind kind = item_at(subscripts, i).kind;
    used += kind != OBJECT_NONE && kind != OBJECT_ELLIPSIS;
    ellipses += kind == OBJECT_ELLIPSIS;
  }
  if (used > type.shape.rank) {
    FAIL(evaluator, "too many subscripts for %s: %d", type_text(evaluator->context, type), used);
  }
  if (ellipses > 1) {
    FAIL(evaluator, "`...` may stand only once among subscripts");
  }
  if (count_of(subscripts) - used - ellipses > MAX_RANK) {
    FAIL(evaluator, "a tensor may have at most %d axes", MAX_RANK);
  }
  return type.shape.rank - used;
}

// NumPy's rule: the axes of the index tensors replace their subscripts if those are adjacent, and
// otherwise come first.
static int subscript_of_picks(Object subscripts) {
  int first = -1;
  for (int i = 0; i < count_of(subscripts); i++) {
    if (is_point(item_at(subscripts, i))) {
      if (first >= 0 && !is_point(item_at(subscripts, i - 1))) {
        return 0;
      }
      first = first < 0 ? i : first;
    }
  }
  return first;
}

static void lay_out(Evaluator *evaluator, IndexedPart *selection, Object subscripts, int skipped) {
  const Dim *dims[2 * MAX_RANK];
  const Dim *full_dims[3 * MAX_RANK];
  int rank = 0;
  int full_rank = 0;
  int picks_at = subscript_of_picks(subscripts);
  for (int i = 0, axis = 0; i <= count_of(subscripts); i++) {
    selection->picks_place = i == picks_at ? rank : selection->picks_place;
    for (int j = 0; i == picks_at && j < selection->picks.rank; j++) {
      dims[rank++] = full_dims[full_rank++] = selection->picks.dims[j];
    }
    bool is_past = i == count_of(subscripts);
    ObjectKind kind = is_past ? OBJECT_ELLIPSIS : item_at(subscripts, i).kind;
    if (kind == OBJECT_NONE) {
      full_dims[full_rank++] = dim_constant(evaluator->dims, 1);
      continue;
    }
    int end = is_past ? selection->rank : axis + (kind == OBJECT_ELLIPSIS ? skipped : 1);
    for (; axis < end; axis++) {
      AxisSubscript *selector = &selection->axes[axis];
      if (!selector->is_point) {
        selector->place = rank;
        dims[rank++] = full_dims[full_rank++] = selector->span.length;
      }
    }
  }
  selection->full_shape = shape_new(evaluator->dims, full_dims, full_rank);
  selection->shape = shape_new(evaluator->dims, dims, rank);
}

// The subscript as a tensor if it holds booleans and has axes, or else null.
static Value *mask_in(Evaluator *evaluator, Object subscript) {
  bool is_mask = subscript.kind == OBJECT_LIST
                     ? literal_element(evaluator, subscript) == SNUG_BOOL
                     : subscript.kind == OBJECT_TENSOR && element_of(subscript) == SNUG_BOOL &&
                           subscript.value->type.shape.rank > 0;
  return is_mask ? tensor_of(evaluator, subscript) : NULL;
}

// The mask in the shape of the tensor's axes from `first` on.
static Value *mask_for(Evaluator *evaluator, Value *mask, Type type, int first) {
  int end = first + mask->type.shape.rank;
  if (first < 0 || end > type.shape.rank ||
      shapes_differ(mask->type.shape, shape_part(type.shape, first, end))) {
    FAIL(evaluator, "the mask %s does not suit %s", type_text(evaluator->context, mask->type),
         type_text(evaluator->context, type));
  }
  return require_shape(evaluator, mask, shape_part(type.shape, first, end));
}

static int axes_taken(Evaluator *evaluator, Object subscript) {
  const Value *mask = mask_in(evaluator, subscript);
  return mask ? mask->type.shape.rank
              : subscript.kind != OBJECT_NONE && subscript.kind != OBJECT_ELLIPSIS;
}

// A mask stands for the indices of its true elements, a tensor for each of its axes.
static Object without_masks(Evaluator *evaluator, Type type, Object subscripts) {
  int skipped = type.shape.rank;
  bool has_mask = false;
  for (int i = 0; i < count_of(subscripts); i++) {
    skipped -= axes_taken(evaluator, item_at(subscripts, i));
    has_mask |= mask_in(evaluator, item_at(subscripts, i)) != NULL;
  }
  Object plain = has_mask ? list_new(evaluator->budget, NULL, 0) : subscripts;
  for (int i = 0, axis = 0; has_mask && i < count_of(subscripts); i++) {
    Object subscript = item_at(subscripts, i);
    Value *mask = mask_in(evaluator, subscript);
    Object indices = list_new(evaluator->budget, &subscript, 1);
    if (mask) {
      Object nonzero = scope_member(evaluator, evaluator->prelude, "nonzero")->value;
      Object fitted = object_tensor(mask_for(evaluator, mask, type, axis));
      indices = call_function(evaluator, nonzero, &fitted, 1);
    }
    for (int j = 0; j < count_of(indices); j++) {
      plain = list_appended(plain, item_at(indices, j));
    }
    axis += subscript.kind == OBJECT_ELLIPSIS ? skipped : axes_taken(evaluator, subscript);
  }
  return plain;
}

static SliceRange whole_span(const Dim *extent) {
  return (SliceRange){dim_constant(extent->table, 0), extent, 1};
}

static void select_part(Evaluator *evaluator, IndexedPart *selection, Value *tensor,
                        Object subscripts) {
  *selection = (IndexedPart){.tensor = tensor, .rank = tensor->type.shape.rank};
  subscripts = without_masks(evaluator, tensor->type, subscripts);
  int skipped = count_skipped(evaluator, tensor->type, subscripts);
  for (int axis = 0; axis < selection->rank; axis++) {
    selection->axes[axis].span = whole_span(tensor->type.shape.dims[axis]);
  }
  for (int i = 0, axis = 0; i < count_of(subscripts); i++) {
    Object subscript = item_at(subscripts, i);
    if (subscript.kind == OBJECT_ELLIPSIS) {
      axis += skipped;
    } else if (subscript.kind != OBJECT_NONE) {
      select_axis(evaluator, selection, axis++, subscript);
    }
  }
  lay_out(evaluator, selection, subscripts, skipped);
}

// The subscripts' ranges, in the form that `build_slice` and `build_update` take.
typedef struct SliceArguments {
  const Dim *starts[MAX_RANK];
  const Dim *lengths[MAX_RANK];
  int64_t steps[MAX_RANK];
} SliceArguments;

static SliceArguments window_of(const IndexedPart *selection) {
  SliceArguments window = {0};
  for (int axis = 0; axis < selection->rank; axis++) {
    SliceRange span = selection->axes[axis].span;
    window.starts[axis] = span.start;
    window.lengths[axis] = span.length;
    window.steps[axis] = span.step;
  }
  return window;
}

static bool is_whole(const IndexedPart *selection, int axis) {
  const AxisSubscript *selector = &selection->axes[axis];
  return !selector->is_point && selector->span.step == 1 && dim_is(selector->span.start, 0) &&
         selector->span.length == selection->tensor->type.shape.dims[axis];
}

// The indices into one axis, for each element of `shape`, which starts the selection's shape.
static Value *indices_for(Evaluator *evaluator, const IndexedPart *selection, int axis,
                          Shape shape) {
  Builder *builder = evaluator->builder;
  const AxisSubscript *selector = &selection->axes[axis];
  Value *indices = selector->indices;
  int end = selection->picks_place + selection->picks.rank;
  if (selector->is_point && !indices) {
    indices = operand_of(evaluator, object_dim(selector->span.start), SNUG_I64);
  } else if (!indices) {
    SliceRange span = selector->span;
    Type type = {SNUG_I64, {1, &span.length}};
    indices =
        build_iota(builder, type, span.step == 1 ? span.start : dim_constant(builder->dims, 0));
    if (span.step != 1) {
      Value *step = build_scalar(builder, SNUG_I64, (Scalar){.integer = span.step});
      indices = build_binary(builder, &op_multiply, indices, step);
      indices = build_binary(builder, &op_add, indices,
                             operand_of(evaluator, object_dim(span.start), SNUG_I64));
    }
    end = selector->place + 1;
  }
  int rank = indices->type.shape.rank;
  if (rank > 0) {
    indices = insert_axes(evaluator, indices, rank, shape.rank - end);
  }
  return broadcast_to(evaluator, indices, shape);
}

typedef struct GatherIndices {
  Value *indices[MAX_RANK];
  int count;
  int batch_rank;
} GatherIndices;

static GatherIndices picking_of(Evaluator *evaluator, const IndexedPart *selection) {
  GatherIndices picking = {0};
  while (picking.batch_rank < selection->picks_place && is_whole(selection, picking.batch_rank)) {
    picking.batch_rank++;
  }
  int end = selection->rank;
  while (is_whole(selection, end - 1)) {
    end--;
  }
  Shape shape = shape_part(selection->shape, 0, selection->shape.rank - (selection->rank - end));
  for (int axis = picking.batch_rank; axis < end; axis++) {
    picking.indices[picking.count++] = indices_for(evaluator, selection, axis, shape);
  }
  return picking;
}

Value *index_read(Evaluator *evaluator, Value *tensor, Object subscripts) {
  Builder *builder = evaluator->builder;
  IndexedPart selection;
  select_part(evaluator, &selection, tensor, subscripts);
  SliceArguments window = window_of(&selection);
  Value *part = build_slice(builder, selection.tensor, (Shape){selection.rank, window.lengths},
                            window.starts, window.steps);
  if (selection.has_tensors) {
    selection.tensor = part;
    for (int axis = 0; axis < selection.rank; axis++) {
      selection.axes[axis].span = whole_span(window.lengths[axis]);
    }
    GatherIndices picking = picking_of(evaluator, &selection);
    part = build_gather(builder, part, picking.indices, picking.count, picking.batch_rank);
  }
  return build_reshape(builder, part, selection.full_shape);
}

static Value *part_for(Evaluator *evaluator, Object part, Element element, Shape shape) {
  Value *value = tensor_of_literal(evaluator, part, object_element(element));
  Shape own = value->type.shape;
  while (own.rank > shape.rank && dim_is(own.dims[0], 1)) {
    own = (Shape){own.rank - 1, own.dims + 1};
  }
  if (value->type.element != element || !can_broadcast(evaluator, own, shape)) {
    FAIL(evaluator, "cannot assign %s to a part that is %s",
         type_text(evaluator->context, value->type),
         type_text(evaluator->context, (Type){element, shape}));
  }
  return broadcast_to(evaluator, build_reshape(evaluator->builder, value, own), shape);
}

// x[mask] = v, where v is the same for every element or row that the mask chooses.
static Value *write_masked(Evaluator *evaluator, Value *tensor, Value *mask, Object part) {
  Shape shape = tensor->type.shape;
  int rank = mask->type.shape.rank;
  mask = mask_for(evaluator, mask, tensor->type, 0);
  Value *row = part_for(evaluator, part, tensor->type.element, shape_part(shape, rank, shape.rank));
  mask = insert_axes(evaluator, mask, rank, shape.rank - rank);
  Object operands[] = {object_tensor(mask), object_tensor(row), object_tensor(tensor)};
  return apply_elementwise(evaluator, &op_where, operands).value;
}

// Whether the part has an axis along the elements or rows that the mask chooses.
static bool differs_by_row(Evaluator *evaluator, Type type, Object mask, Object part) {
  Shape shape = tensor_of_literal(evaluator, part, object_element(type.element))->type.shape;
  int axis = shape.rank - 1 - (type.shape.rank - mask.value->type.shape.rank);
  return axis >= 0 && axis < shape.rank && !dim_is(shape.dims[axis], 1);
}

Value *index_write(Evaluator *evaluator, Value *tensor, Object subscripts, Object part) {
  Builder *builder = evaluator->builder;
  Object first = count_of(subscripts) == 1 ? item_at(subscripts, 0) : object_none();
  if (first.kind == OBJECT_TENSOR && element_of(first) == SNUG_BOOL &&
      !differs_by_row(evaluator, tensor->type, first, part)) {
    return write_masked(evaluator, tensor, tensor_of(evaluator, first), part);
  }
  IndexedPart selection;
  select_part(evaluator, &selection, tensor, subscripts);
  Value *value = part_for(evaluator, part, tensor->type.element, selection.full_shape);
  if (selection.has_tensors) {
    GatherIndices picking = picking_of(evaluator, &selection);
    return build_scatter(builder, selection.tensor, build_reshape(builder, value, selection.shape),
                         picking.indices, picking.count, picking.batch_rank, COMBINE_NONE);
  }
  SliceArguments window = window_of(&selection);
  value = build_reshape(builder, value, (Shape){selection.rank, window.lengths});
  return build_update(builder, selection.tensor, value, window.starts, window.steps);
}
