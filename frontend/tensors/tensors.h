// The language's rules for tensors, on top of a builder that neither converts nor broadcasts. What
// these cannot prove they check at run time; what they can disprove is the user's error.
#ifndef FRONTEND_TENSORS_TENSORS_H
#define FRONTEND_TENSORS_TENSORS_H

#include "frontend/tensors/value_sizes.h"

// unwrap.c: objects as what C needs. `what` names the object in the error.

bool unwrap_bool(Evaluator *evaluator, Object object, const char *what);
int64_t unwrap_integer(Evaluator *evaluator, Object object, const char *what);
const Dim *unwrap_dim(Evaluator *evaluator, Object object, const char *what);
const char *unwrap_string(Evaluator *evaluator, Object object, const char *what);
Object unwrap_list(Evaluator *evaluator, Object object, const char *what);
Element unwrap_element(Evaluator *evaluator, Object object);

// Counts a negative axis from the end of `rank` axes. `shape` is for the error.
int unwrap_axis(Evaluator *evaluator, Object axis, int rank, Shape shape);

// A list of integers, dimensions and integer scalars, one of them, or a vector. A shape refuses one
// that must be negative.
Shape unwrap_sizes(Evaluator *evaluator, Object object, SizeLimits limits, const char *what);
Shape unwrap_dims(Evaluator *evaluator, Object object, const char *what);
Shape unwrap_shape(Evaluator *evaluator, Object object);

Object list_of_shape(Evaluator *evaluator, Shape shape);

// convert.c: objects as values of the function that is being built.

// The type that a number or a tensor has when it meets no other.
Element element_of(Object object);

// A tensor, a number as a scalar of its own type, or a nested list of them.
Value *tensor_of(Evaluator *evaluator, Object object);

// A number as a scalar, if it fits the type. A tensor is returned as it is, whatever its type.
Value *operand_of(Evaluator *evaluator, Object object, Element element);
bool dim_fits(const Dim *dim, Element element);

// A number, a tensor or a nested list of them, as one tensor. `element` may be none.
Value *tensor_of_literal(Evaluator *evaluator, Object literal, Object element);
Element literal_element(Evaluator *evaluator, Object literal);

// A number or a tensor that must have this type. The error says that `name` must be of the type
// `circumstance`, which is empty or starts with a space.
Value *conform(Evaluator *evaluator, Object object, Type type, const char *name,
               const char *circumstance);

Object apply_cast(Evaluator *evaluator, Object object, Element element);

// shapes.c

// Whether it can be proved that they are not equal.
bool dims_differ(const Dim *a, const Dim *b);
bool shapes_differ(Shape a, Shape b);

// Of two dimensions that are required to be equal, the one to go on with.
const Dim *dim_preferred(const Dim *a, const Dim *b);

// a // b wherever b is not 0.
const Dim *quotient_of_sizes(const Dim *a, const Dim *b);

// Fails if a dimension has grown too involved to reason about.
const Dim *dim_checked(Evaluator *evaluator, const Dim *dim);

// Whether what is being built lies in an entry, and in no branch or loop of it.
bool is_in_every_call(const Evaluator *evaluator);

// Lists a condition, if the options ask for them.
void note_condition(Evaluator *evaluator, SizeRelation relation, const Dim *a, const Dim *b);

// As `build_require`, whose message also serves if the check fails at compile time.
Value *require_at_most(Evaluator *evaluator, Value *x, const Dim *small, const Dim *large,
                       const char *message);
Value *require_equal(Evaluator *evaluator, Value *x, const Dim *a, const Dim *b);

// `x` with a shape that does not differ from its own.
Value *require_shape(Evaluator *evaluator, Value *x, Shape shape);

// A user's sizes may be negative at run time. A tensor is built in the first shape, and then passed
// through the check.
Shape shape_clamped(Evaluator *evaluator, Shape sizes);
Value *require_sizes(Evaluator *evaluator, Value *x, Shape sizes);

// Returns false if the shapes do not broadcast.
bool broadcast_shapes(Evaluator *evaluator, Shape a, Shape b, Shape *result);
bool can_broadcast(Evaluator *evaluator, Shape from, Shape to);
Value *broadcast_to(Evaluator *evaluator, Value *x, Shape shape);

// Adds axes of length 1.
Value *insert_axes(Evaluator *evaluator, Value *x, int axis, int count);

Value *concatenate(Evaluator *evaluator, Values parts, int axis);

// stretch.c: ONNX's broadcasting, where an axis stretches if it is 1 at run time.

// Whether `size` has a symbol that `other` lacks.
bool has_own_symbol(const Dim *size, const Dim *other);

// The size that both stretch to. `a` may be null.
const Dim *stretched_size(Evaluator *evaluator, const Dim *a, const Dim *b);

// `common` lists such sizes from the last axis backward, with null for an axis that takes no part.
Value *stretch_to(Evaluator *evaluator, Value *x, const Dim *const *common);

// Stretches such axes of the tensors to their common size, apart from the last `kept` of each. The
// language's own broadcasting does the rest.
void stretch_together(Evaluator *evaluator, Values tensors, int kept);

// Takes note that two sizes are equal, or that one divides the other. A factor of one that came
// from stretching a factor of the other is then that factor.
void narrow_broadcasts(Evaluator *evaluator, const Dim *a, const Dim *b);

// special_sizes.c

// The sizes of ONNX's Reshape from one shape to another, as the language's `reshape` needs them. A
// formula that is -1 at run time takes what is left. With `copies`, one that is 0 copies its axis.
Shape settle_special_sizes(Evaluator *evaluator, Shape from, Shape to, bool copies);

// slices.c

// Whether two values are sure to be equal, judged from the last few nodes that make them.
bool computed_alike(Evaluator *evaluator, const Value *a, const Value *b);

// elementwise.c

// On numbers, tensors and trees of them. There are as many operands as the operation takes.
Object apply_elementwise(Evaluator *evaluator, const Op *op, const Object *operands);

// numbers.c

// Computes on numbers at compile time, or returns false if only the running program can.
bool fold_numbers(Evaluator *evaluator, const Op *op, const Object *operands, Object *result);
Object integer_checked(Evaluator *evaluator, Integer integer);

// products.c

Value *apply_matmul(Evaluator *evaluator, Object left, Object right);

// With `stretches`, the axes that the result keeps broadcast as in ONNX.
Value *apply_einsum(Evaluator *evaluator, const char *equation, Object operands, bool stretches);

// The value as a constant, if it is small and made of literals alone. Otherwise the value itself.
Value *precomputed(Evaluator *evaluator, Value *value);

#endif
