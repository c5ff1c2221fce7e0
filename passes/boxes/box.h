// Boxes: the parts of a tensor that are computed on their own.
//
// A box restricts one axis and takes the others whole. A part in several dimensions is a box of a
// box, as the tiles of nested loops are.
#ifndef PASSES_BOXES_BOX_H
#define PASSES_BOXES_BOX_H

#include "passes/analysis/tiling.h"

typedef struct Picks Picks;

// The positions `begin + i * step` of an axis, for each i below `length`, as far as they exist.
//
// A box may reach past the ends of its axis, as a tile's overlap does at the edge of an image. It
// is clipped only when it is built. Until then it stays an affine function of the tile's number,
// however many windows it has passed through, so two boxes are easy to compare and to merge.
typedef struct Box {
  int axis; // NO_AXIS for the whole tensor.
  const Dim *begin;
  int64_t step; // Positive, unless there are picks.
  const Dim *length;
  // If not null, the positions are `begin + pick * step` instead, for each of a list that is known
  // only at run time. They all exist.
  Picks *picks;
} Box;

static const Box whole_box = {.axis = NO_AXIS};

static inline Box box_range(int axis, const Dim *begin, const Dim *length) {
  return (Box){axis, begin, 1, length, NULL};
}

static inline bool box_is_range(Box box) {
  return box.step == 1 && !box.picks;
}

// The same positions along another axis, and those positions plus an offset.
Box box_on_axis(Box box, int axis);
Box box_shifted(Box box, const Dim *offset);

// The range from the first position to the last. The box has no picks.
Box box_covering(Box box);

// Whether the box has every element of the shape, in order.
bool box_is_whole(Box box, Shape shape);

// Replaces `box` by one that holds `other` too, if that is no longer than the two together.
bool box_merge(Box *box, Box other);

// The share of the shape's elements that the box has, at their bounds.
double box_share(Box box, Shape shape);

// About how many atoms the box's length has when it is clipped to this extent and written out.
// Boxes of boxes could exceed what a dimension may have, so one with more than the limit is not
// made.
enum { MOST_BOX_FACTORS = 64 };

static inline int64_t box_factors(Box box, const Dim *extent) {
  return 2 * box.begin->factors + box.length->factors + extent->factors;
}

// Positions that all exist: a box after clipping. The step may be negative.
typedef struct Section {
  const Dim *start;
  int64_t step;
  const Dim *count;
} Section;

// The box has no picks.
Section box_section(Box box, const Dim *extent);

// The positions `wanted` of a tensor that holds just the positions `held` of its axis.
Value *section_extract(Builder *builder, Value *part, int axis, Section held, Section wanted);

#endif
