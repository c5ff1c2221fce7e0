// Spells the parts of a graph as expressions of the language.
#ifndef IR_PRINT_SPELL_H
#define IR_PRINT_SPELL_H

#include "ir/ops/op.h"
#include "ir/print/names.h"

typedef Vector(const char *) Phrases;

// Whether the language has the elementwise primitive as a function of the same name.
bool is_plain_function(const Op *op);

// Whether `spell_value` writes the node's result out in full, so that it needs no statement.
bool is_spelt_in_place(const FunctionNames *names, const Node *node);

const char *spell_string(Context *context, const char *string);

// A key of a record, and the expression that takes it from one.
const char *spell_key(Context *context, const char *key);
const char *spell_field(Context *context, const char *record, const char *key);

// Joins with commas, and starts a new line where one grows long.
const char *spell_list(Context *context, Phrases phrases);

const char *spell_dim(const FunctionNames *names, const Dim *dim);
const char *spell_tile_length(const FunctionNames *names, const Symbol *round); // Or null.
const char *spell_type(const FunctionNames *names, Type type);
const char *spell_global(const FunctionNames *names, const Global *global);
const char *spell_value(const FunctionNames *names, const Value *value);
const char *spell_values(const FunctionNames *names, Value *const *values, int count);

// The expression that the node computes. For a `bind` it is a dimension. For a loop or a branch it
// is only the text before the first block.
const char *spell_node(const FunctionNames *names, const Node *node);

#endif
