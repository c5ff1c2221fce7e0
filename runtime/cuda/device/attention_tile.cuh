// Tiles in shared memory, fragments in registers, and the two products between them from which
// attention and its gradient are made:
//
//   dots(a, b)[i][j]           = a[i] . b[j]
//   mix(sums, weights, b)[i]  += weights[i][j] * b[j], over j
//
// Each warp takes its own rows i. There is an engine for tensor cores and one for multiply-adds.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_TILE_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_TILE_CUH

#include "runtime/cuda/attention.h"
#include "runtime/cuda/device/attention_formula.cuh"
#include "runtime/cuda/device/instructions.cuh"
#include "runtime/cuda/device/size.cuh"
#include "runtime/cuda/device/team.cuh"

template <int WIDTH>
constexpr int SNUG_PADDED = SNUG_MMA_SIDE *((WIDTH + SNUG_MMA_SIDE - 1) / SNUG_MMA_SIDE);

// Up to N elements from `column` on, as far as `width`. The rest are 0.
template <int N, SnugElement ELEMENT>
SNUG_INLINE SnugVector<float, N> snug_read_row(SnugStrided<ELEMENT> row, int column, int width) {
  typedef SnugFloat<ELEMENT> T;
  const T *from = (const T *)row.start + column * row.stride;
  SnugVector<T, N> stored;
  if (row.stride == 1) {
    stored = snug_load<T, N>(from, snug_size_min(width - column, N));
  } else {
    SNUG_UNROLLED(lane, N) {
      stored[lane] = column + lane < width ? from[lane * row.stride] : 0;
    }
  }
  return snug_map<snug_widen<ELEMENT>>(stored);
}

template <int N, SnugElement ELEMENT>
SNUG_INLINE void snug_write_row(SnugStrided<ELEMENT> row, int column, int width,
                                SnugVector<float, N> values) {
  typedef SnugFloat<ELEMENT> T;
  T *to = (T *)row.start + column * row.stride;
  const SnugVector<T, N> stored = snug_map<snug_narrow<ELEMENT>>(values);
  if (row.stride == 1) {
    snug_store(to, stored, snug_size_min(width - column, N));
  } else {
    SNUG_UNROLLED(lane, N) {
      if (column + lane < width) {
        to[lane * row.stride] = stored[lane];
      }
    }
  }
}

// Rows are padded with zeros to whole matrices, and then lie an odd multiple of 16 bytes apart, so
// that the same column of any eight in succession falls into different banks.
template <SnugElement ELEMENT, int ROWS, int WIDTH> struct SnugTile {
  typedef SnugFloat<ELEMENT> T;
  static constexpr int HEIGHT = ROWS;
  static constexpr int PADDED = SNUG_PADDED<WIDTH>;
  static constexpr int LANES = SNUG_CUDA_ACCESS_BYTES / sizeof(T);
  static constexpr int SHARERS = PADDED > 4 * LANES ? 8 : 4; // The threads that fill one row.
  static constexpr int STRIDE = SHARERS * LANES;

  alignas(SNUG_CUDA_ACCESS_BYTES) T rows[ROWS][PADDED + LANES];

  // The block starts to fill `count` rows from `source(row)`, and the others with zeros.
  template <typename Source> SNUG_INLINE void fill(int count, Source source) {
#pragma unroll 1
    for (int row = (int)threadIdx.x / SHARERS; row < ROWS; row += (int)blockDim.x / SHARERS) {
      int column = (int)threadIdx.x % SHARERS * LANES;
      if (row < count) {
        column = fill_row(rows[row], source(row), column);
      }
#pragma unroll 1
      for (; column < PADDED; column += STRIDE) {
        snug_store_whole(&rows[row][column], snug_splat<T, LANES>(0));
      }
    }
  }

  // Fills the thread's vectors of a row from `column` on, and gives the first that is all padding.
  template <SnugElement STORED>
  static SNUG_INLINE int fill_row(T *to, SnugStrided<STORED> row, int column) {
    if (STORED == ELEMENT && row.stride == 1 &&
        (uintptr_t)row.start % SNUG_CUDA_ACCESS_BYTES == 0) {
      SNUG_UNROLLED(turn, (WIDTH + STRIDE - LANES) / STRIDE) {
        if (turn < WIDTH / STRIDE || column + LANES <= WIDTH) {
          snug_start_copy(to + column, (const T *)row.start + column);
          column += STRIDE;
        }
      }
    }
#pragma unroll 1
    for (; column < WIDTH; column += STRIDE) {
      const auto values = snug_read_row<LANES>(row, column, WIDTH);
      snug_store_whole(to + column, snug_map<snug_narrow<ELEMENT>>(values));
    }
    return column;
  }

  template <int N> SNUG_INLINE SnugVector<float, N> read(int row, int column) const {
    return snug_map<snug_widen<ELEMENT>>(snug_load_whole<T, N>(&rows[row][column]));
  }
};

