// How names, texts, numbers and dimensions are written in C. Whatever comes from a model passes
// through here, so none of it reaches the source unescaped.
#ifndef CODEGEN_C_SPELL_H
#define CODEGEN_C_SPELL_H

#include "ir/tensor.h"

// Lines of C, indented by the braces that they open and close.
typedef struct Code {
  Text text;
  int depth;
} Code;

Code code_new(Context *context);
void code_line(Code *code, const char *format, ...) PRINTF_LIKE(2);
void code_blank(Code *code);

// A string literal with any bytes, in its quotes.
const char *c_string(Context *context, const char *text);

// The text, made safe to end a `//` comment.
const char *c_comment(Context *context, const char *text);

// An identifier that resembles the text, is no keyword or macro, and is not yet in `taken`.
const char *c_fresh_name(Context *context, Map *taken, const char *text);

// An identifier as a macro would have it.
const char *c_upper_case(Context *context, const char *name);

// The type of an element for users of a library, and the runtime's name for an element type.
const char *c_element_type(Element element);
const char *c_element_constant(Context *context, Element element);

// An expression with exactly the value's bits.
const char *c_scalar(Context *context, Element element, Scalar value);

// `speller` names the symbols, and may name any other atom.
const char *c_dim(const Dim *dim, AtomSpeller speller, void *data);

#endif
