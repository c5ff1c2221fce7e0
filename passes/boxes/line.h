// Bounds on a tensor of indices that is computed from positions alone, as in resizing.
#ifndef PASSES_BOXES_LINE_H
#define PASSES_BOXES_LINE_H

#include "passes/boxes/bounds.h"

// Each index at position i of an axis lies from `i * rise / run + low` to `i * rise / run + high`.
typedef struct IndexLine {
  int64_t rise;
  int64_t run;
  double low;
  double high;
} IndexLine;

// Returns whether the indices are proved to follow a rising line along the axis.
bool index_line(Bounds *bounds, const Value *indices, int axis, IndexLine *line);

// The range that holds the indices at these positions; and the range that holds every position
// whose index is in this one. Both keep the box's axis.
Box line_image(Bounds *bounds, IndexLine line, Box positions);
Box line_preimage(Bounds *bounds, IndexLine line, Box indices);

#endif
