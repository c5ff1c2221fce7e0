// Adapts the runtime's suggestions to the compiler's strings.
#include "compiler/suggest.h"

#include "io/suggest.h"
#include "support/text.h"

const char *suggestion(Context *context, const char *name, Strings candidates, const char *plural) {
  SnugIoError advice = {0};
  snug_io_suggest(&advice, name, SNUG_NAMES(candidates.items, candidates.count), plural);
  return string_format(context, "%s", advice.message);
}
