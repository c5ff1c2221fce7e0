// Installs the signal handlers that remove temporary files. Signals belong to the process, so all
// its threads share one list of guards.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "io/guard.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

// Those that terminals, shells, limits and job schedulers send.
static const int ending_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                     SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

static SnugGuard *_Atomic guards;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For changes. The handler only reads.

void snug_end_by_signal(int number) {
  for (const SnugGuard *guard = guards; guard != NULL; guard = guard->next) {
    if (guard->owner == getpid()) {
      guard->undo(guard->resource);
    }
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
  raise(number);
  _exit(128 + number); // The first process of a container outlives its own signal.
}

static void exchange_handlers(void (*old)(int), void (*new)(int)) {
  struct sigaction action = {.sa_handler = new};
  sigfillset(&action.sa_mask);
  for (size_t i = 0; i < sizeof ending_signals / sizeof *ending_signals; i++) {
    struct sigaction current;
    if (sigaction(ending_signals[i], NULL, &current) == 0 && current.sa_handler == old) {
      sigaction(ending_signals[i], &action, NULL);
    }
  }
}

void snug_guard_begin(SnugGuard *guard, void (*undo)(void *resource), void *resource) {
  pthread_mutex_lock(&lock);
  *guard = (SnugGuard){undo, resource, getpid(), guards};
  guards = guard;
  exchange_handlers(SIG_DFL, snug_end_by_signal);
  pthread_mutex_unlock(&lock);
}

void snug_guard_end(SnugGuard *guard) {
  pthread_mutex_lock(&lock);
  SnugGuard *_Atomic *link = &guards;
  while (*link != guard) {
    link = &(*link)->next;
  }
  *link = guard->next;
  if (guards == NULL) {
    exchange_handlers(snug_end_by_signal, SIG_DFL);
  }
  pthread_mutex_unlock(&lock);
}

void snug_guard_unlink(void *path) {
  unlink(path);
}
