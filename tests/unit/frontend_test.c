// What the front end hands to the passes: globals, signatures, options, and the form of the graph.
// What programs compute is tested in tests/models/language.
#include "ir/interpret.h"
#include "ir/ops/op.h"
#include "tests/unit/frontend_fixture.h"

static int set_up(void **state) {
  *state = calloc(1, sizeof(Loading));
  return *state == NULL;
}

static int tear_down(void **state) {
  context_destroy(&((Loading *)*state)->context);
  free(*state);
  return 0;
}

static int count_nodes(const Block *block, const Op *op) {
  int count = 0;
  FOR_EACH (node, block->nodes) {
    count += node->op == op;
  }
  return count;
}

static void ordinary_files_just_work(void **state) {
  Module *module = load(*state, "\xEF\xBB\xBF# caf\xC3\xA9, caf\xE9\r\n\r\nentry\xC2\xA0"
                                "f(x: f32[2])\r\n"
                                "\t-> (y: f32[2])\r\n{\r\n\treturn x \\\r\n + 1\r\n} # no newline");
  assert_int_equal(module->functions.items[0]->body->results.items[0]->node->location->line, 7);
  assert_int_equal(load(*state, "")->functions.count, 0);
}

static void globals_say_where_their_values_come_from(void **state) {
  static const struct {
    const char *name;
    const char *file_name;
    bool is_state, is_required, has_initializer, is_mutable;
  } wanted[] = {
      {"net.0.w", "net.0.w", false, true, false, true},
      {"net.0.b", "net.0.b", false, true, true, false},
      {"free", "free", false, false, true, false},
      {"bare.w", "w", false, true, true, false},
      {"mean", "bn.mean", true, true, true, false},
      {"cache", NULL, true, false, true, false},
  };
  Loading *loading = *state;
  PUSH(&loading->context, loading->options.entries, "train");
  Module *module = load(loading, "weight net = [{w: f32[2], b: zeros([2])}]\n"
                                 "weight free = 1.5\n"
                                 "weight bare = {w: 1} from \"\"\n"
                                 "state mean = zeros([2]) from \"bn.mean\"\n"
                                 "state cache: f32[4]\n"
                                 "entry train() { net[0].w += 1; free = free }\n"
                                 "entry left_out() { cache += 1 }");
  assert_int_equal(module->functions.count, 1);
  assert_int_equal(module->functions.items[0]->writes.count, 1);
  assert_int_equal(module->globals.count, COUNT_OF(wanted));
  FOR_EACH (global, module->globals) {
    const char *file_name = wanted[global_at].file_name;
    assert_string_equal(global->name, wanted[global_at].name);
    assert_string_equal(global->file_name ? global->file_name : "", file_name ? file_name : "");
    assert_int_equal(global->is_state, wanted[global_at].is_state);
    assert_int_equal(global->is_required, wanted[global_at].is_required);
    assert_int_equal(global->initializer != NULL, wanted[global_at].has_initializer);
    assert_int_equal(global->is_mutable, wanted[global_at].is_mutable);
  }
}

static const char sized[] = "const W = 2\ndim B <= 8\ndim T <= 8\ndim B * T <= 24\n"
                            "entry f(x: f32[B, T, W], n: u8[B]) -> (y: u8[B]) { return n }";

static void options_change_the_signature(void **state) {
  Loading *loading = *state;
  Context *context = &loading->context;
  PUSH(context, loading->options.definitions, (Definition){"W", "2 ** 3"});
  PUSH(context, loading->options.dims, (DimSetting){"B", 12, true});
  PUSH(context, loading->options.dims, (DimSetting){"B", 16, false});
  const Function *function = load(loading, sized)->functions.items[0];
  Type type = function->body->parameters.items[0]->type;
  assert_string_equal(type_text(context, type), "f32[12, T, 8]");
  assert_int_equal(type.shape.dims[1]->high, 2);
  assert_int_equal(function->sizes.count, 1);
}

static void bad_options_are_refused(void **state) {
  Loading *loading = *state;
  FrontendOptions *options = &loading->options;
  PUSH(&loading->context, options->dims, (DimSetting){"B", 9, true});
  check_refusal(loading, sized, STATUS_BAD_USAGE, "beyond the bound B <= 8");
  options->dims.items[0] = (DimSetting){"W", 5, true};
  check_refusal(loading, sized, STATUS_BAD_USAGE, "it is a const, which -D replaces");
  options->dims.items[0] = (DimSetting){"B", 5, true};
  PUSH(&loading->context, options->dims, (DimSetting){"T", 5, true});
  check_refusal(loading, sized, STATUS_BAD_INPUT, "joint bound cannot hold");
  *options = (FrontendOptions){0};
  PUSH(&loading->context, options->definitions, (Definition){"W", "3 +"});
  check_refusal(loading, sized, STATUS_BAD_USAGE, "-D W:1:4: error: expected an expression");
  *options = (FrontendOptions){0};
  PUSH(&loading->context, options->entries, "g");
  check_refusal(loading, sized, STATUS_BAD_USAGE, "no entry `g`; it has `f`");
}

static void a_fixed_input_fixes_its_dimensions(void **state) {
  Loading *loading = *state;
  int64_t values[] = {1, 255, 3};
  PUSH(&loading->context, loading->options.fixed_inputs,
       (FixedInput){"n", {SNUG_I64, 1, {3}, 3, values}});
  const Block *body = load(loading, sized)->functions.items[0]->body;
  assert_int_equal(body->parameters.count, 1);
  assert_string_equal(type_text(&loading->context, body->parameters.items[0]->type),
                      "f32[3, T, 2]");
  assert_memory_equal(body->results.items[0]->node->attributes->data, "\x01\xFF\x03", 3);
  values[1] = 256;
  check_refusal(loading, sized, STATUS_BAD_INPUT, "is 256, which does not fit in u8");
  loading->options.fixed_inputs.items[0].name = "m";
  check_refusal(loading, sized, STATUS_BAD_USAGE, "no input `m`");
}

