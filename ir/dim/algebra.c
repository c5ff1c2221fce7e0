// Arithmetic on dimensions. A remainder is written x - d * (x // d), so that splitting a position
// into an index and joining it again cancels term by term, with no rule for it.
#include <string.h>

#include "ir/dim/internal.h"
#include "support/sizes.h"

// Polynomials are small; these limits keep their terms on the stack, and stop a runaway product.
enum { MAX_TERMS = 256, MAX_DEGREE = 32, MAX_ATOMS = 1024 };

typedef struct TermSum {
  DimTable *table;
  Term terms[MAX_TERMS];
  int term_count;
  const Atom *atoms[MAX_ATOMS];
  int atom_count;
} TermSum;

static _Noreturn void fail_too_complex(DimTable *table) {
  fail_at(table->context, table->context->location,
          "a size is too complicated: it has more than %d terms, or a degree above %d", MAX_TERMS,
          MAX_DEGREE);
}

void dim_check_factors(const Dim *dim) {
  enum { MOST_FACTORS = 1000 };
  Context *context = dim->table->context;
  if (dim->factors > MOST_FACTORS) {
    fail_at(context, context->location,
            "this size is too involved: written out, it has more than %d factors", MOST_FACTORS);
  }
}

// The arrays are left as they are: clearing them would cost more than the arithmetic.
static void sum_start(TermSum *sum, DimTable *table) {
  sum->table = table;
  sum->term_count = 0;
  sum->atom_count = 0;
}

static void sum_add(TermSum *sum, Term term) {
  if (term.coefficient == 0) {
    return;
  }
  if (sum->term_count == MAX_TERMS) {
    fail_too_complex(sum->table);
  }
  sum->terms[sum->term_count++] = term;
}

static const Atom **sum_reserve_atoms(TermSum *sum, int count) {
  if (count > MAX_DEGREE || sum->atom_count + count > MAX_ATOMS) {
    fail_too_complex(sum->table);
  }
  sum->atom_count += count;
  return sum->atoms + sum->atom_count - count;
}

static const Dim *sum_finish(TermSum *sum) {
  return dim_intern(sum->table, sum->terms, sum->term_count, 0);
}

// Counts the constant as one more term, the last.
static Term term_at(const Dim *dim, int at) {
  return at < dim->term_count ? dim->terms[at] : (Term){.coefficient = dim->constant};
}

static void sum_add_product(TermSum *sum, Term a, Term b) {
  Term product = {.atom_count = a.atom_count + b.atom_count};
  if (__builtin_mul_overflow(a.coefficient, b.coefficient, &product.coefficient)) {
    fail_at(sum->table->context, sum->table->context->location, "a size overflows 64 bits");
  }
  const Atom **atoms = sum_reserve_atoms(sum, product.atom_count);
  int taken = 0;
  for (int i = 0; i < a.atom_count; i++) {
    for (; taken < b.atom_count && b.atoms[taken]->id < a.atoms[i]->id; taken++) {
      atoms[i + taken] = b.atoms[taken];
    }
    atoms[i + taken] = a.atoms[i];
  }
  for (; taken < b.atom_count; taken++) {
    atoms[a.atom_count + taken] = b.atoms[taken];
  }
  product.atoms = atoms;
  sum_add(sum, product);
}

// a + factor * b.
static const Dim *add_multiple(const Dim *a, const Dim *b, int64_t factor) {
  TermSum sum;
  sum_start(&sum, a->table);
  for (int i = 0; i <= a->term_count; i++) {
    sum_add(&sum, term_at(a, i));
  }
  for (int i = 0; i <= b->term_count; i++) {
    sum_add_product(&sum, term_at(b, i), (Term){.coefficient = factor});
  }
  return sum_finish(&sum);
}

static const Dim *add(const Dim *a, const Dim *b) {
  return add_multiple(a, b, 1);
}

const Dim *dim_add(const Dim *a, const Dim *b) {
  return dim_is(a, 0) ? b : dim_remembered(DIM_ADD, a, b, add);
}

static const Dim *subtract(const Dim *a, const Dim *b) {
  return add_multiple(a, b, -1);
}

