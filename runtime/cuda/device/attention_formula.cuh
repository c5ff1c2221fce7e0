// What generated code tells the kernels of fused attention. For each row, which is one query of one
// head, they compute
//
//   score[key] = score(row, key, query(row) . key(batch, key))
//   weight[key] = (kept(row, key) ? softmax(score)[key] : 0) * factor(row, key)
//   output(row) = sum of weight[key] * value(batch, key)
//
// A formula is a structure that derives from SnugFormula, and has what is listed there. A kernel
// includes runtime/cuda/device/attention.cuh, makes its formula, and passes it to one of
//
//   snug_attention_forward         writes the output and calls `save`, or fills the workspace
//   snug_attention_merge           does so from the workspace, if PARTS > 1
//   snug_attention_query_gradient  writes the queries' gradient, and each row's `dot`
//   snug_attention_key_gradient    reads `dot`, and writes the keys' and the values' gradients
//
// runtime/cuda/attention.h gives the tiling, the threads and the blocks of each. Launch bounds
// should ask for one block on a multiprocessor, or else the assembler spills a few registers to
// make room for one more.
#ifndef SNUG_CUDA_DEVICE_ATTENTION_FORMULA_CUH
#define SNUG_CUDA_DEVICE_ATTENTION_FORMULA_CUH

#include "runtime/core/element.h"

// The elements of one query, key or value. Those with a stride of 1 that are aligned to 16 bytes
// move fastest.
template <SnugElement ELEMENT> struct SnugStrided {
  static constexpr SnugElement STORED = ELEMENT;

  const void *start;
  int64_t stride = 1; // In elements.
};

// Lengths, and rows in all batches together, must fit an Index with room for a tile more.
template <typename IndexType> struct SnugFormula {
  typedef IndexType Index;

  struct Row {
    Index batch;
    Index member; // Of the group of heads that share the batch's keys.
    Index query;
  };

  struct Range {
    Index start;
    Index end;
  };

  Index batches; // Any of these may be 0.
  Index group;
  Index queries;
  Index keys;

  // Every formula adds these, with functions that are `__device__` and `const`:
  //
  //   static constexpr SnugElement PRODUCT;
  //   static constexpr int KEY_WIDTH, VALUE_WIDTH;
  //   static constexpr int WARPS, WARP_ROWS, STEP, PARTS;   The tiling of this kernel.
  //   SnugStrided<...> query(Row), key(Index batch, Index key), value(Index batch, Index key);
  //   SnugStrided<...> output(Row);
  //   float score(Row, Index key, float product);           Minus infinity where it is masked.
  //
  // One with PARTS > 1 adds
  //
  //   float *workspace();
  //
  // And one for the gradient adds
  //
  //   float peak(Row), total(Row);   A probability is exp(score - peak) / total.
  //   float *dot(Row);               A float for each row, which passes between the two kernels.
  //   SnugStrided<...> output_gradient(Row), query_gradient(Row);
  //   SnugStrided<...> key_gradient(Index batch, Index key), value_gradient(the same);
  //   float product_gradient(Row, Index key, float product, float score_gradient);
  //
  // Functions are called only with indices within the lengths. What follows may be overridden.

  // Of a row whose scores are all minus infinity. Otherwise, or without any keys, it gives 0.
  static constexpr bool EMPTY_IS_NAN = false;

  // A row gives 0 if its probabilities are NaN. Only the forward kernels know of this.
  static constexpr bool NAN_IS_ZERO = false;

  // Tensor cores take a gradient's weights as two numbers each, which is nearly as exact as f32.
  static constexpr bool SPLITS_GRADIENTS = true;

  // A result that is not wanted needs no address.
  static constexpr bool WANTS_OUTPUT = true;
  static constexpr bool WANTS_QUERY_GRADIENT = true;
  static constexpr bool WANTS_KEY_GRADIENT = true;
  static constexpr bool WANTS_VALUE_GRADIENT = true;

  __device__ float factor(Row, Index /*key*/) const {
    return 1;
  }

  // 0 drops the probability, even if it is NaN.
  __device__ float kept(Row, Index /*key*/) const {
    return 1;
  }

  // Takes the greatest score, and the sum of exp(score - peak). An empty row has minus infinity
  // and 0.
  __device__ void save(Row, float /*peak*/, float /*total*/) const {
  }

  // Outside this range, all scores of the queries from `first` to `last`, inclusive, are minus
  // infinity in every member. It may reach beyond the keys at either end.
  __device__ Range keys_seen(Index /*batch*/, Index /*first*/, Index /*last*/) const {
    return {0, keys};
  }

  // The same for the keys from `first` to `last`.
  __device__ Range queries_seeing(Index /*batch*/, Index /*first*/, Index /*last*/) const {
    return {0, queries};
  }
};

#endif
