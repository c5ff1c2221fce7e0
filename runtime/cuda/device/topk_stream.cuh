// Top-k for a small k: a row streams once past the best entries so far, which stay in registers.
//
// The k-th of them is the threshold. Most elements fall short of it and cost one comparison.
// Entries are totally ordered, so the result does not depend on the order in which the others are
// offered.
#ifndef SNUG_CUDA_DEVICE_TOPK_STREAM_CUH
#define SNUG_CUDA_DEVICE_TOPK_STREAM_CUH

#include "runtime/cuda/device/size.cuh"
#include "runtime/cuda/device/topk.cuh"

template <typename Order>
SNUG_INLINE SnugEntry<Order> snug_from_warp_lane(SnugEntry<Order> x, int warp_lane) {
  return {snug_from_warp_lane(x.value, warp_lane), snug_from_warp_lane(x.index, warp_lane)};
}

template <typename Order>
SNUG_INLINE SnugEntry<Order> snug_from_partner(SnugEntry<Order> x, int distance) {
  return {snug_from_partner(x.value, distance), snug_from_partner(x.index, distance)};
}

template <typename Order>
SNUG_INLINE SnugEntry<Order> snug_better(SnugEntry<Order> a, SnugEntry<Order> b) {
  return b.beats(a) ? b : a;
}

// A sorted list across a warp: thread s holds places s, s + 32 and so on. All threads make each
// call.
template <typename Order, int TEAM, int K_BOUND> struct SnugBestList {
  typedef SnugEntry<Order> Entry;
  enum { SLOTS = (K_BOUND + SNUG_CUDA_WARP - 1) / SNUG_CUDA_WARP };

  int k;
  Entry held[SLOTS];
  Entry threshold;

  static __device__ int place_of(int slot) {
    return slot * SNUG_CUDA_WARP + snug_warp_lane();
  }

  static __device__ bool is_first_warp() {
    return TEAM == SNUG_CUDA_WARP || snug_warp() == 0;
  }

  // The first warp takes the list that is merged. The others fill theirs with its last entry, which
  // gives them its threshold, and which the first warp will not take from them again.
  __device__ SnugBestList(const SnugDeviceTopK &problem, SnugList<Order> list) : k((int)problem.k) {
    SNUG_UNROLLED(slot, SLOTS) {
      const int place = is_first_warp() ? place_of(slot) : k - 1;
      held[slot] = problem.merge && place < k ? list.source()[place] : Entry::padding();
    }
    find_bar();
  }

  __device__ void find_bar() {
    Entry last = held[0];
    SNUG_UNROLLED(slot, SLOTS) {
      last = place_of(slot) < k ? held[slot] : last;
    }
    threshold = snug_from_warp_lane(last, (k - 1) % SNUG_CUDA_WARP);
  }

  // `entry` is the same in every thread. What it beats moves down one place.
  __device__ void insert(Entry entry) {
    Entry carried = entry;
    SNUG_UNROLLED(slot, SLOTS) {
      const Entry rotated =
          snug_from_warp_lane(held[slot], (snug_warp_lane() + SNUG_CUDA_WARP - 1) % SNUG_CUDA_WARP);
      const Entry above = snug_warp_lane() == 0 ? carried : rotated;
      if (entry.beats(held[slot])) {
        held[slot] = entry.beats(above) ? above : entry;
      }
      carried = rotated;
    }
    find_bar();
  }

  // Each thread offers an entry of its own.
  __device__ void offer(Entry entry) {
    unsigned threads = __ballot_sync(SNUG_WHOLE_WARP, entry.beats(threshold));
    while (threads != 0) {
      insert(snug_from_warp_lane(entry, __ffs((int)threads) - 1));
      threads &= (threads - 1) & __ballot_sync(SNUG_WHOLE_WARP, entry.beats(threshold));
    }
  }

  // The other warps offer their lists to the first.
  __device__ void join_warps() {
    constexpr int PLACES = SLOTS * SNUG_CUDA_WARP;
    __shared__ Entry lists[TEAM * SLOTS];
    SNUG_UNROLLED(slot, SLOTS) {
      lists[snug_warp() * PLACES + place_of(slot)] = held[slot];
    }
    __syncthreads();
    if (is_first_warp()) {
#pragma unroll 1
      for (int at = PLACES + snug_warp_lane(); at < TEAM * SLOTS; at += SNUG_CUDA_WARP) {
        offer(lists[at]);
      }
    }
    __syncthreads();
  }

  __device__ void finish(SnugList<Order> list) {
    if constexpr (TEAM > SNUG_CUDA_WARP) {
      join_warps();
    }
    SNUG_UNROLLED(slot, SLOTS) {
      if (is_first_warp() && place_of(slot) < k) {
        list.put(place_of(slot), held[slot]);
      }
    }
  }
};