const Dim *dim_subtract(const Dim *a, const Dim *b) {
  return dim_remembered(DIM_SUBTRACT, a, b, subtract);
}

static const Dim *multiply(const Dim *a, const Dim *b) {
  TermSum sum;
  sum_start(&sum, a->table);
  for (int i = 0; i <= a->term_count; i++) {
    for (int j = 0; j <= b->term_count; j++) {
      sum_add_product(&sum, term_at(a, i), term_at(b, j));
    }
  }
  return sum_finish(&sum);
}

const Dim *dim_multiply(const Dim *a, const Dim *b) {
  if (dim_is(a, 1) || dim_is(b, 1)) {
    return dim_is(a, 1) ? b : a;
  }
  return dim_remembered(DIM_MULTIPLY, a, b, multiply);
}

const Dim *dim_offset(const Dim *a, int64_t amount) {
  return dim_add(a, dim_constant(a->table, amount));
}

const Dim *dim_scale(const Dim *a, int64_t factor) {
  return dim_multiply(a, dim_constant(a->table, factor));
}

const Dim *dim_product(DimTable *table, const Dim *const *dims, int count) {
  const Dim *product = dim_constant(table, 1);
  for (int i = 0; i < count; i++) {
    product = dim_multiply(product, dims[i]);
  }
  return product;
}

static const Dim *choose(AtomKind kind, const Dim *a, const Dim *b) {
  if (dim_at_most(a, b)) {
    return kind == ATOM_MIN ? a : b;
  }
  if (dim_at_most(b, a)) {
    return kind == ATOM_MIN ? b : a;
  }
  return a->id < b->id ? dim_of_atom(kind, a, b) : dim_of_atom(kind, b, a);
}

const Dim *dim_min(const Dim *a, const Dim *b) {
  return choose(ATOM_MIN, a, b);
}

const Dim *dim_max(const Dim *a, const Dim *b) {
  return choose(ATOM_MAX, a, b);
}

const Dim *dim_capped(const Dim *dim, const Dim *cap) {
  const Dim *least = dim_min(dim, cap);
  return least->high > cap->high ? dim_of_atom(ATOM_MIN, least, cap) : least;
}

// Adds term / divisor to the sum, if that is a term.
static bool sum_add_quotient(TermSum *sum, Term term, Term divisor) {
  if (term.atom_count < divisor.atom_count ||
      (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0)) {
    return false;
  }
  const Atom *left[MAX_DEGREE];
  int count = 0;
  int matched = 0;
  for (int i = 0; i < term.atom_count; i++) {
    if (matched < divisor.atom_count && term.atoms[i] == divisor.atoms[matched]) {
      matched++;
    } else {
      left[count++] = term.atoms[i];
    }
  }
  if (matched < divisor.atom_count) {
    return false;
  }
  const Atom **atoms = memcpy(sum_reserve_atoms(sum, count), left, count * sizeof(const Atom *));
  sum_add(sum, (Term){size_floor_divide(term.coefficient, divisor.coefficient), count, atoms});
  return true;
}

void dim_split(const Dim *dim, Term divisor, const Dim **factor, const Dim **rest) {
  TermSum quotient;
  TermSum remainder;
  sum_start(&quotient, dim->table);
  sum_start(&remainder, dim->table);
  for (int i = 0; i <= dim->term_count; i++) {
    if (!sum_add_quotient(&quotient, term_at(dim, i), divisor)) {
      sum_add(&remainder, term_at(dim, i));
    }
  }
  *factor = sum_finish(&quotient);
  *rest = sum_finish(&remainder);
}

// Long division by the leading term. Each round lowers the remainder in the order of terms.
static const Dim *divide(const Dim *a, const Dim *b, const Dim **remainder) {
  const Dim *quotient = dim_constant(a->table, 0);
  for (;;) {
    const Dim *factor = NULL;
    dim_split(a, term_at(b, 0), &factor, remainder);
    if (dim_is(factor, 0)) {
      return quotient;
    }
    quotient = dim_add(quotient, factor);
    a = dim_subtract(a, dim_multiply(factor, b));
  }
}