static void the_graph_has_no_needless_nodes(void **state) {
  const Block *body = load(*state, "dim B <= 8\nentry f(x: f32[B, 3, 4], w: f32[4, 5]) {\n"
                                   "  let shares = (x[1:] @ w - x[:-1] @ w) ** 2 * 3\n}")
                          ->functions.items[0]
                          ->body;
  assert_int_equal(count_nodes(body, &op_contract), 2);
  const Op *absent[] = {&op_reshape, &op_broadcast, &op_transpose, &op_require, &op_power};
  for (int i = 0; i < COUNT_OF(absent); i++) {
    assert_int_equal(count_nodes(body, absent[i]), 0);
  }
  assert_string_equal(LAST(body->nodes)->results[0]->name, "shares");
}

static void loops_carry_only_what_changes(void **state) {
  const Block *body = load(*state, "state s = [zeros([2]) for _ in range(50)]\n"
                                   "entry f(xs: f32[4, 2]) { scan x in xs { s[7] += x + s[8] } }")
                          ->functions.items[0]
                          ->body;
  assert_int_equal(count_nodes(body, &op_loop), 1);
  assert_int_equal(LAST(body->nodes)->operand_count, 1);
}

// Each of these would run out of steps, memory or stack if it took more than linear work.
static void large_programs_load(void **state) {
  Loading *loading = *state;
  Context *context = &loading->context;
  const char *bodies[] = {
      nested(context, "", "x = x", " + x", 100000),
      nested(context, "let c = 0\nscan _ in x { c += 1\n", "", "}", 60),
      "let all = []\nfor i in range(50000) { all = [*all, x] }",
      "let all = {}\nfor i in range(20000) { all[str(i)] = x }",
      "let all = [{w: x} for _ in range(20000)]\nfor i in range(20000) { all[i].w = all[i - 1].w }",
  };
  for (int i = 0; i < COUNT_OF(bodies); i++) {
    Module *module =
        load(loading, string_format(context, "entry f(x: f32[2]) {\n%s\n}", bodies[i]));
    assert_int_equal(module->functions.count, 1);
  }
}

enum { LONGEST = 5, NO_LIMIT = 99 };

// Python's rule.
static int64_t clamped(int64_t limit, int64_t length, int64_t step, bool is_start) {
  int64_t least = step > 0 ? 0 : -1;
  int64_t most = length + least;
  if (limit == NO_LIMIT) {
    return is_start == (step > 0) ? least : most;
  }
  limit += limit < 0 ? length : 0;
  return limit < least ? least : limit > most ? most : limit;
}

// The limit as a constant, as a dimension of unknown sign, or as a tensor.
static const char *limit_text(Context *context, int limit, int form) {
  if (limit == NO_LIMIT) {
    return "";
  }
  return string_format(context, form == 0 ? "%d" : form == 1 ? "K - 10 + %d" : "tensor(%d)", limit);
}

static void check_slices(Loading *loading, int start, int stop, int form) {
  static const int64_t steps[] = {1, 2, -1, -3};
  static const int64_t positions[LONGEST] = {0, 1, 2, 3, 4};
  static const int64_t unused[10] = {0};
  Context *context = &loading->context;
  const char *text =
      string_format(context,
                    "dim 0 <= T <= 5\ndim K <= 20\ndim 0 <= N <= 5\nentry f[step in [1, 2, -1, -3]]"
                    "(x: i64[T], k: i64[K]) -> (y: i64[N]) { return x[%s:%s:step] }",
                    limit_text(context, start, form), limit_text(context, stop, form));
  Module *module = load(loading, text);
  Interpreter *interpreter = interpreter_new(module, 0, false);
  FOR_EACH (function, module->functions) {
    int64_t step = steps[function_at];
    for (int64_t length = 0; length <= LONGEST; length++) {
      const Tensor *y = interpreter_call(interpreter, function, (int64_t[]){length, 10},
                                         (const void *[]){positions, unused});
      int64_t end = clamped(stop, length, step, false);
      int64_t count = 0;
      for (int64_t i = clamped(start, length, step, true); step > 0 ? i < end : i > end;
           i += step) {
        assert_true(count < y->count);
        assert_int_equal(((const int64_t *)y->data)[count++], i);
      }
      assert_int_equal(y->count, count);
    }
  }
  interpreter_destroy(interpreter);
}

static void slices_clamp_as_in_python(void **state) {
  (void)state;
  static const int limits[] = {NO_LIMIT, -7, -3, -1, 0, 1, 4, 7};
  for (int i = 0; i < COUNT_OF(limits) * COUNT_OF(limits); i++) {
    for (int form = 0; form < 3; form++) {
      Loading loading = {0};
      check_slices(&loading, limits[i / COUNT_OF(limits)], limits[i % COUNT_OF(limits)], form);
      context_destroy(&loading.context);
    }
  }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(ordinary_files_just_work),           TEST(globals_say_where_their_values_come_from),
      TEST(options_change_the_signature),       TEST(bad_options_are_refused),
      TEST(a_fixed_input_fixes_its_dimensions), TEST(the_graph_has_no_needless_nodes),
      TEST(loops_carry_only_what_changes),      TEST(large_programs_load),
      TEST(slices_clamp_as_in_python),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
