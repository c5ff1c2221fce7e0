// The gradient of attention. With p the probabilities, f what makes weights of them, and g the
// output's gradient,
//
//   along[row][key]       = f(g[row] . values[key])
//   dot[row]              = sum of p[row][key] * along[row][key]
//   score_gradient[row]   = p[row] * (along[row] - dot[row])
//   value_gradient[key]   = sum of f(p[row][key]) * g[row]
//
// and the products' gradient mixes the keys into the queries' gradient, and the queries into the
// keys'. Both kernels compute p anew from each row's peak and total. One block makes the whole of
// each sum, so there are no atomics, and results repeat exactly.
//
// `dot` is also g . output, which would spare a pass over the keys. But that is rounded otherwise,
// so where one key takes all the weight the difference would not vanish.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_GRADIENT_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_GRADIENT_CUH

#include "runtime/cuda/device/attention_block.cuh"

// What a row's scores and its gradient have in common.
struct SnugRowStatistics {
  float shift;
  float scale;
  float dot;
};
static_assert(sizeof(SnugRowStatistics) == SNUG_ATTENTION_STATISTICS * sizeof(float), "");

template <typename Formula>
SNUG_INLINE SnugRowStatistics snug_row_statistics(const Formula &formula, typename Formula::Row row,
                                                  float dot) {
  const float total = formula.total(row);
  return {snug_softmax_shift(formula.peak(row)),
          total == 0 && !Formula::EMPTY_IS_NAN ? 0 : 1 / total, dot};
}

// Of one row and one key.
struct SnugPairGradient {
  float dot_term;
  float weight;
  float product_gradient;
};

template <typename Formula>
SNUG_INLINE SnugPairGradient snug_pair_gradient(const Formula &formula, typename Formula::Row row,
                                                SnugRowStatistics statistics,
                                                typename Formula::Index key, float product,
                                                float weight_gradient) {
  const float score = formula.score(row, key, product);
  const float probability = __expf(score - statistics.shift) * statistics.scale;
  const float factor = formula.factor(row, key);
  const float along = __fmul_rn(snug_if_kept(formula, row, key, weight_gradient), factor);
  const float score_gradient = probability * (along - statistics.dot);
  return {probability * along, snug_if_kept(formula, row, key, probability) * factor,
          formula.product_gradient(row, key, product, score_gradient)};
}

// Kahan's sum. An error of `dot` goes into every score's gradient with the same sign.
struct SnugCompensatedSum {
  float sum;
  float lost;

  SNUG_INLINE void add(float term) {
    const float corrected = term + lost;
    const float next = sum + corrected;
    lost = corrected - (next - sum);
    sum = next;
  }
};

// The queries' gradient

template <typename Formula, typename Tile>
SNUG_INLINE void snug_sum_query_gradient(const SnugQueryBlock<Formula> &block,
                                         const Tile &gradients) {
  typedef SnugEngine<Formula> Engine;
  typedef typename Formula::Index Index;
  const Formula &formula = block.formula;
  __shared__ typename SnugQueryBlock<Formula>::Tiles tiles;
  block.fill_queries(tiles);
  SnugRowStatistics statistics[Engine::ROWS];
  bool has_nan = false;
  SNUG_UNROLLED(i, Engine::ROWS) {
    statistics[i] = snug_row_statistics(formula, block.row(Engine::row(i)), 0);
    has_nan |= snug_is_nan_row<Formula>(formula.total(block.row(Engine::row(i))));
  }
  const auto range =
      __syncthreads_or(has_nan) ? typename Formula::Range{0, formula.keys} : block.keys_seen();
  SnugCompensatedSum own_dots[Engine::ROWS] = {}; // Over this thread's columns.
  const auto multiply = [&] { return Engine::dots(gradients, tiles.values); };
  typedef decltype(multiply()) Dots;
  const auto product_gradients = [&](const Dots &weight_gradients, Index start) {
    auto dots = Engine::dots(tiles.queries, tiles.keys);
    SNUG_UNROLLED(i, Engine::ROWS) {
      const auto row = block.row(Engine::row(i));
      float dot = 0;
      SNUG_UNROLLED(j, dots.COUNT) {
        const Index key = start + dots.column(j);
        SnugPairGradient pair = {};
        if (key < range.end) {
          pair = snug_pair_gradient(formula, row, statistics[i], key, dots.at[i][j],
                                    weight_gradients.at[i][j]);
          dot += pair.dot_term;
        }
        dots.at[i][j] = pair.product_gradient;
      }
      own_dots[i].add(dot);
    }
    return dots;
  };
  block.template stream<false>(tiles, range, multiply, product_gradients);
  SNUG_UNROLLED(i, Engine::ROWS) {
    statistics[i].dot = Engine::template fold<snug_add_f32>(own_dots[i].sum);
    if (Engine::row(i) < block.count && Engine::sharer() == 0) {
      *formula.dot(block.row(Engine::row(i))) = statistics[i].dot;
    }
  }
  if constexpr (Formula::WANTS_QUERY_GRADIENT) {
    typename Engine::template Sums<Formula::KEY_WIDTH> sums = {};
    const auto accumulate = [&](const Dots &weight_gradients, Index start) {
      Engine::template mix<Formula::SPLITS_GRADIENTS>(
          sums, product_gradients(weight_gradients, start), tiles.keys);
    };
    block.template stream<false>(tiles, range, multiply, accumulate);
    SNUG_UNROLLED(i, Engine::ROWS) {
      if (Engine::row(i) < block.count) {
        sums.write(i, formula.query_gradient(block.row(Engine::row(i))), Formula::KEY_WIDTH);
      }
    }
  }
}

