// What steps.c offers to the dialects while it writes a routine.
#ifndef CODEGEN_C_STEPS_H
#define CODEGEN_C_STEPS_H

#include "codegen/c/emitter.h"

struct RoutineWriter {
  Emitter *emitter;
  Context *context;
  int number;
  Code functions; // Each stands before its caller.
  int function_count;
  Map fields; // From a symbol to its field in the frame.
  Map taken;
  Code frame;
  Symbols mentions; // Each use of a field so far.
  int sharing;
  int most_sharing;
  bool is_in_sequence;
  bool has_unsettled_checks;
};

const char *routine_field(RoutineWriter *writer, const Symbol *symbol);
const char *routine_size(RoutineWriter *writer, const Dim *dim);
const char *routine_pointer(RoutineWriter *writer, Operand operand);

// Items of a list of SnugArguments.
void routine_write_pointer(RoutineWriter *writer, Code *code, Operand operand);
void routine_write_sizes(RoutineWriter *writer, Code *code, Dims sizes);

void routine_write_steps(RoutineWriter *writer, Code *code, Steps steps);
void routine_write_failure_test(Code *code);

// For a function of the routine's own. Ending it puts it before the routine.
const char *routine_function_name(RoutineWriter *writer, const char *kind);
void routine_end_function(RoutineWriter *writer, Code *function);

#endif
