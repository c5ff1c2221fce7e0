// A printed module is a program with the same interface and, in the interpreter, the same bits.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <jansson.h>

#include "frontend/frontend.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "tests/unit/graph_bench.h"

static Module *load(Bench *bench, const char *source) {
  char path[] = "/tmp/snug-print-XXXXXX.snug";
  FILE *file = fdopen(mkstemps(path, sizeof ".snug" - 1), "w");
  assert_non_null(file);
  assert_true(fputs(source, file) >= 0 && fclose(file) == 0);
  Module *module = frontend_load(&bench->context, path, &(FrontendOptions){0}).module;
  unlink(path);
  for (int i = 0; i < module->functions.count; i++) {
    module->functions.items[i] = function_without_dead_code(module, module->functions.items[i]);
  }
  verify_module(module, "loading");
  return module;
}

static const char *printed(Bench *bench, Module *module, void (*print)(Text *, Module *)) {
  Text text = text_new(&bench->context);
  print(&text, module);
  return text_string(&text);
}

// The elements 1, 2, 3, 1, 2, 3, ... for the largest tensor of a type.
static const void *some_data(Bench *bench, Module *module, Type type) {
  int64_t count = type_bytes(module->dims, type) / snug_element_bytes(type.element);
  void *data = NEW_ARRAY(&bench->context, int64_t, count);
  for (int64_t at = 0; at < count; at++) {
    Scalar value = {.integer = 1 + at % 3};
    scalar_store(type.element, data, at, scalar_cast(SNUG_I64, type.element, value));
  }
  return data;
}

// Calls an entry with every size at 3.
static void describe_call(Bench *bench, Text *text, Module *module, const Function *entry) {
  static const int64_t sizes[] = {3, 3, 3};
  assert_true(entry->sizes.count <= COUNT_OF(sizes));
  Vector(const void *) inputs = {0};
  text_format(text, "%s\n", entry->name);
  FOR_EACH (size, entry->sizes) {
    text_format(text, "%ld <= %s <= %ld\n", (long)size->low, size->name, (long)size->high);
  }
  FOR_EACH (input, entry->body->parameters) {
    PUSH(&bench->context, inputs, some_data(bench, module, input->type));
    text_format(text, "%s: %s\n", input->name, type_text(&bench->context, input->type));
  }
  const Tensor *outputs = interpreter_call(bench->interpreter, entry, sizes, inputs.items);
  for (int i = 0; i < entry->output_names.count; i++) {
    text_format(text, "%s: %s = %s\n", entry->output_names.items[i],
                type_text(&bench->context, entry->body->results.items[i]->type),
                elements_text(bench, outputs[i]));
  }
}

// All that a user can see of a module: two calls of each entry, and then the weights and state.
static const char *behaviour(Bench *bench, Module *module) {
  Text text = text_new(&bench->context);
  interpreter_destroy(bench->interpreter);
  bench->interpreter = interpreter_new(module, 7, true);
  FOR_EACH (global, module->globals) {
    if (!global->initializer) {
      interpreter_set_global(bench->interpreter, global, some_data(bench, module, global->type));
    }
  }
  FOR_EACH (entry, module->functions) {
    describe_call(bench, &text, module, entry);
    describe_call(bench, &text, module, entry);
  }
  FOR_EACH (global, module->globals) {
    text_format(&text, "%s from %s%s%s%s = %s\n", global->name,
                global->file_name ? global->file_name : "nowhere",
                global->is_state ? ", state" : "", global->is_required ? ", required" : "",
                global->is_mutable ? ", mutable" : "",
                elements_text(bench, interpreter_get_global(bench->interpreter, global)));
  }
  text_format(&text, "%d joint bounds\n", module->dims->joints.count);
  return text_string(&text);
}

// Checks every format, and returns the program.
static const char *round_trip(Bench *bench, const char *source) {
  Module *module = load(bench, source);
  const char *dump = printed(bench, module, print_module);
  assert_string_equal(behaviour(bench, load(bench, dump)), behaviour(bench, module));
  json_t *json = json_loads(printed(bench, module, print_module_json), 0, NULL);
  assert_int_equal(json_array_size(json_object_get(json, "functions")), module->functions.count);
  json_decref(json);
  assert_contains(printed(bench, module, print_module_dot), " -> ");
  return dump;
}

static void a_plain_program_reads_like_its_source(Bench *bench) {
  const char *dump = round_trip(bench, "dim B <= 8\n"
                                       "dim 0 <= T <= 8\n"
                                       "dim B * T <= 16\n"
                                       "weight w: f32[4, 2]\n"
                                       "entry f(x: f32[B, 4], z: f32[T]) -> (y: f32[B]) {\n"
                                       "  let hidden = x @ w\n"
                                       "  let scaled = hidden * 0.5\n"
                                       "  return sum(tanh(scaled), axis = 1)\n"
                                       "}\n");
  assert_contains(dump, "dim B <= 8\ndim 0 <= T <= 8\ndim B * T <= 16\n");
  assert_contains(dump, "weight w: f32[4, 2]\n");
  assert_contains(dump, "let hidden = x @ w ");
  assert_contains(dump, "let scaled = hidden * 0.5 ");
  assert_contains(dump, "# f32[B, 2]  snug-print-");
  assert_contains(dump, ".snug:7\n");
}