static const Dim *exact_divide(const Dim *a, const Dim *b) {
  const Dim *remainder = NULL;
  const Dim *quotient = divide(a, b, &remainder);
  return dim_is(remainder, 0) ? quotient : NULL;
}

const Dim *dim_exact_divide(const Dim *a, const Dim *b) {
  return dim_is(b, 0) ? NULL : dim_remembered(DIM_EXACT_DIVIDE, a, b, exact_divide);
}

const Dim *dim_common_factor(const Dim *a, const Dim *b) {
  const Dim *factor = dim_constant(a->table, 1);
  Term leading = term_at(dim_is(a, 0) ? b : a, 0);
  for (int i = 0; i < leading.atom_count; i++) {
    const Dim *larger = dim_multiply(factor, leading.atoms[i]->dim);
    factor = dim_exact_divide(a, larger) && dim_exact_divide(b, larger) ? larger : factor;
  }
  return factor;
}

static const Dim *divide_by(const Dim *a, int64_t b) {
  return dim_floor_divide(a, dim_constant(a->table, b));
}

// Exporters write one size in many ways, so a quotient of sizes is brought to one form: in lowest
// terms, with a positive leading term, and not nested. Returns null if a // b has that form. The
// indices of loops and kernels are left as they are, since their quotients have to cancel.
static const Dim *normal_quotient(const Dim *a, int64_t b) {
  if (!dim_is_plain_size(a) || b > INT32_MAX) {
    return NULL;
  }
  if (a->terms[0].coefficient < 0) {
    return dim_scale(dim_ceil_divide(dim_scale(a, -1), b), -1);
  }
  int64_t common = b;
  for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
    const Atom *inner = term->atoms[0];
    if (term->coefficient == 1 && term->atom_count == 1 && inner->kind == ATOM_FLOOR_DIVIDE &&
        dim_is_constant(inner->right) && dim_is_modest(inner->left) &&
        inner->right->constant <= INT32_MAX / b) {
      const Dim *others = dim_multiply(dim_subtract(a, inner->dim), inner->right);
      return divide_by(dim_add(inner->left, others), inner->right->constant * b);
    }
    common = size_common_divisor(common, size_abs(term->coefficient));
  }
  return common > 1 ? divide_by(divide_by(a, common), b / common) : NULL;
}

static const Dim *divide_by_positive(const Dim *a, const Dim *b) {
  const Dim *rest = NULL;
  const Dim *quotient = divide(a, b, &rest);
  int64_t least = size_floor_divide(rest->low, b->constant);
  if (rest->high < INT64_MAX && least == size_floor_divide(rest->high, b->constant)) {
    return dim_offset(quotient, least);
  }
  int64_t whole = size_floor_divide(rest->constant, b->constant);
  rest = add_multiple(rest, dim_constant(a->table, whole), -b->constant);
  const Dim *normal = normal_quotient(rest, b->constant);
  return dim_add(dim_offset(quotient, whole),
                 normal ? normal : dim_of_atom(ATOM_FLOOR_DIVIDE, rest, b));
}

static const Dim *floor_divide(const Dim *a, const Dim *b) {
  if (dim_is_constant(b)) {
    return b->constant > 0 ? divide_by_positive(a, b)
                           : divide_by_positive(dim_scale(a, -1), dim_scale(b, -1));
  }
  const Dim *rest = NULL;
  const Dim *quotient = divide(a, b, &rest);
  // Inside a kernel, a divisor is the length of an axis that is being walked, so it is not zero.
  bool is_positive = b->low > 0 || dim_is_in_kernel(a);
  if ((dim_is(rest, 0) && (is_positive || dim_is(a, 0))) ||
      (dim_at_most(dim_constant(a->table, 0), rest) && dim_at_most(dim_offset(rest, 1), b))) {
    return quotient;
  }

  return is_positive ? dim_add(quotient, dim_of_atom(ATOM_FLOOR_DIVIDE, rest, b))
                     : dim_of_atom(ATOM_FLOOR_DIVIDE, a, b);
}

