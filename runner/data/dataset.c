// Decides what becomes of each example that does not fit the bounds. Splitting and dropping
// renumber the items. The numbering is then kept on disk, so that the pieces of one long text can
// be shuffled like examples.
#include "runner/data/dataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/scratch.h"
#include "io/sizes.h"
#include "io/stream.h"
#include "runtime/core/size.h"

enum { ITEMS_AT_ONCE = 1024 };

typedef struct ItemRecord {
  int64_t example;
  int64_t piece;
  int64_t piece_count;
} ItemRecord;

static int64_t divide_up(int64_t dividend, int64_t divisor) {
  return dividend / divisor + (dividend % divisor > 0);
}

// The axis on which a column is padded, or null.
static const SnugAxisInfo *sequence_axis(const SnugDataset *dataset, int index) {
  const SnugColumn *column = &dataset->columns.items[index];
  return column->kind == SNUG_COLUMN_SEQUENCE ? &column->input->axes[1] : NULL;
}

bool snug_dataset_fits(const SnugDataset *dataset, int64_t rows, const int64_t *lengths,
                       int64_t *sizes) {
  const SnugColumns *columns = &dataset->columns;
  for (int size = 0; size < columns->entry->size_count; size++) {
    sizes[size] = size == columns->batch_axis->size ? rows : columns->sizes[size];
  }
  bool fits = rows <= columns->batch_axis->bound;
  for (int i = 0; i < columns->count; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    fits = fits && (axis == NULL || lengths[i] <= axis->bound);
    if (fits && axis != NULL && axis->size >= 0 && axis->scale > 0) {
      int64_t needed = snug_size_for(axis, lengths[i]);
      sizes[axis->size] = needed > sizes[axis->size] ? needed : sizes[axis->size];
    }
  }
  return fits && snug_broken_joint(columns->entry, sizes) == NULL;
}

// Whether the example in `spans` fits, once cut to `cap` positions and split into so many pieces.
// A cap also cuts each sequence to its own bound.
static bool fits_alone(SnugDataset *dataset, int64_t cap, int64_t pieces) {
  for (int i = 0; i < dataset->columns.count; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    int64_t length = dataset->spans[i].length;
    length = axis != NULL && cap < INT64_MAX
                 ? snug_size_min(length, snug_size_min(cap, axis->bound))
                 : length;
    dataset->lengths[i] = divide_up(length, pieces);
  }
  return snug_dataset_fits(dataset, dataset->fewest_rows, dataset->lengths, dataset->sizes);
}

static int64_t longest_sequence(const SnugDataset *dataset) {
  int64_t longest = 0;
  for (int i = 0; i < dataset->columns.count; i++) {
    if (sequence_axis(dataset, i) != NULL && dataset->spans[i].length > longest) {
      longest = dataset->spans[i].length;
    }
  }
  return longest;
}

