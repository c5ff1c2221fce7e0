// Top-k on a CPU. A row is read in chunks, and each chunk is first compared, a vector at a time,
// with the threshold: the k-th best so far. Soon nearly every chunk ends there. An element that may
// beat the threshold is offered, exactly, to a sorted list (small k) or to a buffer of 2k
// candidates that is reduced to its better half when it fills (large k).
#include "runtime/core/topk.h"

#include "runtime/core/kernels/order.h"
#include "runtime/core/select.h"

#include <stddef.h>

enum { CHUNK = 256, SHORT_ROW = 2048, TASK_ELEMENTS = 1 << 15 };

_Static_assert(sizeof(SnugCandidate) == 16, "snug_topk_workspace counts 16 bytes for a candidate");

// Images, the f32 approximations of order.h, are compared after `sign` is flipped in them, so that
// larger is better. NaN on either side always passes: the exact comparison decides.
typedef struct Threshold {
  float image;
  bool passes_ties;
} Threshold;

// One row's work.
typedef struct TopKRow {
  SnugElement element;
  uint64_t flip; // Reverses the order of keys.
  int32_t sign;  // Reverses the order of images.
  int64_t k;
  const void *input;
  const int64_t *input_indices;
  int64_t first_index;
  void *values;
  int64_t *indices;
  SnugCandidate *candidates; // Null for small k.
  int64_t count;             // Of the list or the candidates.
  Threshold threshold;
} TopKRow;

SNUG_INLINE int64_t index_at(const TopKRow *row, int64_t place) {
  return row->input_indices ? row->input_indices[place] : row->first_index + place;
}

// A tie can only win if an index below that of the threshold may yet come.
SNUG_INLINE void set_threshold(TopKRow *row, const void *array, int64_t place,
                               bool lower_index_follows) {
  float image = snug_image_at(row->element, array, place);
  row->threshold.image = snug_f32_bits(snug_bits_of_f32(image) ^ (uint32_t)row->sign);
  row->threshold.passes_ties =
      lower_index_follows || row->input_indices || !snug_images_are_exact(row->element);
}

// The sorted list, for small k.

SNUG_INLINE void set_bar_from_list(TopKRow *row, int64_t next_place) {
  int64_t last = row->k - 1;
  if (row->count == row->k && row->indices[last] != INT64_MAX) {
    set_threshold(row, row->values, last, row->indices[last] > row->first_index + next_place);
  }
}

// An unused place loses to anything.
SNUG_INLINE bool beats(const TopKRow *row, uint64_t key, int64_t index, int64_t slot) {
  uint64_t held = snug_key_at(row->element, row->values, slot) ^ row->flip;
  return row->indices[slot] == INT64_MAX ||
         (key == held ? index < row->indices[slot] : key > held && index != INT64_MAX);
}

static void offer_to_list(TopKRow *row, int64_t place) {
  uint64_t key = snug_key_at(row->element, row->input, place) ^ row->flip;
  int64_t index = index_at(row, place);
  if (row->count < row->k) {
    row->count++;
  } else if (!beats(row, key, index, row->k - 1)) {
    return;
  }
  int64_t slot = row->count - 1;
  for (; slot > 0 && beats(row, key, index, slot - 1); slot--) {
    snug_copy_element(row->element, row->values, slot, row->values, slot - 1);
    row->indices[slot] = row->indices[slot - 1];
  }
  snug_copy_element(row->element, row->values, slot, row->input, place);
  row->indices[slot] = index;
  set_bar_from_list(row, place + 1);
}

// The buffer, for large k.

static void offer_to_buffer(TopKRow *row, int64_t place) {
  uint64_t key = snug_key_at(row->element, row->input, place) ^ row->flip;
  row->candidates[row->count++] = (SnugCandidate){key, place};
  if (row->count == 2 * row->k) {
    snug_select_best(row->candidates, row->count, row->k, row->input_indices);
    row->count = row->k;
    set_threshold(row, row->input, row->candidates[row->k - 1].place, false);
  }
}

static void empty_buffer(TopKRow *row) {
  if (row->count > row->k) {
    snug_select_best(row->candidates, row->count, row->k, row->input_indices);
  }
  snug_sort_best(row->candidates, row->k, row->input_indices);
  for (int64_t slot = 0; slot < row->k; slot++) {
    snug_copy_element(row->element, row->values, slot, row->input, row->candidates[slot].place);
    row->indices[slot] = index_at(row, row->candidates[slot].place);
  }
}

