// The reference interpreter. It is plain and slow, accumulates in double, and defines the graph.
#ifndef IR_INTERPRET_H
#define IR_INTERPRET_H

#include "ir/graph.h"
#include "ir/tensor.h"

typedef struct Interpreter Interpreter;

// With `keep_subnormals` off, subnormal f32, f64 and bf16 operands and results of arithmetic are
// zero. Tensors are freed as they die; the rest when the interpreter is destroyed.
Interpreter *interpreter_new(Module *module, uint64_t seed, bool keep_subnormals);
void interpreter_destroy(Interpreter *interpreter);

// Gives a global its value, borrowing dense, row-major data that it will not write. A global that
// is given none gets it from its initializer when it is first read, from the others' first values.
void interpreter_set_global(Interpreter *interpreter, const Global *global, const void *data);
Tensor interpreter_get_global(Interpreter *interpreter, const Global *global);

// Calls an entry, with a value for each of its `sizes` and dense data for each input. The outputs
// live until the next call. A failed check is reported by `fail_at`, and changes no global.
const Tensor *interpreter_call(Interpreter *interpreter, const Function *function,
                               const int64_t *sizes, const void *const *inputs);

#endif
