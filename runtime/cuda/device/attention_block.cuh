// What a block of the forward kernel and of the queries' gradient have in common: it takes a tile
// of rows, and streams the keys that they see past them.
//
// A batch's rows are ordered by query and then by member. So the heads that share keys read them
// once, and a tile spans as few queries as it can, which leaves the most keys to skip.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_BLOCK_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_BLOCK_CUH

#include "runtime/cuda/device/attention_tile.cuh"

#define SNUG_MINUS_INFINITY snug_f32_bits(0xFF800000)

// Gives the grid's blocks the tasks from 0 to `count` - 1, in turn.
#define SNUG_EACH_BLOCK_TASK(Index, task, count)                                                   \
  for (Index task = (Index)blockIdx.x; task < (count);                                             \
       task = snug_next_task<2 * SNUG_CUDA_WARP, Index>(task, count, (int)gridDim.x))

// What is subtracted from scores before `exp`. Those of an empty row must give 0, and not NaN.
SNUG_INLINE float snug_softmax_shift(float peak) {
  return peak == SNUG_MINUS_INFINITY ? 0 : peak;
}

// Whether the probabilities of the row with this total are NaN. Then all of them are, even those of
// the keys that it does not see.
template <typename Formula> SNUG_INLINE bool snug_is_nan_row(float total) {
  return total != total || (Formula::EMPTY_IS_NAN && total == 0);
}

template <typename Formula>
SNUG_INLINE float snug_if_kept(const Formula &formula, typename Formula::Row row,
                               typename Formula::Index key, float x) {
  return formula.kept(row, key) != 0 ? x : 0;
}

template <typename Range, typename Index> SNUG_INLINE Range snug_clip(Range range, Index length) {
  const Index start = snug_size_min(snug_size_max(range.start, 0), length);
  return {start, snug_size_min(snug_size_max(range.end, start), length)};
}

template <typename Formula>
SNUG_INLINE typename Formula::Row snug_attention_row(const Formula &formula,
                                                     typename Formula::Index batch,
                                                     typename Formula::Index place) {
  const auto query = snug_size_quotient(place, formula.group);
  return {batch, place - query * formula.group, query};
}

template <typename Formula> struct SnugQueryBlock {
  typedef typename Formula::Index Index;
  typedef typename Formula::Row Row;
  typedef typename Formula::Range Range;
  static constexpr int ROWS = Formula::WARPS * Formula::WARP_ROWS;
  static constexpr int STEP = Formula::STEP;

  const Formula &formula;
  Index batch;
  Index first; // Among the batch's rows.
  int count;

  struct Tiles {
    SnugTileOf<Formula, decltype(formula.query({})), ROWS, Formula::KEY_WIDTH> queries;
    SnugTileOf<Formula, decltype(formula.key(0, 0)), STEP, Formula::KEY_WIDTH> keys;
    SnugTileOf<Formula, decltype(formula.value(0, 0)), STEP, Formula::VALUE_WIDTH> values;
  };

  static SNUG_INLINE Index tiles_in_batch(const Formula &formula) {
    return (formula.group * formula.queries + ROWS - 1) / ROWS;
  }

  // Later queries come first, since under a causal mask they take longest.
  static SNUG_INLINE SnugQueryBlock of_tile(const Formula &formula, Index tile) {
    const Index tiles = tiles_in_batch(formula);
    const Index batch = snug_size_quotient(tile, tiles);
    const Index first = ((batch + 1) * tiles - 1 - tile) * ROWS;
    const int count = (int)snug_size_min(formula.group * formula.queries - first, ROWS);
    return {formula, batch, first, count};
  }

  // The last row stands in for those beyond it, whose results are dropped.
  SNUG_INLINE Row row(int place) const {
    return snug_attention_row(formula, batch, first + snug_size_min(place, count - 1));
  }

  SNUG_INLINE Range keys_seen() const {
    return snug_clip(formula.keys_seen(batch, row(0).query, row(count - 1).query), formula.keys);
  }

  SNUG_INLINE void fill_queries(Tiles &tiles) const {
    tiles.queries.fill(count, [&](int place) { return formula.query(row(place)); });
  }

  // Either the keys or the values.
  template <bool OF_KEYS> SNUG_INLINE void fill_step(Tiles &tiles, Index start, Index end) const {
    const int length = (int)snug_size_min(end - start, STEP);
    if (start < end && OF_KEYS) {
      tiles.keys.fill(length, [&](int place) { return formula.key(batch, start + place); });
    } else if (start < end) {
      tiles.values.fill(length, [&](int place) { return formula.value(batch, start + place); });
    }
  }

  // Goes through the keys and the values a step at a time. The tile of each is filled while the
  // other is used: `carried = use_first()`, and then `use_second(carried, start)`. A warp that has
  // no rows only helps to fill.
  template <bool KEYS_FIRST, typename UseFirst, typename UseSecond>
  SNUG_INLINE void stream(Tiles &tiles, Range keys, UseFirst use_first,
                          UseSecond use_second) const {
    const bool has_rows = SnugEngine<Formula>::first_row() < count;
    fill_step<KEYS_FIRST>(tiles, keys.start, keys.end);
    snug_await_tiles();
    for (Index start = keys.start; start < keys.end; start += STEP) {
      fill_step<!KEYS_FIRST>(tiles, start, keys.end);
      decltype(use_first()) carried = {};
      if (has_rows) {
        carried = use_first();
      }
      snug_await_tiles();
      fill_step<KEYS_FIRST>(tiles, start + STEP, keys.end);
      if (has_rows) {
        use_second(carried, start);
      }
      snug_await_tiles();
    }
  }
};

#endif
