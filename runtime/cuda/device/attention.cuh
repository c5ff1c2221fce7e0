// All that a kernel of fused attention includes. attention_formula.cuh says how it is called.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_CUH

#include "runtime/cuda/device/kernel.cuh" // It sets up the elementwise operations.

#include "runtime/cuda/device/attention_forward.cuh"
#include "runtime/cuda/device/attention_gradient.cuh"

enum SnugEmptyRows { SNUG_EMPTY_IS_NAN, SNUG_EMPTY_IS_ZERO, SNUG_NAN_IS_ZERO };

// The constants of a generated formula. That is local to its kernel, and so can have none of its
// own. The last two say which of the kernel's two results are wanted.
template <typename Index, SnugElement ELEMENT, int OF_KEYS, int OF_VALUES, int WARP_COUNT, int ROWS,
          int LENGTH, int PART_COUNT, SnugEmptyRows EMPTY_ROWS, bool SPLITS, bool FIRST,
          bool SECOND>
struct SnugFormulaWith : SnugFormula<Index> {
  static constexpr SnugElement PRODUCT = ELEMENT;
  static constexpr int KEY_WIDTH = OF_KEYS, VALUE_WIDTH = OF_VALUES;
  static constexpr int WARPS = WARP_COUNT, WARP_ROWS = ROWS, STEP = LENGTH, PARTS = PART_COUNT;
  static constexpr bool EMPTY_IS_NAN = EMPTY_ROWS == SNUG_EMPTY_IS_NAN;
  static constexpr bool NAN_IS_ZERO = EMPTY_ROWS == SNUG_NAN_IS_ZERO;
  static constexpr bool SPLITS_GRADIENTS = SPLITS, WANTS_OUTPUT = FIRST;
  static constexpr bool WANTS_QUERY_GRADIENT = FIRST, WANTS_KEY_GRADIENT = FIRST;
  static constexpr bool WANTS_VALUE_GRADIENT = SECOND;

  // For a test that holds from some query on. Without one, it gives the number of queries.
  template <typename Test> __device__ Index first_query(Test holds) const {
    Index low = 0;
    for (Index high = this->queries; low < high;) {
      const Index middle = low + (high - low) / 2;
      if (holds(middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

#endif
