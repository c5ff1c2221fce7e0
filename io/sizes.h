// Works out an entry's sizes from the shapes of its inputs, and checks that they all agree.
#ifndef SNUG_IO_SIZES_H
#define SNUG_IO_SIZES_H

#include "io/error.h"
#include "io/tensor.h"
#include "runtime/core/model.h"

// The rank of an input that was not given, or the length of an axis that may be anything.
enum { SNUG_UNKNOWN = -1 };

typedef struct SnugSizeQuery {
  const SnugShape *shapes; // One for each input.
  const char *const *dims; // Each is `NAME=VALUE`.
  int dim_count;
  bool largest; // Whether sizes that nothing determines are as large as may be, or as small.
} SnugSizeQuery;

// Finds sizes that are within their bounds and give the inputs these shapes. It writes the shape of
// every input to `solved`.
bool snug_solve_sizes(const SnugEntryInfo *entry, const SnugSizeQuery *query, int64_t *sizes,
                      SnugShape *solved, SnugIoError *error);

// The first joint bound that the sizes go beyond, or null.
const SnugJointInfo *snug_broken_joint(const SnugEntryInfo *entry, const int64_t *sizes);

// The total of the tensors' ranks, which is the length of the array that holds their shapes.
int64_t snug_total_rank(const SnugTensorInfo *tensors, int count);

// A declared type, such as "f32[B, 4]".
SnugShortText snug_type_text(const SnugTensorInfo *tensor);

#endif
