// Long texts in a page. The dumps of a large model take tens of megabytes, and repeat themselves.
#ifndef CLI_REPORT_PAGE_PACKED_H
#define CLI_REPORT_PAGE_PACKED_H

#include "io/json.h"
#include "support/context.h"

// Writes a short text as a string, and a long one as {"deflated": zlib's format in base 64}.
void write_packed_text(SnugJson *json, const char *key, Context *context, const char *text);

#endif
