// Whether a program may flush subnormal numbers to zero.
#ifndef PASSES_ANALYSIS_SUBNORMALS_H
#define PASSES_ANALYSIS_SUBNORMALS_H

#include "ir/graph.h"

// Whether an entry or an initializer uses a subnormal constant: one that the source writes, or
// that is computed from such constants alone. Weights in files are data, and do not count.
bool module_has_subnormal_constant(const Module *module);

#endif