const Dim *dim_floor_divide(const Dim *a, const Dim *b) {
  if (dim_is(b, 0) || dim_is(b, 1)) {
    return dim_is(b, 0) ? b : a;
  }
  return dim_remembered(DIM_FLOOR_DIVIDE, a, b, floor_divide);
}

const Dim *dim_modulo(const Dim *a, const Dim *b) {
  return dim_is(b, 0) ? b : dim_subtract(a, dim_multiply(b, dim_floor_divide(a, b)));
}

const Dim *dim_ceil_divide(const Dim *a, int64_t b) {
  return dim_floor_divide(dim_offset(a, b - 1), dim_constant(a->table, b));
}

const Dim *dim_coefficient(const Dim *dim, const Symbol *symbol) {
  if (!dim_mentions(dim, symbol)) {
    return dim_constant(dim->table, 0);
  }
  const Dim *factor = NULL;
  const Dim *rest = NULL;
  dim_split(dim, symbol->dim->terms[0], &factor, &rest);
  return dim_mentions(factor, symbol) || dim_mentions(rest, symbol) ? NULL : factor;
}

static const Dim *substitute_in_atom(const Atom *atom, const Symbol *symbol,
                                     const Dim *replacement) {
  if (atom->symbol == symbol || !dim_mentions(atom->dim, symbol)) {
    return atom->symbol == symbol ? replacement : atom->dim;
  }
  const Dim *left = dim_substitute(atom->left, symbol, replacement);
  const Dim *right = dim_substitute(atom->right, symbol, replacement);
  return atom->kind == ATOM_FLOOR_DIVIDE ? dim_floor_divide(left, right)
                                         : choose(atom->kind, left, right);
}

const Dim *dim_substitute(const Dim *dim, const Symbol *symbol, const Dim *replacement) {
  if (!dim_mentions(dim, symbol)) {
    return dim;
  }
  const Dim *sum = dim_constant(dim->table, dim->constant);
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const Dim *product = dim_constant(dim->table, term->coefficient);
    for (int i = 0; i < term->atom_count; i++) {
      product = dim_multiply(product, substitute_in_atom(term->atoms[i], symbol, replacement));
    }
    sum = dim_add(sum, product);
  }
  return sum;
}

const Dim *dim_outside_kernel(const Dim *dim) {
  TermSum sum;
  sum_start(&sum, dim->table);
  for (int i = 0; i <= dim->term_count; i++) {
    Term term = term_at(dim, i);
    bool is_outside = true;
    for (int j = 0; j < term.atom_count; j++) {
      is_outside &= !dim_is_in_kernel(term.atoms[j]->dim);
    }
    if (is_outside) {
      sum_add(&sum, term);
    }
  }
  return sum_finish(&sum);
}

bool symbols_contain(Symbols symbols, const Symbol *symbol) {
  FOR_EACH (other, symbols) {
    if (other == symbol) {
      return true;
    }
  }
  return false;
}

bool dim_mentions(const Dim *dim, const Symbol *symbol) {
  return symbols_contain(dim->symbols, symbol);
}

bool dim_mentions_kind(const Dim *dim, SymbolKind kind) {
  FOR_EACH (symbol, dim->symbols) {
    if (symbol->kind == kind) {
      return true;
    }
  }
  return false;
}

static int64_t evaluate_atom(const Atom *atom, const int64_t *values) {
  switch (atom->kind) {
  case ATOM_SYMBOL:
    return values[atom->symbol->id];
  case ATOM_FLOOR_DIVIDE:
    return size_floor_divide(dim_evaluate(atom->left, values), dim_evaluate(atom->right, values));
  case ATOM_MIN:
    return size_min(dim_evaluate(atom->left, values), dim_evaluate(atom->right, values));
  case ATOM_MAX:
    return size_max(dim_evaluate(atom->left, values), dim_evaluate(atom->right, values));
  }
  return 0;
}

int64_t dim_evaluate(const Dim *dim, const int64_t *values) {
  int64_t sum = dim->constant;
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    int64_t product = term->coefficient;
    for (int i = 0; i < term->atom_count; i++) {
      product = size_multiply(product, evaluate_atom(term->atoms[i], values));
    }
    sum = size_add(sum, product);
  }
  return sum;
}
