// Turns the maps between the products into a formula, and proves which keys a query can see.
//
// A map that differs from query to query and from key to key becomes a line, since it would be as
// large as the scores if fusion chose to store it. Anything else is a term, and stays in the graph.
#include "passes/attention/attention.h"

#include <math.h>

typedef struct FormulaWriter {
  Rewriter *rewriter;
  Builder *builder;
  const Match *match;
  Attention *attention;
  Values operands;
  int tensor_count;
  Map known; // From a point, or a dimension, to its line.
  int visits;
  bool has_failed;
} FormulaWriter;

static int add_line(FormulaWriter *writer, FormulaLine line) {
  Attention *attention = writer->attention;
  writer->has_failed |= attention->line_count == MOST_LINES;
  if (writer->has_failed) {
    return LINE_PRODUCT;
  }
  attention->lines[attention->line_count] = line;
  return attention->line_count++;
}

static int add_term(FormulaWriter *writer, Value *term) {
  if (!term) {
    writer->has_failed = true;
    return LINE_PRODUCT;
  }
  int number = writer->operands.count - writer->tensor_count;
  PUSH(writer->builder->context, writer->operands, term);
  return add_line(writer, (FormulaLine){NULL, term->type.element, {number}});
}

static int add_cast(FormulaWriter *writer, int line, Element element) {
  return writer->attention->lines[line].element == element
             ? line
             : add_line(writer, (FormulaLine){&op_cast, element, {line}});
}

static int add_float(FormulaWriter *writer, double number) {
  return add_term(writer, build_scalar(writer->builder, SNUG_F32, (Scalar){.real = number}));
}

static int remember(FormulaWriter *writer, const void *key, size_t bytes, int line) {
  Context *context = writer->builder->function->arena;
  map_put_bytes(context, &writer->known, key, bytes, COPY_ARRAY(context, int, &line, 1));
  return line;
}

// Maps

// Null if there is only one.
static const Symbol *position_symbol(AxisGroup group) {
  return dim_symbol(group.index.dims[group.index.rank - 1]);
}

static bool varies_along(Point point, AxisGroup group) {
  const Symbol *symbol = position_symbol(group);
  bool varies = false;
  for (int axis = 0; symbol && axis < point.index.rank; axis++) {
    varies |= dim_mentions(point.index.dims[axis], symbol);
  }
  return varies;
}

static bool is_line(const Match *match, Point point) {
  const Node *node = point.value->node;
  return node && node->op->class == CLASS_ELEMENTWISE &&
         (map_get(&match->readers, point.value) ||
          (varies_along(point, match->axes.first) && varies_along(point, match->axes.second)));
}

static int add_point(FormulaWriter *writer, Point point);

static int add_map(FormulaWriter *writer, Point point) {
  const Node *node = point.value->node;
  FormulaLine line = {node->op, point.value->type.element, {0}};
  for (int i = 0; i < node->operand_count; i++) {
    line.arguments[i] =
        add_point(writer, point_operand(writer->builder->module, point, node->op, i));
  }
  return add_line(writer, line);
}

static int add_point(FormulaWriter *writer, Point point) {
  const void *key[MAX_RANK + 1] = {point.value};
  for (int axis = 0; axis < point.index.rank; axis++) {
    key[axis + 1] = point.index.dims[axis];
  }
  const int *known = map_get_bytes(&writer->known, key, sizeof key);
  // Counting points as they are met also bounds the depth of the recursion.
  writer->has_failed |= ++writer->visits > 4 * MOST_LINES;
  if (known || writer->has_failed) {
    return known ? *known : LINE_PRODUCT;
  }
  int line;
  if (point.value == writer->match->product.value) {
    line = add_cast(writer, LINE_PRODUCT, point.value->type.element);
  } else if (is_line(writer->match, point)) {
    line = add_map(writer, point);
  } else {
    line = add_term(writer, point_tensor(writer->rewriter, point));
  }
  return remember(writer, key, sizeof key, line);
}