// For one entry, each thread keeps its own best, and they meet only at the end.
template <typename Order, int TEAM> struct SnugBestList<Order, TEAM, 1> {
  typedef SnugEntry<Order> Entry;

  Entry threshold;

  __device__ SnugBestList(const SnugDeviceTopK &problem, SnugList<Order> list)
      : threshold(problem.merge && threadIdx.x % TEAM == 0 ? list.source()[0] : Entry::padding()) {
  }

  __device__ void offer(Entry entry) {
    threshold = snug_better(threshold, entry);
  }

  __device__ void finish(SnugList<Order> list) {
    const Entry best = snug_team_fold<TEAM, snug_better<Order>>(SnugVector<Entry, 1>{{threshold}});
    if (threadIdx.x % TEAM == 0) {
      list.put(0, best);
    }
  }
};

// The vectors that a thread loads before it looks at any, to hide the memory's latency. Their lanes
// must fit the bits of a word.
template <typename Order> constexpr int SNUG_STREAM_DEPTH = Order::LANES > 8 ? 2 : 4;

// Offers the team's next vectors. `first` is this thread's first place, aligned, and whole vectors
// reach up to `end`. What may pass the threshold is noted and read again, so that the code for an
// insertion is not repeated for each lane.
template <typename Order, int TEAM, int K_BOUND>
SNUG_INLINE void snug_stream_vectors(SnugBestList<Order, TEAM, K_BOUND> *leaders,
                                     SnugSource<Order> row, int64_t first, int64_t end) {
  typedef typename Order::Value Value;
  constexpr int LANES = Order::LANES;
  constexpr int STRIDE = TEAM * LANES;
  SnugVector<Value, LANES> vectors[SNUG_STREAM_DEPTH<Order>] = {};
  SNUG_UNROLLED(step, SNUG_STREAM_DEPTH<Order>) {
    if (first + step * STRIDE < end) {
      vectors[step] = snug_load_whole<Value, LANES>(&row.values[first + step * STRIDE]);
    }
  }
  unsigned noted = 0;
  SNUG_UNROLLED(step, SNUG_STREAM_DEPTH<Order>) {
    SNUG_UNROLLED(lane, LANES) {
      const Value x = vectors[step][lane];
      if (first + step * STRIDE < end && !Order::falls_short(x, leaders->threshold.value)) {
        if constexpr (K_BOUND == 1) {
          leaders->offer(row.entry(first + step * STRIDE + lane, x));
        } else {
          noted |= 1U << (step * LANES + lane);
        }
      }
    }
  }
  for (; K_BOUND > 1 && __any_sync(SNUG_WHOLE_WARP, noted != 0); noted &= noted - 1) {
    const int bit = __ffs((int)noted) - 1;
    leaders->offer(noted != 0 ? row[first + bit / LANES * STRIDE + bit % LANES]
                              : SnugEntry<Order>::padding());
  }
}

// Offers the places from `start` to before `end`.
template <typename Order, int TEAM, int K_BOUND>
SNUG_INLINE void snug_stream_part(SnugBestList<Order, TEAM, K_BOUND> *leaders,
                                  SnugSource<Order> row, int64_t start, int64_t end) {
  constexpr int LANES = Order::LANES;
  const int member = (int)(threadIdx.x % TEAM);
  const int64_t to_aligned =
      -(uintptr_t)&row.values[start] % SNUG_CUDA_ACCESS_BYTES / sizeof *row.values;
  const int64_t aligned_start = start + to_aligned < end ? start + to_aligned : end;
  const int64_t aligned_end = end - (end - aligned_start) % LANES;

  // The elements before and after the whole vectors are fewer than a warp's threads.
  const int64_t edge =
      start + member + (start + member < aligned_start ? 0 : aligned_end - aligned_start);
  leaders->offer(edge < end ? row[edge] : SnugEntry<Order>::padding());

  for (int64_t at = aligned_start; at < aligned_end;
       at += SNUG_STREAM_DEPTH<Order> * TEAM * LANES) {
    snug_stream_vectors(leaders, row, at + member * LANES, aligned_end);
  }
}

// For k <= K_BOUND. A team, which is a warp or the block, takes one part of one row at a time.
template <SnugElement ELEMENT, bool LARGEST, int SNUG_TEAM, int K_BOUND>
SNUG_INLINE void snug_topk_stream(const SnugDeviceTopK &problem) {
  static_assert(SNUG_TEAM >= SNUG_CUDA_WARP && K_BOUND <= SNUG_CUDA_TOPK_SMALL,
                "no warp holds this list");
  typedef SnugOrder<ELEMENT, LARGEST> Order;
  typedef int64_t snug_index;
  const int64_t tasks = problem.k > 0 ? problem.rows * problem.parts : 0;
  SNUG_EACH_TASK(task, tasks) {
    const int64_t row = task / problem.parts;
    const int64_t start = snug_size_min(task % problem.parts * problem.part_length, problem.length);
    const int64_t end = snug_size_min(start + problem.part_length, problem.length);
    const SnugList<Order> list = snug_topk_output<Order>(problem, task);
    SnugBestList<Order, SNUG_TEAM, (K_BOUND > 1 ? K_BOUND : 1)> leaders(problem, list);
    snug_stream_part(&leaders, snug_topk_input<Order>(problem, row), start, end);
    leaders.finish(list);
  }
}

#endif
