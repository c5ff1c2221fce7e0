// From the bytes of a file to its syntax tree. Every failure is the user's error, with its place.
#ifndef FRONTEND_SYNTAX_PARSE_H
#define FRONTEND_SYNTAX_PARSE_H

#include "frontend/syntax/syntax.h"

enum { MAX_SOURCE_BYTES = 64 << 20, MAX_BRACKET_DEPTH = 200 };

// Reads a text file and drops its byte-order mark. A file that cannot be read is reported at
// `wanted_at`, which may be null.
const Source *source_read(Context *context, const char *path, const Location *wanted_at);

// Gives a block.
const Syntax *parse_file(Context *context, const Source *source);

// For a source that holds one expression.
const Syntax *parse_expression(Context *context, const Source *source);

#endif
