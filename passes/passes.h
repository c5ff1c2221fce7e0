// The passes. Each one's file opens with what it does; pipeline.c puts them in order.
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "passes/pipeline.h"

void pass_simplify(Compilation *compilation);
void pass_append(Compilation *compilation);
void pass_qdq(Compilation *compilation);
void pass_sparse(Compilation *compilation);
void pass_shard(Compilation *compilation);
void pass_group(Compilation *compilation);
void pass_precision(Compilation *compilation);
void pass_legalize(Compilation *compilation);
void pass_narrow(Compilation *compilation);
void pass_attention(Compilation *compilation);
void pass_associate(Compilation *compilation);
void pass_layout(Compilation *compilation);
void pass_layout_plainly(Compilation *compilation);
void pass_advance(Compilation *compilation);
void pass_hoist(Compilation *compilation);
void pass_restructure(Compilation *compilation);
void pass_segment(Compilation *compilation);
void pass_recompute(Compilation *compilation);
void pass_stream(Compilation *compilation);
void pass_lighten(Compilation *compilation);
void pass_fuse(Compilation *compilation);
void pass_schedule(Compilation *compilation);
void pass_lower(Compilation *compilation);
void pass_offload(Compilation *compilation);
void pass_overlap(Compilation *compilation);
void pass_join(Compilation *compilation);
void pass_plan(Compilation *compilation);
void pass_check_plan(Compilation *compilation);

// `simplify`, for a pass that leaves some of that to do.
Function *function_simplified(Module *module, const Function *function);

// With no dial raised, `stream` makes only a larger value again for its readers.
int64_t free_web_bytes(const Target *target);

// What stands in for `fuse`: a kernel for each operation.
void pass_fuse_nothing(Compilation *compilation);

// What stands in for `overlap`: each exchange is waited for at once.
void pass_overlap_nothing(Compilation *compilation);

#endif
