// Proves inequalities between dimensions.
//
// Most are decided by intervals. Otherwise the newest atom is replaced by a bound that can only
// lower the polynomial, and this repeats until an interval decides. The search has a limit; when it
// reaches that, the inequality counts as unproved.
#include "ir/dim/internal.h"
#include "support/sizes.h"

enum { MOST_STEPS = 48, MOST_TERMS = 12 };

// Beyond this, a substitution could overflow.
static const int64_t MOST_MAGNITUDE = (int64_t)1 << 56;

static bool prove_non_negative(const Dim *dim, int *steps);

static int64_t magnitude(const Dim *dim) {
  int64_t most = size_abs(dim->constant);
  for (int i = 0; i < dim->term_count; i++) {
    most = size_max(most, size_abs(dim->terms[i].coefficient));
  }
  return most;
}

static bool can_multiply(const Dim *a, const Dim *b) {
  return a->term_count <= MOST_TERMS && b->term_count <= MOST_TERMS &&
         size_multiply(magnitude(a), magnitude(b)) < MOST_MAGNITUDE;
}

// Whether factor * bound + rest >= 0.
static bool prove_with(const Dim *factor, const Dim *bound, const Dim *rest, int *steps) {
  return can_multiply(factor, bound) && magnitude(rest) < MOST_MAGNITUDE &&
         prove_non_negative(dim_add(dim_multiply(factor, bound), rest), steps);
}

// Uses x - d + 1 <= d * (x // d) <= x. Inside a kernel, a divisor is the length of an axis that is
// being walked, so it is not zero.
static bool prove_with_quotient(const Atom *atom, const Dim *factor, const Dim *rest,
                                bool is_rising, int *steps) {
  const Dim *divisor = atom->right;
  if ((divisor->low < 1 && !dim_is_in_kernel(atom->left)) || !can_multiply(rest, divisor) ||
      magnitude(atom->left) >= MOST_MAGNITUDE || magnitude(divisor) >= MOST_MAGNITUDE) {
    return false;
  }
  const Dim *slack = dim_offset(divisor, -1);
  const Dim *bound = is_rising ? dim_subtract(atom->left, slack) : atom->left;
  const Dim *multiple = dim_exact_divide(factor, divisor);
  if (multiple) {
    return prove_with(multiple, bound, rest, steps);
  }
  // An integer p is at least 0 if d * p > -d.
  return prove_with(factor, bound, dim_add(dim_multiply(rest, divisor), slack), steps);
}

static const Atom *newest_atom(const Dim *dim) {
  const Atom *newest = dim->terms[0].atoms[0];
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const Atom *last = term->atoms[term->atom_count - 1];
    newest = last->id > newest->id ? last : newest;
  }
  return newest;
}

static bool prove_non_negative(const Dim *dim, int *steps) {
  if (dim->low >= 0 || dim->high < 0 || --*steps < 0) {
    return dim->low >= 0;
  }
  const Atom *atom = newest_atom(dim);
  const Dim *factor = NULL;
  const Dim *rest = NULL;
  dim_split(dim, atom->dim->terms[0], &factor, &rest);
  bool is_rising = prove_non_negative(factor, steps);
  if (!is_rising &&
      (magnitude(factor) >= MOST_MAGNITUDE || !prove_non_negative(dim_scale(factor, -1), steps))) {
    return false;
  }
  const Dim *extreme = dim_constant(dim->table, is_rising ? atom->low : atom->high);
  if (atom->kind == ATOM_SYMBOL) {
    const Dim *limit = atom->symbol->limit;
    return prove_with(factor, !is_rising && limit ? limit : extreme, rest, steps);
  }
  if (atom->kind == ATOM_FLOOR_DIVIDE) {
    return prove_with_quotient(atom, factor, rest, is_rising, steps) ||
           prove_with(factor, extreme, rest, steps);
  }
  bool needs_both = (atom->kind == ATOM_MIN) == is_rising;
  bool left = prove_with(factor, atom->left, rest, steps);
  return left == needs_both ? prove_with(factor, atom->right, rest, steps) : left;
}

// Gives `b` if a <= b can be proved, and otherwise null.
static const Dim *prove_at_most(const Dim *a, const Dim *b) {
  int steps = MOST_STEPS;
  return prove_non_negative(dim_subtract(b, a), &steps) ? b : NULL;
}

bool dim_at_most(const Dim *a, const Dim *b) {
  if (a == b || (a->high <= b->low && a->high < INT64_MAX)) {
    return true;
  }
  if (a->low > b->high || magnitude(a) >= INT64_MAX / 2 || magnitude(b) >= INT64_MAX / 2) {
    return false;
  }
  return dim_remembered(DIM_AT_MOST, a, b, prove_at_most) != NULL;
}
