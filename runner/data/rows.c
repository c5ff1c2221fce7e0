// Collects an output's rows in a scratch file. They are appended as they come, and copied into a
// second file only if their order or their shapes need it.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/data/rows.h"

#include <string.h>

#include "io/scratch.h"

enum { BUFFER_BYTES = 16 * 1024 };

// On disk it ends with the last axis that a row has.
typedef struct RowRecord {
  int64_t start;
  int64_t axes[SNUG_MAX_RANK];
} RowRecord;

static int64_t place_bytes(const SnugRows *rows) {
  return (1 + rows->largest.rank) * (int64_t)sizeof(int64_t);
}

static bool put(FILE *file, const void *data, int64_t bytes) {
  return fwrite(data, 1, (size_t)bytes, file) == (size_t)bytes;
}

static bool get(FILE *file, void *data, int64_t bytes) {
  return fread(data, 1, (size_t)bytes, file) == (size_t)bytes;
}

// The size of one position on an axis.
static int64_t step_bytes(const SnugRows *rows, const SnugShape *shape, int axis) {
  int64_t bytes = snug_element_bytes(rows->element);
  while (++axis < shape->rank) {
    bytes *= shape->axes[axis];
  }
  return bytes;
}

static bool agree_after(const SnugShape *left, const SnugShape *right, int axis) {
  while (++axis < left->rank) {
    if (left->axes[axis] != right->axes[axis]) {
      return false;
    }
  }
  return true;
}

static int64_t length_on(const SnugShape *shape, int axis) {
  return axis < shape->rank ? shape->axes[axis] : 1;
}

bool snug_rows_open(SnugRows *rows, SnugElement element, const SnugShape *shape, bool is_ragged,
                    SnugIoError *error) {
  *rows = (SnugRows){element, is_ragged, .largest = *shape, .values = snug_scratch_stream(error)};
  rows->places = rows->values != NULL ? snug_scratch_stream(error) : NULL;
  return rows->places != NULL;
}

void snug_rows_close(SnugRows *rows) {
  FILE *files[] = {rows->values, rows->offsets, rows->places};
  for (size_t i = 0; i < sizeof files / sizeof(FILE *); i++) {
    if (files[i] != NULL) {
      fclose(files[i]);
    }
  }
}

static bool put_trimmed(const SnugRows *rows, const char *data, const SnugShape *whole,
                        const SnugShape *kept, int axis) {
  int64_t step = step_bytes(rows, whole, axis);
  if (agree_after(whole, kept, axis)) {
    return put(rows->values, data, length_on(kept, axis) * step);
  }
  bool ok = true;
  for (int64_t i = 0; ok && i < kept->axes[axis]; i++) {
    ok = put_trimmed(rows, data + i * step, whole, kept, axis + 1);
  }
  return ok;
}

static void include_shape(SnugRows *rows, const SnugShape *shape) {
  SnugShape *largest = &rows->largest;
  if (rows->count++ == 0) {
    *largest = *shape;
  }
  rows->is_ragged |= length_on(shape, 0) != length_on(largest, 0);
  rows->needs_arranging |= !agree_after(shape, largest, 0);
  rows->total_length += length_on(shape, 0);
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->axes[axis] > largest->axes[axis]) {
      largest->axes[axis] = shape->axes[axis];
    }
  }
}

bool snug_rows_add(SnugRows *rows, int64_t example, const void *data, const SnugShape *whole,
                   const SnugShape *kept, SnugIoError *error) {
  RowRecord place = {.start = rows->bytes};
  memcpy(place.axes, kept->axes, sizeof place.axes);
  bool is_next = example == rows->next_example;
  rows->needs_arranging |= !is_next;
  rows->next_example = example + 1;
  rows->bytes += snug_shape_bytes(kept, rows->element);
  include_shape(rows, kept);
  return ((is_next || fseeko(rows->places, example * place_bytes(rows), SEEK_SET) == 0) &&
          put(rows->places, &place, place_bytes(rows)) &&
          put_trimmed(rows, data, whole, kept, 0)) ||
         snug_scratch_failed(error);
}

// Without a source, it copies zeros.
static bool copy_bytes(FILE *source, FILE *target, int64_t bytes) {
  static const char zeros[BUFFER_BYTES];
  char buffer[BUFFER_BYTES];
  bool ok = true;
  for (; ok && bytes > 0; bytes -= BUFFER_BYTES) {
    int64_t part = bytes < BUFFER_BYTES ? bytes : BUFFER_BYTES;
    ok = source != NULL ? get(source, buffer, part) && put(target, buffer, part)
                        : put(target, zeros, part);
  }
  return ok;
}

static bool copy_padded(const SnugRows *rows, FILE *source, const SnugShape *shape, int axis) {
  int64_t step = step_bytes(rows, &rows->largest, axis);
  int64_t length = length_on(shape, axis);
  bool ok = true;
  if (agree_after(shape, &rows->largest, axis)) {
    ok = copy_bytes(source, rows->values, length * step);
  } else {
    for (int64_t i = 0; ok && i < length; i++) {
      ok = copy_padded(rows, source, shape, axis + 1);
    }
  }
  return ok &&
         (axis == 0 || copy_bytes(NULL, rows->values, (rows->largest.axes[axis] - length) * step));
}

// Writes the offsets, if there is a file for them, and the values, if they have another source.
static bool arrange(const SnugRows *rows, FILE *source) {
  int64_t offset = 0;
  bool ok = fseeko(rows->places, 0, SEEK_SET) == 0 &&
            (rows->offsets == NULL || put(rows->offsets, &offset, sizeof offset));
  for (int64_t example = 0; ok && example < rows->count; example++) {
    RowRecord place = {0};
    ok = get(rows->places, &place, place_bytes(rows));
    SnugShape shape = snug_shape_of(rows->largest.rank, place.axes);
    offset += length_on(&shape, 0);
    ok = ok && (rows->offsets == NULL || put(rows->offsets, &offset, sizeof offset)) &&
         (source == NULL ||
          (fseeko(source, place.start, SEEK_SET) == 0 && copy_padded(rows, source, &shape, 0)));
  }
  return ok && fflush(rows->values) == 0 && (rows->offsets == NULL || fflush(rows->offsets) == 0);
}

bool snug_rows_finish(SnugRows *rows, SnugIoError *error) {
  if (rows->is_ragged) {
    rows->offsets = snug_scratch_stream(error);
    if (rows->offsets == NULL) {
      return false;
    }
  }
  if (!rows->needs_arranging) {
    return arrange(rows, NULL) || snug_scratch_failed(error);
  }
  FILE *source = rows->values;
  rows->values = snug_scratch_stream(error);
  bool ok = rows->values != NULL && (arrange(rows, source) || snug_scratch_failed(error));
  fclose(source);
  return ok;
}

SnugShape snug_rows_shape(const SnugRows *rows) {
  SnugShape shape = rows->largest;
  if (rows->is_ragged) {
    shape.axes[0] = rows->total_length;
    return shape;
  }
  memcpy(shape.axes + 1, rows->largest.axes, (size_t)shape.rank++ * sizeof *shape.axes);
  shape.axes[0] = rows->count;
  return shape;
}
