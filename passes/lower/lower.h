// The parts of lowering, and the state that they share. lower.c tells how they fit together.
#ifndef PASSES_LOWER_LOWER_H
#define PASSES_LOWER_LOWER_H

#include "ir/fusion.h"
#include "ir/kernel.h"
#include "ir/program.h"
#include "passes/dials.h"

// Where a stored value lies. With `strides`, one for each axis that is not 1 long, it is a part of
// a larger tensor. Without, it fills its layout from `offset` on, in any shape.
typedef struct Place {
  Buffer *buffer;
  const Dim *offset;
  const Dim *const *strides;
} Place;

// A place in which a value could be computed directly, to spare a copy, like a register hint.
typedef struct Offer {
  Place place;
  Shape shape;
  const Value *old; // What the place holds when the block starts, or null.
  int earliest;     // No group before this position may write it.
  // If the place is only a stripe of `old`: the shape of the whole, and the stripe's index in it.
  Shape frame;
  Shape origin;
} Offer;

typedef struct Lowerer {
  Program *program;
  Module *module;
  Context *context;
  const Target *target;
  const Limits *limits; // Those of the group that was begun last.
  Map globals;          // From a global to its buffer.
  Map symbols; // The symbols of kernels, which are reused so that equal indices are made once.

  Routine *routine;
  const bool *is_stored;
  Offer *offers;             // The offer that each value took, by its id.
  struct ValueRange *ranges; // By the value's id.
  Steps *steps;              // Where steps go.
  const Step *owner;
  int sharing;
} Lowerer;

// places.c

Buffer *lower_buffer(Lowerer *lowerer, Space space, const char *name, Type type, int64_t bytes,
                     const Location *location);
Place place_of_buffer(Lowerer *lowerer, Buffer *buffer);
Place place_of_global(Lowerer *lowerer, const Global *global);

// Of a stored value, or of one that lies under reshapes.
Place place_of(Lowerer *lowerer, const Value *value);
// Whether the value is stored, perhaps under reshapes, and lies just there.
bool place_holds(Lowerer *lowerer, Place place, const Value *value);

// The part of a tensor that starts at `start` along an axis.
Place place_part(Lowerer *lowerer, Place place, Shape whole, Shape part, int axis,
                 const Dim *start);

// The position of an element of a value that lies in the place.
const Dim *place_position(Lowerer *lowerer, Place place, Layout layout, Shape shape, Shape index);

// The distance between its rows of so many columns, or null unless they lie evenly, each in one
// piece.
const Dim *place_row_stride(Place place, Shape shape, const Dim *columns);

// Gives each stored value of the block a place. `results` has an offer for each of its results.
void place_block(Lowerer *lowerer, const Block *block, const Offer *results);

// stripes.c

// Whether the node's kernel loads the stored value to compute the node's operands.
bool node_reads(const Lowerer *lowerer, const Node *node, const Value *stored);

// What a loop's body is offered for a stacked result, if that has taken the offer `whole`.
Offer stripe_offer(Lowerer *lowerer, Offer whole, const Value *result);

// Whether each round of the loop reads `whole.old` only where it writes the stacked result.
bool loop_reads_own_stripes(Lowerer *lowerer, Offer whole, const Value *result);

// Whether the kernel reads `stripe.old` only at the position in the stripe that it is computing.
bool group_reads_stripe_in_place(const Lowerer *lowerer, Offer stripe, const Group *group);

// body.c

// The builder of one kernel.
typedef struct Maker {
  Lowerer *lowerer;
  Step *step;
  Kernel *kernel;
  Stage *stage;
  Map known; // The instruction for a value at an index, in this stage,
  Map held;  // and for a value that this stage makes, which is only read at its own index.
  int next_symbol;
  int copies; // If above 1, the unroll factor of the axis around the vectors, which tasks respect.
  // Values that only this kernel uses lie in scratch, where a row or a tile is at position 0.
  Vector(struct Scratch) scratch;
} Maker;

typedef struct Scratch {
  const Value *value;
  Buffer *buffer;
  const Dim *base;     // Subtracted from the value's position,
  const Dim *position; // unless this stands for it.
} Scratch;

Maker maker_new(Lowerer *lowerer, const Node *node, const Value *value);

