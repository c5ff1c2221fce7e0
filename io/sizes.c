// Solves for an entry's sizes. Each size is read off the first axis that is a linear function of
// it, or is set by `--dim`. The entry's own `input_shapes` then says what every axis must be,
// whatever formula it has.
#include "io/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/literal.h"
#include "io/suggest.h"

// Where the value of a size came from.
typedef struct SizeOrigin {
  bool known;
  const SnugTensorInfo *input; // Null for `--dim`.
  int axis;
} SizeOrigin;

typedef struct SizeSolver {
  const SnugEntryInfo *entry;
  int64_t *sizes;
  SizeOrigin *origins;
  SnugIoError *error;
} SizeSolver;

int64_t snug_total_rank(const SnugTensorInfo *tensors, int count) {
  int64_t total = 0;
  for (int i = 0; i < count; i++) {
    total += tensors[i].rank;
  }
  return total;
}

static void append_text(SnugShortText *text, const char *more) {
  size_t length = strlen(text->text);
  snprintf(text->text + length, sizeof text->text - length, "%s", more);
}

SnugShortText snug_type_text(const SnugTensorInfo *tensor) {
  SnugShortText text = {""};
  append_text(&text, snug_element_name(tensor->element));
  append_text(&text, "[");
  for (int axis = 0; axis < tensor->rank; axis++) {
    append_text(&text, axis > 0 ? ", " : "");
    append_text(&text, tensor->axes[axis].text);
  }
  append_text(&text, "]");
  return text;
}

// Adds, for instance, "B = 3 (axis 0 of input 'x')" to the message.
static bool append_size(const SizeSolver *solver, int size) {
  const SizeOrigin *origin = &solver->origins[size];
  snug_io_append(solver->error, "%s = %" PRId64, solver->entry->sizes[size].name,
                 solver->sizes[size]);
  if (origin->input != NULL) {
    return snug_io_append(solver->error, " (axis %d of input '%s')", origin->axis,
                          origin->input->name);
  }
  return snug_io_append(solver->error, origin->known ? " (--dim)" : " (assumed; --dim sets it)");
}

// On failure, the message is a clause for the caller to put its subject before.
static bool set_size(SizeSolver *solver, int size, int64_t value, SizeOrigin origin) {
  const SnugSizeInfo *info = &solver->entry->sizes[size];
  if (value > info->high) {
    return snug_io_fail(solver->error, "%s = %" PRId64 " is beyond its bound of %" PRId64,
                        info->name, value, info->high);
  }
  if (value < info->low) {
    return snug_io_fail(solver->error, "%s = %" PRId64 " is below its lower bound of %" PRId64,
                        info->name, value, info->low);
  }
  if (!solver->origins[size].known) {
    solver->sizes[size] = value;
    solver->origins[size] = origin;
  } else if (solver->sizes[size] != value) {
    snug_io_fail(solver->error, "%s = %" PRId64 " disagrees with ", info->name, value);
    return append_size(solver, size);
  }
  return true;
}

static bool apply_dim(SizeSolver *solver, const char *dim) {
  const SnugEntryInfo *entry = solver->entry;
  const char *equals = strrchr(dim, '=');
  uint64_t value = 0;
  if (equals == NULL || !snug_parse_unsigned(equals + 1, &value) || value > INT64_MAX) {
    return snug_io_misuse(solver->error, "expected a name and a whole number, as in B=8");
  }
  size_t length = (size_t)(equals - dim);
  for (int size = 0; size < entry->size_count; size++) {
    const char *name = entry->sizes[size].name;
    if (strlen(name) == length && memcmp(name, dim, length) == 0) {
      return set_size(solver, size, (int64_t)value, (SizeOrigin){.known = true});
    }
  }
  SnugShortText name = snug_short_text("%.*s", (int)length, dim);
  snug_io_misuse(solver->error, "entry '%s' has no dimension '%s'", entry->name, name.text);
  return snug_io_suggest(solver->error, name.text, SNUG_NAMES(entry->sizes, entry->size_count),
                         "dimensions");
}

static bool read_axis(SizeSolver *solver, const SnugTensorInfo *input, int axis, int64_t length) {
  const SnugAxisInfo *info = &input->axes[axis];
  int64_t scaled = 0;
  if (info->size < 0 || length == SNUG_UNKNOWN) {
    return true;
  }
  if (__builtin_sub_overflow(length, info->offset, &scaled) || scaled % info->scale != 0) {
    return snug_io_fail(solver->error, "no %s makes %s equal to that",
                        solver->entry->sizes[info->size].name, info->text);
  }
  return set_size(solver, info->size, scaled / info->scale, (SizeOrigin){true, input, axis});
}

static bool locate_axis(const SnugTensorInfo *input, int axis, int64_t length, SnugIoError *error) {
  return snug_io_locate(error, "input '%s' is %s, and was given %" PRId64 " on axis %d",
                        input->name, snug_type_text(input).text, length, axis);
}

