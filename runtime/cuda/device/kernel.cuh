// All that a generated CUDA kernel includes. It uses no system header, since NVRTC has none.
//
// A kernel starts with SNUG_KERNEL and declares three names, on which the macros here rely:
//
//   SNUG_LANES  how many consecutive elements one thread holds in a vector: 1, 2, 4, 8 or 16
//   SNUG_TEAM   how many threads share a task: 1, a warp, or the whole block
//   snug_index  the type of its sizes and positions: int32_t or int64_t
#ifndef SNUG_CUDA_DEVICE_KERNEL_CUH
#define SNUG_CUDA_DEVICE_KERNEL_CUH

#ifndef SNUG_KEEP_SUBNORMALS
#define SNUG_FLUSH_F64
#endif

#include "runtime/cuda/device/power.cuh" // The elementwise operations must find it.

#include "runtime/cuda/device/held.cuh"
#include "runtime/cuda/device/lifted.cuh"
#include "runtime/cuda/device/product.cuh"
#include "runtime/cuda/device/size.cuh"
#include "runtime/cuda/device/team.cuh"
#include "runtime/cuda/device/topk_merge.cuh"
#include "runtime/cuda/device/topk_select.cuh"
#include "runtime/cuda/device/topk_stream.cuh"

union SnugSlot {
  void *pointer;
  int64_t size;
  SnugPartHeader part;
};

// The host fills these as SnugArgument, and a kernel's prologue those that the host cannot know.
template <int COUNT> struct SnugArguments {
  static_assert(COUNT >= 1 && COUNT <= SNUG_CUDA_MOST_ARGUMENTS, "a launch cannot pass these");

  SnugSlot slots[COUNT];

  __device__ const SnugSlot &operator[](int at) const {
    return slots[at];
  }
};

// The part of a joined launch that this block belongs to: its arguments, and its range of blocks.
template <int COUNT> struct SnugPart {
  const SnugArguments<COUNT> &all;
  int header; // Its slot.
  int own_block;

  __device__ explicit SnugPart(const SnugArguments<COUNT> &parts)
      : all(parts), header(0), own_block((int)blockIdx.x) {
    while (own_block >= blocks()) {
      own_block -= blocks();
      header += 1 + all[header].part.argument_count;
    }
  }

  template <int OWN> __device__ SnugArguments<OWN> arguments() const {
    SnugArguments<OWN> own;
    SNUG_UNROLLED(at, OWN) {
      own.slots[at] = all[header + 1 + at];
    }
    return own;
  }

  __device__ int block() const {
    return own_block;
  }

  __device__ int blocks() const {
    return all[header].part.blocks;
  }

  __device__ int body() const {
    return all[header].part.body;
  }
};

// A larger block asks to fit just once on a multiprocessor, or ptxas would spill to fit it twice.
#define SNUG_KERNEL(name, threads, count)                                                          \
  extern "C" __global__ void __launch_bounds__(threads, (threads) > 256)                           \
      name(SnugArguments<count> argument)

// Like SNUG_KERNEL, but a multiprocessor need not have the registers for a second block.
#define SNUG_LONE_KERNEL(name, threads, count)                                                     \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(SnugArguments<count> argument)

#endif
