// Mutations that keep an input well formed more often than libFuzzer's own, so that it gets past
// the parser. Each changes `data` in place, within `room` bytes, and returns the new size. They
// keep parts of earlier inputs, to splice into later ones.
#ifndef TESTS_FUZZ_MUTATE_H
#define TESTS_FUZZ_MUTATE_H

#include "tests/fuzz/common/harness.h"

// Exchanges, drops or repeats a word, number, sign, bracket, item or line. `specials` is a list,
// ended by null, of texts that may stand for a value.
size_t mutate_text(uint8_t *data, size_t size, size_t room, unsigned seed,
                   const char *const *specials);

// The same for a header, which follows its length: a number of `width` bytes at `offset`.
size_t mutate_header(uint8_t *data, size_t size, size_t room, unsigned seed, size_t offset,
                     size_t width);

// Exchanges, drops, repeats or changes a field of an ONNX model, at any depth.
size_t mutate_onnx(uint8_t *data, size_t size, size_t room, unsigned seed);

#endif