static bool read_shape(SizeSolver *solver, const SnugTensorInfo *input, const SnugShape *shape) {
  if (shape->rank != SNUG_UNKNOWN && shape->rank != input->rank) {
    return snug_io_fail(solver->error, "input '%s' is %s, of rank %d, but was given the shape %s",
                        input->name, snug_type_text(input).text, input->rank,
                        snug_shape_text(shape).text);
  }
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!read_axis(solver, input, axis, shape->axes[axis])) {
      return locate_axis(input, axis, shape->axes[axis], solver->error);
    }
  }
  return true;
}

const SnugJointInfo *snug_broken_joint(const SnugEntryInfo *entry, const int64_t *sizes) {
  for (int i = 0; i < entry->joint_count; i++) {
    const SnugJointInfo *joint = &entry->joints[i];
    if (snug_joint_product(joint, sizes) > joint->bound) {
      return joint;
    }
  }
  return NULL;
}

// Makes each size that is still free as large as the joint bounds allow, up to `limit`. Later sizes
// go first, which favours long sequences over large batches.
static void raise_free_sizes(SizeSolver *solver, int64_t limit) {
  for (int size = solver->entry->size_count - 1; size >= 0; size--) {
    int64_t low = solver->sizes[size];
    int64_t high = solver->entry->sizes[size].high;
    high = high < limit ? high : limit;
    while (!solver->origins[size].known && low < high) {
      int64_t middle = high - (high - low) / 2;
      solver->sizes[size] = middle;
      if (snug_broken_joint(solver->entry, solver->sizes) == NULL) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    solver->sizes[size] = low;
  }
}

static bool check_joints(const SizeSolver *solver) {
  const SnugJointInfo *joint = snug_broken_joint(solver->entry, solver->sizes);
  if (joint == NULL) {
    return true;
  }
  snug_io_fail(solver->error, "%s = %" PRId64 " is beyond its bound of %" PRId64, joint->text,
               snug_joint_product(joint, solver->sizes), joint->bound);
  for (int i = 0; i < joint->size_count; i++) {
    snug_io_append(solver->error, i == 0 ? ", with " : " and ");
    append_size(solver, joint->sizes[i]);
  }
  return false;
}

static bool check_shape(const SizeSolver *solver, const SnugTensorInfo *input,
                        const SnugShape *given, const SnugShape *solved) {
  for (int axis = 0; axis < given->rank; axis++) {
    int64_t length = given->axes[axis];
    if (length != SNUG_UNKNOWN && length != solved->axes[axis]) {
      snug_io_fail(solver->error, "expected %" PRId64, solved->axes[axis]);
      const char *formula = input->axes[axis].text;
      const char *separator = ", since ";
      for (int size = 0; size < solver->entry->size_count; size++) {
        if (strstr(formula, solver->entry->sizes[size].name) != NULL) {
          snug_io_append(solver->error, "%s", separator);
          append_size(solver, size);
          separator = " and ";
        }
      }
      return locate_axis(input, axis, length, solver->error);
    }
  }
  for (int axis = 0; axis < solved->rank; axis++) {
    if (solved->axes[axis] < 0) {
      return snug_io_fail(solver->error, "these sizes give input '%s', %s, the shape %s",
                          input->name, snug_type_text(input).text, snug_shape_text(solved).text);
    }
  }
  return true;
}

static bool check_shapes(const SizeSolver *solver, const SnugShape *given, SnugShape *solved) {
  const SnugEntryInfo *entry = solver->entry;
  int64_t *axes =
      calloc((size_t)snug_total_rank(entry->inputs, entry->input_count) + 1, sizeof *axes);
  if (axes == NULL) {
    return snug_io_no_memory(solver->error);
  }
  entry->input_shapes(solver->sizes, axes);
  const int64_t *next = axes;
  bool ok = true;
  for (int i = 0; ok && i < entry->input_count; i++) {
    solved[i] = snug_shape_of(entry->inputs[i].rank, next);
    next += entry->inputs[i].rank;
    ok = check_shape(solver, &entry->inputs[i], &given[i], &solved[i]);
  }
  free(axes);
  return ok;
}

static bool solve(SizeSolver *solver, const SnugSizeQuery *query, SnugShape *solved) {
  const SnugEntryInfo *entry = solver->entry;
  for (int size = 0; size < entry->size_count; size++) {
    solver->sizes[size] = entry->sizes[size].low;
  }
  for (int i = 0; i < query->dim_count; i++) {
    if (!apply_dim(solver, query->dims[i])) {
      return snug_io_locate(solver->error, "--dim %s", query->dims[i]);
    }
  }
  for (int i = 0; i < entry->input_count; i++) {
    if (!read_shape(solver, &entry->inputs[i], &query->shapes[i])) {
      return false;
    }
  }
  if (query->largest) {
    raise_free_sizes(solver, 1); // While one size is 0, a joint bound would let another take all.
    raise_free_sizes(solver, INT64_MAX);
  }
  return check_joints(solver) && check_shapes(solver, query->shapes, solved);
}

bool snug_solve_sizes(const SnugEntryInfo *entry, const SnugSizeQuery *query, int64_t *sizes,
                      SnugShape *solved, SnugIoError *error) {
  SizeSolver solver = {entry, sizes, calloc((size_t)entry->size_count + 1, sizeof(SizeOrigin)),
                       error};
  if (solver.origins == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok = solve(&solver, query, solved);
  free(solver.origins);
  return ok;
}
