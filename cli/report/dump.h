// The IR as text, for `snug ir` and for a plan's page.
#ifndef CLI_REPORT_DUMP_H
#define CLI_REPORT_DUMP_H

#include "ir/program.h"

// The program if there is one yet. Otherwise the graph, with its kernels once it is fused.
const char *dump_as_text(Module *module, const Program *program);

#endif
