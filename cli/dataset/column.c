// Keeps the values of a column, and the ends of its rows, in two temporary files.
#include "cli/dataset/column.h"

#include <inttypes.h>
#include <string.h>

#include "cli/dataset/streams.h"
#include "support/sizes.h"
#include "support/text.h"

enum { PENDING_BYTES = 256 * 1024 };

static void spool(const Column *column, FILE *file, const void *data, int64_t bytes) {
  if (fwrite(data, 1, (size_t)bytes, file) != (size_t)bytes) {
    fail_on_file(column->output->context, "write", column->output->path);
  }
}

Column *column_begin(Cleanups *cleanups, const char *name, const char *path, SnugElement element,
                     const Output *output) {
  Column *column = NEW(cleanups->context, Column);
  *column = (Column){name,
                     path,
                     element,
                     .output = output,
                     .values = stream_open_scratch(cleanups, output),
                     .pending = NEW_ARRAY(cleanups->context, char, PENDING_BYTES),
                     .offsets = stream_open_scratch(cleanups, output)};
  spool(column, column->offsets, &column->row_start, sizeof column->row_start);
  return column;
}

static void spool_pending(Column *column) {
  spool(column, column->values, column->pending, column->pending_bytes);
  column->pending_bytes = 0;
}

void column_append(Column *column, const void *values, int64_t count) {
  int64_t bytes = count * snug_element_bytes(column->element);
  if (column->pending_bytes + bytes > PENDING_BYTES) {
    spool_pending(column);
  }
  if (bytes > PENDING_BYTES) {
    spool(column, column->values, values, bytes);
  } else if (bytes > 0) {
    memcpy(column->pending + column->pending_bytes, values, (size_t)bytes);
    column->pending_bytes += bytes;
  }
  column->value_count += count;
}

void column_end_row(Column *column) {
  spool(column, column->offsets, &column->value_count, sizeof column->value_count);
  column->longest_row = size_max(column->longest_row, column->value_count - column->row_start);
  column->row_start = column->value_count;
  column->row_count++;
}

void columns_finish(Columns columns) {
  const Column *first = columns.items[0];
  const Output *output = first->output;
  FOR_EACH (column, columns) {
    spool_pending(column);
    stream_flush(output->context, column->values, output->path);
    stream_flush(output->context, column->offsets, output->path);
    if (column->row_count != first->row_count) {
      fail_with(output->context, STATUS_BAD_INPUT,
                "'%s' has %" PRId64 " line%s, but '%s' has %" PRId64
                "; each example needs a line of both, and blank lines count",
                first->path, first->row_count, first->row_count == 1 ? "" : "s", column->path,
                column->row_count);
    }
  }
}