template <typename Formula> SNUG_INLINE void snug_attention_query_gradient(const Formula &formula) {
  typedef SnugQueryBlock<Formula> Block;
  typedef decltype(formula.output_gradient({})) Gradient;
  __shared__ SnugTileOf<Formula, Gradient, Block::ROWS, Formula::VALUE_WIDTH> gradients;
  const auto tiles = formula.batches * Block::tiles_in_batch(formula);
  SNUG_EACH_BLOCK_TASK(typename Formula::Index, tile, tiles) {
    const Block block = Block::of_tile(formula, tile);
    gradients.fill(block.count, [&](int at) { return formula.output_gradient(block.row(at)); });
    snug_sum_query_gradient(block, gradients);
  }
}

// The keys' and the values' gradients. Here a warp's rows are keys, and its columns queries.

template <typename Formula> struct SnugKeyBlock {
  typedef SnugEngine<Formula> Engine;
  typedef typename Formula::Index Index;
  typedef typename Formula::Row Row;
  typedef typename Engine::template Sums<Formula::KEY_WIDTH> KeySums;
  typedef typename Engine::template Sums<Formula::VALUE_WIDTH> ValueSums;
  static constexpr int ROWS = Formula::WARPS * Formula::WARP_ROWS;
  static constexpr int STEP = Formula::STEP;

  const Formula &formula;
  Index batch;
  Index first;
  int count;

  struct Tiles {
    SnugTileOf<Formula, decltype(formula.key(0, 0)), ROWS, Formula::KEY_WIDTH> keys;
    SnugTileOf<Formula, decltype(formula.value(0, 0)), ROWS, Formula::VALUE_WIDTH> values;
    SnugTileOf<Formula, decltype(formula.query({})), STEP, Formula::KEY_WIDTH> queries;
    SnugTileOf<Formula, decltype(formula.output_gradient({})), STEP, Formula::VALUE_WIDTH>
        gradients;
    SnugRowStatistics statistics[STEP];
  };

  // A step is `length` queries of one head, from `start` on.
  SNUG_INLINE void fill_step(Tiles &tiles, Row start, int length) const {
    const auto row = [&](int place) { return Row{batch, start.member, start.query + place}; };
    tiles.queries.fill(length, [&](int place) { return formula.query(row(place)); });
    tiles.gradients.fill(length, [&](int place) { return formula.output_gradient(row(place)); });
    for (int place = (int)threadIdx.x; place < length; place += (int)blockDim.x) {
      tiles.statistics[place] = snug_row_statistics(formula, row(place), *formula.dot(row(place)));
    }
  }

  template <bool FOR_KEYS, bool FOR_VALUES>
  SNUG_INLINE void add_step(const Tiles &tiles, Row start, int length, KeySums &key_sums,
                            ValueSums &value_sums) const {
    auto weights = Engine::dots(tiles.keys, tiles.queries);
    decltype(weights) gradients = {};
    if constexpr (FOR_KEYS) {
      gradients = Engine::dots(tiles.values, tiles.gradients);
    }
    SNUG_UNROLLED(j, weights.COUNT) {
      const int place = weights.column(j);
      const Row row = {batch, start.member, start.query + place};
      SNUG_UNROLLED(i, Engine::ROWS) {
        const Index key = first + snug_size_min(Engine::row(i), count - 1);
        SnugPairGradient pair = {};
        if (place < length) {
          pair = snug_pair_gradient(formula, row, tiles.statistics[place], key, weights.at[i][j],
                                    gradients.at[i][j]);
        }
        weights.at[i][j] = pair.weight;
        gradients.at[i][j] = pair.product_gradient;
      }
    }
    if constexpr (FOR_VALUES) {
      Engine::template mix<Formula::SPLITS_GRADIENTS>(value_sums, weights, tiles.gradients);
    }
    if constexpr (FOR_KEYS) {
      Engine::template mix<Formula::SPLITS_GRADIENTS>(key_sums, gradients, tiles.queries);
    }
  }

  // A row of NaN reaches even the keys that it does not see.
  SNUG_INLINE typename Formula::Range queries_reaching() const {
    const auto seeing =
        snug_clip(formula.queries_seeing(batch, first, first + count - 1), formula.queries);
    if (seeing.end - seeing.start == formula.queries) {
      return seeing;
    }
    bool has_nan = false;
    for (Index at = (Index)threadIdx.x; at < formula.group * formula.queries;
         at += (Index)blockDim.x) {
      has_nan |= snug_is_nan_row<Formula>(formula.total(snug_attention_row(formula, batch, at)));
    }
    return __syncthreads_or(has_nan) ? typename Formula::Range{0, formula.queries} : seeing;
  }

  template <bool FOR_KEYS, bool FOR_VALUES>
  SNUG_INLINE void sum(Tiles &tiles, typename Formula::Range range) const {
    KeySums key_sums = {};
    ValueSums value_sums = {};
    for (Index member = 0; member < formula.group; member++) {
      for (Index query = range.start; query < range.end; query += STEP) {
        const Row start = {batch, member, query};
        const int length = (int)snug_size_min(range.end - query, STEP);
        fill_step(tiles, start, length);
        snug_await_tiles();
        if (Engine::first_row() < count) {
          add_step<FOR_KEYS, FOR_VALUES>(tiles, start, length, key_sums, value_sums);
        }
        __syncthreads();
      }
    }
    SNUG_UNROLLED(i, Engine::ROWS) {
      const Index key = first + Engine::row(i);
      if (Engine::row(i) < count) {
        if constexpr (FOR_KEYS) {
          key_sums.write(i, formula.key_gradient(batch, key), Formula::KEY_WIDTH);
        }
        if constexpr (FOR_VALUES) {
          value_sums.write(i, formula.value_gradient(batch, key), Formula::VALUE_WIDTH);
        }
      }
    }
  }
};

