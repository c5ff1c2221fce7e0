// Groups the items of a data set into batches.
//
// Without buckets, a batch is the next run of items in the epoch's order. With them, a window of
// that order is sorted by length and cut into batches, which are then shuffled among themselves.
// Unpaddable sequences are sorted too, so that equal lengths meet, unless the new order could
// affect the entry's state.
#include "runner/data/batcher.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/sizes.h"
#include "runner/data/item.h"
#include "runner/data/shuffle.h"
#include "runtime/core/size.h"

struct SnugSlot {
  int64_t key; // A hash of the item's unpaddable lengths, or else its longest, rounded up to its
               // bucket.
  int64_t total;
  int64_t place;
};

// A row is measured, filled, and cut from the outputs, and its offsets are read only once for all.
enum { REMEMBERED_ROWS = 1024 };

struct SnugFound {
  bool is_set;
  uint64_t key;
  int64_t place;
  int64_t example;
};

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
  SnugDataset *dataset = &batcher->dataset;
  int64_t place = batcher->slots != NULL ? batcher->slots[row].place : row;
  if (!dataset->has_sequences) {
    return find_at(batcher, place, error);
  }
  SnugFound *found = &batcher->found[row % REMEMBERED_ROWS];
  SnugColumnSpan *spans = &batcher->found_spans[row % REMEMBERED_ROWS * dataset->columns.count];
  size_t bytes = (size_t)dataset->columns.count * sizeof *spans;
  if (found->is_set && found->key == batcher->key && found->place == place) {
    dataset->example = found->example;
    memcpy(dataset->spans, spans, bytes);
    return true;
  }
  bool ok = find_at(batcher, place, error);
  *found = (SnugFound){ok, batcher->key, place, dataset->example};
  memcpy(spans, dataset->spans, bytes);
  return ok;
}

static int64_t round_up(const SnugBatcher *batcher, int index, int64_t length) {
  const SnugColumn *column = &batcher->dataset.columns.items[index];
  int64_t bucket = batcher->bucket;
  if (column->offsets == NULL || batcher->is_unpaddable[index] || bucket == 0 ||
      length % bucket == 0) {
    return length;
  }
  return length + snug_size_min(bucket - length % bucket, column->input->axes[1].bound - length);
}

// Raises `longest` to the row's lengths, or sets it to them for a batch's first row. Returns false
// if the batch would then pad an unpaddable sequence.
static bool include_row(SnugBatcher *batcher, int64_t row, bool is_first, bool *is_alike,
                        SnugIoError *error) {
  const SnugDataset *dataset = &batcher->dataset;
  if ((is_first || dataset->has_sequences) && !find_row(batcher, row, error)) {
    return false;
  }
  *is_alike = true;
  for (int i = 0; i < dataset->columns.count; i++) {
    int64_t length = dataset->spans[i].length;
    *is_alike =
        *is_alike && (is_first || !batcher->is_unpaddable[i] || length == batcher->longest[i]);
    batcher->longest[i] = snug_size_max(is_first ? 0 : batcher->longest[i], length);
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
      varying =
          axis->size >= 0 || column->offsets != NULL ? snug_size_max(varying, width) : varying;
      any = snug_size_max(any, width);
    }
  }
  return varying > 0 ? varying : any;
}

static bool fits_padded(SnugBatcher *batcher, int64_t rows, int64_t *sizes) {
  const SnugDataset *dataset = &batcher->dataset;
  for (int i = 0; i < dataset->columns.count; i++) {
    batcher->padded[i] = round_up(batcher, i, batcher->longest[i]);
  }
  return snug_dataset_fits(dataset, rows, batcher->padded, sizes);
}

