// Tensors written on a command line: `3`, `[[1, 2], [3, 4]]`, `[]`, `[true, false]`, `-inf`.
#ifndef SNUG_IO_LITERAL_H
#define SNUG_IO_LITERAL_H

#include "io/error.h"
#include "io/tensor.h"

// Whether the text is meant as a literal, valid or not, rather than as a path.
bool snug_is_literal(const char *text);

// Parses a literal and gives its shape. It stores as many elements as fit in `capacity` bytes.
bool snug_parse_literal(const char *text, SnugElement element, void *destination, int64_t capacity,
                        SnugShape *shape, SnugIoError *error);

// Parses nothing but decimal digits, as a number of up to 64 bits.
bool snug_parse_unsigned(const char *text, uint64_t *number);

#endif
