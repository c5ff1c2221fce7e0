// Finds the accesses of a stage that a CPU can serve with whole vectors, although their lanes lie a
// stride apart. Those to neighbouring elements are the fields of a record, and are served together.
#ifndef IR_RECORDS_H
#define IR_RECORDS_H

#include "ir/kernel.h"

typedef struct Field {
  int count;  // The elements of its record. 0 if the access is no field.
  int number; // Its place among them.
  int leader; // The first of the record's accesses.
  int stride; // If it is short and constant. Otherwise 0, and a square is transposed.
} Field;

// One for each instruction, and one for each store, where vectors of so many lanes lie along the
// axis. The elements of a stored record are all stored, and a total is never one.
Field *stage_loaded_fields(Context *context, const Stage *stage, const Symbol *axis, int lanes);
Field *stage_stored_fields(Context *context, const Stage *stage, const Symbol *axis, int lanes);

#endif
