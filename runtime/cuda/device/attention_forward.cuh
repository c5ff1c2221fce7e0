// Attention by an online softmax. Each row keeps the greatest score so far, and the total and the
// weighted sum of values relative to it, which shrink when a greater score arrives.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_FORWARD_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_FORWARD_CUH

#include "runtime/cuda/device/attention_block.cuh"

// A NaN need not win, since it reaches the total anyway.
SNUG_INLINE float snug_higher(float a, float b) {
  return fmaxf(a, b);
}

// The output of a row whose probabilities are NaN is NaN too, unless all of them are dropped. This
// gives a share of it, from every `step`th key, and 0 for any other row.
template <typename Formula>
SNUG_INLINE float snug_nan_output(const Formula &formula, typename Formula::Row row, float total,
                                  int first, int step) {
  float sum = 0;
  if (snug_is_nan_row<Formula>(total) && !Formula::NAN_IS_ZERO) {
#pragma unroll 1
    for (typename Formula::Index key = first; key < formula.keys && sum == 0; key += step) {
      sum = snug_if_kept(formula, row, key, snug_f32_bits(0x7FC00000));
    }
  }
  return sum;
}

// What the workspace holds for one part of one row.
template <int WIDTH> struct SnugAttentionPart {
  float sums[WIDTH];
  float peak;
  float total;
};

// The parts of the row that has this place among those of all batches.
template <typename Formula> SNUG_INLINE auto *snug_parts_of(const Formula &formula, int64_t place) {
  return (SnugAttentionPart<Formula::VALUE_WIDTH> *)formula.workspace() + place * Formula::PARTS;
}

// Equal numbers of whole steps, as far as they last.
template <typename Formula>
SNUG_INLINE typename Formula::Range snug_part_of_keys(typename Formula::Range keys, int part) {
  typedef typename Formula::Index Index;
  constexpr int ROUND = Formula::PARTS * Formula::STEP;
  const int64_t length = (keys.end - keys.start + (int64_t)ROUND - 1) / ROUND * Formula::STEP;
  return {(Index)snug_size_min(keys.start + part * length, keys.end),
          (Index)snug_size_min(keys.start + (part + 1) * length, keys.end)};
}

// The state of one of a thread's rows.
template <typename Formula> struct SnugOnlineSoftmax {
  typedef SnugEngine<Formula> Engine;
  typedef typename Formula::Index Index;

  typename Formula::Row row;
  float peak;
  float total; // Of this thread's columns.

  // Turns the products with the keys from `start` on into weights, and gives the factor by which
  // earlier weights shrink.
  template <typename Dots>
  SNUG_INLINE float weigh(const Formula &formula, Dots &dots, int i, Index start, Index end) {
    float highest = peak;
    SNUG_UNROLLED(j, Dots::COUNT) {
      const Index key = start + Dots::column(j);
      dots.at[i][j] = key < end ? formula.score(row, key, dots.at[i][j]) : SNUG_MINUS_INFINITY;
      highest = snug_higher(highest, dots.at[i][j]);
    }
    highest = Engine::template fold<snug_higher>(highest);
    const float shift = snug_softmax_shift(highest);
    const float shrink = __expf(peak - shift);
    peak = highest;
    total *= shrink;
    SNUG_UNROLLED(j, Dots::COUNT) {
      const Index key = start + Dots::column(j);
      const float weight = __expf(dots.at[i][j] - shift);
      total += weight;
      dots.at[i][j] = key < end ? weight * formula.factor(row, key) : 0;
    }
    return shrink;
  }
};

template <typename Formula, typename Sums>
SNUG_INLINE void snug_finish_row(const SnugQueryBlock<Formula> &block, int part, Sums &sums, int i,
                                 SnugOnlineSoftmax<Formula> softmax) {
  typedef SnugEngine<Formula> Engine;
  const Formula &formula = block.formula;
  const float total = Engine::template fold<snug_add_f32>(softmax.total);
  float otherwise = 0;
  if constexpr (Formula::PARTS == 1 && Formula::WANTS_OUTPUT) {
    otherwise = Engine::template fold<snug_add_f32>(
        snug_nan_output(formula, softmax.row, total, Engine::sharer(), Engine::SHARERS));
  }
  if (Engine::row(i) >= block.count) {
    return;
  }
  if constexpr (Formula::PARTS == 1) {
    if constexpr (Formula::WANTS_OUTPUT) {
      const float scale = 1 / total;
      SNUG_UNROLLED(j, Sums::COUNT) {
        sums.at[i][j] = total > 0 ? sums.at[i][j] * scale : otherwise;
      }
      sums.write(i, formula.output(softmax.row), Formula::VALUE_WIDTH);
    }
    if (Engine::sharer() == 0) {
      formula.save(softmax.row, softmax.peak, total);
    }
  } else {
    const int64_t first = (int64_t)block.batch * formula.group * formula.queries + block.first;
    auto &saved = snug_parts_of(formula, first + Engine::row(i))[part];
    sums.write(i, SnugStrided<SNUG_F32>{saved.sums}, Formula::VALUE_WIDTH);
    if (Engine::sharer() == 0) {
      saved.peak = softmax.peak;
      saved.total = total;
    }
  }
}

