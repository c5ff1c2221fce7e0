// Top-k. A row goes by in chunks, and each chunk is first compared, a vector at a time, with the
// bar: the k-th best so far. Soon nearly every chunk ends there. An element that may beat the bar
// is offered, exactly, to a sorted list (small k) or to a buffer of 2k candidates that is cut back
// to its better half when it fills (large k).
#include "runtime/core/topk.h"

#include "runtime/core/kernels/order.h"
#include "runtime/core/select.h"

enum { CHUNK = 256, TASK_ELEMENTS = 1 << 15 };

_Static_assert(sizeof(SnugCandidate) == 16, "snug_topk_workspace counts 16 bytes for a candidate");

// Images are compared after `sign` is flipped in them, so that larger is better. NaN on either side
// always passes: the exact comparison decides.
typedef struct Bar {
  float image;
  bool passes_ties;
} Bar;

// One row's work.
typedef struct Row {
  SnugElement element;
  uint64_t flip; // Turns keys around.
  int32_t sign;  // Turns images around.
  int64_t k;
  const void *input;
  const int64_t *input_indices;
  int64_t first_index;
  void *values;
  int64_t *indices;
  SnugCandidate *candidates; // Null for small k.
  int64_t count;             // Of the list or the candidates.
  Bar bar;
} Row;

SNUG_INLINE int64_t index_at(const Row *row, int64_t place) {
  return row->input_indices ? row->input_indices[place] : row->first_index + place;
}

// A tie can only win if an index below that of the bar may yet come.
SNUG_INLINE void set_bar(Row *row, const void *array, int64_t place, bool lower_index_follows) {
  float image = snug_image_at(row->element, array, place);
  row->bar.image = snug_f32_bits(snug_bits_of_f32(image) ^ (uint32_t)row->sign);
  row->bar.passes_ties =
      lower_index_follows || row->input_indices || !snug_images_are_exact(row->element);
}

// The sorted list, for small k.

SNUG_INLINE void set_bar_from_list(Row *row, int64_t next_place) {
  int64_t last = row->k - 1;
  if (row->count == row->k && row->indices[last] != INT64_MAX) {
    set_bar(row, row->values, last, row->indices[last] > row->first_index + next_place);
  }
}

// An unused place loses to anything.
SNUG_INLINE bool beats(const Row *row, uint64_t key, int64_t index, int64_t slot) {
  uint64_t held = snug_key_at(row->element, row->values, slot) ^ row->flip;
  return row->indices[slot] == INT64_MAX ||
         (key == held ? index < row->indices[slot] : key > held && index != INT64_MAX);
}

