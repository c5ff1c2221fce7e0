// The analysis of fusion: which values are stored, and which nodes share a kernel.
//
// The pass `fuse` records its result. `stream` and `recompute` run earlier, and ask it which values
// would take memory. It has three steps: addresses.c, storage.c (see storage.h) and groups.c.
#ifndef PASSES_ANALYSIS_FUSION_FUSION_H
#define PASSES_ANALYSIS_FUSION_FUSION_H

#include "ir/fusion.h"
#include "ir/ops/op.h"
#include "ir/target.h"

// Adds the copies and packs without which some operand or result would have no address, and
// drops dead code. After this, no view ever needs to be stored.
Function *function_with_addresses(Module *module, const Target *target, const Function *function);

// Which values are stored, and what each of them is computed from.
typedef struct Storage {
  Module *module;
  const Target *target;
  Function *function;            // The copy that was analysed, with its groups filled in.
  bool *is_stored;               // By the value's id, as are the next three.
  bool *is_inlined_padding;      // On a GPU: it lies under windows or an implicit product.
  bool *is_inlined_check;        // The scatter that reads these indices checks them as it goes.
  struct Expression *expression; // Of each inlinable value, whether it is stored or not.
  const int *use_counts;         // Null until they are needed.
} Storage;

// Whether a kernel can compute any one element of the node's result where it needs it.
bool storage_can_inline(const Storage *storage, const Node *node);

// Whether the node is a check that is a step of its own.
bool storage_fails_alone(const Storage *storage, const Node *node);

// What computing an element of a value takes, down to stored values. The results of `require` and
// `bind` count as read too, which keeps each check ahead of the work that relies on it.
typedef struct Expression {
  Reads reads;
  int size;           // Loads and operations, counted as a tree.
  int reshapes;       // The most on one path. Each may multiply the size of an index.
  bool is_transposed; // It walks some tensor across its rows.
} Expression;

typedef enum FusionMode {
  FUSE_NOTHING, // Every value that can be stored is.
  FUSE_INLINE,  // Values are inlined into their readers, but each stored node is its own kernel.
  FUSE_ALL,     // Stored nodes share kernels too.
} FusionMode;

// Analyses a copy of the function that has no dead code, and in which all that needs an address
// has one.
const Storage *fusion_analyze(Module *module, const Target *target, const Function *old,
                              FusionMode mode);

// The same for reading a value as an operand: just the value itself, if it is stored.
Expression storage_operand(const Storage *storage, Value *value);

// All that a node reads, its blocks aside.
Expression storage_node(const Storage *storage, const Node *node);

// Adds a read to a short list. Two different ways of reading one value make ACCESS_ANY.
void reads_add(Context *context, Reads *reads, Read read);
Access access_merge(Access a, Access b);

// Fills in the groups of every block. With `merges` false, each stored node stands alone.
void function_form_groups(const Storage *storage, Function *function, bool merges);

#endif
