// Without buckets, a batch is the next stretch of the epoch's order. With them, a window of that
// order is sorted by length and cut into batches, which are then shuffled among themselves.
#include "runtime/driver/data/batcher.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/data/shuffle.h"
#include "runtime/io/convert.h"
#include "runtime/io/sizes.h"

struct SnugSlot {
  int64_t longest; // Of the item's sequences, each rounded up to its bucket.
  int64_t total;
  int64_t place;
};

static int64_t least(int64_t left, int64_t right) {
  return left < right ? left : right;
}

static int64_t greatest(int64_t left, int64_t right) {
  return left > right ? left : right;
}

static int64_t limit_or(uint64_t option, int64_t otherwise) {
  return option > 0 && option < (uint64_t)otherwise ? (int64_t)option : otherwise;
}

static bool find_at(SnugBatcher *batcher, int64_t place, SnugIoError *error) {
  int64_t count = batcher->dataset.item_count;
  int64_t item = batcher->shuffles ? snug_shuffled(batcher->key, count, place) : place;
  return snug_dataset_find(&batcher->dataset, item, error);
}

// A row is a slot of the window or, without buckets, a place in the epoch's order.
static bool find_row(SnugBatcher *batcher, int64_t row, SnugIoError *error) {
  return find_at(batcher, batcher->slots != NULL ? batcher->slots[row].place : row, error);
}

static int64_t round_up(const SnugBatcher *batcher, const SnugColumn *column, int64_t length) {
  int64_t bucket = batcher->bucket;
  if (column->offsets == NULL || bucket == 0 || length % bucket == 0) {
    return length;
  }
  return length + least(bucket - length % bucket, column->input->axes[1].bound - length);
}

// Makes `longest` cover the row too, or only it if it is a batch's first.
static bool include_row(SnugBatcher *batcher, int64_t row, bool is_first, SnugIoError *error) {
  const SnugDataset *dataset = &batcher->dataset;
  if ((is_first || dataset->has_sequences) && !find_row(batcher, row, error)) {
    return false;
  }
  for (int i = 0; i < dataset->columns.count; i++) {
    batcher->longest[i] = greatest(is_first ? 0 : batcher->longest[i], dataset->spans[i].length);
  }
  return true;
}

// The tokens of a row are the positions of its longest padded input. Only if no input has a length
// that can vary do second axes of a fixed size count.
static int64_t row_tokens(const SnugBatcher *batcher) {
  const SnugColumns *columns = &batcher->dataset.columns;
  int64_t varying = 0;
  int64_t any = 1;
  for (int i = 0; i < columns->count; i++) {
    const SnugColumn *column = &columns->items[i];
    if (column->input->rank >= 2) {
      const SnugAxisInfo *axis = &column->input->axes[1];
      int64_t width = axis->size < 0 ? axis->bound : batcher->padded[i];
      varying = axis->size >= 0 || column->offsets != NULL ? greatest(varying, width) : varying;
      any = greatest(any, width);
    }
  }
  return varying > 0 ? varying : any;
}

static bool fits_padded(SnugBatcher *batcher, int64_t rows, int64_t *sizes) {
  const SnugDataset *dataset = &batcher->dataset;
  for (int i = 0; i < dataset->columns.count; i++) {
    batcher->padded[i] = round_up(batcher, &dataset->columns.items[i], batcher->longest[i]);
  }
  return snug_dataset_fits(dataset, rows, batcher->padded, sizes);
}

// How many of the rows from `first` up to `end` make the next batch. It leaves enough for a last
// batch to reach the lower bound, if it can spare them.
static bool measure(SnugBatcher *batcher, int64_t first, int64_t end, int64_t *count,
                    SnugIoError *error) {
  int64_t fewest = batcher->dataset.fewest_rows;
  for (*count = 0; *count < least(end - first, batcher->most_rows); ++*count) {
    if (!include_row(batcher, first + *count, *count == 0, error)) {
      return false;
    }
    int64_t rows = *count + 1;
    if (rows > fewest && !(fits_padded(batcher, rows, batcher->dataset.sizes) &&
                           row_tokens(batcher) <= batcher->most_tokens / rows)) {
      break;
    }
  }
  int64_t left = end - first - *count;
  if (left > 0 && left < fewest && end - first >= 2 * fewest) {
    *count = end - first - fewest;
  }
  return true;
}

static int compare_slots(const void *left_slot, const void *right_slot) {
  const SnugSlot *left = left_slot;
  const SnugSlot *right = right_slot;
  int64_t difference = left->longest != right->longest ? left->longest - right->longest
                       : left->total != right->total   ? left->total - right->total
                                                       : left->place - right->place;
  return (difference > 0) - (difference < 0);
}