static int64_t fewest_pieces(SnugDataset *dataset) {
  int64_t low = 1;
  int64_t high = longest_sequence(dataset);
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (fits_alone(dataset, INT64_MAX, middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static void cut(SnugDataset *dataset) {
  int64_t low = 0;
  int64_t high = longest_sequence(dataset);
  while (low < high) {
    int64_t middle = high - (high - low) / 2;
    if (fits_alone(dataset, middle, 1)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  for (int i = 0; i < dataset->columns.count; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    if (axis != NULL) {
      dataset->spans[i].length =
          snug_size_min(dataset->spans[i].length, snug_size_min(low, axis->bound));
    }
  }
}

// Pieces are of nearly equal length, since a stub of one token may give a model nothing to predict.
static void take_piece(SnugDataset *dataset, const ItemRecord *item) {
  for (int i = 0; i < dataset->columns.count; i++) {
    SnugColumnSpan *span = &dataset->spans[i];
    if (sequence_axis(dataset, i) != NULL) {
      int64_t share = span->length / item->piece_count;
      int64_t spare = span->length % item->piece_count;
      span->first += item->piece * share + snug_size_min(item->piece, spare);
      span->length = share + (item->piece < spare);
    }
  }
}

static int64_t shortest_allowed(const SnugDataset *dataset, const SnugAxisInfo *axis) {
  return axis->size < 0 ? 1 : snug_axis_low(dataset->columns.entry, axis);
}

// The first column in which the example is too short, or -1.
static int find_short(const SnugDataset *dataset) {
  for (int i = 0; i < dataset->columns.count; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    if (axis != NULL && dataset->spans[i].length < shortest_allowed(dataset, axis)) {
      return i;
    }
  }
  return -1;
}

// Whether padding the example to a lower bound could change its result unnoticed. An empty one has
// no result of its own to change.
static bool hides_padding(const SnugDataset *dataset) {
  for (int i = 0; i < dataset->columns.count; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    int64_t length = dataset->spans[i].length;
    if (axis != NULL && !dataset->columns.items[i].is_measured && length > 0 &&
        length < shortest_allowed(dataset, axis)) {
      return true;
    }
  }
  return false;
}

static bool refuse(SnugDataset *dataset, int64_t example, SnugIoError *error) {
  snug_io_fail(error, "%s: example %" PRId64 " does not fit entry '%s':",
               snug_file_path(dataset->columns.file), example, dataset->columns.entry->name);
  bool is_named = false;
  for (int i = 0; i < dataset->columns.count && !is_named; i++) {
    const SnugAxisInfo *axis = sequence_axis(dataset, i);
    int64_t length = dataset->spans[i].length;
    is_named = axis != NULL && (length > axis->bound || length < shortest_allowed(dataset, axis));
    if (is_named) {
      bool is_long = length > axis->bound;
      snug_io_append(error, " '%s' has the length %" PRId64 ", %s bound of %" PRId64 " on %s",
                     dataset->columns.items[i].input->name, length,
                     is_long ? "beyond the" : "below the lower",
                     is_long ? axis->bound : shortest_allowed(dataset, axis), axis->text);
    }
  }
  const SnugJointInfo *joint = snug_broken_joint(dataset->columns.entry, dataset->sizes);
  if (!is_named && joint != NULL) {
    snug_io_append(error, " alone, it takes %s beyond its bound of %" PRId64, joint->text,
                   joint->bound);
  }
  return snug_io_append(error, "; --overlong %s",
                        dataset->keeps_all
                            ? "cut keeps the start of long examples, and pads short ones"
                            : "split, cut or drop says what to do with such examples");
}

// How many items the example gives.
static bool judge(SnugDataset *dataset, int64_t example, SnugOverlongCounts *overlong_counts,
                  int64_t *pieces, SnugIoError *error) {
  *pieces = 1;
  if (!snug_columns_locate(&dataset->columns, example, dataset->spans, error)) {
    return false;
  }
  bool is_long = !fits_alone(dataset, INT64_MAX, 1);
  if (!is_long && find_short(dataset) < 0) {
    return true;
  }
  if (!is_long && dataset->keeps_all && !hides_padding(dataset)) {
    overlong_counts->padded++;
    return true;
  }
  if (dataset->overlong == SNUG_OVERLONG_ERROR ||
      (dataset->keeps_all && longest_sequence(dataset) == 0)) {
    return refuse(dataset, example, error);
  }
  if (dataset->overlong == SNUG_OVERLONG_DROP || longest_sequence(dataset) == 0) {
    *pieces = 0;
    overlong_counts->dropped++;
  } else if (!is_long) {
    overlong_counts->padded++;
  } else if (dataset->overlong == SNUG_OVERLONG_CUT) {
    overlong_counts->cut++;
  } else {
    *pieces = fewest_pieces(dataset);
    overlong_counts->split++;
  }
  return true;
}

static bool count_items(SnugDataset *dataset, SnugIoError *error) {
  int64_t examples = dataset->columns.example_count;
  dataset->item_count = dataset->has_sequences ? 0 : examples;
  for (int64_t example = 0; dataset->has_sequences && example < examples; example++) {
    int64_t pieces = 0;
    if (!judge(dataset, example, &dataset->overlong_counts, &pieces, error)) {
      return false;
    }
    dataset->item_count += pieces;
  }
  return dataset->item_count > 0 || dataset->keeps_all ||
         snug_io_fail(error, "%s: %s", snug_file_path(dataset->columns.file),
                      examples > 0 ? "every example is dropped" : "there are no examples");
}

static bool write_table(SnugDataset *dataset, SnugIoError *error) {
  ItemRecord items[ITEMS_AT_ONCE];
  int count = 0;
  SnugOverlongCounts counted_before = {0};
  dataset->table = snug_scratch_open(error);
  bool ok = dataset->table >= 0;
  for (int64_t example = 0; ok && example < dataset->columns.example_count; example++) {
    int64_t pieces = 0;
    ok = judge(dataset, example, &counted_before, &pieces, error);
    for (int64_t piece = 0; ok && piece < pieces; piece++) {
      items[count++] = (ItemRecord){example, piece, pieces};
      if (count == ITEMS_AT_ONCE) {
        ok = snug_scratch_append(dataset->table, items, sizeof items, error);
        count = 0;
      }
    }
  }
  return ok && snug_scratch_append(dataset->table, items, count * (int64_t)sizeof *items, error);
}

static void note_overlong_counts(const SnugDataset *dataset, int64_t count, const char *fate) {
  if (count > 0) {
    fprintf(stderr, "note: %s: %" PRId64 " of %" PRId64 " examples %s\n",
            snug_file_path(dataset->columns.file), count, dataset->columns.example_count, fate);
  }
}

bool snug_dataset_open(SnugDataset *dataset, const SnugEntryInfo *entry, SnugDataFile data,
                       const SnugArguments *arguments, SnugIoError *error) {
  *dataset = (SnugDataset){
      .overlong = (SnugOverlong)arguments->overlong,
      .keeps_all = arguments->command == SNUG_EXECUTABLE_RUN,
      .table = -1,
      .spans = calloc((size_t)entry->input_count + 1, sizeof *dataset->spans),
      .lengths = calloc((size_t)entry->input_count + 1, sizeof *dataset->lengths),
      .sizes = calloc((size_t)entry->size_count + 1, sizeof *dataset->sizes),
  };
  if (!snug_columns_open(&dataset->columns, entry, data, arguments->inputs, error)) {
    return false;
  }
  if (dataset->spans == NULL || dataset->lengths == NULL || dataset->sizes == NULL) {
    return snug_io_no_memory(error);
  }
  int64_t low = snug_axis_low(entry, dataset->columns.batch_axis);
  dataset->fewest_rows = low > 1 ? low : 1;
  for (int i = 0; i < entry->input_count; i++) {
    dataset->has_sequences = dataset->has_sequences || sequence_axis(dataset, i) != NULL;
  }
  if (!count_items(dataset, error)) {
    return false;
  }
  const SnugOverlongCounts *overlong_counts = &dataset->overlong_counts;
  note_overlong_counts(dataset, overlong_counts->split, "split");
  note_overlong_counts(dataset, overlong_counts->cut, "cut");
  note_overlong_counts(dataset, overlong_counts->dropped, "dropped");
  note_overlong_counts(dataset, overlong_counts->padded, "padded to a lower bound");
  return overlong_counts->split + overlong_counts->dropped == 0 || write_table(dataset, error);
}

void snug_dataset_close(SnugDataset *dataset) {
  if (dataset->columns.entry != NULL && dataset->table >= 0) {
    close(dataset->table);
  }
  snug_columns_close(&dataset->columns);
  free(dataset->spans);
  free(dataset->lengths);
  free(dataset->sizes);
}

bool snug_dataset_find(SnugDataset *dataset, int64_t item, SnugIoError *error) {
  ItemRecord found = {item, 0, 1};
  if ((dataset->table >= 0 &&
       !snug_read_at(dataset->table, item * (int64_t)sizeof found, &found, sizeof found, error)) ||
      !snug_columns_locate(&dataset->columns, found.example, dataset->spans, error)) {
    return false;
  }
  dataset->example = found.example;
  if (found.piece_count > 1) {
    take_piece(dataset, &found);
  }
  if (dataset->overlong_counts.cut > 0 && !fits_alone(dataset, INT64_MAX, 1)) {
    cut(dataset);
  }
  return true;
}
