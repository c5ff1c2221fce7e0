// A small model to train, written out by hand so that the target needs no compiler:
//
//     dim B <= 3;  dim T <= 4
//     weight w: f32[2, 2];  state seen = {count: 0, mask: zeros([3], bool)}
//     entry train(x: f32[B, T]) -> (loss: f32[])    # Moves `w` toward the mean of `x`.
//     entry valid(x: f32[B, T]) -> (loss: f32[])
#ifndef TESTS_FUZZ_TRAINEE_H
#define TESTS_FUZZ_TRAINEE_H

#include "runtime/core/model.h"

extern const SnugModel trainee;

// Writes ragged examples for both entries.
void trainee_write_data(const char *path);

#endif