template <typename Formula> SNUG_INLINE void snug_attention_key_gradient(const Formula &formula) {
  typedef SnugKeyBlock<Formula> Block;
  typedef typename Formula::Index Index;
  constexpr int MOST_SUM_BYTES = 128 * sizeof(float); // Half of a thread's registers.
  constexpr bool TAKES_TWO_PASSES =
      Formula::WANTS_KEY_GRADIENT && Formula::WANTS_VALUE_GRADIENT &&
      sizeof(typename Block::KeySums) + sizeof(typename Block::ValueSums) > MOST_SUM_BYTES;
  __shared__ typename Block::Tiles tiles;
  const Index tiles_in_batch = (formula.keys + Block::ROWS - 1) / Block::ROWS;
  SNUG_EACH_BLOCK_TASK(Index, tile, formula.batches * tiles_in_batch) {
    const Index batch = snug_size_quotient(tile, tiles_in_batch);
    const Index first = (tile - batch * tiles_in_batch) * Block::ROWS;
    const Block block = {formula, batch, first,
                         (int)snug_size_min(formula.keys - first, Block::ROWS)};
    tiles.keys.fill(block.count, [&](int place) { return formula.key(batch, first + place); });
    tiles.values.fill(block.count, [&](int place) { return formula.value(batch, first + place); });
    const auto range = block.queries_reaching();
    if constexpr (TAKES_TWO_PASSES) {
      block.template sum<true, false>(tiles, range);
      block.template sum<false, true>(tiles, range);
    } else {
      block.template sum<Formula::WANTS_KEY_GRADIENT, Formula::WANTS_VALUE_GRADIENT>(tiles, range);
    }
    snug_finish_copies(); // In case no query sees these keys.
  }
}

#endif