// Lets the whole block see the tiles that it has started to fill. No thread is then still reading
// what it read before.
SNUG_INLINE void snug_await_tiles() {
  snug_finish_copies();
  __syncthreads();
}

// How a warp's rows are dealt to its threads. SHARERS neighbours share each row.
template <int WARP_ROWS, int ROW_THREADS> struct SnugRowLayout {
  static constexpr int SHARERS = ROW_THREADS;
  static constexpr int ROWS = WARP_ROWS * SHARERS / SNUG_CUDA_WARP; // Of one thread.

  static SNUG_INLINE int first_row() {
    return snug_warp() * WARP_ROWS;
  }

  static SNUG_INLINE int row(int i) {
    return first_row() + i * (SNUG_CUDA_WARP / SHARERS) + snug_warp_lane() / SHARERS;
  }

  static SNUG_INLINE int sharer() {
    return snug_warp_lane() % SHARERS;
  }

  template <auto combine> static SNUG_INLINE float fold(float x) {
#pragma unroll
    for (int distance = 1; distance < SHARERS; distance *= 2) {
      x = combine(x, snug_from_partner(x, distance));
    }
    return x;
  }
};

// A thread's share of its warp's rows. The sharers of a row take RUN columns each, in turn.
template <typename Layout, int COLUMNS, int RUN_COLUMNS> struct SnugFragment {
  static constexpr int RUN = RUN_COLUMNS;
  static constexpr int COUNT = COLUMNS / Layout::SHARERS;

  float at[Layout::ROWS][COUNT];

  static SNUG_INLINE int column(int j) {
    return (j / RUN * Layout::SHARERS + Layout::sharer()) * RUN + j % RUN;
  }

  template <typename Function> SNUG_INLINE void map(Function function) {
    SNUG_UNROLLED(i, Layout::ROWS) {
      SNUG_UNROLLED(j, COUNT) {
        at[i][j] = function(at[i][j]);
      }
    }
  }

  template <SnugElement ELEMENT>
  SNUG_INLINE void write(int i, SnugStrided<ELEMENT> row, int width) const {
    SNUG_UNROLLED(run, COUNT / RUN) {
      SnugVector<float, RUN> values;
      SNUG_UNROLLED(lane, RUN) {
        values[lane] = at[i][run * RUN + lane];
      }
      const bool is_inside = width == COLUMNS || column(run * RUN) < width;
      if (is_inside) {
        snug_write_row(row, column(run * RUN), width, values);
      }
    }
  }
};

// The layout of the sums of `snug_mma` is also that of its left operand, so weights stay in their
// registers.
template <SnugElement HALF> struct SnugTensorCores : SnugRowLayout<SNUG_MMA_SIDE, 4> {
  template <int COLUMNS> using Dots = SnugFragment<SnugRowLayout, COLUMNS, 2>;
  template <int WIDTH> using Sums = Dots<SNUG_PADDED<WIDTH>>;

  // The 16 x 16 square at a row and column, in the order upper left, lower left, upper right and
  // lower right.
  template <bool TRANSPOSES, typename Tile>
  static SNUG_INLINE SnugVector<uint32_t, 4> square(const Tile &tile, int row, int column) {
    const int lane = snug_warp_lane();
    return snug_load_matrices<TRANSPOSES>(&tile.rows[row + lane % 16][column + lane / 16 * 8]);
  }

  template <typename A, typename B> static SNUG_INLINE auto dots(const A &a, const B &b) {
    Dots<B::HEIGHT> sums = {};
#pragma unroll 4 // Further, the loads of wide rows crowd the sums out of the registers.
    for (int k = 0; k < A::PADDED / SNUG_MMA_SIDE; k++) {
      const auto left = square<false>(a, first_row(), k * SNUG_MMA_SIDE);
      SNUG_UNROLLED(n, B::HEIGHT / SNUG_MMA_SIDE) {
        const auto right = square<false>(b, n * SNUG_MMA_SIDE, k * SNUG_MMA_SIDE);
        snug_mma<HALF>(&sums.at[0][4 * n], &sums.at[1][4 * n], left, right[0], right[2]);
        snug_mma<HALF>(&sums.at[0][4 * n + 2], &sums.at[1][4 * n + 2], left, right[1], right[3]);
      }
    }
    return sums;
  }

  template <typename S, typename W, typename B>
  static SNUG_INLINE void mix_rounded(S &sums, const W &weights, const B &b) {
    SNUG_UNROLLED(k, B::HEIGHT / SNUG_MMA_SIDE) {
      SnugVector<uint32_t, 4> left;
      SNUG_UNROLLED(quarter, 4) {
        const float *pair = &weights.at[quarter % 2][4 * k + quarter / 2 * 2];
        left[quarter] = snug_pack<HALF>(pair[0], pair[1]);
      }
      SNUG_UNROLLED(n, B::PADDED / SNUG_MMA_SIDE) {
        const auto right = square<true>(b, k * SNUG_MMA_SIDE, n * SNUG_MMA_SIDE);
        snug_mma<HALF>(&sums.at[0][4 * n], &sums.at[1][4 * n], left, right[0], right[1]);
        snug_mma<HALF>(&sums.at[0][4 * n + 2], &sums.at[1][4 * n + 2], left, right[2], right[3]);
      }
    }
  }

  // With SPLITS, a second product adds what rounding has taken from the weights. In f16 that would
  // be subnormal, unless it and the sums were scaled up meanwhile.
  template <bool SPLITS, typename S, typename W, typename B>
  static SNUG_INLINE void mix(S &sums, W weights, const B &b) {
    mix_rounded(sums, weights, b);
    if constexpr (SPLITS) {
      constexpr float SCALE = HALF == SNUG_F16 ? 2048 : 1;
      weights.map([](float x) { return (x - snug_widen<HALF>(snug_narrow<HALF>(x))) * SCALE; });
      sums.map([](float x) { return x * SCALE; });
      mix_rounded(sums, weights, b);
      sums.map([](float x) { return x * (1 / SCALE); });
    }
  }
};

