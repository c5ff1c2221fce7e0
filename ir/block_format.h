// The formats of block-quantised weights as records with named fields: for `prim.dequantize`, for
// dumps and for the emitted C.
#ifndef IR_BLOCK_FORMAT_H
#define IR_BLOCK_FORMAT_H

#include "runtime/core/block_format.h"
#include "support/context.h"

// The field that has this name and is one number, or null.
int *block_format_field(SnugBlockFormat *format, const char *name);

// The first rule of runtime/core/block_format.h that it breaks, or null.
const char *block_format_fault(const SnugBlockFormat *format);

// The fields that are not 0, as a record of the language or as an initializer of C.
const char *block_format_record(Context *context, const SnugBlockFormat *format);
const char *block_format_initializer(Context *context, const SnugBlockFormat *format);

#endif
