// One run of one function, as a descriptor's reference evaluation sees it.
//
// An evaluation reads its operands, asks for its results, and fills them. It frees nothing but its
// own scratch memory, and may fail at any point: the heap's owner clears up.
#ifndef IR_OPS_EVALUATION_H
#define IR_OPS_EVALUATION_H

#include "ir/ops/heap.h"
#include "ir/ops/op.h"

struct Evaluation {
  Context *context;
  Heap *heap;
  struct ValueSlot *slots; // The tensor of each value, by its id.
  int64_t *symbols;        // The value of each symbol, by its id.
  uint64_t key;            // What `seed` gives.
  bool keep_subnormals;
  const Map *globals; // From each global that the function reads to its data.
};

// The caller sets `key`, `keep_subnormals`, `globals`, and the values of the function's sizes.
Evaluation evaluation_new(Module *module, const Function *function, Heap *heap);

// Runs a block on data for its parameters, which it borrows. The block's results live until it
// runs again or its node is done.
void evaluation_run(Evaluation *evaluation, const Block *block, const void *const *arguments);

const Tensor *evaluation_value(const Evaluation *evaluation, const Value *value);

static inline const Tensor *evaluation_operand(const Evaluation *evaluation, const Node *node,
                                               int operand) {
  return evaluation_value(evaluation, node->inputs[operand]);
}

static inline int64_t evaluation_dim(const Evaluation *evaluation, const Dim *dim) {
  return dim_evaluate(dim, evaluation->symbols);
}

// Makes a result: of zeros, as a copy of a tensor with as many elements, or from borrowed data.
Tensor *evaluation_result(Evaluation *evaluation, const Node *node, int result);
Tensor *evaluation_result_from(Evaluation *evaluation, const Node *node, int result,
                               const Tensor *source);
void evaluation_borrow(Evaluation *evaluation, const Value *value, const void *data);

// The whole evaluation of a primitive whose result has its first operand's elements.
void evaluate_copy(Evaluation *evaluation, const Node *node);

// Read an operand and write a result of arithmetic, which may flush subnormals.
Scalar evaluation_load(const Evaluation *evaluation, const Tensor *tensor, int64_t position);
void evaluation_store(const Evaluation *evaluation, Tensor *tensor, int64_t position, Scalar value);

// Fails the call, with the two texts in place of "{0}" and "{1}".
_Noreturn void evaluation_fail(const Evaluation *evaluation, const char *message, const char *first,
                               const char *second);

// The number of elements on the axes from `begin` to before `end`.
int64_t tensor_span(const Tensor *tensor, int begin, int end);

// A strided view of a tensor, with a cursor that iterates over its elements.
typedef struct TensorWindow {
  Tensor tensor; // The data of the whole, with the shape of the window.
  int64_t strides[MAX_RANK];
  int64_t index[MAX_RANK];
  int64_t position; // Of `index`, in the data.
} TensorWindow;

TensorWindow window_of(const Tensor *tensor);
TensorWindow window_transposed(const Tensor *tensor, const int *permutation);

// Keeps `length` elements of an axis. It fails if one of them is out of range.
void window_narrow(const Evaluation *evaluation, TensorWindow *window, int axis, int64_t start,
                   int64_t length, int64_t step);

// The part of a tensor that has the shape of `part`, at a node's starts and steps.
TensorWindow window_at_starts(const Evaluation *evaluation, const Node *node, const Tensor *tensor,
                              const Tensor *part);

// Moves on in row-major order, and from the last element to the first.
void window_advance(TensorWindow *window);

// The windows have one shape and one element type.
void window_copy(TensorWindow to, TensorWindow from);

#endif
