// The parts of sharding. shard.c tells how they fit together.
#ifndef PASSES_SHARD_SHARD_H
#define PASSES_SHARD_SHARD_H

#include "passes/analysis/tiling.h"

// How the ranks hold a value.
typedef enum FormKind {
  FORM_WHOLE,   // Each has all of it, with the same bits.
  FORM_CUT,     // Each has its share of one axis.
  FORM_PARTIAL, // It is the sum of what they have, which is f32 for 16-bit floats.
} FormKind;

typedef struct Form {
  FormKind kind;
  int axis; // 0 unless it is cut.
} Form;

static inline bool form_equal(Form a, Form b) {
  return a.kind == b.kind && a.axis == b.axis;
}

typedef struct Holding {
  Form form;   // In which it is made.
  Form wanted; // By its uses, or whole if they differ.
  bool is_used;
  bool feeds_shares; // Something that is not whole depends on it.
} Holding;

typedef struct Sharding {
  Module *module;
  const Share *share;
  Holding *holdings; // By the value's id, as is the next.
  int *use_counts;
  TiledNode *members; // By the node's id. A node without a factor is not cut.
} Sharding;

// forms.c

Sharding sharding_choose(Module *module, const Function *function, const Share *share);

// The forms in which a node takes an operand, and a loop or a branch the results of its blocks.
Form sharding_operand_form(const Sharding *sharding, const Node *node, int operand);
Form sharding_result_form(const Sharding *sharding, const Node *node, int result);

bool value_is_zeros(const Value *value);

// exchange.c

// The whole of a value that is cut along an axis, which is `length` long.
Value *exchange_gather(const Tile *tile, Value *part, int axis, const Dim *length);

// Replaces partial values of one element type by their sums, in one exchange.
void exchange_sums(Builder *builder, Value **values, int count);

#endif
