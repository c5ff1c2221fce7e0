// What the parts of the C emitter share.
#ifndef CODEGEN_C_EMITTER_H
#define CODEGEN_C_EMITTER_H

#include "codegen/c/emit.h"
#include "codegen/c/spell.h"

typedef struct Emitter {
  Context *context;
  const Program *program;
  const EmitOptions *options;
  Map kernel_names;             // From a kernel's plain text to its function.
  Vector(const char *) kernels; // The distinct ones, as whole functions.
  Code prototypes;
  Code routines;
  const Step **sites;
} Emitter;

// steps.c: writes a routine as `<name>_routine_<number>`, and the kernels that it launches.
void emit_routine(Emitter *emitter, int number);

// model.c: writes the tables that describe the model to the runtime.
void emit_model(Emitter *emitter, Code *code);

// api.c: writes the public header, and the functions that it declares.
void emit_api(Emitter *emitter, Code *header, Code *code);

#endif
