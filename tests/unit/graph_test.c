// Building, importing, pruning and verifying graphs.
#include "ir/print.h"
#include "ir/rewrite.h"
#include "tests/unit/graph_bench.h"

static Value *add(Bench *bench, Value *a, Value *b) {
  return build_binary(bench->builder, &op_add, a, b);
}

static Value *bound_to(Bench *bench, const char *name, int64_t value) {
  const Symbol *symbol = symbol_up_to(SYMBOL_DERIVED, name, 0, length_of(bench, 8));
  return build_bind(bench->builder, bench_integer(bench, value), symbol, "out of range");
}

static const Dim *dim_bound_by(const Value *binder) {
  return binder->node->attributes->symbol->dim;
}

static Value *scalar_of(Bench *bench, const Dim *dim) {
  return build_iota(bench->builder, (Type){.element = SNUG_I64}, dim);
}

// Three rounds of `sum += outer + size` and `idle += 1`, the first of them inside a branch. It
// stacks the round twice.
static Node *nested_loop(Bench *bench, Value *outer, const Dim *size) {
  Builder *builder = bench->builder;
  Value *initial[] = {bench_integer(bench, 0), bench_integer(bench, 0)};
  LoopPlan plan = bench_rounds(length_of(bench, 3));
  Stack stack = {0, length_of(bench, 1), plan.count};
  plan.stacks = (Stack[]){stack, stack};
  builder_open(builder);
  Value *sum = builder_parameter(builder, initial[0]->type, "sum");
  Value *idle = builder_parameter(builder, initial[0]->type, "idle");
  Value *yes = build_scalar(builder, SNUG_BOOL, (Scalar){.integer = 1});
  builder_open(builder);
  Value *partial = add(bench, sum, outer);
  Value *more = add(bench, partial, scalar_of(bench, size));
  Block *if_true = builder_close(builder, &more, 1);
  builder_open(builder);
  Block *if_false = builder_close(builder, &outer, 1);
  Value *round = build_iota(builder, (Type){SNUG_I64, SHAPE(bench, 1)}, plan.round->dim);
  Value *results[] = {build_branch(builder, yes, if_true, if_false)->results[0],
                      add(bench, idle, bench_integer(bench, 1)), round, add(bench, round, round)};
  return build_loop(builder, plan, initial, builder_close(builder, results, 4));
}

static void captures_and_binders_are_listed_once_through_blocks(Bench *bench) {
  Value *outer = bench_integer(bench, 10);
  Value *binder = bound_to(bench, "n", 2);
  const Node *loop = nested_loop(bench, outer, dim_bound_by(binder));
  assert_int_equal(loop->input_count, 4);
  assert_ptr_equal(loop->inputs[2], outer);
  assert_ptr_equal(loop->inputs[3], binder);
  assert_elements(bench, *RUN(bench, loop->results[0]), "36");
}

static void use_a_size_outside_its_block(Bench *bench) {
  builder_open(bench->builder);
  Value *binder = bound_to(bench, "inner", 2);
  builder_close(bench->builder, NULL, 0);
  scalar_of(bench, dim_bound_by(binder));
}

static void add_unlike_shapes(Bench *bench) {
  add(bench, LIST(bench, SNUG_F32, 1, 2), LIST(bench, SNUG_F32, 1, 2, 3));
}

static void reshape_to_another_count(Bench *bench) {
  build_reshape(bench->builder, LIST(bench, SNUG_F32, 1, 2), SHAPE(bench, 3));
}

static void overflow_a_size(Bench *bench) {
  build_broadcast(bench->builder, bench_integer(bench, 1), SHAPE(bench, 1 << 30, 1 << 30, 1 << 30));
}

static void mistakes_are_reported_with_their_shapes(Bench *bench) {
  assert_fails(bench, use_a_size_outside_its_block, "'inner' is known only inside");
  assert_fails(bench, add_unlike_shapes, "f32[2] and f32[3]");
  assert_fails(bench, reshape_to_another_count, "cannot reshape f32[2]");
  assert_fails(bench, overflow_a_size, "too large");
}

static void an_import_goes_to_the_body_and_is_made_once(Bench *bench) {
  bench_integer(bench, 99);
  Value *outer = bench_integer(bench, 10);
  Value *sum = nested_loop(bench, outer, dim_bound_by(bound_to(bench, "n", 2)))->results[0];
  int node_count = FINISH(bench, sum)->node_count;
  Builder *builder = bench->builder;
  builder_open(builder);
  Value *copy = builder_import(builder, sum);
  assert_ptr_equal(builder_import(builder, sum), copy);
  assert_int_equal(builder_close(builder, NULL, 0)->nodes.count, 0);
  assert_int_equal(builder->function->node_count, node_count - 1);
  assert_elements(bench, *RUN(bench, copy), "36");
}

static const Function *pruned(Bench *bench, const Function *function) {
  LAST(bench->module->functions) = function_without_dead_code(bench->module, function);
  verify_module(bench->module, "pruning");
  return LAST(bench->module->functions);
}

static void dead_results_of_a_loop_go_with_all_that_they_need(Bench *bench) {
  Value *outer = bench_integer(bench, 10);
  const Node *loop = nested_loop(bench, outer, dim_bound_by(bound_to(bench, "n", 2)));
  const Function *whole = FINISH(bench, loop->results[3]);
  const Function *function = pruned(bench, whole);
  assert_int_equal(function->body->nodes.count, 1);
  assert_int_equal(function->node_count, 3);
  assert_elements(bench, *interpreter_call(bench->interpreter, function, NULL, NULL), "0 2 4");

  function = pruned(bench, FINISH(bench, builder_import(bench->builder, loop->results[0])));
  assert_int_equal(LAST(function->body->nodes)->result_count, 1);
  assert_elements(bench, *interpreter_call(bench->interpreter, function, NULL, NULL), "36");
}

