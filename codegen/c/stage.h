// What stage.c, which writes a stage's loops, shares with the files that fill them: instructions.c,
// records.c, totals.c, idioms.c and prefetch.c.
#ifndef CODEGEN_C_STAGE_H
#define CODEGEN_C_STAGE_H

#include "codegen/c/kernel.h"
#include "ir/records.h"

typedef struct StageWriter {
  KernelWriter *kernel;
  Context *context;
  Code *code;
  const Stage *stage;
  int team;
  const Symbol *vector;    // The vector axis, or null.
  int width;               // The lanes of a whole vector.
  const char *lanes;       // How many lanes are in use, as an expression.
  bool is_before_tail;     // The loop at hand takes whole vectors only.
  bool has_byte_flags;     // Its vectors of bool are held as u8, as they are in memory.
  const bool *varies;      // For each instruction, as are the next two.
  int *levels;             // The number of loops around it.
  const bool *is_absorbed; // It is not written, since only idioms that include it read it.
  const Field *loads;      // For each instruction and each store, if a CPU has vectors here.
  const Field *stores;
} StageWriter;

StageWriter stage_writer_new(KernelWriter *kernel, const Stage *stage);

// Whether the lanes hold parts of one total, rather than a total each.
static inline bool stage_folds_lanes(const StageWriter *writer) {
  return writer->vector && writer->stage->vector_axis >= writer->stage->kept;
}

// Whether a running total goes along the vectors. On a GPU all threads of the team then take
// every step, some with no lanes.
static inline bool stage_scans_lanes(const StageWriter *writer) {
  return writer->stage->is_running && stage_folds_lanes(writer);
}

// Before, in and after the loops that combine. With `is_partial`, only the first `lanes` count.
void stage_begin_totals(const StageWriter *writer);
void stage_add_terms(const StageWriter *writer, bool is_partial);
void stage_end_totals(const StageWriter *writer);

// The suffix of the runtime's types and functions, such as "f32" or "vf32".
const char *stage_suffix(const StageWriter *writer, Element element, bool is_vector);

// The value of an instruction.
const char *stage_argument(const StageWriter *writer, int at, bool as_vector);

// An elementwise operation. `element` is the type of the last argument.
const char *stage_call(const StageWriter *writer, const Op *op, Element element, bool is_vector,
                       const char *const *arguments, int count);

const char *stage_cast(const StageWriter *writer, const char *value, Element from, Element to,
                       bool is_vector);

// One call that stands for the instruction and for some that lead up to it, or null.
const char *stage_idiom(const StageWriter *writer, int at);
bool *stage_find_absorbed(const StageWriter *writer);

// Whether it is a CPU's map whose vectors are all of bool, and are only moved and combined by
// logic.
bool stage_is_logic(const StageWriter *writer);

// On a GPU, each vector at an address starts at a multiple of `elements` if `condition` holds.
typedef struct Alignment {
  int elements;
  const char *condition;
} Alignment;

Alignment stage_alignment(const StageWriter *writer, Address address);

// Loads the squares whose rows the last axis goes through.
void stage_write_squares(const StageWriter *writer);

// The value of a load that is a row of a square or a field of a record, or null.
const char *stage_load_field(const StageWriter *writer, int at);

// Whether the store is a field of a record. The first field stores them all.
bool stage_store_field(const StageWriter *writer, int at);

// Asks for a line that the store will write a little later, if another core may hold it.
void stage_prefetch_store(const StageWriter *writer, int at);

void stage_write_instruction(const StageWriter *writer, int at);
void stage_write_store(const StageWriter *writer, Address address, const char *value,
                       bool is_vector);

#endif
