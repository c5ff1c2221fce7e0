// Reads the name of a dimension as a formula, such as "past_length + 1" or "floor(height/32)".
//
// No runtime checks such a name, and exporters write some that do not hold. So a formula gives its
// dimension a default bound, and nothing more.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "support/sizes.h"

enum { LONGEST_FORMULA = 256 };

// Values are NaN where the text is no formula, or a name has no bound.
typedef struct FormulaReader {
  Context *context;
  const OnnxModel *model; // Null if only the names are wanted. Each then counts as 1.
  const char *at;
  Words names;
} FormulaReader;

static double read_sum(FormulaReader *reader);

static bool accept(FormulaReader *reader, const char *token) {
  reader->at += strspn(reader->at, " ");
  bool is_next = strncmp(reader->at, token, strlen(token)) == 0;
  reader->at += is_next ? strlen(token) : 0;
  return is_next;
}

static double bound_of(FormulaReader *reader, const char *name) {
  PUSH(reader->context, reader->names, name);
  if (!reader->model) {
    return 1;
  }
  const OnnxDim *dim = onnx_find_dim(reader->model, name);
  bool is_bounded = dim->origin != BOUND_PLACEHOLDER;
  return dim->size >= 0 ? (double)dim->size : is_bounded ? (double)dim->bound : NAN;
}

// The result is rounded up in the end, so a function that rounds can be left out.
static double read_factor(FormulaReader *reader) {
  bool is_bracket = accept(reader, "(");
  int length = 0;
  while (!is_bracket && (isalnum((unsigned char)reader->at[length]) || reader->at[length] == '_')) {
    length++;
  }
  const char *word = string_format(reader->context, "%.*s", length, reader->at);
  reader->at += length;
  bool rounds = strcmp(word, "floor") == 0 || strcmp(word, "ceiling") == 0;
  if (is_bracket || (rounds && accept(reader, "("))) {
    double value = read_sum(reader);
    return !accept(reader, ")") ? NAN : *word == 'c' ? ceil(value) : value;
  }
  if (isdigit((unsigned char)*word)) {
    return strspn(word, "0123456789") == (size_t)length ? strtod(word, NULL) : NAN;
  }
  return length ? bound_of(reader, word) : NAN;
}

static double read_product(FormulaReader *reader) {
  double product = read_factor(reader);
  for (;;) {
    if (accept(reader, "*")) {
      product *= read_factor(reader);
    } else if (accept(reader, "//") || accept(reader, "/")) {
      product /= read_factor(reader);
    } else {
      return product;
    }
  }
}

// A dimension that is taken away may be 0.
static double read_sum(FormulaReader *reader) {
  double sum = read_product(reader);
  for (bool adds = false; (adds = accept(reader, "+")) || accept(reader, "-");) {
    int names = reader->names.count;
    double term = read_product(reader);
    sum += adds ? term : reader->names.count == names || isnan(term) ? -term : 0;
  }
  return sum;
}

static double read_formula(FormulaReader *reader, const char *text) {
  reader->at = text;
  double value = strlen(text) <= LONGEST_FORMULA && strpbrk(text, "+-*/") ? read_sum(reader) : NAN;
  return *reader->at ? NAN : value;
}

Words onnx_formula_names(Context *context, const OnnxDim *dim) {
  FormulaReader reader = {.context = context};
  return dim->is_unnamed || isnan(read_formula(&reader, dim->name)) ? (Words){0} : reader.names;
}

int64_t onnx_formula_bound(const OnnxModel *model, const OnnxDim *dim) {
  if (onnx_formula_names(model->context, dim).count == 0) {
    return -1;
  }
  double value =
      read_formula(&(FormulaReader){.context = model->context, .model = model}, dim->name);
  return value <= (double)MAX_TENSOR_BYTES ? (int64_t)fmax(ceil(value), 1) : -1;
}
