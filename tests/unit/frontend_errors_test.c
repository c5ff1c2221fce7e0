// Every kind of bad program gets a message that names the cause and the place.
#include "tests/unit/frontend_fixture.h"

typedef struct Case {
  const char *text;
  const char *message;
} Case;

static void check_cases(const char *before, const char *after, const Case *cases, int count) {
  for (int i = 0; i < count; i++) {
    Loading loading = {0};
    const char *text = string_format(&loading.context, "%s%s%s", before, cases[i].text, after);
    check_refusal(&loading, text, STATUS_BAD_INPUT, cases[i].message);
    context_destroy(&loading.context);
  }
}

static void check_programs(const Case *cases, int count) {
  check_cases("", "", cases, count);
}

static void check_bodies(const Case *cases, int count) {
  check_cases("dim B <= 8\nstate s = {w: zeros([2])}\n"
              "entry f(x: f32[B, 4], v: f32[3], n: i32[3], c: bool[], p: i64[]) {\n",
              "\n}", cases, count);
}

static void syntax(void **state) {
  (void)state;
  static const Case cases[] = {
      {"let x = 1 +", ":1:12: error: expected an expression, but found the end of the file"},
      {"let x = 1\r\n\rlet = 2", ":3:5: error: expected a name, `(` or `[`, but found `=`"},
      {"let x = 1 2", "expected the end of the line or `,`, but found `2`"},
      {"let x = [1, 2)", "expected `,` or `]`, but found `)`"},
      {"fn f() {\n  let x = (1)\n", ":1:8: error: this `{` is never closed"},
      {"}", "expected a statement, but found `}`"},
      {"while true { }", "expected `limit`, but found `{`"},
      {"dim B < 8", "expected `<=` or `*`, but found `<`"},
      {"entry f(x) {}", "expected `:`, but found `)`"},
      {"let x = 1 < 2 < 3", ":1:15: error: comparisons cannot be chained"},
      {"let x = \"abc\nlet y = \"", ":1:9: error: this string is not closed"},
      {"let x = \"a\\q\"", ":1:11: error: unknown escape"},
      {"let x = 12ab", "`12ab` is not a number"},
      {"let x = 18446744073709551616", "does not fit in 64 bits"},
      {"let x = 1e999", "does not fit in f64"},
      {"let \xC3\xA9 = 1", "unexpected character `\xC3\xA9`"},
      {"\x89PNG", "unexpected byte 0x89"},
      {"\xFF\xFEx", "is UTF-16 text"},
      {"let x = true && false", "use `and`, `or` and `not`"},
      {"let x = 1\n- 2\nlet y = x", ":2:1: error: the value of this expression is not used"},
  };
  check_programs(cases, COUNT_OF(cases));
}

static void compile_time(void **state) {
  (void)state;
  static const Case cases[] = {
      {"let x = True", "did you mean `true`?"},
      {"let total = 1\ntotl = 2", "did you mean `total`?"},
      {"let x = {width: 1}.widht", "did you mean `width`?"},
      {"import nn\nlet f = nn.gleu", "did you mean `gelu`?"},
      {"let f = nn.gelu", "needs `import nn`"},
      {"let f = search.beam", "needs `import search`"},
      {"let x = sum(ones([2]), keepdim = true)", "did you mean `keepdims`?"},
      {"let x = softmax(ones([2]), dim = 0)", "did you mean `axis`?"},
      {"fn f(a, b) {}\nf(1)", ":2:1: error: `f(a, b)` needs the argument `b`"},
      {"fn f(a) {}\nf(1, 2)", "takes at most 1 argument, but is given 2"},
      {"fn f(a) {}\nf(1, a = 2)", "`a` is given twice"},
      {"fn f(a, a) {}\nf(1, 2)", "two parameters are named `a`"},
      {"len(x = [], 2)", "cannot follow a keyword"},
      {"let x = 3(4)", "the integer 3 is not a function"},
      {"let a, b = [1, 2, 3]", "cannot unpack a list of 3 items into 2 names"},
      {"let x = [1][1]", "index 1 is out of range"},
      {"let x = [1] + [2]", "`[*a, *b]` joins lists"},
      {"let x = {a: 1, a: 2}", "`a` is given twice"},
      {"let x = \"a\" + 1", "cannot join"},
      {"let x = 2 ** 64", "overflows 64 bits"},
      {"let x = 1 << 1000", "overflows 64 bits"},
      {"let x = -(2 ** 63) - 1", "overflows 64 bits"},
      {"let x = 1 // 0", "division by zero"},
      {"const A = 1\nA = 2", "is a constant"},
      {"const A = 1\nconst A = 2", ":2:7: error: `A` is already declared"},
      {"assert 1 > 2, \"too \" + \"small\"", "assertion failed: too small"},
      {"return 1", "`return` cannot be used inside the top level"},
      {"fn f() { break }\nfor i in [1] { f() }", "`break` is not inside a `for`"},
      {"import \"missing file.snug\"", ":1:8: error: cannot read"},
      {"import numpy", "the standard library has only `audio`, `fft`, `nn`, `onnx`"},
  };
  check_programs(cases, COUNT_OF(cases));
}

