// Interval arithmetic around a line: follows a tensor of indices back to iotas and literals.
#include "passes/boxes/line.h"

#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/boxes/rules.h"
#include "support/sizes.h"

enum {
  MOST_STEPS = 256,
  COMMON_RUN = 720720, // Every number up to 16 divides it, so the usual scales are exact.
  MOST_MAGNITUDE = 1 << 30,
};

// The elements at position i lie from `slope * i + low` to `slope * i + high`. If nothing is known,
// `low` is NaN.
typedef struct Band {
  double slope;
  double low;
  double high;
} Band;

typedef struct LineSearch {
  Bounds *bounds;
  int steps;
} LineSearch;

static const Band unknown = {0, NAN, NAN};

static Band band_of(LineSearch *search, const Value *value, int axis);

static Band shifted(Band band, double low, double high) {
  return (Band){band.slope, band.low + low, band.high + high};
}

static Band scaled(Band band, double factor) {
  return (Band){band.slope * factor, (factor < 0 ? band.high : band.low) * factor,
                (factor < 0 ? band.low : band.high) * factor};
}

static bool is_number(Band band) {
  return band.slope == 0 && band.low == band.high;
}

static double last_position(const Value *value, int axis) {
  return axis == NO_AXIS ? 0 : (double)value->type.shape.dims[axis]->high - 1;
}

// The line as a fraction, with the error of that in its margins.
static IndexLine as_fraction(Band band, double last) {
  int64_t rise = (int64_t)round(band.slope * COMMON_RUN);
  int64_t divisor = size_common_divisor(size_abs(rise), COMMON_RUN);
  double error = fabs(band.slope - (double)rise / COMMON_RUN) * last;
  return (IndexLine){rise / divisor, COMMON_RUN / divisor, band.low - error, band.high + error};
}

// A limit that is a size rises with the length of the axis, which its interval would not show.
static double least_headroom(const Value *limit, Band of_limit, Band band, const Dim *length) {
  limit = value_under(value_under_views(limit), &op_cast);
  if (!value_is(limit, &op_iota) || limit->type.shape.rank > 0) {
    return of_limit.low - band.slope * (double)(length->high - 1);
  }
  IndexLine line = as_fraction((Band){band.slope, 0, 0}, (double)length->high);
  const Dim *room = dim_subtract(dim_scale(limit->node->attributes->dim, line.run),
                                 dim_scale(dim_offset(length, -1), line.rise));
  return (double)room->low / (double)line.run + line.low;
}

// Of a maximum or a minimum. The first band is the steeper one.
static Band clipped(const Node *node, int axis, Band band, Band limit, const Value *limit_value) {
  if (limit.slope != 0 || band.slope < 0) {
    return unknown;
  }
  if (node->op == &op_maximum) {
    return (Band){band.slope, band.low, fmax(band.high, limit.high)};
  }
  double room = axis == NO_AXIS ? limit.low
                                : least_headroom(limit_value, limit, band,
                                                 node->results[0]->type.shape.dims[axis]);
  return (Band){band.slope, fmin(band.low, room), band.high};
}

static Band band_of_binary(const Node *node, int axis, Band a, Band b) {
  const Op *op = node->op;
  if (isnan(a.low) || isnan(b.low)) {
    return unknown;
  }
  if (op == &op_add || op == &op_subtract) {
    b = scaled(b, op == &op_add ? 1 : -1);
    return (Band){a.slope + b.slope, a.low + b.low, a.high + b.high};
  }
  if (op == &op_multiply && (is_number(a) || is_number(b))) {
    return is_number(b) ? scaled(a, b.low) : scaled(b, a.low);
  }
  if ((op == &op_divide || op == &op_floor_divide) && is_number(b) && b.low != 0) {
    return shifted(scaled(a, 1 / b.low), op == &op_divide ? 0 : -1, 0);
  }
  if (op == &op_maximum || op == &op_minimum) {
    return a.slope >= b.slope ? clipped(node, axis, a, b, node->inputs[1])
                              : clipped(node, axis, b, a, node->inputs[0]);
  }
  return unknown;
}

static Band band_of_elementwise(LineSearch *search, const Node *node, int axis) {
  const Op *op = node->op;
  Band operands[2];
  for (int i = 0; i < node->operand_count && i < 2; i++) {
    const Value *operand = node->inputs[i];
    operands[i] = band_of(search, operand, operand->type.shape.rank > 0 ? axis : NO_AXIS);
  }
  if (node->operand_count != 1) {
    return node->operand_count == 2 ? band_of_binary(node, axis, operands[0], operands[1])
                                    : unknown;
  }
  bool rounds = op == &op_floor || op == &op_ceil || op == &op_round ||
                (op == &op_cast && snug_element_is_float(node->inputs[0]->type.element) &&
                 !snug_element_is_float(node->results[0]->type.element));
  if (rounds) {
    return shifted(operands[0], -1, op == &op_floor ? 0 : 1);
  }
  return op == &op_cast || op == &op_copy ? operands[0] : unknown;
}

