// How a plan explains itself: the moves that made it smaller, and the sweep of all budgets.
#ifndef CLI_REPORT_MOVES_H
#define CLI_REPORT_MOVES_H

#include "io/json.h"
#include "passes/pipeline.h"

// Such as "1.25 s" or "310 ms".
const char *string_of_seconds(Context *context, double seconds);

// Those that save most come first. The text shows only `most`.
void print_moves(const Program *program, int most);
void write_moves(SnugJson *json, const Program *program);

void print_sweep(Context *context, FitSteps stops);
void write_sweep(SnugJson *json, const char *key, FitSteps stops);

#endif
