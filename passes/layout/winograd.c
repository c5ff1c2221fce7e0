// Runs 3 x 3 convolutions with constant weights by Winograd's method, where that is faster.
//
// A square of m x m results is a product of two polynomials in two variables, which is found from
// their values at n x n points, with n = m + 2. So a square of the input and the weights are each
// mixed into n x n numbers, those are multiplied point by point, which over the channels is a batch
// of matrix products, and the result is mixed back. That takes 16 multiplications for 36 at m = 2,
// and 36 for 144 at m = 4. The prepared weights are larger than the plain ones by 16/9 or 36/9.
//
// Mixing lets each value of a patch reach every result of its square. So a square that outliers.c
// does not find tame is computed the direct way, from a second copy of the weights.
#include "passes/layout/winograd.h"

#include <math.h>

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

enum {
  FEWEST_CHANNELS = 16,
  LAST_KERNEL_BUFFERS = 6, // Four operands, the result and a tile.
};

// Costs, in multiply-adds.
enum {
  WEIGHT_COST = 16, // Of bringing one weight from memory.
  MIXING_COST = 10, // Of one mixed element, which is stored and loaded too.
  LEAST_COST = 1 << 22,
};

typedef struct Method {
  int square;
  double points[MOST_MIXED - 1]; // The last is infinity.
} Method;

// These points round less than 1 and 2, and their powers are still exact.
static const Method methods[] = {{2, {0, 1, -1}}, {4, {0, 0.625, -0.625, 1.5, -1.5}}};

typedef struct Mixtures {
  Mixture input;
  Mixture weights;
  Mixture output;
} Mixtures;

// The polynomial that is 0 at each of the `count` points but one, lowest power first.
static void fill_with_roots(double *coefficients, const double *points, int count, int skipped) {
  coefficients[0] = 1;
  for (int root = 0; root < count; root++) {
    for (int power = count; root != skipped && power >= 0; power--) {
      coefficients[power] =
          (power > 0 ? coefficients[power - 1] : 0) - points[root] * coefficients[power];
    }
  }
}

static const Mixtures *mixtures_for(Context *context, const Method *method) {
  int last = method->square + TAPS - 2;
  Mixtures *with = NEW(context, Mixtures);
  *with = (Mixtures){.input = {.outputs = last + 1, .inputs = last + 1},
                     .weights = {.outputs = last + 1, .inputs = TAPS},
                     .output = {.outputs = method->square, .inputs = last + 1}};
  for (int i = 0; i < last; i++) {
    fill_with_roots(with->input.factors[i], method->points, last, i);
    double value = 0;
    for (int power = 0; power < last; power++) {
      value += with->input.factors[i][power] * pow(method->points[i], power);
    }
    for (int power = 0; power < TAPS; power++) {
      with->weights.factors[i][power] = pow(method->points[i], power) / value;
    }
    for (int power = 0; power < method->square; power++) {
      with->output.factors[power][i] = pow(method->points[i], power);
    }
  }
  fill_with_roots(with->input.factors[last], method->points, last, last);
  with->weights.factors[last][TAPS - 1] = 1;
  with->output.factors[method->square - 1][last] = 1;
  return with;
}

typedef struct Converter {
  const Target *target;
  const bool *is_constant;
  const Mixtures *mixtures[COUNT_OF(methods)];
} Converter;

// What an unfold of three neighbours along the axis reads, or null if the value is no such unfold.
static Value *under_taps(const Value *value, int axis) {
  if (!value || !value_is(value, &op_unfold)) {
    return NULL;
  }
  const Attributes *with = value->node->attributes;
  bool is_dense = dim_is(with->dim, TAPS) && with->stride == 1 && with->dilation == 1;
  return is_dense && with->axis == axis ? value->node->inputs[0] : NULL;
}

// The padded image [batch, height, width, channels], if the node convolves it with weights.
static Value *convolved_image(const Converter *converter, const Node *node) {
  static const int taps_before_channels[] = {0, HEIGHT, WIDTH, 4, 5, CHANNELS};
  if (node->op != &op_contract || node->attributes->batch_rank != 0 ||
      node->attributes->depth_rank != 3 || node->inputs[1]->type.shape.rank != 4 ||
      node->inputs[0]->type.shape.rank != 6 || node->results[0]->type.element != SNUG_F32 ||
      !converter->is_constant[node->inputs[1]->id] || converter->is_constant[node->inputs[0]->id] ||
      product_stays_narrow(converter->target, node->inputs[1]) ||
      !value_is(node->inputs[0], &op_transpose)) {
    return NULL;
  }
  const Node *transpose = node->inputs[0]->node;
  for (int axis = 0; axis < COUNT_OF(taps_before_channels); axis++) {
    if (transpose->attributes->permutation[axis] != taps_before_channels[axis]) {
      return NULL;
    }
  }
  // The squares are counted from the number of results, whose formula must never be negative.
  Value *image = under_taps(under_taps(transpose->inputs[0], WIDTH), HEIGHT);
  const Dim *const *sides = image ? image->type.shape.dims : NULL;
  return sides && size_min(sides[HEIGHT]->low, sides[WIDTH]->low) >= TAPS - 1 ? image : NULL;
}

typedef enum Call { SMALL_CALL, LARGEST_CALL } Call;

// In a small call, a height or a width that varies lies midway, in ratio, between its bounds.
static double squares_along(const Dim *side, Call call, int square) {
  double low = fmax((double)side->low, 1);
  return ceil((call == SMALL_CALL ? sqrt(low * (double)side->high) : (double)side->high) / square);
}