// Chunks of images.

SNUG_INLINE snug_vf32 load_turned(const float *images, int lanes, int32_t sign) {
  return (snug_vf32)((snug_vi32)snug_load_vf32(images, lanes) ^ sign);
}

SNUG_INLINE snug_vbool loses(snug_vf32 images, Threshold threshold) {
  return threshold.passes_ties ? images < threshold.image : images <= threshold.image;
}

// Bit i is set if the element in lane i must be offered.
SNUG_INLINE uint32_t passing_lanes(const TopKRow *row, const float *images, int lanes) {
  return ~snug_true_lanes(loses(load_turned(images, lanes, row->sign), row->threshold)) &
         ((1U << lanes) - 1);
}

// The last vector overlaps the one before it rather than being short.
SNUG_INLINE bool all_lose(const float *images, int count, int32_t sign, Threshold threshold) {
  snug_vbool lost = loses(load_turned(images + count - SNUG_LANES, SNUG_LANES, sign), threshold);
#pragma GCC unroll 4
  for (int i = 0; i < count - SNUG_LANES; i += SNUG_LANES) {
    lost &= loses(load_turned(images + i, SNUG_LANES, sign), threshold);
  }
  return snug_fold_minimum_vbool(lost);
}

// Each kind of threshold gets a loop of its own.
SNUG_INLINE bool can_skip(const TopKRow *row, const float *images, int count) {
  if (count < SNUG_LANES) {
    return false;
  }
  return row->threshold.passes_ties
             ? all_lose(images, count, row->sign, (Threshold){row->threshold.image, true})
             : all_lose(images, count, row->sign, (Threshold){row->threshold.image, false});
}

// The last vector of a chunk, with the worst image in the lanes beyond its end.
SNUG_INLINE snug_vf32 load_tail(const float *images, int lanes, int32_t sign) {
  return snug_where_vf32(snug_first_lanes(lanes), load_turned(images, lanes, sign),
                         snug_splat_vf32(-__builtin_inff()));
}

// The first place of the largest turned image, or -1 if there is a NaN.
SNUG_INLINE int place_of_best(const float *images, int count, int32_t sign) {
  int tail = (count - 1) & -SNUG_LANES;
  snug_vf32 last = load_tail(images + tail, count - tail, sign);
  snug_vf32 best = last;
  snug_vbool has_nan = snug_is_nan_vf32(last);
  for (int i = 0; i < tail; i += SNUG_LANES) {
    snug_vf32 next = load_turned(images + i, SNUG_LANES, sign);
    best = snug_at_least(best, next);
    has_nan |= snug_is_nan_vf32(next);
  }
  if (snug_fold_maximum_vbool(has_nan)) {
    return -1;
  }
  SNUG_FOLD_STEP(snug_at_least, best, 8)
  SNUG_FOLD_STEP(snug_at_least, best, 4)
  SNUG_FOLD_STEP(snug_at_least, best, 2)
  SNUG_FOLD_STEP(snug_at_least, best, 1)
  // Going backward to the start takes no branch on where the best is.
  int vector = tail;
  uint32_t lanes = snug_true_lanes(last == best);
  for (int i = tail - SNUG_LANES; i >= 0; i -= SNUG_LANES) {
    uint32_t found = snug_true_lanes(load_turned(images + i, SNUG_LANES, sign) == best);
    vector = found != 0 ? i : vector;
    lanes = found != 0 ? found : lanes;
  }
  return vector + __builtin_ctz(lanes);
}

// A threshold for an empty list, which spares it most insertions. The lanes' best images belong to
// different elements, so at least k elements reach the k-th largest of them.
static Threshold guess_threshold(const float *images, int count, int32_t sign, int k) {
  snug_vf32 best = snug_splat_vf32(-__builtin_inff());
  for (int i = 0; i + SNUG_LANES <= count; i += SNUG_LANES) {
    best = snug_at_least(best, load_turned(images + i, SNUG_LANES, sign));
  }
  snug_vi32 reached_by = {0};
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    reached_by -= best <= best[lane];
  }
  snug_vf32 safe = snug_where_vf32(reached_by >= k, best, snug_splat_vf32(-__builtin_inff()));
  return (Threshold){snug_fold_maximum_vf32(safe), true};
}

