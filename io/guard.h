// Removes temporary files when a signal ends the process.
//
// Only signals whose action is the default are caught, and only while something is guarded, so a
// program that handles or ignores one goes on doing so. The process still ends by the signal.
#ifndef SNUG_IO_GUARD_H
#define SNUG_IO_GUARD_H

#include <sys/types.h>

typedef struct SnugGuard {
  void (*undo)(void *resource); // It runs in a signal handler.
  void *resource;
  pid_t owner; // The child of a fork undoes nothing of its parent's.
  struct SnugGuard *_Atomic next;
} SnugGuard;

// The guard must stay where it is until it ends.
void snug_guard_begin(SnugGuard *guard, void (*undo)(void *resource), void *resource);
void snug_guard_end(SnugGuard *guard);

// An `undo` for a path.
void snug_guard_unlink(void *path);

// Undoes all that is guarded, and ends the process by that signal. A handler may call it.
_Noreturn void snug_end_by_signal(int number);

#endif
