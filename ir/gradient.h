// Reverse-mode differentiation of a function that is being built.
//
// Gradients are ordinary nodes that follow the loss, so every pass sees one joint graph, and a
// gradient can be differentiated again. The rule of each primitive is in its descriptor.
#ifndef IR_GRADIENT_H
#define IR_GRADIENT_H

#include "ir/build.h"

// Adds the gradient of a float scalar with respect to each leaf. A leaf that is not a float, or
// that the loss does not depend on, gets zeros. Loops between the leaves and the loss gain results:
// the activations that their rounds save for the backward pass. Returns false if the loss depends
// on no leaf at all.
bool build_gradients(Builder *builder, Value *loss, Value *const *leaves, int count,
                     Value **gradients);

// `value`, with a gradient of its own. The block's parameter is the value's gradient, and its
// results are those of `inputs`. With no inputs it stops the gradient, and `backward` may be null.
Value *build_custom(Builder *builder, Value *value, Value *const *inputs, int count,
                    Block *backward);

// Removes the `custom` nodes. They matter only while gradients are built, and no pass knows them.
void module_drop_customs(Module *module);

#endif
