// A stack of things to release, and temporary folders that outlive no process.
//
// A signal handler cannot walk a folder, nor cover a crash or SIGKILL. So each folder has a
// janitor: a child that sleeps on a socket, and removes the folder when the other end closes. A
// handler only asks it to do so at once, so that the folder has gone when the process has.
#include "codegen/toolchain/cleanup.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/toolchain/files.h"
#include "io/guard.h"
#include "support/text.h"

typedef struct Janitor {
  const char *folder;
  pid_t process; // Negative if none could be started.
  int lifeline;
  SnugGuard guard;
} Janitor;

void cleanups_add(Cleanups *cleanups, void (*release)(void *resource), void *resource) {
  PUSH(cleanups->context, cleanups->pending, (Cleanup){release, resource});
}

void cleanups_run(Cleanups *cleanups, int keep) {
  while (cleanups->pending.count > keep) {
    Cleanup cleanup = cleanups->pending.items[--cleanups->pending.count];
    cleanup.release(cleanup.resource);
  }
}

// It was born with every signal blocked, so it outlives one that is sent to all of a job's
// processes. It goes on after a request, since other children may still write to the folder.
static _Noreturn void keep_watch(const char *folder, int lifeline) {
  setsid(); // Out of reach of a SIGKILL for the whole group.
  char request = 0;
  while (read(lifeline, &request, 1) > 0) {
    folder_remove(folder);
    send(lifeline, &request, 1, MSG_NOSIGNAL);
  }
  folder_remove(folder);
  _exit(0);
}

static void ask_to_remove(void *resource) {
  const Janitor *janitor = resource;
  char request = 0;
  if (send(janitor->lifeline, &request, 1, MSG_NOSIGNAL) == 1) {
    recv(janitor->lifeline, &request, 1, 0);
  }
}

static void hire(Janitor *janitor) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return;
  }
  janitor->process = fork();
  if (janitor->process == 0) {
    close(ends[1]);
    keep_watch(janitor->folder, ends[0]);
  }
  close(ends[0]);
  janitor->lifeline = ends[1];
}

static void dismiss(void *resource) {
  Janitor *janitor = resource;
  folder_remove(janitor->folder);
  snug_guard_end(&janitor->guard);
  if (janitor->lifeline >= 0) {
    close(janitor->lifeline);
  }
  if (janitor->process > 0) {
    waitpid(janitor->process, NULL, 0);
  }
}

const char *temporary_folder(Cleanups *cleanups, const char *parent) {
  Context *context = cleanups->context;
  const char *resolved = path_resolve(context, parent);
  if (!resolved) {
    return NULL;
  }
  char *pattern = string_format(context, "%s/" TEMPORARY_PREFIX "XXXXXX", resolved);
  Janitor *janitor = NEW(context, Janitor);
  sigset_t every;
  sigset_t before;
  sigfillset(&every);
  sigprocmask(SIG_BLOCK, &every, &before);
  *janitor = (Janitor){.folder = mkdtemp(pattern), .process = -1, .lifeline = -1};
  if (janitor->folder) {
    hire(janitor);
    snug_guard_begin(&janitor->guard, ask_to_remove, janitor);
    cleanups_add(cleanups, dismiss, janitor);
  }
  sigprocmask(SIG_SETMASK, &before, NULL);
  return janitor->folder;
}