static Band band_of_view(LineSearch *search, const Node *node, int axis) {
  const Value *source = node->inputs[0];
  const Attributes *with = node->attributes;
  if (axis != NO_AXIS && node->op == &op_unfold && axis == with->axis) {
    Band band = band_of(search, source, axis);
    Band taps =
        scaled((Band){0, 0, (double)(with->dim->high - 1)}, band.slope * (double)with->dilation);
    band.slope *= (double)with->stride;
    return shifted(band, taps.low, taps.high);
  }
  const AxisRule *rule = bounds_axis_rule(search->bounds, node);
  int factor = axis == NO_AXIS ? NO_FACTOR : rule->results[0][axis];
  int from = factor == NO_FACTOR ? NO_AXIS
                                 : factor_axis(rule->operands[0], source->type.shape.rank, factor);
  bool is_same =
      from != NO_AXIS && source->type.shape.dims[from] == node->results[0]->type.shape.dims[axis];
  return band_of(search, source, is_same ? from : NO_AXIS);
}

static Band exact_band(LineSearch *search, const Value *value, int axis) {
  const Node *node = value->node;
  if (value_is_literal(value)) {
    Scalar number = scalar_load(value->type.element, node->attributes->data, 0);
    double real = scalar_cast(value->type.element, SNUG_F64, number).real;
    return (Band){0, real, real};
  }
  if (node->op == &op_iota) {
    const Dim *start = node->attributes->dim;
    double spread = axis == NO_AXIS ? (double)shape_bound(value->type.shape) - 1 : 0;
    return (Band){axis != NO_AXIS, (double)start->low, (double)start->high + spread};
  }
  if (node->op == &op_check_index) {
    Band band = band_of(search, node->inputs[0], axis);
    return !node->attributes->wraps || (band.slope >= 0 && band.low > -1) ? band : unknown;
  }
  if (node->op->class == CLASS_ELEMENTWISE) {
    return band_of_elementwise(search, node, axis);
  }
  return node_is_view(node) ? band_of_view(search, node, axis) : unknown;
}

// A type that is too narrow would wrap, and floats are rounded.
static Band band_of(LineSearch *search, const Value *value, int axis) {
  Element element = value->type.element;
  bool is_float = snug_element_is_float(element);
  if (!value->node || ++search->steps > MOST_STEPS || snug_element_bytes(element) < 4 ||
      !(is_float || snug_element_is_signed(element))) {
    return unknown;
  }
  Band band = exact_band(search, value, axis);
  double magnitude =
      fabs(band.slope) * last_position(value, axis) + fmax(fabs(band.low), fabs(band.high));
  if (!(magnitude < MOST_MAGNITUDE)) {
    return unknown;
  }
  bool is_rounded = is_float && !value_is_literal(value) && !value_is_view(value);
  double error = is_rounded ? magnitude * (element == SNUG_F32 ? 0x1p-23 : 0x1p-50) : 0;
  return shifted(band, -error, error);
}

bool index_line(Bounds *bounds, const Value *indices, int axis, IndexLine *line) {
  Band band = band_of(&(LineSearch){bounds, 0}, indices, axis);
  if (isnan(band.low)) {
    return false;
  }
  *line = as_fraction(band, last_position(indices, axis));
  return line->rise > 0;
}

// Each rounding down takes less than 1 from the begin, which the length makes up for.
Box line_image(Bounds *bounds, IndexLine line, Box positions) {
  const Dim *run = dim_constant(bounds->module->dims, line.run);
  const Dim *risen = dim_scale(positions.begin, line.rise);
  int64_t low = (int64_t)floor(line.low);
  bounds_note_blocks(bounds, risen, run);
  return box_range(positions.axis, dim_offset(dim_floor_divide(risen, run), low),
                   dim_offset(dim_ceil_divide(dim_scale(positions.length, line.rise), line.run),
                              (int64_t)ceil(line.high) - low + 1));
}

Box line_preimage(Bounds *bounds, IndexLine line, Box indices) {
  double slope = (double)line.rise / (double)line.run;
  IndexLine inverse = {line.run, line.rise, -line.high / slope, -line.low / slope};
  return line_image(bounds, inverse, indices);
}
