// The rules that say, for each primitive, which boxes of its operands a box of its result needs.
//
// Along a parallel factor of its axis rule, a node needs the same box of each operand. The other
// rules are for the axes that a primitive shifts, scales or picks from.
#ifndef PASSES_BOXES_RULES_H
#define PASSES_BOXES_RULES_H

#include "passes/boxes/bounds.h"

typedef struct BoxRule {
  // The least box around this one that the rule can compute, which may be the whole.
  Box (*widen)(Bounds *bounds, const Value *value, Box box);
  // Makes the part's demands on the operands that it does not need whole.
  void (*demand)(Bounds *bounds, Part *part);
  // Adds the nodes. A rule for nodes with one result may give that one longer than the box.
  Value *const *(*build)(PartBuilder *builder, const Part *part);
} BoxRule;

// A list of positions. It is the elements of a gather's indices, or a rule derives it from the
// positions of a box: the taps of their windows, or the nearest that an operand of a concat has.
struct Picks {
  const Demand *indices;
  Box source;
  const Value *value; // The one that the list picks from.
  const Node *reader; // Whose rule has derived it.
  Value *(*derive)(Builder *builder, const Picks *picks, Value *positions);
  int64_t times; // How many it has for each position of the source.
  Value *built;
};

static inline Value *build_index(Builder *builder, const Dim *dim) {
  return build_iota(builder, (Type){.element = SNUG_I64}, dim);
}

// The box of `picks.value` that has those picks.
Box box_of_picks(Bounds *bounds, int axis, const Dim *length, Picks picks);

// The positions of a box with picks, as a vector.
Value *part_positions(PartBuilder *builder, Box box);

extern const BoxRule factor_rule, slice_rule, reshape_rule, unfold_rule; // views.c
extern const BoxRule concat_rule, update_rule, cumulative_rule;          // assembly.c
extern const BoxRule gather_rule, scatter_rule;                          // indexing.c

// For the rules' `widen`.
Box widen_nothing(Bounds *bounds, const Value *value, Box box);
Box widen_to_range(Bounds *bounds, const Value *value, Box box);

// Leaves a list as it is, while `times` as many picks are still few.
Box widen_to_few(Bounds *bounds, const Value *value, Box box, int64_t times);

// For their `demand`. An operand that is skipped is not read at all.
void part_demand(Bounds *bounds, Part *part, int operand, Box box);
void part_skip(Part *part, int operand);
void part_demand_factor(Bounds *bounds, Part *part, const TiledNode *tiled);

// The factor of the part's box, in its node's axis rule.
TiledNode part_factor(Bounds *bounds, const Part *part);

// Notes that the position is about to be divided into blocks.
void bounds_note_blocks(Bounds *bounds, const Dim *position, const Dim *block);

// For their `build`: a box and its positions in this tile; all operands, and some positions of one.
Box part_box(const PartBuilder *builder, Box box);
Section part_section(const PartBuilder *builder, const Value *value, Box box);
Value **part_operands(PartBuilder *builder, const Part *part);
Value *part_read_section(PartBuilder *builder, const Demand *demand, Section section);
Value *const *part_result(PartBuilder *builder, Value *result);

// The node on other operands and with other attributes, which may be null for the same ones.
Value *const *part_rebuild(PartBuilder *builder, const Part *part, Value **operands,
                           const Attributes *attributes);

#endif
