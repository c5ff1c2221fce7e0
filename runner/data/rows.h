// Gathers the rows of one output on disk, in any order and of any shapes, and gives them back as
// one array in the order of the examples. Memory depends on neither their number nor their size,
// but only on how far they are out of order.
#ifndef SNUG_RUNNER_DATA_ROWS_H
#define SNUG_RUNNER_DATA_ROWS_H

#include <stdio.h>

#include "io/error.h"
#include "io/tensor.h"

typedef struct SnugRows {
  SnugElement element;
  bool is_ragged; // They are joined on their first axis. It is set if their lengths differ.
  int64_t count;
  SnugShape largest; // On each axis.
  int64_t total_length;
  FILE *values;
  FILE *offsets; // Once they are finished, if they are ragged.

  FILE *places; // For each row as it came: its example, where it lies, and its shape.
  char *buffer; // For the values, and then as much for the places.
  int buffer_bytes;
  // A group of rows ends where every example up to the latest has come.
  int64_t example_end;
  int64_t group_start;
  int64_t longest_group;
  int64_t bytes;
  bool needs_arranging;
} SnugRows;

// `shape` is what a row would have if there were none. The rows are to be closed whether or not
// this succeeds. Zeroed ones may be closed too.
bool snug_rows_open(SnugRows *rows, SnugElement element, const SnugShape *shape, bool is_ragged,
                    int buffer_bytes, SnugIoError *error);
void snug_rows_close(SnugRows *rows);

// Keeps the first `kept` positions on each axis of the data, which has the shape `whole`.
bool snug_rows_add(SnugRows *rows, int64_t example, const void *data, const SnugShape *whole,
                   const SnugShape *kept, SnugIoError *error);

// Once each example has its row, makes `values` the array. Axes after a row's first are filled up
// with zeros to the largest.
bool snug_rows_finish(SnugRows *rows, SnugIoError *error);

// Of that array.
SnugShape snug_rows_shape(const SnugRows *rows);

#endif