template <typename Formula>
SNUG_INLINE void snug_attend(const SnugQueryBlock<Formula> &block, int part) {
  typedef SnugEngine<Formula> Engine;
  typedef typename Formula::Index Index;
  const Formula &formula = block.formula;
  __shared__ typename SnugQueryBlock<Formula>::Tiles tiles;
  block.fill_queries(tiles);
  SnugOnlineSoftmax<Formula> softmax[Engine::ROWS];
  SNUG_UNROLLED(i, Engine::ROWS) {
    softmax[i] = {block.row(Engine::row(i)), SNUG_MINUS_INFINITY, 0};
  }
  typename Engine::template Sums<Formula::VALUE_WIDTH> sums = {};
  const auto range = snug_part_of_keys<Formula>(block.keys_seen(), part);
  const auto multiply = [&] { return Engine::dots(tiles.queries, tiles.keys); };
  const auto accumulate = [&](decltype(multiply()) &dots, Index start) {
    SNUG_UNROLLED(i, Engine::ROWS) {
      const float shrink = softmax[i].weigh(formula, dots, i, start, range.end);
      SNUG_UNROLLED(j, sums.COUNT) {
        sums.at[i][j] *= shrink;
      }
    }
    if constexpr (Formula::WANTS_OUTPUT) {
      Engine::template mix<false>(sums, dots, tiles.values);
    }
  };
  block.template stream<true>(tiles, range, multiply, accumulate);
  SNUG_UNROLLED(i, Engine::ROWS) {
    snug_finish_row(block, part, sums, i, softmax[i]);
  }
}

template <typename Formula> SNUG_INLINE void snug_attention_forward(const Formula &formula) {
  typedef SnugQueryBlock<Formula> Block;
  const auto tasks = formula.batches * Block::tiles_in_batch(formula) * Formula::PARTS;
  SNUG_EACH_BLOCK_TASK(typename Formula::Index, task, tasks) {
    snug_attend(Block::of_tile(formula, task / Formula::PARTS), (int)(task % Formula::PARTS));
  }
}

// A warp takes a row, and brings its parts to their common peak.
template <typename Formula> SNUG_INLINE void snug_attention_merge(const Formula &formula) {
  typedef typename Formula::Index snug_index;
  enum { SNUG_TEAM = SNUG_CUDA_WARP };
  const snug_index rows = formula.group * formula.queries;
  SNUG_EACH_TASK(place, formula.batches * rows) {
    const auto row = snug_attention_row(formula, place / rows, place % rows);
    const auto *parts = snug_parts_of(formula, place);
    float peak = SNUG_MINUS_INFINITY;
    for (int part = snug_warp_lane(); part < Formula::PARTS; part += SNUG_CUDA_WARP) {
      peak = snug_higher(peak, parts[part].peak);
    }
    peak = snug_warp_fold<SNUG_CUDA_WARP, snug_higher>(peak);
    const auto shrink = [&](int part) {
      return __expf(parts[part].peak - snug_softmax_shift(peak));
    };
    float total = 0;
    for (int part = snug_warp_lane(); part < Formula::PARTS; part += SNUG_CUDA_WARP) {
      total += shrink(part) * parts[part].total;
    }
    total = snug_warp_fold<SNUG_CUDA_WARP, snug_add_f32>(total);
    if (snug_warp_lane() == 0) {
      formula.save(row, peak, total);
    }
    if constexpr (Formula::WANTS_OUTPUT) {
      const float otherwise = snug_warp_fold<SNUG_CUDA_WARP, snug_add_f32>(
          snug_nan_output(formula, row, total, snug_warp_lane(), SNUG_CUDA_WARP));
      for (int column = snug_warp_lane(); column < Formula::VALUE_WIDTH; column += SNUG_CUDA_WARP) {
        float sum = 0;
#pragma unroll 8
        for (int part = 0; part < Formula::PARTS; part++) {
          sum += shrink(part) * parts[part].sums[column];
        }
        sum = total > 0 ? sum * (1 / total) : otherwise;
        snug_write_row<1>(formula.output(row), column, Formula::VALUE_WIDTH, {{sum}});
      }
    }
  }
}

#endif