static void declarations(void **state) {
  (void)state;
  static const Case cases[] = {
      {"dim B <= 0", "the bound of B must be from 1"},
      {"dim 4 <= A <= 8\ndim A * A <= 15", "joint bound cannot hold"},
      {"weight w: f32[2 ** 40, 2 ** 40]", "overflows"},
      {"weight w: f32[2.5]", "a size must be an integer or a dimension"},
      {"weight w: f32[-1]", "negative size"},
      {"weight w: f32", "must be one like f32[4] or f32[]"},
      {"weight w: f32[2] = ones([3])", "`w` must be f32[2], but is given f32[3]"},
      {"weight w = {a: \"x\"}", "`w.a` must be a type"},
      {"weight w: f32[2] from \"\"", "no name"},
      {"weight w = {a: {b: 1}, \"a.b\": 2}", "two weights or states are named `w.a.b`"},
      {"dim B <= 8\nstate s = zeros([B])", "known at compile time"},
      {"dim B <= 8\nstate s = sum(arange(B))", "depends on B"},
      {"state s = 0\ns = 1", "only an entry can assign"},
      {"let n = 0\nentry f() { n = 1 }", "make it a `state`"},
      {"fn f() { state s = 0 }\nf()", "only at the top level"},
      {"entry f_a() {}\nentry f[p in [\"a\"]]() {}", "two entries are named `f_a`"},
      {"entry f(x: f32[], x: f32[]) {}", "`x` is declared twice"},
      {"dim B <= 8\nentry f(x: f32[B * B]) {}", "B cannot be read off `x`"},
      {"dim B <= 8\nentry f() -> (y: f32[]) {\nreturn sum(ones([B]))\n}",
       ":3:12: error: no input of `f` has the dimension B"},
      {"entry f() -> (y: f32[2]) { return ones([3]) }", "`y` must be f32[2] as an output"},
      {"entry f() -> (y: i32[]) { return tensor(1) }", "but is given i64[]"},
      {"entry f() -> (a: f32[], b: f32[]) { return 1 }", "has 2 outputs"},
      {"entry f() -> (a: f32[]) {}", "returns nothing"},
      {"entry f() { return 1 }", "declares no outputs"},
  };
  check_programs(cases, COUNT_OF(cases));
}

static void tensors(void **state) {
  (void)state;
  static const Case cases[] = {
      {"v = n * 0.5", ":4:7: error: the float 0.5 cannot meet a tensor of i32"},
      {"v = n / n", "`/` takes floats, not i32[3]"},
      {"v = sqrt(n)", "`sqrt` takes floats"},
      {"v = n + 2 ** 31", "does not fit in i32"},
      {"v = cast(n, u8) - -1", "does not fit in u8"},
      {"v = cast(v, f16) * 1e10", "does not fit in f16"},
      {"v = n + p", "i32[3] and i64[]"},
      {"v = where(v, 1, 2)", "must be bool"},
      {"v = v + [1, 2, 3]", "list without tensors"},
      {"v = {a: v} + {b: v}", "differ in structure"},
      {"v = tensor([[1], [2, 3]])", "rows of this tensor differ"},
      {"v = stack([v, v[1:]])", "cannot stack"},
      {"v = concat([x, v])", "cannot join f32[B, 4] and f32[3]"},
      {"v = reshape(v, [2, -1])", "cannot reshape f32[3] to [2, -1]"},
      {"v = transpose(x, [0])", "needs all 2 axes"},
      {"v = sum(x, 2)", "axis 2 is out of range for the shape [B, 4]"},
      {"v = sum(x, [1, -1])", "named twice"},
      {"v = max(v, v)", "`maximum` compares two tensors"},
      {"v = split(v, 2)", "into 2 equal parts"},
      {"v = x @ v", "the inner sizes 4 and 3 differ"},
      {"v = einsum(\"ij,j\", x, v)", "the axis `j` is 4 long, but 3"},
      {"v = einsum(\"i->j\", v)", "must name axes of the operands"},
      {"v = einsum(\"i\", x)", "does not name each axis"},
      {"v = v[3]", "index 3 is out of range for axis 0 of f32[3]"},
      {"v = x[B]", "index B is out of range"},
      {"v = x[-9]", "index -9 is out of range"},
      {"v = v[0, 0]", "too many subscripts"},
      {"v = v[v]", "indices must be integers"},
      {"v = v[x[0] > 0]", "the mask bool[4] does not suit f32[3]"},
      {"v = v[::0]", "cannot be 0"},
      {"v = v[:n]", "integer scalar"},
      {"v[:2] = v", "cannot assign f32[3] to a part that is f32[2]"},
      {"v = v.shpe", "did you mean `shape`?"},
      {"v = zeros([1 for _ in range(17)])", "at most 16 axes"},
      {"s.w = v", "`s.w` must be f32[2], but is given f32[3]"},
      {"s = {b: s.w}", "`s` must keep its structure"},
  };
  check_bodies(cases, COUNT_OF(cases));
}

