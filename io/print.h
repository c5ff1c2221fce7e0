// Tensors and numbers as text. A float gets the fewest digits that read back as the same value.
#ifndef SNUG_IO_PRINT_H
#define SNUG_IO_PRINT_H

#include <stdio.h>

#include "io/writer.h"

typedef enum SnugPrintStyle {
  SNUG_PRINT_BRIEF, // Leaves out the middle of a large tensor.
  SNUG_PRINT_FULL,
  SNUG_PRINT_JSON, // In full, with the strings "inf", "-inf" and "nan", which JSON has no form for.
} SnugPrintStyle;

// The element at an offset into dense data, such as "0.1", "-3" or "true".
SnugShortText snug_element_text(SnugElement element, const void *data, int64_t offset);

// Prints the values as nested lists, on one line and without a newline.
void snug_print_values(FILE *stream, const SnugTensor *tensor, SnugPrintStyle style);

// The same for one of the contents' tensors, which may have to be fetched.
bool snug_print_stored(FILE *stream, const SnugContents *contents, const SnugTensor *tensor,
                       SnugPrintStyle style, SnugIoError *error);

// A size for people, such as "127.1 MiB".
SnugShortText snug_bytes_text(int64_t bytes);

#endif
