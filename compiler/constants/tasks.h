// The work of making constants, as tasks that threads share. A task reads a piece of some weights,
// perhaps computes on it, and writes the result to its place in the file of constants.
#ifndef COMPILER_CONSTANTS_TASKS_H
#define COMPILER_CONSTANTS_TASKS_H

#include "codegen/toolchain/constants.h"
#include "compiler/constants/prepare.h"

// A global whose value is needed.
typedef struct PendingGlobal {
  Global *global;
  int64_t bytes;
  Buffers buffers;  // Where the program holds it, if anywhere.
  int reader_count; // Those that have not been made yet.
  // Its whole value while something needs that. Null for a weight that is read from its file in
  // pieces, and for a result that only the program needs.
  char *data;
  bool is_made;

  // Unless it is supplied:
  Vector(struct PendingGlobal *) reads;
  Values read_values; // By which its initializer reads those.
  Cut cut;
  PieceMaker makers[2]; // Of a full piece, and of the last one.
  int64_t piece_bytes;  // Of a full piece.
} PendingGlobal;

typedef struct TaskList TaskList;

// Has as many threads as there are cores, or fewer if their buffers would be large. `library` may
// be null if no maker needs it, and `file` if no global has a buffer.
TaskList *tasks_new(Session *session, const Library *library, int64_t port_bytes,
                    ConstantsFile *file);

// Adds the tasks that make the global and take its fingerprint. Until they have run, its `data`
// must stay, and that of its reads. Those that are computed must have been made.
void tasks_add(TaskList *list, const PendingGlobal *pending);

// Runs them all, and empties the list.
void tasks_run(TaskList *list);

#endif
