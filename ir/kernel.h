// Kernels: loop nests around scalar SSA, with indices in the algebra of dimensions.
//
//     for each task:                  threads share these axes
//       for each row:                 plain loops
//         the product, if any
//         each stage in turn:         loops of its own, instructions, and stores
//
// That one form is a map (one stage), a row kernel (several stages on one row), a column kernel (a
// reduction whose vectors lie along a kept axis) and a product with its epilogue.
//
// On a GPU a task goes to a team of threads, whose vectors lie side by side, and there are no rows.
// A product is a call of the library there: its task axes are the batch.
#ifndef IR_KERNEL_H
#define IR_KERNEL_H

#include "ir/ops/op.h"
#include "ir/product_kernels.h"

// The symbol runs from `start` to before `end`. Both may mention the axes around this one.
typedef struct Axis {
  const Symbol *symbol;
  const Dim *start;
  const Dim *end;
} Axis;

typedef Vector(Axis) Axes;

// An element of one of the step's operands.
typedef struct Address {
  int operand;
  const Dim *position;
} Address;

typedef enum InstructionKind {
  INSTRUCTION_CONSTANT,
  INSTRUCTION_INDEX, // `dim`, as an i64 or, where it fits, an i32.
  INSTRUCTION_LOAD,
  INSTRUCTION_APPLY, // An elementwise operation. Only casts and `where` see 16-bit floats.
  INSTRUCTION_CHECK, // An i64 as an index below `dim`. One out of range gives 0 and fails the call.
  INSTRUCTION_BIND,  // Gives `symbol` the value of an i64 that is in its range.
  INSTRUCTION_SKIP,  // On a GPU, where `dim` is negative, the loop around it goes to its next step.
  INSTRUCTION_SUM,   // In the epilogue of an implicit product, its sum for the lane `dim`.
} InstructionKind;

typedef struct Instruction {
  InstructionKind kind;
  Element element;
  int arguments[3]; // Earlier instructions of the stage.
  int argument_count;
  Scalar constant;
  const Dim *dim;
  Address address;
  const Dim *guard; // Null, or on a GPU a size. Where that is 0, a load is skipped and gives 0.
  const Op *op;
  const Symbol *symbol;
  bool wraps;       // A check counts a negative index from the end.
  bool is_rounded;  // A multiplication that may not be fused with an addition.
  const char *name; // Of the value in the source, or null.
} Instruction;

typedef struct Store {
  int result;
  Address destination;
} Store;

enum { NO_VECTOR = -1 };

typedef struct Stage {
  Axes axes;
  Vector(Instruction) instructions;
  Vector(Store) stores; // At least one. A combiner applies only to the last.
  // With a combiner, the results along the axes after the first `kept` are combined. The total is
  // stored when they end or, if `is_running`, at every step. An f64 one may be stored as f32.
  Combiner combiner;
  int kept;
  int more_totals; // On a CPU, so many stores before the last have a total each too.
  bool is_running;
  int vector_axis; // Its iterations are independent, or combined, so several may run at once.
  // Set if the last axis, inside the vector axis, is at most a vector long. A load that is
  // contiguous along it then fetches a square tile for both axes at once, which is transposed in
  // registers.
  bool has_squares;
  // If not 0, the total is added to an f64 one after so many steps, and starts again from 0. This
  // bounds the rounding error.
  int block;
  // If above 1, so many independent accumulators take the terms in turn, and are combined at the
  // end.
  int chains;
  // A ballot filter, on a GPU. If not null, the task skips each point of the first axis where this
  // is not 0. The first `filter_instructions` of the stage are enough to compute it.
  const Dim *filter;
  int filter_instructions;
} Stage;

// A list of offsets: one for each point of an axis.
typedef struct Offsets {
  Axis axis;
  const Dim *offset; // Null if there is no list.
} Offsets;

// One block of a matrix product; see runtime/core/gemm.h.
typedef struct Product {
  const ProductKernel *kernel;
  const Dim *rows;
  const Dim *columns;
  const Dim *depth;
  Address a;
  const Dim *a_row_stride;
  const Dim *a_depth_stride;
  Address b;
  const Dim *b_depth_stride;
  const Dim *b_column_stride;
  const Dim *b_panel_stride; // Null unless the depth lies in panels.
  bool is_b_plain;
  Address c;
  const Dim *c_row_stride;
  bool rounds_c; // `c` has the type of the operands, as `ProductKernel.rounding_depth` allows.
  Address
      destination; // Of a CPU's epilogue, to be prefetched. Without a position if there is none.
  const Dim *destination_row_stride;
  Offsets a_rows;
  Offsets a_runs;
  const Dim *run_length;
  bool has_workspace; // On a CPU. It is the step's last operand.
  bool stages_a;
  const SnugBlockFormat *format; // If `b` is the words of quantised blocks.
  Address a_scales;
  const Dim *a_scales_stride; // Null unless `a` is rounded.
  // The parts of EPILOGUE_LINEAR. Each is zero if it is missing.
  double factor;
  Address addend;
  const Dim *addend_row_stride;
  Address bias;
  bool has_relu;
} Product;

