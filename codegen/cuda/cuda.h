// The parts of the CUDA dialect.
#ifndef CODEGEN_CUDA_CUDA_H
#define CODEGEN_CUDA_CUDA_H

#include "codegen/c/steps.h"

// kernel.c: device code. A kernel's arguments are the step's operands that are not in shared
// memory, then its sizes, and last the control block and the site if it checks indices.
KernelText cuda_kernel_text(const Program *program, const Step *step);
KernelText cuda_top_k_text(const Program *program, const Step *step);

// launches.c: the host's side of a kernel, a top-k or a product.
void cuda_write_launch(RoutineWriter *writer, Code *code, const Step *step);
void cuda_settle_checks(RoutineWriter *writer, Code *code);

// Whether the host must learn at once if the step's check has failed.
bool cuda_must_settle(const Step *step);

// sequences.c: gathers the steps between readbacks into functions that a graph can replay.
void cuda_write_block(RoutineWriter *writer, Code *code, Steps steps);

#endif
