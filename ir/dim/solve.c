// Bounds a dimension over all values of a symbol, and solves an inequality for a symbol.
//
// Both go by the structure of the polynomial: a minimum, a maximum and a quotient by something that
// is not negative all rise with their operands. Where that does not decide, they give up.
#include "ir/dim/internal.h"
#include "support/sizes.h"

// Within these limits, a product of two dimensions neither overflows nor has too many terms.
enum { MOST_TERMS = 8, MOST_FACTORS = 96, MOST_COEFFICIENT = 1 << 28 };
static const int64_t MOST_VALUE = (int64_t)1 << 32;

enum { MOST_CASES = 6 }; // How deeply the minima and maxima of an inequality may nest.

bool dim_is_modest(const Dim *dim) {
  bool is = dim->term_count <= MOST_TERMS && dim->factors <= MOST_FACTORS &&
            size_abs(dim->constant) <= MOST_COEFFICIENT && dim->low >= -MOST_VALUE &&
            dim->high <= MOST_VALUE;
  for (int i = 0; is && i < dim->term_count; i++) {
    is = size_abs(dim->terms[i].coefficient) <= MOST_COEFFICIENT;
  }
  return is;
}

static const Dim *atom_bound(const Atom *atom, const Symbol *symbol, bool is_upper) {
  if (atom->kind == ATOM_SYMBOL) {
    return is_upper ? symbol_limit(symbol) : dim_constant(atom->dim->table, symbol->low);
  }
  const Dim *left = dim_bound(atom->left, symbol, is_upper);
  if (atom->kind == ATOM_FLOOR_DIVIDE) {
    bool rises = atom->right->low >= 0 && !dim_mentions(atom->right, symbol);
    return left && rises ? dim_floor_divide(left, atom->right) : NULL;
  }
  const Dim *right = dim_bound(atom->right, symbol, is_upper);
  return left && right ? (atom->kind == ATOM_MIN ? dim_min : dim_max)(left, right) : NULL;
}

// Only one of the atoms may mention the symbol, and the others must not be negative.
static const Dim *term_bound(const Term *term, const Symbol *symbol, bool is_upper) {
  const Dim *factor = dim_constant(symbol->dim->table, term->coefficient);
  const Atom *varying = NULL;
  bool has_sign = true;
  for (int i = 0; i < term->atom_count; i++) {
    const Atom *atom = term->atoms[i];
    if (!dim_mentions(atom->dim, symbol)) {
      factor = dim_multiply(factor, atom->dim);
      has_sign &= atom->low >= 0;
    } else if (varying) {
      return NULL;
    } else {
      varying = atom;
    }
  }
  if (!varying) {
    return factor;
  }
  const Dim *bound = atom_bound(varying, symbol, is_upper == (term->coefficient > 0));
  return has_sign && bound && dim_is_modest(bound) ? dim_multiply(factor, bound) : NULL;
}

const Dim *dim_bound(const Dim *dim, const Symbol *symbol, bool is_upper) {
  if (!dim_mentions(dim, symbol)) {
    return dim;
  }
  const Dim *sum = dim_is_modest(dim) ? dim_constant(dim->table, dim->constant) : NULL;
  for (int i = 0; sum && i < dim->term_count; i++) {
    const Dim *bound = term_bound(&dim->terms[i], symbol, is_upper);
    sum = bound ? dim_add(sum, bound) : NULL;
  }
  return sum;
}

// An end that has grown too involved is dropped, which only widens the span.
static const Dim *modest_end(const Dim *end) {
  return dim_is_modest(end) ? end : NULL;
}

Span span_hull(Span a, Span b) {
  if (a.is_empty || b.is_empty) {
    return a.is_empty ? b : a;
  }
  return (Span){a.first && b.first ? modest_end(dim_min(a.first, b.first)) : NULL,
                a.last && b.last ? modest_end(dim_max(a.last, b.last)) : NULL, false};
}

static const Dim *tighter_end(const Dim *a, const Dim *b,
                              const Dim *(*choose)(const Dim *, const Dim *)) {
  const Dim *both = a && b ? modest_end(choose(a, b)) : NULL;
  return both ? both : (a ? a : b);
}

Span span_intersection(Span a, Span b) {
  return (Span){tighter_end(a.first, b.first, dim_max), tighter_end(a.last, b.last, dim_min),
                a.is_empty || b.is_empty};
}

// The term to solve for: a minimum or a maximum if there is one, since either case of it may cancel
// against the other terms.
static const Term *leading_term(const Dim *dim, const Symbol *symbol) {
  const Term *found = NULL;
  for (const Term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const Atom *atom = term->atoms[0];
    if (term->atom_count == 1 && dim_mentions(atom->dim, symbol) &&
        (!found || atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)) {
      found = term;
    }
  }
  return found;
}

static Span solve(const Dim *dim, const Symbol *symbol, int depth) {
  const Term *term = depth < MOST_CASES && dim_is_modest(dim) ? leading_term(dim, symbol) : NULL;
  if (!term) {
    return (Span){.is_empty = dim->high < 0};
  }
  const Atom *atom = term->atoms[0];
  int64_t factor = term->coefficient;
  const Dim *rest = dim_subtract(dim, dim_scale(atom->dim, factor));
  if (atom->kind != ATOM_SYMBOL && !(dim_is_modest(atom->left) && dim_is_modest(atom->right))) {
    return (Span){0};
  }
  if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
    Span left = solve(dim_add(rest, dim_scale(atom->left, factor)), symbol, depth + 1);
    Span right = solve(dim_add(rest, dim_scale(atom->right, factor)), symbol, depth + 1);
    return ((atom->kind == ATOM_MAX) == (factor > 0) ? span_hull : span_intersection)(left, right);
  }
  if (dim_mentions(rest, symbol)) {
    return (Span){0};
  }
  // The atom is at least -quotient if its factor is positive, and otherwise at most the quotient.
  const Dim *quotient = dim_floor_divide(rest, dim_constant(dim->table, size_abs(factor)));
  if (atom->kind == ATOM_SYMBOL) {
    return factor > 0 ? (Span){.first = dim_scale(quotient, -1)} : (Span){.last = quotient};
  }
  if (atom->right->low < 1 || dim_mentions(atom->right, symbol)) {
    return (Span){0};
  }
  const Dim *scaled = dim_multiply(quotient, atom->right);
  return solve(factor > 0 ? dim_add(atom->left, scaled)
                          : dim_subtract(dim_add(scaled, dim_offset(atom->right, -1)), atom->left),
               symbol, depth + 1);
}

Span dim_solve(const Dim *dim, const Symbol *symbol) {
  return solve(dim, symbol, 0);
}
