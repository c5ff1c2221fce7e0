// What the files that decide on storage share: storage.c, repeats.c, limits.c and expressions.c.
#ifndef PASSES_ANALYSIS_FUSION_STORAGE_H
#define PASSES_ANALYSIS_FUSION_STORAGE_H

#include "passes/analysis/fusion/fusion.h"

enum { FEW_PICKS = 16 }; // A gather or scatter of less than this fraction of its table picks few.

bool value_can_be_stored(const Value *value);
bool storage_is_inlined_padding(const Storage *storage, const Node *node);
bool storage_is_used_once(Storage *storage, const Value *value);

// Whether a result starts as this operand and is then changed in place, or holds it as a part.
bool storage_is_base(const Storage *storage, const Node *node, int operand);

// Whether an elementwise node has the same value as an earlier operand too, as x * x does.
bool node_has_operand_earlier(const Node *node, int operand);

void storage_store_repeated(Storage *storage, Nodes nodes);

// Also brings the expressions up to date. Returns whether it has stored anything.
bool storage_meet_limits(Storage *storage, Nodes nodes);

#endif
