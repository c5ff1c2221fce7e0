// Finds the squares of a convolution for which Winograd's method is as good as a sum of products.
//
// Both ways round in proportion to what they add up. The direct way adds up one 3 x 3 window, and
// Winograd's the whole patch under the square, with all nine taps mixed. Let peak[o] be the largest
// magnitude among the weights of output o, and gain[c] the least number for which
//
//     |w[tap, c, o]| <= peak[o] * gain[c]
//
// throughout. Call the sum of (gain[c] * x[pixel, c])^2 over some pixels their energy. With errors
// that add up as independent ones do, and but for a constant factor of the method's,
//
//     Winograd's error  <=  epsilon * peak[o] * sqrt(the energy of the patch)
//     the direct error  ~   epsilon * peak[o] * sqrt(the energy of the window)
//
// where the second holds if the weights are even: if many of them come near their bound. Four
// windows cover a patch. So the first is within a fixed factor of the second if the weights are
// even and the windows of the square have like energies. The peaks and the gains take out the
// scales of single channels, which do the method no harm. An infinity or a NaN fails its
// test, and the energy overflows long before any of the method's own sums can.
#include <float.h>
#include <math.h>

#include "ir/build.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/winograd.h"

// The axes of the weights, [row, column, input, output].
enum { TAP_AXES = 1 << 0 | 1 << 1, INPUT_AXIS = 1 << 2, OUTPUT_AXIS = 1 << 3 };

// The limits of the tests on energies and on weights. docs/precision.md says how often they fail.
static const double ENERGY_RATIO = 64;
static const double WEIGHT_RATIO = 256;
static const double NEAR_SHARE = 0.25;

// A finite energy keeps gain * x below 2^64. These keep x and w * x as far below 2^128 as the
// method's factors and its sum over the channels need.
static const double LEAST_GAIN = 0x1p-40;
static const double LARGEST_PEAK = 0x1p32;

// Squares of tiny values underflow. Whatever is not 0 adds a trace to the energy, so that only
// zeros have none, and an energy that is not far above the traces is not trusted.
static const double TRACE = 0x1p-120;
static const double LEAST_ENERGY = 0x1p-96;

static Value *number(Builder *builder, double value) {
  return build_scalar(builder, SNUG_F32, (Scalar){.real = value});
}

static Value *with_number(Builder *builder, const Op *op, Value *x, double value) {
  return build_binary(builder, op, x, number(builder, value));
}

static Value *all_of(Builder *builder, Value *tests) {
  return build_reduce(builder, tests, axes_from(0, tests->type.shape.rank), COMBINE_MIN);
}

// Whether each is within WEIGHT_RATIO of its bound.
static Value *are_near(Builder *builder, Value *sizes, Value *bounds) {
  return build_binary(builder, &op_less_equal,
                      with_number(builder, &op_divide, bounds, WEIGHT_RATIO), sizes);
}

// NaN unless the weights are even: each tap of each output has a share of its inputs near their
// bounds, and each tap of each input is near its bound for some output.
static Value *channel_gains(Builder *builder, Value *weights) {
  Shape shape = weights->type.shape;
  Value *sizes = build_unary(builder, &op_abs, weights);
  Value *peak = build_reduce(builder, sizes, TAP_AXES | INPUT_AXIS, COMBINE_MAX);
  Value *peaks = build_broadcast(builder, peak, shape);
  Value *shares =
      build_binary(builder, &op_divide, sizes, with_number(builder, &op_maximum, peaks, FLT_MIN));
  Value *tap_gains = with_number(
      builder, &op_maximum, build_reduce(builder, shares, OUTPUT_AXIS, COMBINE_MAX), LEAST_GAIN);
  Value *gain = build_reduce(builder, tap_gains, TAP_AXES, COMBINE_MAX);

  Value *bounds = build_binary(builder, &op_multiply, peaks,
                               build_spread(builder, gain, shape, TAP_AXES | OUTPUT_AXIS));
  Value *near_counts =
      build_reduce(builder, build_cast(builder, are_near(builder, sizes, bounds), SNUG_F32),
                   INPUT_AXIS, COMBINE_SUM);
  Value *enough = number(builder, NEAR_SHARE * (double)shape_bound(gain->type.shape));
  Value *tests[] = {
      build_binary(builder, &op_less_equal, enough, near_counts),
      are_near(builder, tap_gains, build_broadcast(builder, gain, tap_gains->type.shape)),
      with_number(builder, &op_less, peak, LARGEST_PEAK),
  };
  for (int i = 0; i < COUNT_OF(tests); i++) {
    Value *holds = all_of(builder, tests[i]);
    gain = build_where(builder, holds, gain, number(builder, NAN));
  }
  return gain;
}

// [batch, height, width]
static Value *pixel_energies(Builder *builder, Value *image, Value *gain) {
  Value *weighed =
      build_binary(builder, &op_multiply, image, build_broadcast(builder, gain, image->type.shape));
  Value *trace = with_number(builder, &op_minimum, build_unary(builder, &op_abs, image), TRACE);
  Value *terms =
      build_binary(builder, &op_add, build_binary(builder, &op_multiply, weighed, weighed), trace);
  Value *energies = build_reduce(builder, terms, 1 << CHANNELS, COMBINE_SUM);
  energies->name = "energy";
  return energies;
}

// Infinite for the results that only complete the last square along the axis.
static Value *only_within(Builder *builder, Value *energies, int axis, const Dim *length) {
  Shape shape = energies->type.shape;
  if (shape.dims[axis] == length) {
    return energies;
  }
  Type type = {SNUG_I32, shape_part(shape, axis, axis + 1)};
  Value *past = build_iota(builder, type, dim_scale(length, -1));
  past = build_spread(builder, past, shape, axes_from(0, shape.rank) & ~(1U << axis));
  Value *zero = build_scalar(builder, SNUG_I32, (Scalar){0});
  return build_where(builder, build_binary(builder, &op_less, past, zero), energies,
                     number(builder, INFINITY));
}

static Value *pooled(Builder *builder, Value *energies, int side, int step, Combiner combiner) {
  return build_reduce(builder, build_patches(builder, energies, side, step), axes_from(3, 2),
                      combiner);
}

// One pixel alone does not vouch for a window, as the weight that it meets there may be small.
Value *build_tame_squares(Builder *builder, Value *image, Value *weights, int square,
                          Shape result) {
  Value *pixels = pixel_energies(builder, image, channel_gains(builder, weights));
  Value *windows = pooled(builder, pixels, TAPS, 1, COMBINE_SUM);
  Value *but_one =
      build_binary(builder, &op_subtract, windows, pooled(builder, pixels, TAPS, 1, COMBINE_MAX));
  for (int axis = HEIGHT; axis <= WIDTH; axis++) {
    but_one = only_within(builder, but_one, axis, result.dims[axis]);
  }
  Value *most = pooled(builder, windows, square, square, COMBINE_MAX);
  Value *least = pooled(builder, but_one, square, square, COMBINE_MIN);
  Value *needed = with_number(builder, &op_maximum,
                              with_number(builder, &op_divide, most, ENERGY_RATIO), LEAST_ENERGY);
  // The comparison is strict, so an infinite energy fails it.
  Value *tame = build_binary(builder, &op_or, build_binary(builder, &op_less, needed, least),
                             with_number(builder, &op_equal, most, 0));
  tame->name = "tame";
  return tame;
}
