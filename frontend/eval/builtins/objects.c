// Builtins on what exists only at compile time: lists, records, trees, strings and numbers.
#include <math.h>
#include <string.h>

#include "frontend/eval/builtins/builtins.h"
#include "frontend/eval/evaluate.h"
#include "frontend/tensors/tensors.h"

static Object builtin_len(Evaluator *evaluator, const Object *arguments) {
  Object x = arguments[0];
  if (is_collection(x)) {
    return object_integer(count_of(x));
  }
  if (x.kind == OBJECT_STRING) {
    return object_integer((int64_t)strlen(x.string));
  }
  if (x.kind != OBJECT_TENSOR || x.value->type.shape.rank == 0) {
    FAIL(evaluator, "%s has no length", describe(evaluator, x));
  }
  return object_dim(x.value->type.shape.dims[0]);
}

static int64_t range_limit(Evaluator *evaluator, Object limit) {
  if (limit.kind == OBJECT_DIM || limit.kind == OBJECT_TENSOR) {
    FAIL(evaluator,
         "`range` is unrolled at compile time, but %s is known only at run time; use "
         "`scan` over `arange`, or `while`",
         describe(evaluator, limit));
  }
  return unwrap_integer(evaluator, limit, "a limit of `range`");
}

static Object builtin_range(Evaluator *evaluator, const Object *arguments) {
  bool has_start = arguments[1].kind != OBJECT_NONE;
  Integer start = has_start ? range_limit(evaluator, arguments[0]) : 0;
  Integer stop = range_limit(evaluator, arguments[has_start]);
  Integer step = arguments[2].kind == OBJECT_NONE ? 1 : range_limit(evaluator, arguments[2]);
  if (step == 0) {
    FAIL(evaluator, "the step of `range` cannot be 0");
  }
  Integer count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
  if (count > MAX_LIST_ITEMS) {
    FAIL(evaluator,
         "this `range` is too long to unroll: a list may have at most %d items; `scan` "
         "over `arange` loops at run time",
         MAX_LIST_ITEMS);
  }
  return list_of_integers(evaluator->budget, (int64_t)start, (int64_t)step,
                          count > 0 ? (int)count : 0);
}

static Object builtin_list(Evaluator *evaluator, const Object *arguments) {
  return iterable_of(evaluator, arguments[0]);
}

static Object builtin_slice(Evaluator *evaluator, const Object *arguments) {
  Slice *slice = budget_allocate(evaluator->budget, 1, sizeof(Slice));
  *slice = (Slice){arguments[0], arguments[1], arguments[2]};
  return (Object){.kind = OBJECT_SLICE, .slice = slice};
}

static Object builtin_kind(Evaluator *evaluator, const Object *arguments) {
  (void)evaluator;
  return object_string(object_kind_name(arguments[0]));
}

static Object builtin_str(Evaluator *evaluator, const Object *arguments) {
  budget_reserve(evaluator->budget, sizeof(Text));
  return object_string(object_text(evaluator->budget, arguments[0]));
}

static Object builtin_replace(Evaluator *evaluator, const Object *arguments) {
  const char *rest = unwrap_string(evaluator, arguments[0], "the text");
  const char *old = unwrap_string(evaluator, arguments[1], "what is replaced");
  const char *new = unwrap_string(evaluator, arguments[2], "the replacement");
  if (!*old) {
    FAIL(evaluator, "`replace` cannot look for the empty string");
  }
  if (!strstr(rest, old)) {
    return arguments[0];
  }
  Text text = text_new(evaluator->context);
  budget_reserve(evaluator->budget, strlen(rest));
  for (const char *found = strstr(rest, old); found; found = strstr(rest, old)) {
    budget_reserve(evaluator->budget, strlen(new));
    text_append_bytes(&text, rest, (size_t)(found - rest));
    text_append(&text, new);
    rest = found + strlen(old);
  }
  text_append(&text, rest);
  return object_string(text_string(&text));
}