// Adds an axis and gives its index, or just gives 0 if the extent is 1.
const Dim *maker_axis(Maker *maker, Axes *axes, const Dim *extent);
Shape maker_axes(Maker *maker, Axes *axes, Shape shape);
const Symbol *maker_symbol(Maker *maker, SymbolKind kind, const Dim *extent);

Stage *maker_stage(Maker *maker);

Address maker_address(Maker *maker, Buffer *buffer, Element element, const Dim *position,
                      bool is_written);
Scratch *maker_scratch(Maker *maker, const Value *value, const char *name, Shape shape);

// Where an element of a stored value is.
Address maker_value_address(Maker *maker, const Value *value, Shape index, bool is_written);

// Makes the stage store an instruction's result as an element of a value, or of a tensor in a
// place.
void maker_store(Maker *maker, int result, const Value *value, Shape index);
void maker_store_at(Maker *maker, int result, Place place, Type type, Shape index);

// Each adds instructions to the stage, and gives the number of the one that has the result.
int maker_add(Maker *maker, Instruction instruction);
int maker_apply(Maker *maker, const Op *op, Element element, const int *arguments, int count);
int maker_cast(Maker *maker, int argument, Element element);
int maker_bitcast(Maker *maker, int argument, Element element);
int maker_index(Maker *maker, const Dim *dim, Element element);
int maker_load(Maker *maker, Address address);
int maker_read(Maker *maker, const Value *value, Shape index);    // Loads it if it is stored.
int maker_compute(Maker *maker, const Value *value, Shape index); // Even if it is stored.

// An i64 that is known to be below `extent`, as a dimension.
const Dim *maker_bind(Maker *maker, int index, const Dim *extent);

// Where the dimension is negative, the rest of the stage is left out. Vectors may not change it.
void maker_skip_below_zero(Maker *maker, const Dim *dim);

// Makes the stage's last store combine its result with what is there.
void maker_combine_into_store(Maker *maker, Combiner combiner);

// An element of a reduction's operand. A sum may fuse the multiplication that makes it.
int maker_read_term(Maker *maker, const Node *reduction, Shape index);

// So many terms can be added up one by one within a few units of rounding.
enum { SHORT_SUM = 32 };

// The index of the table that an index of a gather's result, or of a scatter's updates, stands for.
Shape maker_table_index(Maker *maker, const Node *node, int first_index, Shape index);

// decode.c
int maker_dequantize(Maker *maker, const Node *node, Shape index);

// padding.c
int maker_padding(Maker *maker, const Value *padding, Shape index);

// loops.c

// Joins axes, chooses vectors, divides the work into tasks, and adds the step. With `shares` false
// a CPU runs the kernel on one thread.
void maker_finish(Maker *maker, bool shares);

// The first and the last part of `maker_finish`, for kernels that arrange their own loops.
void maker_join_rows(Maker *maker);
void maker_add_step(Maker *maker);

// Splits each axis of a map whose index is divided to get back the axes that a reshape has joined.
void maker_split_axes(Maker *maker, Stage *stage);

// Strip-mines an axis: it is left to cover one block, and a new task axis, whose index is returned,
// counts the blocks.
const Dim *maker_tile_axis(Maker *maker, Axis *axis, int64_t block);

void axes_drop_first(Axes *axes, int count);

// lanes.c: for a CPU.

// About the instructions that the stage runs with its vectors along an axis, or with NO_VECTOR.
double stage_cost(const Maker *maker, const Stage *stage, int at);
int stage_choose_vector_axis(const Maker *maker, const Stage *stage);
double stage_least_cost(const Maker *maker, const Stage *stage); // Along that axis.

// short_axes.c: for a CPU, writes short axes out where that is cheaper, if the kernel is large
// enough to be worth it.
bool maker_may_unroll(const Maker *maker);
void maker_unroll_short_axes(Maker *maker);

// Makes a map over the rows of a kernel whose stages are all short, if that is cheaper.
bool maker_unroll_rows(Maker *maker);

// registers.c: for a CPU, arranges each stage so that its loads are few and whole, and its steps do
// not wait for each other.
void maker_tile_for_registers(Maker *maker);

// The neighbouring vectors of totals that the stage best takes at once.
int stage_column_vectors(const Maker *maker, const Stage *stage);

// Whether the axes after this one have the same limits at each of its points.
bool stage_axis_is_free(const Stage *stage, int at);