static void control(void **state) {
  (void)state;
  static const Case cases[] = {
      {"if v > 0 {}", "a condition must be a scalar"},
      {"assert B > 2", "known at compile time"},
      {"for i in range(B) {}", "use `scan`"},
      {"for row in x {}", "use `scan`"},
      {"if c { return }", ":4:8: error: `return` cannot be used inside an `if` that is decided"},
      {"scan e in v { break }", "`break` cannot be used inside `scan`"},
      {"yield v", "not inside a `scan`"},
      {"scan e in v { yield e; yield e }", "yields once"},
      {"scan e in v { if c { yield e } }", "`yield` is f32[] if this run-time condition holds"},
      {"scan e in c {}", "first axis"},
      {"scan a, b in v, x[0] {}", "first axes of one length"},
      {"scan e in n { yield v[:e] }", "known only inside this loop"},
      {"let all = []\nscan e in v { all = [*all, e] }", "`all` must keep its structure"},
      {"let name = \"a\"\nwhile c limit 2 { name = \"b\" }", "only tensors and numbers"},
      {"while c limit p {}", "the limit of `while`"},
      {"if c { v = n }", "`v` is i32[3] if this run-time condition holds, but f32[3] otherwise"},
  };
  check_bodies(cases, COUNT_OF(cases));
}

// These must end in an error, not in an overflow of the stack or of memory.
static void limits(void **state) {
  (void)state;
  Context context = {0};
  const Case cases[] = {
      {nested(&context, "(", "1", ")", 100000), "nested more than 200 deep"},
      {nested(&context, "-", "1", "", 100000), "nested too deeply"},
      {nested(&context, "", "[1]", "[:]", 100000), "nested more than 5000 deep"},
      {"f()\nfn f(x = f()) {}", "recursion endless"},
      {"f(1)\nfn f(x) { map(fn(y) { [f(y) for _ in [1]] }, [[[[x]]]]) }", "recursion endless"},
      {"f([1])\nfn f(x) { for i in [1] { if true { x[f(x)] += 1 } } }", "recursion endless"},
      {string_format(&context, "f()\nfn f() { %s }", nested(&context, "sum(x = ", "f()", ")", 100)),
       "nested more than 5000 deep"},
      {"f()\nfn f() { scan _ in [1] { f() } }", "nest more than 64 deep"},
      {"range(10 ** 12)", "too long to unroll"},
      {"[1]\nfor _ in range(200) { a = [a] }", "nested more than 100 deep"},
      {"\"x\"\nfor _ in range(99) { a = a + a }", "of memory"},
      {"range(10 ** 6)\nfor _ in a { assert -1 not in a }", "steps"},
  };
  check_cases("let a = ", "", cases, COUNT_OF(cases));
  context_destroy(&context);
}

static void binary_files(void **state) {
  (void)state;
  Loading loading = {0};
  assert_false(try_loading(&loading, "a\0b\0", 4));
  assert_contains(loading.context.message, "zero byte at offset 1");
  context_destroy(&loading.context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(syntax),       cmocka_unit_test(compile_time),
      cmocka_unit_test(declarations), cmocka_unit_test(tensors),
      cmocka_unit_test(control),      cmocka_unit_test(limits),
      cmocka_unit_test(binary_files),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
