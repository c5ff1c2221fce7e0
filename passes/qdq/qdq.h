// The parts of `qdq`. A tensor of 8-bit *codes* stands for the reals (codes - zero) * scale.
#ifndef PASSES_QDQ_QDQ_H
#define PASSES_QDQ_QDQ_H

#include "ir/build.h"

// Each parameter is a scalar or has the shape of the codes.
typedef struct Dequantized {
  Value *codes; // i8 or u8. Null if the value has no such form.
  Value *zero;  // i32, in the range of the codes. Null for 0.
  Value *scale; // f32. Null for 1.
} Dequantized;

// How many nodes a rule follows from the one that it starts at, which keeps the pass linear.
enum { QDQ_MOST_STEPS = 256 };

static inline bool element_is_code(Element element) {
  return element == SNUG_I8 || element == SNUG_U8;
}

// dequantized.c

// Finds the form of a float value of the function that is being built. Views, gathers and padding
// that followed the dequantisation are done on the codes instead.
Dequantized dequantized_form(Builder *builder, Value *value);

// Whether both have codes of one type, and the same scalars for parameters.
bool dequantized_forms_agree(Dequantized a, Dequantized b);

// Whether all elements of the value are one number that is known, and which.
bool value_is_number(const Value *value, double *number);

// A node like `model`, with another first operand.
Value *build_like(Builder *builder, const Node *model, Value *first);

// products.c: sums of products take the codes, and their scales are applied to the sums. Like the
// next, it gives the function itself if no rule applies.
Function *function_with_products_on_codes(Module *module, Function *function);

// requantize.c: values are quantised where they are made, in the fewest operations.
Function *function_with_quantization_raised(Module *module, Function *function);

#endif
