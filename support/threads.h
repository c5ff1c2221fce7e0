// Runs one function on several threads. It must neither use an arena nor fail through a context.
#ifndef SUPPORT_THREADS_H
#define SUPPORT_THREADS_H

enum { MOST_THREADS = 64 };

// Threads are numbered from 0, which is the caller. Others that cannot be started are left out, so
// the function should take tasks from a shared list until none is left.
void threads_run(int count, void (*work)(void *data, int thread), void *data);

#endif
