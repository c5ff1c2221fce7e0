// The language: a source is parsed, evaluated, planned and written as C.
#include "tests/fuzz/common/compiler.h"
#include "tests/fuzz/common/mutate.h"

static Model load(Context *context, const char *path) {
  return frontend_load(context, path, &(FrontendOptions){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_compile(load, fuzz_begin("model.snug", data, size).text, size);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  static const char *const specials[] = {
      "[]",       "{}",           "none",      "true",      "\"\"",
      "nan",      "-inf",         "f64",       "bool",      "u8",
      "f16",      "[0]",          "[-1]",      "[[]]",      "zeros([0])",
      "ones([])", "ones([1, 1])", "arange(3)", "tensor(1)", "tensor(true)",
      "f32[0]",   "fn(x) { x }",  "{a: 1}",    ":",         "::-1",
      "B",        "B - 1",        "B * B",     "2 ** 62",   NULL,
  };
  return mutate_text(data, size, room, seed, specials);
}
