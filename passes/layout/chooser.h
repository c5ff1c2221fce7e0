// What products.c asks about a product before it builds it: which kernel of the target's table
// takes it, whether a sum would be better, and which operand to pack.
#ifndef PASSES_LAYOUT_CHOOSER_H
#define PASSES_LAYOUT_CHOOSER_H

#include "passes/layout/layout.h"

enum {
  FEW_ROWS = 24, // They take less time to multiply than their operand takes to pack.
};

typedef struct Chooser {
  Compilation *compilation;
  const Target *target;
  const bool *is_constant; // By the value's id, as is the next.
  const int *use_counts;
  KernelChoice choice;
  bool is_loop[MAX_BLOCK_DEPTH + 2]; // By depth: whether the open block is a loop's body.
} Chooser;

// A pack leaves the loops that do not change its operand. Before a mere branch it would be held,
// with all the others of that arm.
Block *chooser_block_for_pack(const Chooser *chooser, Block *block, const Value *operand);

// Whether packing the operand costs the call nothing much: it is constant, or outlives a loop.
bool chooser_is_reused(const Chooser *chooser, const Node *node, int operand);

// The first kernel from `kernel` on that takes the product's types and sizes, or null.
const ProductKernel *chooser_next_kernel(const Chooser *chooser, const Node *node, bool is_swapped,
                                         const ProductKernel *kernel);

const ProductKernel *chooser_best_kernel(const Chooser *chooser, const Node *node, bool is_swapped);

// Whether many short rows in memory meet a vector. A sum would have to transpose them, or to fold
// the lanes of each by itself.
bool chooser_has_short_rows(const Chooser *chooser, const Node *node, const ProductKernel *kernel);

// A multiply and a sum hold nothing in registers, but waste no lanes, pack nothing, and take in the
// arithmetic that makes their operand. A library would need a widened copy of a narrow one.
bool chooser_prefers_sum(Module *module, const Chooser *chooser, const Node *node,
                         const ProductKernel *kernel);

// A kernel copies a narrow operand into the cache block by block, or widens it as it reads. Packing
// it first gains nothing, unless that is done once for all calls or for all rounds of a loop.
bool chooser_stays_in_place(const Chooser *chooser, const Node *node, int operand,
                            const ProductKernel *kernel);

// Whether neighbours in memory are neighbours along the operand's depth.
bool value_lies_along_depth(Module *module, const Value *operand, uint32_t depth_axes);

// Only the right operand can stay narrow, which matters for a weight and for the larger one.
bool chooser_swaps_operands(const Chooser *chooser, const Node *node, int lanes);

// Whether it is views of an input or of a global.
bool value_is_given(const Value *value);

#endif
