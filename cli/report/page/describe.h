// A planned program as the JSON that its page reads.
#ifndef CLI_REPORT_PAGE_DESCRIBE_H
#define CLI_REPORT_PAGE_DESCRIBE_H

#include "codegen/c/emit.h"
#include "io/json.h"

// Adds these to the open object. What is in one list is known elsewhere by its position.
//
//   places    Lines that the user wrote, each with its text and the place that called it.
//   buffers   Those of the weights, the state and the routines below.
//   routines  The entries, with their steps and how full each space is. An initializer is among
//             them only if it decides the size of a space.
//   holders   The lines that hold the most memory.
//   code      A packed text of JSON: "kernels", and "sites" with each one's launch and kernel.
void describe_program(SnugJson *json, const Program *program, const CodeListing *listing);

#endif