// A whole number of full batches, so that only the epoch's last is short.
static int64_t window_items(const SnugBatcher *batcher, int64_t start) {
  int64_t whole = batcher->window - batcher->window % least(batcher->most_rows, batcher->window);
  return least(whole, batcher->dataset.item_count - start);
}

static bool read_window(SnugBatcher *batcher, int64_t start, SnugIoError *error) {
  const SnugDataset *dataset = &batcher->dataset;
  int64_t items = window_items(batcher, start);
  for (SnugSlot *slot = batcher->slots; slot < batcher->slots + items; slot++) {
    *slot = (SnugSlot){.place = start + (slot - batcher->slots)};
    if (!find_at(batcher, slot->place, error)) {
      return false;
    }
    for (int i = 0; i < dataset->columns.count; i++) {
      const SnugColumn *column = &dataset->columns.items[i];
      if (column->kind == SNUG_COLUMN_SEQUENCE) {
        int64_t length = round_up(batcher, column, dataset->spans[i].length);
        slot->longest = greatest(slot->longest, length);
        slot->total += length;
      }
    }
  }
  qsort(batcher->slots, (size_t)items, sizeof *batcher->slots, compare_slots);
  batcher->batch_count = 0;
  for (int64_t first = 0, count = 0; first < items; first += count) {
    if (!measure(batcher, first, items, &count, error)) {
      return false;
    }
    batcher->ends[batcher->batch_count++] = (int)(first + count);
  }
  return true;
}

static bool choose_in_window(SnugBatcher *batcher, SnugPosition *position, SnugSpan *rows,
                             SnugIoError *error) {
  int64_t start = (int64_t)position->item;
  if ((position->batch == 0 || batcher->batch_count == 0) && !read_window(batcher, start, error)) {
    return false;
  }
  if (position->batch >= (uint64_t)batcher->batch_count) {
    return snug_io_fail(error, "the checkpoint's position lies outside the data");
  }
  int64_t index = (int64_t)position->batch;
  if (batcher->shuffles) {
    index =
        snug_shuffled(snug_derive_key(batcher->key, position->item), batcher->batch_count, index);
  }
  rows->first = index > 0 ? batcher->ends[index - 1] : 0;
  rows->length = batcher->ends[index] - rows->first;
  if (++position->batch == (uint64_t)batcher->batch_count) {
    position->item += (uint64_t)window_items(batcher, start);
    position->batch = 0;
  }
  return true;
}

static bool choose_in_order(SnugBatcher *batcher, SnugPosition *position, SnugSpan *rows,
                            SnugIoError *error) {
  rows->first = (int64_t)position->item;
  bool ok = measure(batcher, rows->first, batcher->dataset.item_count, &rows->length, error);
  position->item += (uint64_t)rows->length;
  return ok;
}

// Writes the item that was last found to a row of an input, which has that shape.
static bool write_row(const SnugDataset *dataset, int index, const int64_t *shape, int64_t row,
                      char *input, SnugIoError *error) {
  const SnugColumn *column = &dataset->columns.items[index];
  SnugElement element = column->input->element;
  if (column->kind == SNUG_COLUMN_SCALAR) {
    memcpy(input, &column->scalar, (size_t)snug_element_bytes(element));
    return true;
  }
  if (column->kind == SNUG_COLUMN_LENGTH) {
    int64_t length = dataset->spans[column->measured].length;
    return snug_store_integer(element, input, row, (SnugInteger){.magnitude = (uint64_t)length}) ||
           snug_io_fail(error, "the length %" PRId64 " does not fit in input '%s', of type %s",
                        length, column->input->name, snug_element_name(element));
  }
  SnugSpan span = dataset->spans[index];
  int64_t width = column->input->rank >= 2 ? shape[1] : 1;
  SnugShape position = snug_shape_of(column->input->rank, shape);
  position.axes[0] = 1;
  if (span.length > width || snug_shape_count(&position) != width * column->inner ||
      (column->kind == SNUG_COLUMN_FIXED && span.length != width)) {
    return snug_io_fail(error,
                        "an example of length %" PRId64 " does not fit input '%s', %s, to whose "
                        "rows the other inputs give the shape %s",
                        span.length, column->input->name, snug_type_text(column->input).text,
                        snug_shape_text(&position).text);
  }
  int64_t stride = column->inner * snug_element_bytes(element);
  char *target = input + row * width * stride;
  memset(target + span.length * stride, 0, (size_t)((width - span.length) * stride));
  return snug_array_read(column->values, span.first * column->inner, span.length * column->inner,
                         target, error);
}