static void offer_chunk(TopKRow *row, const float *images, int64_t start, int count) {
  if (row->k == 1 && !row->input_indices && snug_images_are_exact(row->element)) {
    int best = place_of_best(images, count, row->sign);
    if (best >= 0) {
      offer_to_list(row, start + best);
      return;
    }
  }
  if (row->count == 0 && row->k <= SNUG_LANES) {
    row->threshold = guess_threshold(images, count, row->sign, (int)row->k);
  }
  for (int i = 0; i < count; i += SNUG_LANES) {
    uint32_t passing = passing_lanes(row, images + i, (int)snug_size_min(count - i, SNUG_LANES));
    for (; passing != 0; passing &= passing - 1) {
      int64_t place = start + i + __builtin_ctz(passing);
      if (row->candidates) {
        offer_to_buffer(row, place);
      } else {
        offer_to_list(row, place);
      }
    }
  }
}

SNUG_INLINE void scan_row(TopKRow *row, int64_t length) {
  float converted[CHUNK];
  for (int64_t start = 0; start < length; start += CHUNK) {
    int count = (int)snug_size_min(length - start, CHUNK);
    const float *images = converted;
    if (row->element == SNUG_F32) {
      images = (const float *)row->input + start;
    } else {
      snug_make_images(row->element, row->input, start, count, converted);
    }
    if (row->count < row->k || !can_skip(row, images, count)) {
      offer_chunk(row, images, start, count);
    }
  }
}

// Rows.

static int64_t rows_per_task(const SnugTopK *problem) {
  return TASK_ELEMENTS / (problem->length + problem->k) + 1;
}

static void run_row(SnugWorker *worker, const SnugTopK *problem, int64_t number) {
  int64_t bytes = snug_element_bytes(problem->element);
  bool is_large = problem->k > SNUG_TOPK_SMALL;
  TopKRow row = {
      .element = problem->element,
      .flip = problem->largest ? 0 : UINT64_MAX,
      .sign = problem->largest ? 0 : INT32_MIN,
      .k = problem->k,
      .input = (const char *)problem->input + number * problem->input_stride * bytes,
      .input_indices =
          problem->input_indices ? problem->input_indices + number * problem->length : NULL,
      .first_index = problem->first_index,
      .values = (char *)problem->values + number * problem->k * bytes,
      .indices = problem->indices + number * problem->k,
      .candidates = is_large ? (SnugCandidate *)(worker->scratch + problem->workspace) : NULL,
      .count = problem->merge ? problem->k : 0,
      .threshold = {.image = __builtin_nanf("")},
  };
  set_bar_from_list(&row, 0);
  scan_row(&row, problem->length);
  if (is_large) {
    empty_buffer(&row);
  }
}

// Two kinds of short f32 row take less time than it does to set up a `Row`: one that adds nothing
// to its list, and an argmax. Returns whether the row is done.
SNUG_INLINE bool take_shortcut(const SnugTopK *problem, int64_t number, int32_t sign) {
  const float *input = (const float *)problem->input + number * problem->input_stride;
  float *values = problem->values;
  int length = (int)problem->length;
  if (problem->merge) {
    int64_t last = (number + 1) * problem->k - 1;
    Threshold threshold = {sign == 0 ? values[last] : -values[last], false};
    return length >= SNUG_LANES && problem->indices[last] <= problem->first_index &&
           all_lose(input, length, sign, threshold);
  }
  int best = problem->k == 1 ? place_of_best(input, length, sign) : -1;
  if (best >= 0) {
    values[number] = input[best];
    problem->indices[number] = problem->first_index + best;
  }
  return best >= 0;
}

static void run_task(SnugWorker *worker, const void *arguments, int64_t task) {
  const SnugTopK problem = *(const SnugTopK *)arguments;
  bool has_shortcuts =
      problem.element == SNUG_F32 && !problem.input_indices && problem.length <= SHORT_ROW;
  int64_t first = task * rows_per_task(&problem);
  int64_t end = snug_size_min(first + rows_per_task(&problem), problem.rows);
  for (int64_t number = first; number < end; number++) {
    bool is_done = has_shortcuts && (problem.largest ? take_shortcut(&problem, number, 0)
                                                     : take_shortcut(&problem, number, INT32_MIN));
    if (!is_done) {
      run_row(worker, arguments, number);
    }
  }
}

void snug_topk(SnugWorker *worker, int site, const SnugTopK *problem) {
  if (problem->k == 0 || problem->length == 0) {
    return;
  }
  int64_t tasks = (problem->rows + rows_per_task(problem) - 1) / rows_per_task(problem);
  snug_launch(worker, site, run_task, problem, tasks);
}
