// What the ranks of a distributed program exchange, for its plan.
#ifndef CLI_REPORT_EXCHANGES_H
#define CLI_REPORT_EXCHANGES_H

#include "io/json.h"
#include "ir/program.h"

// The largest first, and a sum of the rest. Prints nothing if there are none.
void print_exchanges(const Program *program, int most_rows);

void write_exchanges(SnugJson *json, const Program *program);

#endif