// registers.c: before there are tasks, makes a sum of products of windows take several results at
// once.
void maker_tile_totals(Maker *maker);
bool maker_multiplies_windows(const Maker *maker);

// registers.c: gives `Maker.copies` for a kernel of one stage.
int maker_unroll_factor(Maker *maker);

// teams.c

// The rest of `maker_finish` for a GPU, once axes are joined.
void maker_finish_for_gpu(Maker *maker);

// A thread takes one vector of the kept axes, and walks any others itself.
void maker_give_to_threads(Maker *maker, Stage *stage);

// A buffer for so many parts of each of the stage's totals. `first` gets the position of the first
// part of the total that the stage is at.
Buffer *maker_part_totals(Maker *maker, const Dim *count, const Dim **first);

// Takes the operand that the stage's last store writes from the step, unless it is loaded too.
void maker_drop_destination(Maker *maker);

// transposes.c: shapes a GPU's map as tiles that go through shared memory, if it transposes.
bool maker_tile_transposes(Maker *maker);

// scans.c: leaves the stage to scan parts of this length, and gives the two kernels that must run
// before it. All three are still to be shaped.
void maker_split_scan(Maker *maker, int64_t length, Maker *parts, Maker *offsets);

// running.c: on a CPU, writes the running totals of many columns row by row. Returns whether the
// node is of that kind.
bool lower_running_columns(Lowerer *lowerer, const Node *node);

// scatters.c: writes the updates of a GPU's scatter, if they are so many that a sort pays.
bool lower_sorted_scatter(Lowerer *lowerer, const Node *node);

// kernels.c

// Adds a stage that writes a value, computed if it is not stored, to a place.
void maker_copy_stage(Maker *maker, const Value *value, Place place);

// The same as a kernel of its own, unless the value is there already.
void lower_copy(Lowerer *lowerer, const Value *value, Place place);
void lower_stages(Lowerer *lowerer, const Group *group);
void lower_reduction(Lowerer *lowerer, const Node *node);
void lower_check_index(Lowerer *lowerer, const Node *node);
void lower_pack(Lowerer *lowerer, const Node *node);

// assembly.c
void lower_concat(Lowerer *lowerer, const Node *node);
void lower_update(Lowerer *lowerer, const Node *node);
void lower_scatter(Lowerer *lowerer, const Node *node);

// blocks.c

// How the result of a product on a CPU is cut.
typedef struct Blocks {
  int64_t rows;
  int64_t columns;
  bool are_rows_outer; // The blocks go along each row, not down each column.
} Blocks;

// At the bounds.
typedef struct ProductSize {
  const ProductKernel *kernel;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool is_packed;
  bool is_staged; // The left operand.
  bool is_across; // The depth of the right operand lies in panels.
} ProductSize;

Blocks product_blocks(const Lowerer *lowerer, ProductSize size);

// products.c

// Adds the product of a `contract_or_mix` for one block, and the group's epilogue. `index` is that
// of any of the block's results, without the column.
void maker_add_block_product(Maker *maker, const Group *group, Shape index);
void lower_product(Lowerer *lowerer, const Group *group);

// implicit.c
void lower_implicit_product(Lowerer *lowerer, const Group *group);

// mix.c
void lower_mix(Lowerer *lowerer, const Group *group);
void lower_contract_or_mix(Lowerer *lowerer, const Group *group);

// attention.c
void lower_attention(Lowerer *lowerer, const Node *node);

// top_k.c
void lower_top_k(Lowerer *lowerer, const Node *node);

// For a node on a GPU that is no top-k: sorts each row of a matrix, stably and upward.
void lower_sort(Lowerer *lowerer, const Node *node, Buffer *input, Buffer *values, Buffer *indices);

// sorts.c: completes a CPU's call, and gives the bytes of its workspace.
int64_t top_k_choose_function(const Lowerer *lowerer, const Node *node, TopKCall *call);

// lower.c
Step *lower_step(Lowerer *lowerer, StepKind kind, const Node *node);
void lower_operand(Lowerer *lowerer, Step *step, Place place, Element element, bool is_written);

// Gives the step scratch bytes as its last operand, if it needs any.
void lower_workspace(Lowerer *lowerer, Step *step, Space space, int64_t bytes);

#endif