SNUG_INLINE void offer_to_list(Row *row, int64_t place) {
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

SNUG_INLINE void offer_to_buffer(Row *row, int64_t place) {
  uint64_t key = snug_key_at(row->element, row->input, place) ^ row->flip;
  row->candidates[row->count++] = (SnugCandidate){key, place};
  if (row->count == 2 * row->k) {
    snug_select_best(row->candidates, row->count, row->k, row->input_indices);
    row->count = row->k;
    set_bar(row, row->input, row->candidates[row->k - 1].place, false);
  }
}

SNUG_INLINE void empty_buffer(Row *row) {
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

SNUG_INLINE snug_vbool loses(snug_vf32 images, Bar bar) {
  return bar.passes_ties ? images < bar.image : images <= bar.image;
}

// Bit i is set if the element in lane i must be offered.
SNUG_INLINE uint32_t passing_lanes(const Row *row, const float *images, int lanes) {
  return ~snug_true_lanes(loses(load_turned(images, lanes, row->sign), row->bar)) &
         ((1U << lanes) - 1);
}

// How many images at the start certainly lose to a bar that ties do not pass.
SNUG_INLINE bool all_lose(const Row *row, const float *images, int count) {
  if (count < SNUG_LANES) {
    return passing_lanes(row, images, count) == 0;
  }
  Bar bar = row->bar;
  snug_vbool lost = loses(load_turned(images + count - SNUG_LANES, SNUG_LANES, row->sign), bar);
  if (bar.passes_ties) {
    for (int i = 0; i < count - SNUG_LANES; i += SNUG_LANES) {
      lost &= loses(load_turned(images + i, SNUG_LANES, row->sign), bar);
    }
  } else {
#pragma GCC unroll 4
    for (int i = 0; i < count - SNUG_LANES; i += SNUG_LANES) {
      lost &= loses(load_turned(images + i, SNUG_LANES, row->sign), bar);
    }
  }
  return snug_fold_minimum_vbool(lost);
}

// The first place of the largest turned image, or -1 if there is a NaN.
SNUG_INLINE int place_of_best(const float *images, int count, int32_t sign) {
  int tail = (count - 1) / SNUG_LANES * SNUG_LANES;
  snug_vf32 last = snug_where_vf32(snug_first_lanes(count - tail),
                                   load_turned(images + tail, count - tail, sign),
                                   snug_splat_vf32(-__builtin_inff()));
  snug_vf32 best = last;
  for (int i = 0; i < tail; i += SNUG_LANES) {
    best = snug_maximum_vf32(best, load_turned(images + i, SNUG_LANES, sign));
  }
  if (snug_fold_maximum_vbool(snug_is_nan_vf32(best))) {
    return -1;
  }
  SNUG_FOLD_STEP(snug_at_least, best, 8)
  SNUG_FOLD_STEP(snug_at_least, best, 4)
  SNUG_FOLD_STEP(snug_at_least, best, 2)
  SNUG_FOLD_STEP(snug_at_least, best, 1)
  for (int i = 0; i < tail; i += SNUG_LANES) {
    uint32_t found = snug_true_lanes(load_turned(images + i, SNUG_LANES, sign) == best);
    if (found != 0) {
      return i + __builtin_ctz(found);
    }
  }
  return tail + __builtin_ctz(snug_true_lanes(last == best));
}

SNUG_INLINE void offer_chunk(Row *row, const float *images, int64_t start, int count) {
  if (row->k == 1 && !row->input_indices && snug_images_are_exact(row->element)) {
    int best = place_of_best(images, count, row->sign);
    if (best >= 0) {
      offer_to_list(row, start + best);
      return;
    }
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

static void make_images(SnugElement element, const void *input, int64_t start, int count,
                        float images[CHUNK]) {
  for (int i = 0; i < count; i += SNUG_LANES) {
    int lanes = (int)snug_size_min(count - i, SNUG_LANES);
    snug_store_vf32(images + i, snug_images_at(element, input, start + i, lanes), SNUG_LANES);
  }
}

SNUG_INLINE void scan_row(Row *row, int64_t length) {
  float converted[CHUNK];
  for (int64_t start = 0; start < length; start += CHUNK) {
    int count = (int)snug_size_min(length - start, CHUNK);
    const float *images = converted;
    if (row->element == SNUG_F32) {
      images = (const float *)row->input + start;
    } else {
      make_images(row->element, row->input, start, count, converted);
    }
    if (row->count < row->k || !all_lose(row, images, count)) {
      offer_chunk(row, images, start, count);
    }
  }
}

// Rows.

static int64_t rows_per_task(const SnugTopK *problem) {
  return TASK_ELEMENTS / (problem->length + problem->k) + 1;
}

SNUG_INLINE void run_task(SnugWorker *worker, SnugTopK problem, int64_t task, SnugElement element) {
  int64_t bytes = snug_element_bytes(element);
  int64_t first = task * rows_per_task(&problem);
  int64_t end = snug_size_min(first + rows_per_task(&problem), problem.rows);
  bool is_large = problem.k > SNUG_TOPK_SMALL;
  for (int64_t i = first; i < end; i++) {
    Row row = {
        .element = element,
        .flip = problem.largest ? 0 : UINT64_MAX,
        .sign = problem.largest ? 0 : INT32_MIN,
        .k = problem.k,
        .input = (const char *)problem.input + i * problem.input_stride * bytes,
        .input_indices = problem.input_indices ? problem.input_indices + i * problem.length : 0,
        .first_index = problem.first_index,
        .values = (char *)problem.values + i * problem.k * bytes,
        .indices = problem.indices + i * problem.k,
        .candidates = is_large ? (SnugCandidate *)(worker->scratch + problem.workspace) : 0,
        .count = problem.merge ? problem.k : 0,
        .bar = {.image = __builtin_nanf("")},
    };
    set_bar_from_list(&row, 0);
    scan_row(&row, problem.length);
    if (is_large) {
      empty_buffer(&row);
    }
  }
}

// f32 gets a copy of the code in which the element type is constant.
static void run_f32_task(SnugWorker *worker, const void *problem, int64_t task) {
  run_task(worker, *(const SnugTopK *)problem, task, SNUG_F32);
}

static void run_any_task(SnugWorker *worker, const void *problem, int64_t task) {
  run_task(worker, *(const SnugTopK *)problem, task, ((const SnugTopK *)problem)->element);
}

void snug_topk(SnugWorker *worker, int site, const SnugTopK *problem) {
  if (problem->k == 0 || problem->length == 0) {
    return;
  }
  int64_t tasks = (problem->rows + rows_per_task(problem) - 1) / rows_per_task(problem);
  snug_launch(worker, site, problem->element == SNUG_F32 ? run_f32_task : run_any_task, problem,
              tasks);
}