static void a_loop_keeps_its_condition_and_the_binder_of_its_count(Bench *bench) {
  Builder *builder = bench->builder;
  LoopPlan plan = bench_rounds(dim_bound_by(bound_to(bench, "n", 6)));
  plan.has_condition = true;
  Value *initial[] = {build_scalar(builder, SNUG_BOOL, (Scalar){.integer = 1}),
                      bench_integer(bench, 1)};
  builder_open(builder);
  builder_parameter(builder, initial[0]->type, "going");
  Value *x = builder_parameter(builder, initial[1]->type, "x");
  Value *twice = add(bench, x, x);
  Value *going = build_binary(builder, &op_less, twice, bench_integer(bench, 10));
  Block *body = builder_close(builder, (Value *[]){going, twice}, 2);
  const Function *function =
      pruned(bench, FINISH(bench, build_loop(builder, plan, initial, body)->results[1]));
  assert_elements(bench, *interpreter_call(bench->interpreter, function, NULL, NULL), "16");
}

static void a_write_of_a_globals_own_value_is_dropped(Bench *bench) {
  Builder *builder = bench->builder;
  Global *kept = bench_global(bench, "kept", (Type){.element = SNUG_I64});
  Global *copied = bench_global(bench, "copied", kept->type);
  PUSH(&bench->context, builder->function->writes, kept);
  PUSH(&bench->context, builder->function->writes, copied);
  const Function *function =
      pruned(bench, FINISH(bench, build_global(builder, kept), build_global(builder, kept)));
  assert_int_equal(function->writes.count, 1);
  assert_ptr_equal(function->writes.items[0], copied);
}

static void nothing_recurses_over_a_deep_or_wide_graph(Bench *bench) {
  enum { DEPTH = 200000, WIDTH = 5000 };
  Value *one = LIST(bench, SNUG_I32, 1);
  Values parts = {0};
  Value *sum = one;
  for (int i = 1; i < DEPTH; i++) {
    sum = add(bench, sum, one);
    if (i >= DEPTH - WIDTH) {
      PUSH(&bench->context, parts, sum);
    }
  }
  Value *all = build_concat(bench->builder, parts.items, WIDTH, 0);
  FINISH(bench, all);
  const Function *function = pruned(bench, FINISH(bench, builder_import(bench->builder, all)));
  const Tensor *output = interpreter_call(bench->interpreter, function, NULL, NULL);
  assert_int_equal(output->count, WIDTH);
  assert_int_equal(scalar_load(SNUG_I32, output->data, WIDTH - 1).integer, DEPTH);
  assert_string_equal(function_value_names(bench->module, function)[DEPTH], "t200001");
}

static void verify(Bench *bench) {
  verify_module(bench->module, "tampering");
}

// Gives a field another value, and expects the verifier to say so.
#define assert_caught(bench, field, value, cause)                                                  \
  do {                                                                                             \
    __typeof__(field) was = (field);                                                               \
    (field) = (value);                                                                             \
    assert_fails(bench, verify, cause);                                                            \
    assert_contains((bench)->context.message,                                                      \
                    "internal error: the graph is broken after tampering");                        \
    (field) = was;                                                                                 \
  } while (0)

static void the_verifier_catches_broken_graphs(Bench *bench) {
  Global *global = bench_global(bench, "g", (Type){.element = SNUG_I64});
  Value *outer = build_global(bench->builder, global);
  Value *binder = bound_to(bench, "n", 2);
  Node *loop = nested_loop(bench, outer, dim_bound_by(binder));
  Value *size = scalar_of(bench, dim_bound_by(binder));
  Value *last = add(bench, loop->results[0], size);
  Function *function = FINISH(bench, last);
  Attributes stray = *size->node->attributes;
  stray.dim = loop->attributes->symbol->dim;

  assert_caught(bench, last->node->inputs[0], last, "used before it is defined");
  assert_caught(bench, last->node->inputs[0], loop->blocks[0]->results.items[0],
                "outside its block");
  assert_caught(bench, last->node->inputs[0], loop->results[2], "result 0 is i64[]");
  assert_caught(bench, last->node->op, &op_exp, "the type rule fails");
  assert_caught(bench, last->id, size->id, "out of range or taken");
  assert_caught(bench, last->node->id, function->node_count, "out of range or taken");
  assert_caught(bench, loop->input_count, 3, "capture of value");
  assert_caught(bench, loop->inputs[3], outer, "captured twice");
  assert_caught(bench, size->node->input_count, 0, "the binder of 'n' is not listed");
  assert_caught(bench, size->node->attributes, &stray, "'round' is not in scope");
  assert_caught(bench, function->output_names.count, 0, "1 results for 0 outputs");
  assert_caught(bench, bench->module->globals.count, 0, "'g' is not in the module");
  verify(bench);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BENCH_TEST(captures_and_binders_are_listed_once_through_blocks),
      BENCH_TEST(mistakes_are_reported_with_their_shapes),
      BENCH_TEST(an_import_goes_to_the_body_and_is_made_once),
      BENCH_TEST(dead_results_of_a_loop_go_with_all_that_they_need),
      BENCH_TEST(a_loop_keeps_its_condition_and_the_binder_of_its_count),
      BENCH_TEST(a_write_of_a_globals_own_value_is_dropped),
      BENCH_TEST(nothing_recurses_over_a_deep_or_wide_graph),
      BENCH_TEST(the_verifier_catches_broken_graphs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
