// JSON strings from names, paths and source lines, which may hold any bytes.
#ifndef CLI_JSON_TEXT_H
#define CLI_JSON_TEXT_H

#include <jansson.h>

// A byte that is not part of valid UTF-8 becomes `?`. A null text gives JSON's null.
json_t *json_text(const char *text);

#endif