// How many of the rows from `first` up to `end` make the next batch. It leaves enough for a last
// batch to reach the lower bound, if it can spare them.
static bool measure(SnugBatcher *batcher, int64_t first, int64_t end, int64_t *count,
                    SnugIoError *error) {
  int64_t fewest = batcher->dataset.fewest_rows;
  for (*count = 0; *count < snug_size_min(end - first, batcher->most_rows); ++*count) {
    bool is_alike = false;
    if (!include_row(batcher, first + *count, *count == 0, &is_alike, error)) {
      return false;
    }
    if (!is_alike) {
      break;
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
  while (batcher->repeats_evenly && *count > 1 && *count < fewest && fewest % *count != 0) {
    --*count;
  }
  return true;
}

static int compare_slots(const void *left_slot, const void *right_slot) {
  const SnugSlot *left = left_slot;
  const SnugSlot *right = right_slot;
  int64_t difference = left->key != right->key       ? left->key - right->key
                       : left->total != right->total ? left->total - right->total
                                                     : left->place - right->place;
  return (difference > 0) - (difference < 0);
}

// A whole number of full batches, so that only the epoch's last is short.
static int64_t window_items(const SnugBatcher *batcher, int64_t start) {
  int64_t whole =
      batcher->window - batcher->window % snug_size_min(batcher->most_rows, batcher->window);
  return snug_size_min(whole, batcher->dataset.item_count - start);
}

// Of the item that was last found.
static SnugSlot describe_item(const SnugBatcher *batcher, int64_t place) {
  const SnugDataset *dataset = &batcher->dataset;
  SnugSlot slot = {.place = place};
  uint64_t hash = 0;
  for (int i = 0; i < dataset->columns.count; i++) {
    if (dataset->columns.items[i].kind == SNUG_COLUMN_SEQUENCE) {
      int64_t length = round_up(batcher, i, dataset->spans[i].length);
      hash = batcher->is_unpaddable[i] ? snug_derive_key(hash, (uint64_t)length) : hash;
      slot.key = snug_size_max(slot.key, length);
      slot.total += length;
    }
  }
  slot.key = batcher->has_unpaddable ? (int64_t)(hash >> 1) : slot.key;
  return slot;
}

static bool read_window(SnugBatcher *batcher, int64_t start, SnugIoError *error) {
  int64_t items = window_items(batcher, start);
  for (int64_t i = 0; i < items; i++) {
    if (!find_at(batcher, start + i, error)) {
      return false;
    }
    batcher->slots[i] = describe_item(batcher, start + i);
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

static bool choose_in_window(SnugBatcher *batcher, SnugPosition *position, SnugColumnSpan *rows,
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

static bool choose_in_order(SnugBatcher *batcher, SnugPosition *position, SnugColumnSpan *rows,
                            SnugIoError *error) {
  rows->first = (int64_t)position->item;
  bool ok = measure(batcher, rows->first, batcher->dataset.item_count, &rows->length, error);
  position->item += (uint64_t)rows->length;
  return ok;
}

static bool set_sizes(SnugBatcher *batcher, SnugColumnSpan chosen, int64_t rows, int64_t *sizes,
                      SnugIoError *error) {
  for (int64_t i = 0; i < (batcher->dataset.has_sequences ? chosen.length : 1); i++) {
    bool is_alike = false;
    if (!include_row(batcher, chosen.first + i, i == 0, &is_alike, error)) {
      return false;
    }
  }
  // Rounding up may take even the smallest batch past a joint bound.
  return fits_padded(batcher, rows, sizes) ||
         snug_dataset_fits(&batcher->dataset, rows, batcher->longest, sizes) ||
         snug_io_fail(error, "the smallest batch, of %" PRId64 " examples, breaks a joint bound",
                      rows);
}

static bool fill(SnugBatcher *batcher, SnugColumnSpan chosen, int64_t rows, SnugCaller *caller,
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
      ok = snug_write_item(&batcher->dataset, i, shape, row, caller->inputs[i], error);
    }
  }
  return ok;
}

static bool choose(SnugBatcher *batcher, SnugPosition *position, SnugBatch *batch,
                   SnugIoError *error) {
  uint64_t item_count = (uint64_t)batcher->dataset.item_count;
  if (position->item >= item_count) {
    return snug_io_fail(error, "the checkpoint's position lies outside the data");
  }
  batcher->key = snug_derive_key(batcher->seed, position->epoch);
  SnugColumnSpan chosen = {0};
  if (!(batcher->slots != NULL ? choose_in_window : choose_in_order)(batcher, position, &chosen,
                                                                     error)) {
    return false;
  }
  if (position->item == item_count) {
    *position = (SnugPosition){.epoch = position->epoch + 1};
  }
  *batch = (SnugBatch){chosen.length, snug_size_max(chosen.length, batcher->dataset.fewest_rows),
                       chosen.first};
  return true;
}

// If the file has changed, that is the cause of any other failure.
bool snug_batcher_draw(SnugBatcher *batcher, SnugPosition *position, SnugCaller *caller,
                       SnugBatch *batch, SnugIoError *error) {
  bool ok = choose(batcher, position, batch, error) &&
            fill(batcher, (SnugColumnSpan){batch->first, batch->items}, batch->rows, caller, error);
  return snug_columns_check_unchanged(&batcher->dataset.columns, !ok, error) && ok;
}

bool snug_batcher_check_repeats(SnugBatcher *batcher, bool keeps_state, SnugIoError *error) {
  const SnugDataset *dataset = &batcher->dataset;
  const SnugEntryInfo *entry = dataset->columns.entry;
  bool may_repeat = entry->writes_state && dataset->fewest_rows > 1 && dataset->item_count > 0;
  for (SnugPosition position = {0}; may_repeat && position.epoch == 0;) {
    SnugBatch batch = {0};
    if (!choose(batcher, &position, &batch, error)) {
      return false;
    }
    if (batch.rows > batch.items && (keeps_state || position.epoch == 0)) {
      return snug_io_fail(error,
                          "%s: entry '%s' takes at least %" PRId64 " examples%s at a time, so some "
                          "would be repeated to fill a batch, and would count twice in the state "
                          "that it assigns; give it a batch dimension that starts at 1",
                          snug_file_path(dataset->columns.file), entry->name, dataset->fewest_rows,
                          batcher->has_unpaddable ? " of one length" : "");
    }
  }
  return true;
}

bool snug_batcher_find(SnugBatcher *batcher, const SnugBatch *batch, int64_t row,
                       SnugIoError *error) {
  return find_row(batcher, batch->first + row % batch->items, error);
}

// The entry's size to which the column is padded, or -1 if its batch makes no difference.
static int padded_size(const SnugColumn *column) {
  return column->kind == SNUG_COLUMN_SEQUENCE ? column->input->axes[1].size : -1;
}

// Sequences that share a size are padded to the longest of them, so if one cannot be padded, none
// can.
static void make_size_unpaddable(SnugBatcher *batcher, int size) {
  const SnugColumns *columns = &batcher->dataset.columns;
  for (int i = 0; size >= 0 && i < columns->count; i++) {
    if (padded_size(&columns->items[i]) == size) {
      batcher->is_unpaddable[i] = batcher->has_unpaddable = true;
    }
  }
}

static bool prepare_to_sort(SnugBatcher *batcher, SnugIoError *error) {
  const SnugDataset *dataset = &batcher->dataset;
  bool sorts = (batcher->bucket > 0 && dataset->has_sequences) ||
               (batcher->has_unpaddable && !dataset->columns.entry->writes_state);
  if (!sorts || batcher->slots != NULL) {
    return true;
  }
  batcher->slots = calloc(SNUG_WINDOW_ITEMS, sizeof *batcher->slots);
  batcher->ends = calloc(SNUG_WINDOW_ITEMS, sizeof *batcher->ends);
  return (batcher->slots != NULL && batcher->ends != NULL) || snug_io_no_memory(error);
}

bool snug_batcher_make_unpaddable(SnugBatcher *batcher, SnugIoError *error) {
  for (int size = 0; size < batcher->dataset.columns.entry->size_count; size++) {
    make_size_unpaddable(batcher, size);
  }
  return prepare_to_sort(batcher, error);
}

// Repeated examples do not affect an output that has a row for each example. They must be repeated
// equally often only if there are scalar outputs.
static void prepare_to_evaluate(SnugBatcher *batcher) {
  const SnugColumns *columns = &batcher->dataset.columns;
  for (int i = 0; i < columns->count; i++) {
    if (!columns->items[i].is_measured) {
      make_size_unpaddable(batcher, padded_size(&columns->items[i]));
    }
  }
  for (int i = 0; i < columns->entry->output_count; i++) {
    batcher->repeats_evenly |= columns->entry->outputs[i].rank == 0;
  }
}

bool snug_batcher_open(SnugBatcher *batcher, const SnugEntryInfo *entry, SnugDataFile data,
                       const SnugArguments *arguments, bool shuffles, SnugIoError *error) {
  size_t inputs = (size_t)entry->input_count + 1;
  size_t axes = (size_t)snug_total_rank(entry->inputs, entry->input_count) + 1;
  *batcher = (SnugBatcher){
      .shuffles = shuffles,
      .seed = arguments->seed,
      .most_tokens = limit_or(arguments->batch_tokens, INT64_MAX),
      .bucket = arguments->bucket > 0 ? limit_or(arguments->bucket, INT64_MAX) : 0,
      .window = SNUG_WINDOW_ITEMS,
      .is_unpaddable = calloc(inputs, sizeof *batcher->is_unpaddable),
      .found = calloc(REMEMBERED_ROWS, sizeof *batcher->found),
      .found_spans = calloc(REMEMBERED_ROWS * inputs, sizeof *batcher->found_spans),
      .longest = calloc(inputs, sizeof *batcher->longest),
      .padded = calloc(inputs, sizeof *batcher->padded),
      .shapes = calloc(axes, sizeof *batcher->shapes),
  };
  SnugDataset *dataset = &batcher->dataset;
  if (!snug_dataset_open(dataset, entry, data, arguments, error)) {
    return false;
  }
  batcher->most_rows = snug_size_max(limit_or(arguments->batch, dataset->columns.batch_axis->bound),
                                     dataset->fewest_rows);
  if (batcher->is_unpaddable == NULL || batcher->longest == NULL || batcher->padded == NULL ||
      batcher->shapes == NULL || batcher->found == NULL || batcher->found_spans == NULL) {
    return snug_io_no_memory(error);
  }
  if (!shuffles) {
    prepare_to_evaluate(batcher);
  }
  return prepare_to_sort(batcher, error);
}

void snug_batcher_close(SnugBatcher *batcher) {
  snug_dataset_close(&batcher->dataset);
  free(batcher->slots);
  free(batcher->ends);
  free(batcher->is_unpaddable);
  free(batcher->found);
  free(batcher->found_spans);
  free(batcher->longest);
  free(batcher->padded);
  free(batcher->shapes);
}
