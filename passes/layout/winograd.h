// What winograd.c and outliers.c share.
#ifndef PASSES_LAYOUT_WINOGRAD_H
#define PASSES_LAYOUT_WINOGRAD_H

#include "ir/build.h"

// A kernel's side, and the axes of an image [batch, height, width, channels].
enum { TAPS = 3, HEIGHT = 1, WIDTH = 2, CHANNELS = 3 };

// The patches of `side` x `side` pixels that lie `step` apart, on two new last axes.
static inline Value *build_patches(Builder *builder, Value *image, int side, int step) {
  const Dim *size = dim_constant(builder->dims, side);
  return build_unfold(builder, build_unfold(builder, image, HEIGHT, size, step, 1), WIDTH, size,
                      step, 1);
}

// A bool for each square of results, [batch, height, width]: whether Winograd's method may compute
// it. The image is padded to whole squares, and `result` is the convolution's own shape.
Value *build_tame_squares(Builder *builder, Value *image, Value *weights, int square, Shape result);

#endif
