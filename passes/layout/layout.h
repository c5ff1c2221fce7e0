// The parts of `layout`, in the order in which they run. Each gives a new function.
#ifndef PASSES_LAYOUT_LAYOUT_H
#define PASSES_LAYOUT_LAYOUT_H

#include "ir/rewrite.h"
#include "passes/pipeline.h"

// So many sums can each read a narrow or gathered operand before a copy of it would pay.
enum { FEW_SUMS = 8 };

// roundings.c: for a GPU, rounds a tensor once instead of each of its slices.
Function *function_with_slices_rounded_whole(Module *module, const Function *function);

// roundings.c: for a GPU, makes a map of each scatter that adds to one element of a map's rows.
Function *function_with_picks_added_by_maps(Module *module, Function *function);

// roundings.c: for a GPU, just before fusion, moves each rounding up to the map that it rounds.
Function *function_with_roundings_early(Module *module, const Function *function);

// The operand of a product that is its weight.
typedef enum Side { SIDE_LEFT, SIDE_RIGHT } Side;

// The outermost axis on that side: of a weight and of its product, the one that is the weight's
// own.
static inline int side_axis(Side side, const Value *value) {
  return side == SIDE_RIGHT ? value->type.shape.rank - 1 : 0;
}

// siblings.c: for a GPU, joins the products of one value with several weights, in all functions.
void module_join_siblings(Compilation *compilation, Side side);

// copies.c: whether the value only casts, reshapes or transposes another.
bool value_only_rearranges(const Value *value);

// copies.c: what lies under any number of those.
const Value *value_before_rearranging(const Value *value);

// copies.c: whether that is a global or a parameter, which is there from the start.
bool value_is_at_hand(const Value *value);

// copies.c: whether one product with a copy of their weights is better than the products.
bool products_repay_copy(const Target *target, Values products, Side side, bool are_in_loop);

// copies.c: the concat of old values that are at hand, under the transposes that they share. If
// `slices` is not null, it gets the part of the concat for each value under those, by its id.
Value *build_copy_of(Rewriter *rewriter, Value *const *parts, int count, int axis, Value **slices);

// copies.c: gives the backward pass a copy of its own, where keeping the first would cost much.
Function *function_with_copies_apart(Module *module, const Function *function);

// copies.c: a concat that stores widened parts narrow.
Value *build_narrow_concat(Builder *builder, Value *const *parts, int count, int axis);

// depths.c: for a GPU, makes one product of a sum of products with adjacent slices of a tensor, or
// else gives the function itself.
Function *function_with_depths_joined(const Compilation *compilation, Function *function);

// stacks.c: makes a view of each matrix that a product picks from a constant stack, or else gives
// the function itself.
Function *function_with_picks_as_slices(Module *module, const Target *target, Function *function);

// casts.c: stores in its narrow type what is assembled only to be rounded.
Function *function_with_roundings_raised(Module *module, const Function *function);

// broadcasts.c: by a value's id, the depth of its expression of broadcasts that all suit, or 0 if
// it is none.
const int *function_broadcast_depths(Context *context, const Function *function,
                                     bool (*suits)(const Node *broadcast));

// Another form of such expressions.
typedef struct Arrangement {
  // What stands for the broadcast of `small` to `whole`, which have the same rank.
  Value *(*broadcast)(Builder *builder, Value *small, Shape whole, int part);
  int part;  // Which one this is, where the form has several.
  Map built; // By the old values.
} Arrangement;

// broadcasts.c: an old expression of broadcasts in that form.
Value *build_arranged(Rewriter *rewriter, Arrangement *arrangement, const Value *value);

// components.c: computes reductions of pairs of short vectors one coordinate at a time, or else
// gives the function itself.
Function *function_with_components_apart(Module *module, Function *function);

// pairs.c: does the same for longer vectors by reducing them across a transposed copy.
Function *function_with_pairs_turned(Module *module, Function *function);

// extremes.c: a top-k of one that a CPU finds faster by reductions, and its indices.
bool node_finds_extreme(const Target *target, const Node *node);
Value *build_place_of_extreme(Builder *builder, Value *x, bool largest);

// scales.c: takes the scales of a narrow operand out of its product, or else gives the function.
Function *function_with_scales_outside(Module *module, Function *function);

// repeats.c: where a product's right operand repeats along its batch, makes that rows of the left.
Function *function_with_repeats_as_rows(Module *module, const Function *function);

