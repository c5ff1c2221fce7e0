// Writes dimensions as expressions.
#include <inttypes.h>

#include "ir/dim.h"

static bool is_one_factor(const Dim *dim) {
  return dim_is_constant(dim) ? dim->constant >= 0 : dim == dim->terms[0].atoms[0]->dim;
}

static const char *spell_operand(const Dim *dim, AtomSpeller speller, void *data) {
  const char *text = dim_spell(dim, speller, data);
  return is_one_factor(dim) ? text : string_format(dim->table->context, "(%s)", text);
}

static void append_atom(Text *text, const Atom *atom, AtomSpeller speller, void *data) {
  const char *own = speller ? speller(data, atom) : NULL;
  if (own || atom->kind == ATOM_SYMBOL) {
    text_append(text, own ? own : atom->symbol->name);
  } else if (atom->kind == ATOM_FLOOR_DIVIDE) {
    text_format(text, "(%s // ", spell_operand(atom->left, speller, data));
    text_format(text, "%s)", spell_operand(atom->right, speller, data));
  } else {
    text_format(text, "%s(%s, ", atom->kind == ATOM_MIN ? "min" : "max",
                dim_spell(atom->left, speller, data));
    text_format(text, "%s)", dim_spell(atom->right, speller, data));
  }
}

static void append_term(Text *text, Term term, AtomSpeller speller, void *data) {
  bool is_negative = term.coefficient < 0;
  uint64_t amount = is_negative ? -(uint64_t)term.coefficient : (uint64_t)term.coefficient;
  if (text->length > 0) {
    text_append(text, is_negative ? " - " : " + ");
  } else if (is_negative) {
    text_append(text, "-");
  }
  bool shows_amount = amount != 1 || term.atom_count == 0;
  if (shows_amount) {
    text_format(text, "%" PRIu64, amount);
  }
  for (int i = 0; i < term.atom_count; i++) {
    text_append(text, i > 0 || shows_amount ? " * " : "");
    append_atom(text, term.atoms[i], speller, data);
  }
}

const char *dim_spell(const Dim *dim, AtomSpeller speller, void *data) {
  Text text = text_new(dim->table->context);
  Term constant = {.coefficient = dim->constant};
  bool constant_leads =
      dim_is_constant(dim) || (dim->constant > 0 && dim->terms[0].coefficient < 0);
  if (constant_leads) {
    append_term(&text, constant, speller, data);
  }
  for (int i = 0; i < dim->term_count; i++) {
    append_term(&text, dim->terms[i], speller, data);
  }
  if (!constant_leads && dim->constant != 0) {
    append_term(&text, constant, speller, data);
  }
  return text_string(&text);
}

const Symbol *atom_round(const Atom *atom) {
  const Symbol *newest = atom->kind == ATOM_MIN ? LAST(atom->dim->symbols) : NULL;
  return newest && newest->tile == atom->dim ? newest : NULL;
}

static const char *spell_tile(void *data, const Atom *atom) {
  (void)data;
  const Symbol *round = atom_round(atom);
  return round ? string_format(atom->dim->table->context, "%s_length", round->name) : NULL;
}

const char *dim_text(const Dim *dim) {
  return dim_spell(dim, spell_tile, NULL);
}

const char *symbol_tile_text(const Symbol *round, AtomSpeller speller, void *data) {
  const Atom *atom = round->tile && round->tile->term_count ? round->tile->terms[0].atoms[0] : NULL;
  if (!atom || atom_round(atom) != round) {
    return NULL;
  }
  speller = speller ? speller : spell_tile;
  return string_format(atom->dim->table->context, "min(%s, %s)",
                       dim_spell(atom->left, speller, data), dim_spell(atom->right, speller, data));
}
