// Objects: the values that a program has at compile time. They are small, immutable, and passed by
// value. A tensor is an object that stands for a value of the graph.
#ifndef FRONTEND_EVAL_OBJECT_H
#define FRONTEND_EVAL_OBJECT_H

#include "frontend/eval/budget.h"
#include "ir/graph.h"

// Wide enough for every i64 and every u64.
__extension__ typedef __int128 Integer;

typedef struct Collection Collection;

typedef enum ObjectKind {
  OBJECT_NONE,
  // Numbers have no element type; they take that of the tensor that they meet.
  OBJECT_BOOL,
  OBJECT_INTEGER,
  OBJECT_FLOAT,
  OBJECT_DIM,     // Never constant.
  OBJECT_FORMULA, // A float of dimensions, such as sqrt(T). Its `value` is an f64 scalar.
  OBJECT_TENSOR,
  OBJECT_STRING,
  OBJECT_ELEMENT, // f32
  OBJECT_TYPE,    // f32[B, 4]
  OBJECT_LIST,
  OBJECT_RECORD,
  OBJECT_SLICE,
  OBJECT_ELLIPSIS,
  OBJECT_CLOSURE,
  OBJECT_BUILTIN,
  OBJECT_MODULE,
} ObjectKind;

typedef struct Object {
  ObjectKind kind;
  bool is_large; // An integer of 2^63 or more, whose bits are those of a u64.
  union {
    int64_t integer; // Of a boolean too.
    double real;
    const Dim *dim;
    Value *value;
    const char *string;
    Element element;
    const Type *type;
    Collection *collection;
    const struct Slice *slice;
    const struct Closure *closure;
    const struct Builtin *builtin;
    struct Scope *module;
  };
} Object;

typedef Vector(Object) Objects;

typedef struct Slice {
  Object start;
  Object stop;
  Object step;
} Slice;

static inline Object object_none(void) {
  return (Object){.kind = OBJECT_NONE};
}

static inline Object object_bool(bool truth) {
  return (Object){.kind = OBJECT_BOOL, .integer = truth};
}

static inline Object object_integer(int64_t integer) {
  return (Object){.kind = OBJECT_INTEGER, .integer = integer};
}

static inline Object object_unsigned(uint64_t integer) {
  return (Object){OBJECT_INTEGER, integer > INT64_MAX, .integer = (int64_t)integer};
}

static inline Object object_float(double real) {
  return (Object){.kind = OBJECT_FLOAT, .real = real};
}

static inline Object object_dim(const Dim *dim) {
  return dim_is_constant(dim) ? object_integer(dim->constant)
                              : (Object){.kind = OBJECT_DIM, .dim = dim};
}

static inline Object object_tensor(Value *value) {
  return (Object){.kind = OBJECT_TENSOR, .value = value};
}

static inline Object object_string(const char *string) {
  return (Object){.kind = OBJECT_STRING, .string = string};
}

static inline Object object_element(Element element) {
  return (Object){.kind = OBJECT_ELEMENT, .element = element};
}

static inline Integer integer_of(Object object) {
  return object.is_large ? (Integer)(uint64_t)object.integer : (Integer)object.integer;
}

static inline bool is_number(Object object) {
  return object.kind >= OBJECT_BOOL && object.kind <= OBJECT_FORMULA;
}

static inline bool is_numeric(Object object) {
  return is_number(object) || object.kind == OBJECT_TENSOR;
}

static inline bool is_float_number(Object object) {
  return object.kind == OBJECT_FLOAT || object.kind == OBJECT_FORMULA;
}

static inline bool is_size(Object object) {
  return object.kind == OBJECT_INTEGER || object.kind == OBJECT_DIM;
}

static inline bool is_collection(Object object) {
  return object.kind == OBJECT_LIST || object.kind == OBJECT_RECORD;
}

static inline bool is_function(Object object) {
  return object.kind == OBJECT_CLOSURE || object.kind == OBJECT_BUILTIN;
}

// Whether two objects are the same, item for item. Tensors must be one value of the graph.
bool object_same(Budget *budget, Object a, Object b);

// The word that `kind` gives, such as "integer".
const char *object_kind_name(Object object);

// What `str` gives.
const char *object_text(Budget *budget, Object object);

// For messages: "f32[B, 4]", "the integer 3", "a list of 2 items".
const char *object_describe(Budget *budget, Object object);

#endif