// repeats.c: whether each run of so many neighbours along the axis is the same elements.
bool value_repeats_in_runs(Module *module, const Value *value, int axis, const Dim *run);

// transposes.c: leaves computed values in the order of their axes in which they were made.
Function *function_with_transposes_sunk(Module *module, const Function *function);

// transposes.c: the node's reduction of x transposed, as a transpose of a reduction of x.
Value *build_reduce_before_transpose(Builder *builder, const Node *reduce, Value *x,
                                     const int *permutation);

// planes.c: pools images that are not channels-last as they lie, or else gives the function itself.
Function *function_with_planes_kept(Module *module, const Target *target, Function *function);

// reshapes.c: the reshape of a transpose's result as the transpose of a reshape, or else null.
Value *build_reshape_under_transpose(Builder *builder, const Node *transpose, Shape shape);

// The axes of a reshape's operand that lie wholly within some axes of its result, and the result's
// shape without them. What is left of a run of those axes is the run's first.
typedef struct Covered {
  uint32_t axes;
  Shape rest;
} Covered;

// reshapes.c: the shapes must not be always empty.
Covered reshape_covered(DimTable *dims, Shape from, Shape to, uint32_t axes);

// groups.c: for a CPU, makes one sum of a batch of narrow products on windows, or else gives the
// function itself.
Function *function_with_groups_in_lanes(Module *module, const Target *target, Function *function);

// integers.c: makes integer products read 8-bit operands, without their zero points, or else gives
// the function itself.
Function *function_with_byte_products(Module *module, const Target *target, Function *function);

// taps.c: lets convolutions of bytes read planar images in place, or else gives the function
// itself.
Function *function_with_taps_in_groups(Module *module, const Target *target, Function *function);

// winograd.c: gives convolutions less arithmetic and larger weights, or else the function itself.
Function *function_with_winograd(Module *module, const Target *target, Function *function);

typedef enum KernelChoice {
  KERNELS_PLAIN, // For each product, the plain one for its type, on the operands as they are.
  KERNELS_BEST, // Also where it has one: an initializer's is the target's, and it runs on the host.
  KERNELS_MISSING, // The best, for each product that has none.
} KernelChoice;

// products.c: gives products their kernels.
Function *function_with_products_laid_out(Compilation *compilation, const Function *function,
                                          KernelChoice choice);

// crossed.c: reduces matrices that lie across each other one axis at a time, or else gives the
// function itself.
Function *function_with_crossed_sums_split(Module *module, const Target *target,
                                           Function *function);

// stacks.c: packs the whole stack instead of the matrix that is picked from it, or else gives the
// function itself.
Function *function_with_stacks_packed(Module *module, Function *function);

// stacks.c: the stack, if the value is views of one matrix of it that a call picks. Otherwise null.
const Value *value_stack_under(const Value *value);
bool value_is_in_constant_stack(const Value *value, const bool *is_constant);

// stacks.c: whether the product is better a sum that gathers its matrix as it goes. For the address
// of that matrix, the host of a GPU would have to wait.
bool product_sums_gathered_matrix(const Target *target, const Node *node);

// across.c: after `hoist`, takes away the packs of weights that are stored in other panels, or else
// gives the function itself.
Function *function_with_packs_shared(Module *module, const Target *target, Function *function);

// aligned.c: the product on a kernel that has an `alignment`. The operands have the kernel's types.
Value *build_aligned_contract(Builder *builder, const Node *node, const ProductKernel *kernel,
                              Value *left, Value *right);

// implicit.c: the kernel that reads the product's windows in place, if the target has one and its
// `library` kernel would need a copy of them. Otherwise null.
const ProductKernel *product_implicit_kernel(Module *module, const Target *target, const Node *node,
                                             const ProductKernel *library);
Value *build_implicit_contract(Builder *builder, const Node *node, const ProductKernel *kernel,
                               Value *const *operands);

// casts.c: gives each product its own widened copy of a weight.
Function *function_with_widenings_apart(Module *module, const Function *function);

// casts.c: the same views of another root, each in its own block.
Value *value_with_root(Builder *builder, const Value *value, Value *root);

// casts.c: the value in that type: as it is, or as the same views of what it was cast from.
Value *value_before_cast(Builder *builder, Value *value, Element element);

// Whether it is the cast of a narrower value that some kernel reads as its right operand.
bool product_stays_narrow(const Target *target, const Value *operand);

#endif
