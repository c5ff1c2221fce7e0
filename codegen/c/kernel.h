// Writes one kernel as the body of a C function that runs one task.
//
// The text names no buffer, offset or size of the caller's; those are arguments. So kernels that do
// the same work have the same text, and are emitted once.
#ifndef CODEGEN_C_KERNEL_H
#define CODEGEN_C_KERNEL_H

#include "codegen/c/spell.h"
#include "ir/kernel.h"
#include "ir/program.h"

typedef struct KernelText {
  const char *plain;         // Without comments.
  const char *commented;     // With the source's names.
  Vector(const Dim *) sizes; // The arguments that follow the step's operands.
} KernelText;

KernelText kernel_text(const Program *program, const Step *step);

// What kernel.c shares with stage.c.
typedef struct KernelWriter {
  Context *context;
  const Target *target;
  const Step *step;
  Code code;
  KernelText text;
  Map spellings; // From a symbol to its text at the moment.
} KernelWriter;

const char *kernel_dim(KernelWriter *writer, const Dim *dim);
void kernel_spell(KernelWriter *writer, const Symbol *symbol, const char *text);
void kernel_open_loop(KernelWriter *writer, Axis axis, bool is_vector);
void kernel_write_stage(KernelWriter *kernel, const Stage *stage);

#endif
