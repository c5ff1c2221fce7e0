// Writes names, strings, numbers and dimensions as C source.
#include "codegen/c/spell.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/c/emit.h"

Code code_new(Context *context) {
  return (Code){.text = text_new(context)};
}

void code_line(Code *code, const char *format, ...) {
  code->depth -= format[0] == '}';
  for (int i = 0; i < code->depth; i++) {
    text_append(&code->text, "  ");
  }
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&code->text, format, arguments);
  va_end(arguments);
  text_append(&code->text, "\n");
  code->depth += format[strlen(format) - 1] == '{';
}

void code_blank(Code *code) {
  text_append(&code->text, "\n");
}

const char *c_string(Context *context, const char *text) {
  Text literal = text_new(context);
  text_append(&literal, "\"");
  for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
    // A question mark could start a trigraph.
    bool is_plain = *at >= ' ' && *at <= '~' && !strchr("\"\\?", *at);
    text_format(&literal, is_plain ? "%c" : "\\%03o", *at);
  }
  text_append(&literal, "\"");
  return text_string(&literal);
}

const char *c_comment(Context *context, const char *text) {
  char *safe = string_format(context, "%s", text);
  for (char *at = safe; *at; at++) {
    if (*at < ' ' || *at > '~' || *at == '\\' || *at == '?') {
      *at = '_';
    }
  }
  return safe;
}

const char *c_identifier(Context *context, const char *text) {
  char *name = string_format(context, isalpha((unsigned char)text[0]) ? "%s" : "x%s", text);
  for (char *at = name; *at; at++) {
    if (*at < 0 || !isalnum((unsigned char)*at)) {
      *at = '_';
    }
  }
  return name;
}

// Whether C, C++ or a system header may have a meaning for the name. Macros are upper-case, save
// for a few; single letters are left alone, as only complex.h takes one.
static bool may_be_reserved(Context *context, const char *name) {
  static const char words[] =
      " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class"
      " co_await co_return co_yield compl complex concept const const_cast consteval constexpr"
      " constinit continue decltype default delete do double dynamic_cast else enum errno explicit"
      " export extern false float for friend goto i386 if imaginary inline int linux long mutable"
      " namespace new noexcept noreturn not not_eq nullptr operator or or_eq private protected"
      " public register reinterpret_cast requires restrict return short signed sizeof static"
      " static_assert static_cast stderr stdin stdout struct switch template this thread_local"
      " throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using"
      " virtual void volatile while xor xor_eq I ";
  size_t length = strlen(name);
  bool has_lower_case = false;
  for (const char *at = name; *at; at++) {
    has_lower_case |= islower((unsigned char)*at) != 0;
  }
  return strstr(words, string_format(context, " %s ", name)) || (!has_lower_case && length > 1) ||
         (length > 2 && strcmp(name + length - 2, "_t") == 0) || strncmp(name, "snug_", 5) == 0 ||
         strncmp(name, "Snug", 4) == 0;
}

const char *c_fresh_name(Context *context, Map *taken, const char *text) {
  const char *stem = c_identifier(context, text);
  const char *name = may_be_reserved(context, stem) ? string_format(context, "%s_", stem) : stem;
  while (map_get_string(taken, name)) {
    int *count = map_get_string(taken, name);
    name = string_format(context, "%s_%d", name, ++*count + 1);
  }
  map_put_string(context, taken, name, NEW(context, int));
  return name;
}

const char *c_upper_case(Context *context, const char *name) {
  char *upper = string_format(context, "%s", name);
  for (char *at = upper; *at; at++) {
    *at = (char)toupper((unsigned char)*at);
  }
  return upper;
}

const char *c_element_type(Element element) {
  static const char *const types[SNUG_ELEMENT_COUNT] = {
      "float",   "double",  "uint16_t", "uint16_t", "int8_t",   "int16_t", "int32_t",
      "int64_t", "uint8_t", "uint16_t", "uint32_t", "uint64_t", "uint8_t"};
  return types[element];
}

const char *c_element_constant(Context *context, Element element) {
  return string_format(context, "SNUG_%s", c_upper_case(context, snug_element_name(element)));
}

const char *c_scalar(Context *context, Element element, Scalar value) {
  union {
    uint16_t half;
    uint32_t single;
    uint64_t whole;
  } bits = {.whole = 0};
  scalar_store(element, &bits, 0, value);
  if (snug_element_is_half(element)) {
    return string_format(context, "0x%04X", bits.half);
  }
  if (element == SNUG_F32) {
    return isfinite(value.real)
               ? string_format(context, "%#.9gf", value.real)
               : string_format(context, "snug_f32_bits(0x%" PRIX32 "U)", bits.single);
  }
  if (element == SNUG_F64) {
    return isfinite(value.real)
               ? string_format(context, "%#.17g", value.real)
               : string_format(context, "snug_f64_bits(0x%" PRIX64 "U)", bits.whole);
  }
  if (element == SNUG_U64) {
    return string_format(context, "%" PRIu64 "U", bits.whole);
  }
  return value.integer == INT64_MIN ? "INT64_MIN"
                                    : string_format(context, "%" PRId64, value.integer);
}

typedef struct Speller {
  AtomSpeller own;
  void *data;
} Speller;

static const char *spell_atom(void *data, const Atom *atom) {
  const Speller *speller = data;
  const char *own = speller->own(speller->data, atom);
  if (own) {
    return own;
  }
  Context *context = atom->dim->table->context;
  const char *left = dim_spell(atom->left, spell_atom, data);
  const char *right = dim_spell(atom->right, spell_atom, data);
  if (atom->kind != ATOM_FLOOR_DIVIDE) {
    return string_format(context, "snug_size_%s(%s, %s)", atom->kind == ATOM_MIN ? "min" : "max",
                         left, right);
  }
  // C's division is the same for what is not negative, and unsigned it is a shift more often.
  if (dim_is_constant(atom->right) && dim_at_most(dim_constant(atom->dim->table, 0), atom->left)) {
    return string_format(context, "snug_size_quotient(%s, %s)", left, right);
  }
  return string_format(context, "snug_size_divide(%s, %s)", left, right);
}

const char *c_dim(const Dim *dim, AtomSpeller speller, void *data) {
  if (dim_is(dim, INT64_MIN)) {
    return "INT64_MIN";
  }
  return dim_spell(dim, spell_atom, &(Speller){speller, data});
}
