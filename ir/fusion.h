// How a fused graph is divided into kernels and other steps.
//
// Fusion changes no node. It marks some values as stored; any other is computed again, from its
// operands, wherever it is read. Each node with a stored result belongs to one group.
#ifndef IR_FUSION_H
#define IR_FUSION_H

#include "ir/graph.h"

// Parts of a concat up to this size are computed by its own kernels, several to each.
enum { SMALL_PART_BYTES = 16 << 10 };

// Which elements of a stored value are read to compute one element of a result.
typedef enum Access {
  ACCESS_SAME, // The one at the same row-major position.
  ACCESS_ROW,  // The one whose row it lies in: the value is repeated along trailing axes.
  ACCESS_BASE, // None: the value is only what a result starts as, and may be overwritten.
  ACCESS_ANY,
} Access;

typedef struct Read {
  Value *value;
  Access access;
} Read;

typedef Vector(Read) Reads;

typedef enum GroupKind {
  GROUP_MAP,     // Nodes of one shape, element by element.
  GROUP_ROW,     // Reductions and maps over the same rows.
  GROUP_PRODUCT, // A contraction or a mix, and perhaps a map that is its epilogue.
  GROUP_OTHER,   // One node, which is lowered as its class says.
} GroupKind;

typedef struct Group {
  GroupKind kind;
  Nodes nodes;     // In order.
  Values results;  // What other groups, or the block, use. Other values stay inside the kernel.
  Reads reads;     // Each stored value that it uses and does not make, once.
  const Dim *rows; // Of a row group.
} Group;

typedef struct Fusion {
  bool *is_stored; // By the value's id.
} Fusion;

// How the group reads the value, or null if it does not.
static inline const Read *group_read(const Group *group, const Value *value) {
  FOR_EACH (read, group->reads) {
    if (read.value == value) {
      return &group->reads.items[read_at];
    }
  }
  return NULL;
}

#endif