// They are applied in f32, whatever the program rounded to in between.
static int add_scalings(FormulaWriter *writer, Scalings scalings, int start) {
  int line = start;
  for (int at = scalings.count - 1; at >= 0; at--) {
    Scaling scaling = scalings.items[at];
    FormulaLine next = {scaling.op, SNUG_F32, {line}};
    if (scaling.op == &op_where) {
      next.arguments[0] = add_point(writer, scaling.other);
      next.arguments[scaling.operand] = line;
      next.arguments[3 - scaling.operand] = add_float(writer, 0);
    } else if (scaling.other.value) {
      next.arguments[1] = add_cast(writer, add_point(writer, scaling.other), SNUG_F32);
    } else if (scaling.op->arity == 2) {
      next.arguments[1] = add_scalings(writer, scaling.addend, start);
    }
    line = add_line(writer, next);
  }
  return line;
}

// What the steps make of 1.
static int add_factor(FormulaWriter *writer, Scalings scalings) {
  return scalings.count > 0 ? add_scalings(writer, scalings, add_float(writer, 1)) : NO_LINE;
}

static Scalings selections_of(const Match *match) {
  Scalings selections = {0};
  FOR_EACH (factor, match->factors) {
    if (factor.op == &op_where && !match->divides_late) {
      PUSH(match->uses->module->context, selections, factor);
    }
  }
  return selections;
}

// Ranges

static bool never_falls(const Dim *dim, const Symbol *symbol);

static bool atom_never_falls(const Atom *atom, const Symbol *symbol) {
  if (atom->kind == ATOM_FLOOR_DIVIDE) {
    return never_falls(atom->left, symbol) && !dim_mentions(atom->right, symbol) &&
           atom->right->low >= 0;
  }
  return atom->symbol || (never_falls(atom->left, symbol) && never_falls(atom->right, symbol));
}

// Splits a term into its first atom that mentions the symbol, if any, and the rest.
static const Atom *split_term(DimTable *dims, const Term *term, const Symbol *symbol,
                              const Dim **rest) {
  const Atom *found = NULL;
  *rest = dim_constant(dims, term->coefficient);
  for (int i = 0; i < term->atom_count; i++) {
    if (!found && dim_mentions(term->atoms[i]->dim, symbol)) {
      found = term->atoms[i];
    } else {
      *rest = dim_multiply(*rest, term->atoms[i]->dim);
    }
  }
  return found;
}

static bool never_falls(const Dim *dim, const Symbol *symbol) {
  bool holds = true;
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const Dim *rest;
    const Atom *atom = split_term(dim->table, term, symbol, &rest);
    holds &=
        !atom || (rest->low >= 0 && !dim_mentions(rest, symbol) && atom_never_falls(atom, symbol));
  }
  return holds;
}

static int add_integers(FormulaWriter *writer, const Op *op, int a, int b) {
  return add_line(writer, (FormulaLine){op, SNUG_I64, {a, b}});
}

static int add_dim(FormulaWriter *writer, const Dim *dim, const Symbol *position);

static int add_atom(FormulaWriter *writer, const Atom *atom, const Symbol *position) {
  static const Op *const ops[] = {
      [ATOM_FLOOR_DIVIDE] = &op_floor_divide, [ATOM_MIN] = &op_minimum, [ATOM_MAX] = &op_maximum};
  if (atom->symbol) {
    return add_dim(writer, atom->dim, position);
  }
  int left = add_dim(writer, atom->left, position);
  return add_integers(writer, ops[atom->kind], left, add_dim(writer, atom->right, position));
}

// The position has a line already.
static int add_dim(FormulaWriter *writer, const Dim *dim, const Symbol *position) {
  const int *known = map_get_bytes(&writer->known, &dim->id, sizeof dim->id);
  if (known) {
    return *known;
  }
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const Dim *factor;
    const Atom *atom = split_term(dim->table, term, position, &factor);
    if (atom) {
      int line = add_atom(writer, atom, position);
      const Dim *rest = dim_subtract(dim, dim_multiply(factor, atom->dim));
      if (!dim_is(factor, 1)) {
        line = add_integers(writer, &op_multiply, line, add_dim(writer, factor, position));
      }
      return dim_is(rest, 0) ? line
                             : add_integers(writer, &op_add, line, add_dim(writer, rest, position));
    }
  }
  Value *size = build_iota(writer->builder, (Type){SNUG_I64, {0}}, dim);
  return remember(writer, &dim->id, sizeof dim->id, add_term(writer, size));
}