static bool set_sizes(SnugBatcher *batcher, SnugSpan chosen, int64_t rows, int64_t *sizes,
                      SnugIoError *error) {
  for (int64_t i = 0; i < chosen.length; i++) {
    if (!include_row(batcher, chosen.first + i, i == 0, error)) {
      return false;
    }
  }
  // Rounding up may take even the smallest batch past a joint bound.
  return fits_padded(batcher, rows, sizes) ||
         snug_dataset_fits(&batcher->dataset, rows, batcher->longest, sizes) ||
         snug_io_fail(error, "the smallest batch, of %" PRId64 " examples, breaks a joint bound",
                      rows);
}

static bool fill(SnugBatcher *batcher, SnugSpan chosen, int64_t rows, SnugCaller *caller,
                 SnugIoError *error) {
  const SnugEntryInfo *entry = batcher->dataset.columns.entry;
  snug_caller_select(caller, entry);
  if (!set_sizes(batcher, chosen, rows, caller->sizes, error)) {
    return false;
  }
  entry->input_shapes(caller->sizes, batcher->shapes);
  bool ok = true;
  for (int64_t row = 0, next = 0; ok && row < rows; row++) {
    ok = find_row(batcher, chosen.first + next, error);
    next = next + 1 < chosen.length ? next + 1 : 0;
    const int64_t *shape = batcher->shapes;
    for (int i = 0; ok && i < entry->input_count; shape += entry->inputs[i++].rank) {
      ok = write_row(&batcher->dataset, i, shape, row, caller->inputs[i], error);
    }
  }
  return ok;
}

bool snug_batcher_draw(SnugBatcher *batcher, SnugPosition *position, SnugCaller *caller,
                       SnugBatch *batch, SnugIoError *error) {
  uint64_t item_count = (uint64_t)batcher->dataset.item_count;
  if (position->item >= item_count) {
    return snug_io_fail(error, "the checkpoint's position lies outside the data");
  }
  batcher->key = snug_derive_key(batcher->seed, position->epoch);
  SnugSpan chosen = {0};
  if (!(batcher->slots != NULL ? choose_in_window : choose_in_order)(batcher, position, &chosen,
                                                                     error)) {
    return false;
  }
  if (position->item == item_count) {
    *position = (SnugPosition){.epoch = position->epoch + 1};
  }
  *batch = (SnugBatch){chosen.length, greatest(chosen.length, batcher->dataset.fewest_rows),
                       chosen.first};
  return fill(batcher, chosen, batch->rows, caller, error);
}

bool snug_batcher_find(SnugBatcher *batcher, const SnugBatch *batch, int64_t row,
                       SnugIoError *error) {
  return find_row(batcher, batch->first + row % batch->items, error);
}

bool snug_batcher_open(SnugBatcher *batcher, const SnugEntryInfo *entry, const char *path,
                       const SnugArguments *arguments, bool shuffles, SnugIoError *error) {
  const SnugTrainArguments *train = &arguments->train;
  size_t inputs = (size_t)entry->input_count + 1;
  size_t axes = (size_t)snug_total_rank(entry->inputs, entry->input_count) + 1;
  *batcher = (SnugBatcher){
      .shuffles = shuffles,
      .seed = arguments->seed,
      .most_tokens = limit_or(train->batch_tokens, INT64_MAX),
      .bucket = train->bucket > 0 ? limit_or(train->bucket, INT64_MAX) : 0,
      .window = SNUG_WINDOW_ITEMS,
      .longest = calloc(inputs, sizeof *batcher->longest),
      .padded = calloc(inputs, sizeof *batcher->padded),
      .shapes = calloc(axes, sizeof *batcher->shapes),
  };
  SnugDataset *dataset = &batcher->dataset;
  if (!snug_dataset_open(dataset, entry, path, arguments, error)) {
    return false;
  }
  batcher->most_rows =
      greatest(limit_or(train->batch, dataset->columns.batch_axis->bound), dataset->fewest_rows);
  bool sorts = batcher->bucket > 0 && dataset->has_sequences;
  if (sorts) {
    batcher->slots = calloc(SNUG_WINDOW_ITEMS, sizeof *batcher->slots);
    batcher->ends = calloc(SNUG_WINDOW_ITEMS, sizeof *batcher->ends);
  }
  return (batcher->longest != NULL && batcher->padded != NULL && batcher->shapes != NULL &&
          (!sorts || (batcher->slots != NULL && batcher->ends != NULL))) ||
         snug_io_no_memory(error);
}

void snug_batcher_close(SnugBatcher *batcher) {
  snug_dataset_close(&batcher->dataset);
  free(batcher->slots);
  free(batcher->ends);
  free(batcher->longest);
  free(batcher->padded);
  free(batcher->shapes);
}
