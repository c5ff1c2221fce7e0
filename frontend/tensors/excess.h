// Excess precision, in C's sense: how the library computes on 16-bit floats.
//
// From a program's call of a library function to its return, a result of f16 or bf16 has that type,
// but arithmetic that reads it gets the f32 that it was rounded from. So a formula of any length,
// and its gradient, round once, when they come back to the program. Only a product takes the
// rounded values, as its operands. The program's own operations round one by one.
#ifndef FRONTEND_TENSORS_EXCESS_H
#define FRONTEND_TENSORS_EXCESS_H

#include "frontend/eval/evaluator.h"

// One call of the library by the program.
typedef struct Excess {
  int first_node;
  Map values; // From a 16-bit value to what is known of it.
} Excess;

// Turns to the library's code or to the program's, and returns what `evaluator->excess` must be
// again afterwards. `storage` has to last until then.
Excess *excess_enter(Evaluator *evaluator, bool is_library, Excess *storage);

// Whether it is a 16-bit value that was rounded in this call of the library.
bool has_excess(Evaluator *evaluator, const Value *value);

// A 16-bit value as f32, with any excess. Any other value stays as it is.
Value *excess_widened(Evaluator *evaluator, Value *value);

// The result of arithmetic, cast to `element`. If that has 16 bits, it keeps its excess.
Value *excess_result(Evaluator *evaluator, Value *value, Element element);

// The same value without its excess.
Value *excess_rounded(Evaluator *evaluator, Value *value);

// As `build_cast`, `build_reduce`, `build_cumulative` and `build_contract`.
Value *excess_cast(Evaluator *evaluator, Value *x, Element element);
Value *excess_reduce(Evaluator *evaluator, Value *x, uint32_t axes, Combiner combiner);
Value *excess_cumulative(Evaluator *evaluator, Value *x, int axis, Combiner combiner);
Value *excess_contract(Evaluator *evaluator, Value *left, Value *right, int batch_rank,
                       int depth_rank);

#endif