// Whether the product is added to what `c` holds.
static inline bool product_accumulates(const Product *product) {
  return product->addend.position == product->c.position &&
         product->addend.operand == product->c.operand;
}

// The elements of `b` that hold so many weights along its blocks, if it has any. Those lie along
// the depth, or along the columns if there is a `b_panel_stride`.
int64_t product_stored_length(const Product *product, int64_t weights);

// Whether the GEMM is compiled into the kernel: if the product is small and of a constant shape, or
// is long in only its rows or its depth.
bool product_is_small(const Product *product);

// From `start` to before `end`.
typedef struct Range {
  const Dim *start;
  const Dim *end;
} Range;

// One tile of a product that a block of a GPU computes from generated loads; see
// runtime/cuda/device/implicit_product.cuh. Its kernel has three stages, which the template runs
// for one vector at a time: the loads of the left and of the right operand, which store nothing and
// give their last instruction, and the epilogue. Their axes are a line, a vector on it and, unless
// that is a single element, the lane.
typedef struct ImplicitProduct {
  const ProductKernel *kernel;
  int tile_rows;
  int tile_columns;
  Range rows; // Those of the task, as are the next two.
  Range columns;
  Range depth;
  bool is_along_depth[2]; // The vectors of each operand. Otherwise they lie along its other side.
} ImplicitProduct;

typedef struct Kernel {
  Axes tasks; // Each starts at 0, and its end mentions no other axis.
  Axes rows;
  Product *product;
  ImplicitProduct *implicit;
  Vector(Stage *) stages;
  // On a CPU, where a bool for each row lies, or null. Where it is true, as is expected, only the
  // first stage runs. Elsewhere the product and the other stages run instead.
  Address *fast_path;
  int lanes; // The elements of a vector.
  int team;  // The threads that share a task: 1, a warp or a block.
} Kernel;

enum { BLOCK_THREADS = 256 }; // Of every kernel on a GPU.

// The kernel as it runs where its fast path holds.
Kernel kernel_fast_path(const Kernel *kernel);

// How many task axes of a product on a GPU are left when the library has taken the last one, which
// it cannot if that may lead backward.
int kernel_outer_batch_rank(const Kernel *kernel);

// "map", "row", "column" or "product".
const char *kernel_shape_name(const Kernel *kernel);

// Calls `visit` with the place of every dimension in the kernel's product and stages.
void kernel_walk_dims(Kernel *kernel, void (*visit)(void *data, const Dim **dim), void *data);

// A stage with lists of its own.
Stage *stage_copy(Context *context, const Stage *stage);

void stage_substitute(Stage *stage, const Symbol *symbol, const Dim *replacement);

// The type of what the last store takes or combines.
static inline Element stage_element(const Stage *stage) {
  return stage->instructions.items[LAST(stage->stores).result].element;
}

// How many of the last stores are totals.
static inline int stage_total_count(const Stage *stage) {
  return stage->combiner == COMBINE_NONE ? 0 : 1 + stage->more_totals;
}

// Whether the stage must combine its terms in order, so that no lanes or threads may share them.
bool stage_keeps_order(const Stage *stage);

// The most points that an axis can have.
int64_t axis_bound(Axis axis);

// The same for all axes from `begin` on together.
int64_t axes_bound(Axes axes, int begin);

// The number of points of axes that start at 0.
const Dim *axes_count(DimTable *dims, Axes axes);

// For each instruction, whether its value can change with the symbol.
bool *stage_dependence(Context *context, const Stage *stage, const Symbol *symbol);

// The step of a dimension from one value of the symbol to the next, or null if it has no fixed one,
// as when it mentions a loaded index that changes too.
const Dim *stage_dim_stride(const Stage *stage, const Dim *dim, const Symbol *symbol,
                            const bool *depends);

// Whether the dimension rises by 1 from lane to lane, in each vector along the axis.
bool stage_dim_is_contiguous(const Stage *stage, const Dim *dim, Axis axis, int lanes,
                             const bool *depends);

// A load that has one element in each `run` neighbouring lanes, and the next one `stride` further.
typedef struct Repeat {
  int run; // At most a vector, or 0 if the load is not of this kind.
  int stride;
} Repeat;

Repeat instruction_repeat(const Instruction *load, Axis axis, int lanes);

// Whether the load can fetch a square tile and transpose it: it is contiguous along `across`, and
// has a fixed stride other than 0 or 1 along the vectors.
bool instruction_loads_square(const Instruction *load, const Symbol *vector, const Symbol *across);

#endif
