// Collects an output's rows in a scratch file. They are appended as they come, and copied into a
// second file only if their order or their shapes need it.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/data/rows.h"

#include <stdlib.h>
#include <string.h>

#include "io/scratch.h"
#include "io/stream.h"
#include "runtime/core/size.h"

enum { BUFFER_BYTES = 16 * 1024 };

// On disk it ends with the last axis that a row has.
typedef struct RowRecord {
  int64_t example;
  int64_t start;
  int64_t axes[SNUG_MAX_RANK];
} RowRecord;

static int64_t place_bytes(const SnugRows *rows) {
  return (2 + rows->largest.rank) * (int64_t)sizeof(int64_t);
}

static bool put(FILE *file, const void *data, int64_t bytes) {
  return fwrite_unlocked(data, 1, (size_t)bytes, file) == (size_t)bytes;
}

static bool get(FILE *file, void *data, int64_t bytes) {
  return fread_unlocked(data, 1, (size_t)bytes, file) == (size_t)bytes;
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
                    int buffer_bytes, SnugIoError *error) {
  *rows = (SnugRows){element, is_ragged, .largest = *shape, .values = snug_scratch_stream(error)};
  rows->places = rows->values != NULL ? snug_scratch_stream(error) : NULL;
  rows->buffer = rows->places != NULL ? malloc(2 * (size_t)buffer_bytes) : NULL;
  if (rows->buffer != NULL) {
    rows->buffer_bytes = buffer_bytes;
    setvbuf(rows->values, rows->buffer, _IOFBF, (size_t)buffer_bytes);
    setvbuf(rows->places, rows->buffer + buffer_bytes, _IOFBF, (size_t)buffer_bytes);
  }
  return rows->places != NULL && (rows->buffer != NULL || snug_io_no_memory(error));
}

void snug_rows_close(SnugRows *rows) {
  FILE *files[] = {rows->values, rows->offsets, rows->places};
  for (size_t i = 0; i < sizeof files / sizeof(FILE *); i++) {
    if (files[i] != NULL) {
      fclose(files[i]);
    }
  }
  free(rows->buffer);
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

// Call this once the row has been counted.
static void include_example(SnugRows *rows, int64_t example) {
  rows->needs_arranging |= example != rows->count - 1;
  rows->example_end = example < rows->example_end ? rows->example_end : example + 1;
  if (rows->example_end - rows->group_start > rows->longest_group) {
    rows->longest_group = rows->example_end - rows->group_start;
  }
  rows->group_start = rows->example_end == rows->count ? rows->count : rows->group_start;
}

bool snug_rows_add(SnugRows *rows, int64_t example, const void *data, const SnugShape *whole,
                   const SnugShape *kept, SnugIoError *error) {
  RowRecord place;
  place.example = example;
  place.start = rows->bytes;
  memcpy(place.axes, kept->axes, sizeof place.axes);
  rows->bytes += step_bytes(rows, kept, -1);
  include_shape(rows, kept);
  include_example(rows, example);
  return (put(rows->places, &place, place_bytes(rows)) &&
          put_trimmed(rows, data, whole, kept, 0)) ||
         snug_scratch_failed(error);
}

// The values as they came, read at any place. It reads ahead only while the rows follow each other.
typedef struct RowSource {
  int descriptor;
  int64_t bytes;
  int64_t next;
  int64_t first; // The buffer holds the bytes from here up to `end`.
  int64_t end;
  char buffer[BUFFER_BYTES];
} RowSource;

static bool copy_bytes(RowSource *source, FILE *target, int64_t bytes) {
  bool ok = true;
  for (int64_t end = source->next + bytes; ok && source->next < end;) {
    if (source->next < source->first || source->next >= source->end) {
      int64_t wanted = (source->next == source->end ? source->bytes : end) - source->next;
      SnugIoError ignored;
      source->first = source->next;
      source->end = source->next + snug_size_min(wanted, BUFFER_BYTES);
      ok = snug_read_at(source->descriptor, source->first, source->buffer,
                        source->end - source->first, &ignored);
    }
    int64_t part = snug_size_min(end, source->end) - source->next;
    ok = ok && put(target, source->buffer + (source->next - source->first), part);
    source->next += part;
  }
  return ok;
}

static bool put_zeros(FILE *target, int64_t bytes) {
  static const char zeros[BUFFER_BYTES];
  bool ok = true;
  for (; ok && bytes > 0; bytes -= BUFFER_BYTES) {
    ok = put(target, zeros, snug_size_min(bytes, BUFFER_BYTES));
  }
  return ok;
}

static bool copy_padded(const SnugRows *rows, RowSource *source, const SnugShape *shape, int axis) {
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
  return ok && (axis == 0 || put_zeros(rows->values, (rows->largest.axes[axis] - length) * step));
}

// Reads the places of the group that begins with an example, and puts them in order. Gives the
// example after its last, or -1.
static int64_t read_group(const SnugRows *rows, int64_t first, char *group) {
  int64_t end = first + 1;
  for (int64_t taken = first; taken < end; taken++) {
    RowRecord place;
    if (!get(rows->places, &place, place_bytes(rows))) {
      return -1;
    }
    memcpy(group + (place.example - first) * place_bytes(rows), &place, (size_t)place_bytes(rows));
    end = place.example < end ? end : place.example + 1;
  }
  return end;
}

// Writes the offsets, if there is a file for them, and the values, if they have another source.
static bool arrange(const SnugRows *rows, RowSource *source) {
  int64_t offset = 0;
  char *group = malloc((size_t)((rows->longest_group + 1) * place_bytes(rows)));
  bool ok = group != NULL && fseeko(rows->places, 0, SEEK_SET) == 0 &&
            (rows->offsets == NULL || put(rows->offsets, &offset, sizeof offset));
  int64_t count = rows->offsets != NULL || source != NULL ? rows->count : 0;
  for (int64_t example = 0, first = 0, end = 0; ok && example < count; example++) {
    if (example == end) {
      first = example;
      end = read_group(rows, first, group);
    }
    RowRecord place;
    ok = end > 0 &&
         memcpy(&place, group + (example - first) * place_bytes(rows), (size_t)place_bytes(rows));
    SnugShape shape = snug_shape_of(ok ? rows->largest.rank : 0, place.axes);
    offset += length_on(&shape, 0);
    ok = ok && (rows->offsets == NULL || put(rows->offsets, &offset, sizeof offset));
    if (ok && source != NULL) {
      source->next = place.start;
      ok = copy_padded(rows, source, &shape, 0);
    }
  }
  free(group);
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
  FILE *unarranged = rows->values;
  if (fflush(unarranged) != 0) {
    return snug_scratch_failed(error);
  }
  RowSource source = {fileno(unarranged), .bytes = rows->bytes};
  rows->values = snug_scratch_stream(error);
  if (rows->values != NULL) {
    setvbuf(rows->values, rows->buffer, _IOFBF, (size_t)rows->buffer_bytes);
  }
  bool ok = rows->values != NULL && (arrange(rows, &source) || snug_scratch_failed(error));
  fclose(unarranged);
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