// A thread has up to four rows, each of which uses every vector that it reads of `b`.
template <int WARP_ROWS> struct SnugMultiplyAdds : SnugRowLayout<WARP_ROWS, 8> {
  typedef SnugRowLayout<WARP_ROWS, 8> Layout;
  static constexpr int DEPTH = 4; // Of one read.

  template <int COLUMNS> using Dots = SnugFragment<Layout, COLUMNS, 1>;
  template <int WIDTH>
  using Sums = SnugFragment<Layout, SNUG_PADDED<WIDTH>, SNUG_PADDED<WIDTH> % 32 == 0 ? 4 : 2>;

  template <typename A, typename B> static SNUG_INLINE auto dots(const A &a, const B &b) {
    Dots<B::HEIGHT> sums = {};
#pragma unroll 2
    for (int k = 0; k < A::PADDED; k += DEPTH) {
      SnugVector<float, DEPTH> left[Layout::ROWS];
      SNUG_UNROLLED(i, Layout::ROWS) {
        left[i] = a.template read<DEPTH>(Layout::row(i), k);
      }
      SNUG_UNROLLED(j, sums.COUNT) {
        const auto right = b.template read<DEPTH>(sums.column(j), k);
        SNUG_UNROLLED(i, Layout::ROWS) {
          SNUG_UNROLLED(lane, DEPTH) {
            sums.at[i][j] += left[i][lane] * right[lane];
          }
        }
      }
    }
    return sums;
  }

  template <bool /*SPLITS*/, typename S, typename W, typename B>
  static SNUG_INLINE void mix(S &sums, const W &weights, const B &b) {
    SNUG_UNROLLED(j, W::COUNT) {
#pragma unroll 2
      for (int sharer = 0; sharer < Layout::SHARERS; sharer++) {
        float weight[Layout::ROWS];
        SNUG_UNROLLED(i, Layout::ROWS) {
          weight[i] = __shfl_sync(SNUG_WHOLE_WARP, weights.at[i][j], sharer, Layout::SHARERS);
        }
        SNUG_UNROLLED(run, S::COUNT / S::RUN) {
          const auto right =
              b.template read<S::RUN>(j * Layout::SHARERS + sharer, S::column(run * S::RUN));
          SNUG_UNROLLED(i, Layout::ROWS) {
            SNUG_UNROLLED(lane, S::RUN) {
              sums.at[i][run * S::RUN + lane] += weight[i] * right[lane];
            }
          }
        }
      }
    }
  }
};

template <typename Formula>
using SnugEngine = typename SnugConditional<SNUG_HAS_SM_80 && Formula::PRODUCT != SNUG_F32,
                                            SnugTensorCores<Formula::PRODUCT>,
                                            SnugMultiplyAdds<Formula::WARP_ROWS>>::Type;

// A tile for the rows that a function of the formula gives.
template <typename Formula, typename Strided, int ROWS, int WIDTH>
using SnugTileOf =
    SnugTile<Formula::PRODUCT == SNUG_F32 ? Strided::STORED : Formula::PRODUCT, ROWS, WIDTH>;

#endif