static Object builtin_describe(Evaluator *evaluator, const Object *arguments) {
  return object_string(describe(evaluator, arguments[0]));
}

static Object builtin_int(Evaluator *evaluator, const Object *arguments) {
  Object x = arguments[0];
  if (x.kind == OBJECT_FLOAT) {
    if (!(fabs(x.real) <= 0x1p64)) {
      FAIL(evaluator, "%s is no 64-bit integer", describe(evaluator, x));
    }
    return integer_checked(evaluator, (Integer)x.real);
  }
  if (x.kind == OBJECT_BOOL) {
    return object_integer(x.integer);
  }
  return is_size(x) ? x : apply_cast(evaluator, x, SNUG_I64);
}

static Object builtin_float(Evaluator *evaluator, const Object *arguments) {
  return is_number(arguments[0])
             ? apply_binary(evaluator, OPERATION_MULTIPLY, arguments[0], object_float(1))
             : apply_cast(evaluator, arguments[0], SNUG_F32);
}

static Object builtin_bound(Evaluator *evaluator, const Object *arguments) {
  return object_integer(unwrap_dim(evaluator, arguments[0], "the argument of `bound`")->high);
}

static Object builtin_leaves(Evaluator *evaluator, const Object *arguments) {
  Objects leaves = tree_leaves(evaluator->budget, arguments[0]);
  return list_new(evaluator->budget, leaves.items, leaves.count);
}

static Object builtin_has_tensor(Evaluator *evaluator, const Object *arguments) {
  return object_bool(tree_has_tensor(evaluator->budget, arguments[0]));
}

static Object builtin_paths(Evaluator *evaluator, const Object *arguments) {
  Names paths = tree_paths(evaluator->budget, arguments[0], "");
  int base = evaluator->stack.count;
  FOR_EACH (path, paths) {
    stack_push(evaluator, object_string(path));
  }
  return stack_pop_list(evaluator, base);
}

typedef struct Mapping {
  Evaluator *evaluator;
  Object function;
} Mapping;

static Object call_on_leaves(void *data, const Object *leaves, int count) {
  const Mapping *mapping = data;
  return call_function(mapping->evaluator, mapping->function, leaves, count);
}

// The walk counts as nesting, because the function may map again.
static Object builtin_map(Evaluator *evaluator, const Object *arguments) {
  Object list = unwrap_list(evaluator, arguments[1], "the trees");
  Object *trees = budget_allocate(evaluator->budget, count_of(list), sizeof(Object));
  for (int i = 0; i < count_of(list); i++) {
    trees[i] = item_at(list, i);
  }
  evaluator->nesting += depth_of(list);
  Object result = tree_map(evaluator->budget, trees, count_of(list), call_on_leaves,
                           &(Mapping){evaluator, arguments[0]});
  evaluator->nesting -= depth_of(list);
  return result;
}

const Builtin object_builtins[] = {
    {"len", builtin_len, 1, {"x"}, NULL},
    {"range", builtin_range, 1, {"start", "stop", "step"}, NULL},
    {"list", builtin_list, 1, {"x"}, NULL},
    {"slice", builtin_slice, 2, {"start", "stop", "step"}, NULL},
    {"kind", builtin_kind, 1, {"x"}, NULL},
    {"str", builtin_str, 1, {"x"}, NULL},
    {"replace", builtin_replace, 3, {"text", "old", "new"}, NULL},
    {"int", builtin_int, 1, {"x"}, NULL},
    {"float", builtin_float, 1, {"x"}, NULL},
    {"bound", builtin_bound, 1, {"size"}, NULL},
    {"leaves", builtin_leaves, 1, {"tree"}, NULL},
    {"paths", builtin_paths, 1, {"tree"}, NULL},
    {"_describe", builtin_describe, 1, {"x"}, NULL},
    {"_has_tensor", builtin_has_tensor, 1, {"tree"}, NULL},
    {"_map", builtin_map, 2, {"function", "trees"}, NULL},
    {0},
};