static void constants_keep_their_bits(Bench *bench) {
  round_trip(bench,
             "entry f(x: f32[]) -> (a: f32[6], b: f64[2], c: f16[2], d: bf16[1], e: i64[2],\n"
             "                      g: u64[1], h: bool[1, 2], i: i8[2, 0], j: f32[]) {\n"
             "  return tensor([inf, -inf, nan, -0.0, 1.00000012, 3.4028235e38], f32),\n"
             "    tensor([0.1, 5e-324], f64), tensor([65504, 6e-8], f16), tensor([0.1], bf16),\n"
             "    tensor([-9223372036854775808, 9007199254740993], i64),\n"
             "    tensor([18446744073709551615], u64), tensor([[true, false]]),\n"
             "    tensor([[], []], i8), x * -0.0\n"
             "}\n");
}

static void every_elementwise_primitive_comes_back(Bench *bench) {
  Text source = text_new(&bench->context);
  for (const Op *const *op = all_ops; *op; op++) {
    const char *element = (*op)->takes & TAKES_FLOAT ? "f32" : "u64";
    if ((*op)->class == CLASS_ELEMENTWISE && *op != &op_cast && *op != &op_where) {
      text_format(&source, "entry try_%s(x: %s[3]) -> (y: %s[3]) { return prim.%s(%sx) }\n",
                  (*op)->name, element, (*op)->gives_bool ? "bool" : element, (*op)->name,
                  (*op)->arity == 2 ? "2, " : "");
    }
  }
  round_trip(bench, text_string(&source));
}

static void weights_and_state_keep_their_names_and_rules(Bench *bench) {
  round_trip(bench, "weight tree = {a: normal([2]), layers: [{w: f32[2]}, {w: ones([2])}]}\n"
                    "weight named = uniform([2]) from \"other.name\"\n"
                    "weight bare = {k: f32[2], [\"a \\\"b\\\"\\n\"]: f32[2]} from \"\"\n"
                    "state running = zeros([2]) from \"running\"\n"
                    "state p = tree.a * 2\n"
                    "state q = ones([2])\n"
                    "entry step() -> (old: f32[2]) {\n"
                    "  let old = p\n"
                    "  p, q = q, p + named + bare.k + running\n"
                    "  tree.layers[0].w = tree.layers[1].w + normal([2])\n"
                    "  return old\n"
                    "}\n");
}

static void names_hide_nothing_that_the_dump_needs(Bench *bench) {
  round_trip(bench, "fn total(x) { return sum(x) + scale }\n"
                    "weight scale: f32[]\n"
                    "state tensor = zeros([2])\n"
                    "entry f[p in [\"a-b\"]](sum: f32[2], scale: f32[]) -> (y: f32[]) {\n"
                    "  let prim = sum * scale\n"
                    "  tensor = prim + 1\n"
                    "  return total(prim) + cast(2, f32) * cast(3, f32)\n"
                    "}\n");
}

static void moving_data_comes_back(Bench *bench) {
  round_trip(bench,
             "dim N <= 5\n"
             "entry f(x: f32[N, 4], i: i32[2], h: f16[2, 3, 3], n: i8[4]) ->\n"
             "    (a: f32[N, 4], b: f32[2, N], c: f16[3], d: i64[N, 2], e: i8[4]) {\n"
             "  x[:, 1:3] = x[::-1, ::2]\n"
             "  x[:, i] = concat([x[:, :1], cumsum(x, 0)[:, 3:]], 1)\n"
             "  let _, best = topk(x, 2, largest = false)\n"
             "  return softmax(x), transpose(x)[i], sum(h @ h, axis = [0, 2]), best,\n"
             "    where(n > 1, i8(cumsum(n, 0) + sum(n) * prod(n)) + einsum(\"i->\", n), max(n))\n"
             "}\n");
}

static void control_and_its_random_draws_come_back(Bench *bench) {
  round_trip(bench, "dim T <= 6\n"
                    "entry f(xs: f32[T, 2], n: i64[2]) -> (ys: f32[T, 2], h: f32[2], s: f32[]) {\n"
                    "  let h = zeros([2])\n"
                    "  let ys = scan x in xs {\n"
                    "    if sum(x) > 3.5 { h = h + x } else { h = h * uniform([2]) }\n"
                    "    yield h + normal([2])\n"
                    "  }\n"
                    "  while sum(h) < 9 limit 5 { h = h + uniform([2]) }\n"
                    "  return ys, h, mean(xs[:n[1]])\n"
                    "}\n");
}

static void trees_and_computed_lengths_come_back_in_signatures(Bench *bench) {
  round_trip(bench, "dim 0 <= N <= 4\n"
                    "const noise = uniform([4])\n"
                    "entry f(batch: {x: f32[4], at: [i64[], i64[2]]}, k: f32[]) ->\n"
                    "    (out: {head: f32[N], pair: [f32[], f32[4]]}, more: f32[N]) {\n"
                    "  let head = batch.x[:batch.at[1][1]]\n"
                    "  return {head: head, pair: [k, noise]}, head * k\n"
                    "}\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BENCH_TEST(a_plain_program_reads_like_its_source),
      BENCH_TEST(constants_keep_their_bits),
      BENCH_TEST(every_elementwise_primitive_comes_back),
      BENCH_TEST(weights_and_state_keep_their_names_and_rules),
      BENCH_TEST(names_hide_nothing_that_the_dump_needs),
      BENCH_TEST(moving_data_comes_back),
      BENCH_TEST(control_and_its_random_draws_come_back),
      BENCH_TEST(trees_and_computed_lengths_come_back_in_signatures),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
