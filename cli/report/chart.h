// A small chart of memory over time, for the terminal.
#ifndef CLI_REPORT_CHART_H
#define CLI_REPORT_CHART_H

#include "ir/program.h"

// Shows the arena where it is fullest, or else a thread's scratch, or nothing if both are empty.
void print_chart(const Program *program);

#endif
