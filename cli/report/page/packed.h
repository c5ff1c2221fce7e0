// Long texts in a page. The dumps of a large model take tens of megabytes, and repeat themselves.
#ifndef CLI_REPORT_PAGE_PACKED_H
#define CLI_REPORT_PAGE_PACKED_H

#include <jansson.h>

#include "support/context.h"

// A short text as a string, and a long one as {"deflated": zlib's format in base 64}.
json_t *packed_text(Context *context, const char *text);

#endif