// `square` is 1 for the direct way. Weights arrive while the rows are multiplied, so the larger of
// those two costs counts most.
static double cost_of(const Node *node, Call call, int square) {
  Shape result = node->results[0]->type.shape;
  double inputs = (double)node->inputs[1]->type.shape.dims[2]->high;
  double outputs = (double)result.dims[CHANNELS]->high;
  int64_t batch = call == SMALL_CALL ? result.dims[0]->low : result.dims[0]->high;
  double squares = (double)size_max(batch, 1) * squares_along(result.dims[HEIGHT], call, square) *
                   squares_along(result.dims[WIDTH], call, square);
  double mixing = square > 1 ? MIXING_COST * squares * (inputs + outputs) : 0;
  return pow(square + TAPS - 1, 2) * (hypot(squares, WEIGHT_COST) * inputs * outputs + mixing);
}

// Of the direct way's time, for a small call and the largest alike.
static double share_of(const Node *node, int square) {
  return (cost_of(node, SMALL_CALL, square) / cost_of(node, SMALL_CALL, 1) +
          cost_of(node, LARGEST_CALL, square) / cost_of(node, LARGEST_CALL, 1)) /
         2;
}

// A larger square has to be clearly faster, for its memory and its rounding. -1 means none.
static int choose_method(const Node *node) {
  if (cost_of(node, LARGEST_CALL, 1) < LEAST_COST ||
      node->inputs[1]->type.shape.dims[2]->high < FEWEST_CHANNELS) {
    return -1;
  }
  int best = -1;
  double least = 1;
  for (int i = 0; i < COUNT_OF(methods); i++) {
    double share = share_of(node, methods[i].square);
    if (share < 0.9 * least) {
      best = i;
      least = share;
    }
  }
  return best;
}

// Zeros complete the last square along the axis.
static Value *in_whole_squares(Builder *builder, Value *image, int axis, int square) {
  const Dim *results = dim_offset(image->type.shape.dims[axis], 1 - TAPS);
  const Dim *missing = dim_subtract(dim_scale(dim_ceil_divide(results, square), square), results);
  if (!dim_is(missing, 0)) {
    Type type = {SNUG_F32, shape_with(image->type.shape, axis, missing)};
    image = build_concat(builder, (Value *[]){image, build_filled(builder, type, (Scalar){0})}, 2,
                         axis);
  }
  return image;
}

// [batch, height, width, row, column, taps..., channels], for the results of each square.
static Value *windows_by_squares(Builder *builder, Value *patches) {
  const Dim *taps = dim_constant(builder->dims, TAPS);
  Value *windows = build_unfold(builder, patches, CHANNELS + 1, taps, 1, 1);
  windows = build_unfold(builder, windows, CHANNELS + 2, taps, 1, 1);
  return build_move_axis(builder, windows, CHANNELS, windows->type.shape.rank - 1);
}

static Value *convolve(Builder *builder, const Target *target, Value *image, Value *weights,
                       const Mixtures *with, Shape shape) {
  int square = with->output.outputs;
  image =
      in_whole_squares(builder, in_whole_squares(builder, image, HEIGHT, square), WIDTH, square);
  Value *tame = build_tame_squares(builder, image, weights, square, shape);
  Value *patches = build_patches(builder, image, with->input.inputs, square);
  // A patch's points lie together. As whole matrices they would be so evenly apart that they crowd
  // each other out of the cache.
  Value *x = build_move_axis(builder, patches, CHANNELS, 5);
  x = build_mix(builder, x, 1 << 3 | 1 << 4, &with->input);
  x->name = "mixed";
  x = build_transpose(builder, x, (int[]){3, 4, 0, HEIGHT, WIDTH, 5});
  x = build_contract(builder, x, build_mix(builder, weights, 1 << 0 | 1 << 1, &with->weights), 2,
                     1);
  x->name = "multiplied";
  x = build_transpose(builder, x, (int[]){2, 3, 0, 4, 1, 5});
  const ProductKernel *kernel = target_plain_kernel(target, SNUG_F32);
  Value *packed =
      build_pack(builder, weights, matrix_panel_layout(kernel, weights->type.shape, 0, 3));
  x = build_contract_or_mix(builder, kernel, windows_by_squares(builder, patches), packed, x, tame,
                            1 << 2 | 1 << 4, &with->output);
  Shape whole = shape_with(shape, HEIGHT, dim_scale(x->type.shape.dims[1], square));
  x = build_reshape(builder, x, shape_with(whole, WIDTH, dim_scale(x->type.shape.dims[3], square)));
  const Dim *zero = dim_constant(builder->dims, 0);
  return build_slice(builder, x, shape, (const Dim *[]){zero, zero, zero, zero}, NULL);
}

static void convert_node(Rewriter *rewriter, const Node *node) {
  Converter *converter = rewriter->data;
  const Value *image = convolved_image(converter, node);
  int method = image ? choose_method(node) : -1;
  if (method < 0) {
    rewrite_copy(rewriter, node);
    return;
  }
  rewrite_set(rewriter, node->results[0],
              convolve(rewriter->builder, converter->target, rewrite_get(rewriter, image),
                       rewrite_get(rewriter, node->inputs[1]), converter->mixtures[method],
                       node->results[0]->type.shape));
}

Function *function_with_winograd(Module *module, const Target *target, Function *function) {
  Converter converter = {.target = target,
                         .is_constant = function_constants(module->context, function)};
  bool has_any = false;
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    has_any |= convolved_image(&converter, node) && choose_method(node) >= 0;
  }
  if (!has_any || target->max_fan_in < LAST_KERNEL_BUFFERS) {
    return function;
  }
  for (int i = 0; i < COUNT_OF(methods); i++) {
    converter.mixtures[i] = mixtures_for(module->context, &methods[i]);
  }
  Rewriter hooks = {.data = &converter, .node = convert_node};
  return function_without_dead_code(module, rewrite_function(module, function, hooks));
}