// The positions of the queries are a term, so that they follow any tiling.
static void add_positions(FormulaWriter *writer, const Symbol *position) {
  Builder *builder = writer->builder;
  Shape shape = matrix_axes_joined(builder->dims, writer->match->axes).shape;
  int axis = shape.rank - 2;
  Value *iota = build_iota(builder, (Type){SNUG_I64, shape_part(shape, axis, axis + 1)},
                           dim_constant(builder->dims, 0));
  int line = add_term(writer, build_spread(builder, iota, shape, ~(1U << axis)));
  remember(writer, &position->dim->id, sizeof position->dim->id, line);
}

// The keys that the query at this position may see, whatever its head. The analysis keeps a loop's
// round in its answer, and takes all values of any other index at once.
static Span keys_seen(const Match *match, MaskAnalysis *masks, const Symbol *round) {
  const Symbol *query = position_symbol(match->axes.first);
  const Symbol *key = position_symbol(match->axes.second);
  Shape index = match->score.index;
  for (int axis = 0; query && axis < index.rank; axis++) {
    index = shape_with(index, axis, dim_substitute(index.dims[axis], query, round->dim));
  }
  return masks && key
             ? mask_span_at(masks, match->score.value, index, key, (Scalar){.real = -INFINITY})
             : (Span){0};
}

static void add_range(FormulaWriter *writer, MaskAnalysis *masks) {
  Shape rows = writer->match->axes.first.shape;
  const Dim *keys = writer->match->axes.second.shape.dims[0];
  const Symbol *position = symbol_below(SYMBOL_ROUND, "query", rows.dims[rows.rank - 1]);
  Span span = keys_seen(writer->match, masks, position);
  const Dim *ends[] = {span.first, span.last ? dim_offset(span.last, 1) : NULL};
  bool has_positions = false;
  for (int i = 0; i < 2 && !span.is_empty; i++) {
    const Dim *end = ends[i] ? dim_min(dim_max(ends[i], dim_constant(keys->table, 0)), keys) : NULL;
    if (end && !dim_is_in_kernel(end) && never_falls(end, position)) {
      if (!has_positions) {
        add_positions(writer, position);
      }
      has_positions = true;
      writer->attention->parts[PART_START + i] = add_dim(writer, end, position);
    }
  }
}

const Node *build_with_formula(Rewriter *rewriter, const Match *match, MaskAnalysis *masks,
                               const Op *op, Values tensors, Attention *attention) {
  Builder *builder = rewriter->builder;
  FormulaWriter writer = {rewriter, builder, match, attention, .tensor_count = tensors.count};
  FOR_EACH (tensor, tensors) {
    PUSH(builder->context, writer.operands, tensor);
  }
  for (int part = 0; part < PART_COUNT; part++) {
    attention->parts[part] = NO_LINE;
  }
  while (attention->line_count < FIRST_OWN_LINE) {
    add_line(&writer, (FormulaLine){.element = SNUG_F32});
  }
  attention->parts[PART_SCORE] = add_cast(&writer, add_point(&writer, match->score), SNUG_F32);
  attention->parts[PART_FACTOR] = add_factor(&writer, match->factors);
  attention->parts[PART_KEPT] = add_factor(&writer, selections_of(match));
  if (op != &op_attention) {
    attention->parts[PART_PRODUCT_GRADIENT] =
        add_scalings(&writer, match->derivative, LINE_SCORE_GRADIENT);
  }
  add_range(&writer, masks);
  return writer.has_failed ? NULL
                           : builder_add(builder, op, writer.operands.items, writer.operands.count,
                                         &(Attributes){.attention = attention});
}
