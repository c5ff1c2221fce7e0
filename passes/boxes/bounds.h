// Bounds inference, as in Halide: from the boxes that readers want of some values, it works out the
// boxes that are needed of their producers, and then builds the nodes that compute just those.
//
// A caller makes demands, runs `bounds_infer`, and may then weigh the parts, or build them into a
// new function. It decides where inference stops: there a box is a slice of the value as it is.
#ifndef PASSES_BOXES_BOUNDS_H
#define PASSES_BOXES_BOUNDS_H

#include "ir/rewrite.h"
#include "passes/boxes/box.h"

typedef struct Part Part;

// That a box of a value is read.
typedef struct Demand {
  const Value *value;
  Box box;
  Part *part; // What computes the box, or null if it is cut from the whole value.
} Demand;

typedef Vector(Demand *) Demands;

// A node, computed for one box of its results.
struct Part {
  const Node *node;
  const Value *value; // The result whose axis the box names.
  Box box;
  const struct BoxRule *rule;
  Demand **operands; // For each tensor that the node reads. Null for one that it can do without.
  Demand *before;    // Of a running total: its operand again, for what precedes the box.
  Value *const *results; // Once it is built.
};

typedef Vector(Part *) Parts;

typedef struct Bounds Bounds;

struct Bounds {
  Module *module;
  Map *rules; // From a node to its axis rule: a cache, which several inferences may share.
  // Whether to compute these parts of a node, or else to cut them from its whole results. It is
  // asked once for each node of which boxes are wanted, when all of that node's readers are known.
  bool (*computes)(Bounds *bounds, const Node *node, Parts parts, int whole_demands);
  void *data;
  const Symbol *round; // The number of the tile, if the boxes depend on one.

  Parts parts;    // Readers before their producers.
  Demands leaves; // Those without a part.
  // The tiles should be this many times longer, so that each starts at a whole block of every value
  // that a reshape or a stride divides into blocks. `block` is such a block's length, if it is not
  // a constant.
  int64_t grain;
  const Dim *block;

  Map waiting;   // From a node to the demands on its results,
  Nodes pending; // and those nodes, as a heap with the latest on top.
};

const AxisRule *bounds_axis_rule(Bounds *bounds, const Node *node);

// Whether a range along this axis of the value needs less than the whole of its node's work.
bool bounds_can_cut(Bounds *bounds, const Value *value, int axis);

// The axis of the first result that follows an axis of an operand, or NO_AXIS.
int bounds_result_axis(Bounds *bounds, const Node *node, int operand, int axis);

Demand *bounds_demand(Bounds *bounds, const Value *value, Box box);

// Adds the whole of a slice or a gather as a part, which may still need only a box of its operand.
Part *bounds_add_reader(Bounds *bounds, const Node *reader);

// Adds the part that gives a partial result from a range of the factor of `rule`.
Part *bounds_add_partial(Bounds *bounds, const TiledNode *reduction, Box range);

// A gather is a reduction too, over the rows of its table, with this combiner.
Combiner lookup_combiner(const Node *gather);

// Follows all demands back, as far as `computes` lets it.
void bounds_infer(Bounds *bounds);

// checks.c

// Replaces each check of over so many bytes of computed indices by one of their extremes.
Function *function_with_extremes_checked(Module *module, Function *function, int64_t least_bytes);

// build.c

// Builds parts when they are first read, into the builder's current block.
typedef struct PartBuilder {
  Bounds *bounds;
  Rewriter *rewriter; // Has the new value of each leaf.
  const Dim *round;   // What the bounds' symbol stands for.
  // Gives what a leaf is to be read from, or is null. With it, the caller takes over the checks of
  // sizes (`require`), and the parts make none.
  Value *(*leaf)(void *data, const Demand *leaf);
  void *data;
} PartBuilder;

// The part's results.
Value *const *part_build(PartBuilder *builder, Part *part);

// The operands on which the node of `bounds_add_partial` gives its partial result.
Value **partial_operands(PartBuilder *builder, const Part *partial);

// The box of the demand.
Value *part_read(PartBuilder *builder, const Demand *demand);

#endif
