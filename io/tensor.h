// A named tensor in memory, and the shapes of tensors.
#ifndef SNUG_IO_TENSOR_H
#define SNUG_IO_TENSOR_H

#include "io/error.h"
#include "runtime/core/element.h"

typedef struct SnugShape {
  int rank;
  int64_t axes[SNUG_MAX_RANK];
} SnugShape;

// The data is dense and row-major, and belongs to whoever made the record.
typedef struct SnugTensor {
  const char *name;
  SnugElement element;
  SnugShape shape;
  const void *data;
} SnugTensor;

// Data that is not in this process's memory passes through it in pieces of at most this size.
enum { SNUG_PIECE_BYTES = 1 << 20 };

// A short text that is returned by value, so that it can be an argument of printf.
typedef struct SnugShortText {
  char text[384];
} SnugShortText;

// Keeps as much as fits.
SnugShortText snug_short_text(const char *format, ...) SNUG_PRINTF_LIKE(1);

SnugShape snug_shape_of(int rank, const int64_t *axes);
bool snug_shape_equal(const SnugShape *left, const SnugShape *right);

// The number of elements, or -1 if that overflows.
int64_t snug_shape_count(const SnugShape *shape);

// The size of a dense tensor, or -1 if that overflows.
int64_t snug_shape_bytes(const SnugShape *shape, SnugElement element);

// Such as "[2, 3]".
SnugShortText snug_shape_text(const SnugShape *shape);

// The indices of the element at a row-major offset, such as "[1, 0]".
SnugShortText snug_position_text(const SnugShape *shape, int64_t offset);

#endif
