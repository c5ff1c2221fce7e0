// A stack of resources to release, and temporary folders that do not outlive the process.
//
// A signal handler cannot safely walk a folder, and does not run after a crash or SIGKILL. So each
// folder has a cleanup process: a child that sleeps on a socket, and removes the folder when the
// other end closes. A handler only asks it to do so at once and waits, so that the folder is gone
// by the time this process is.
#include "codegen/toolchain/cleanup.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/toolchain/files.h"
#include "io/guard.h"
#include "support/text.h"

typedef struct CleanupProcess {
  const char *folder;
  pid_t process; // Negative if none could be started.
  int connection;
  SnugGuard guard;
} CleanupProcess;

void cleanups_add(Cleanups *cleanups, void (*release)(void *resource), void *resource) {
  PUSH(cleanups->context, cleanups->pending, (Cleanup){release, resource});
}

void cleanups_run(Cleanups *cleanups, int keep) {
  while (cleanups->pending.count > keep) {
    Cleanup cleanup = cleanups->pending.items[--cleanups->pending.count];
    cleanup.release(cleanup.resource);
  }
}

// The body of the cleanup process. It starts with every signal blocked, so it survives one that is
// sent to the whole job. After a request it keeps running, since other children may still write to
// the folder.
static _Noreturn void run_cleanup_process(const char *folder, int connection) {
  setsid(); // Out of reach of a SIGKILL for the whole group.
  char request = 0;
  while (read(connection, &request, 1) > 0) {
    folder_remove(folder);
    send(connection, &request, 1, MSG_NOSIGNAL);
  }
  folder_remove(folder);
  _exit(0);
}

static void ask_to_remove(void *resource) {
  const CleanupProcess *cleaner = resource;
  char request = 0;
  if (send(cleaner->connection, &request, 1, MSG_NOSIGNAL) == 1) {
    recv(cleaner->connection, &request, 1, 0);
  }
}

static void hire(CleanupProcess *cleaner) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return;
  }
  cleaner->process = fork();
  if (cleaner->process == 0) {
    close(ends[1]);
    run_cleanup_process(cleaner->folder, ends[0]);
  }
  close(ends[0]);
  cleaner->connection = ends[1];
}

static void dismiss(void *resource) {
  CleanupProcess *cleaner = resource;
  folder_remove(cleaner->folder);
  snug_guard_end(&cleaner->guard);
  if (cleaner->connection >= 0) {
    close(cleaner->connection);
  }
  if (cleaner->process > 0) {
    waitpid(cleaner->process, NULL, 0);
  }
}

const char *temporary_folder(Cleanups *cleanups, const char *parent) {
  Context *context = cleanups->context;
  const char *resolved = path_resolve(context, parent);
  if (!resolved) {
    return NULL;
  }
  char *pattern = string_format(context, "%s/" TEMPORARY_PREFIX "XXXXXX", resolved);
  CleanupProcess *cleaner = NEW(context, CleanupProcess);
  sigset_t every;
  sigset_t before;
  sigfillset(&every);
  sigprocmask(SIG_BLOCK, &every, &before);
  *cleaner = (CleanupProcess){.folder = mkdtemp(pattern), .process = -1, .connection = -1};
  if (cleaner->folder) {
    hire(cleaner);
    snug_guard_begin(&cleaner->guard, ask_to_remove, cleaner);
    cleanups_add(cleanups, dismiss, cleaner);
  }
  sigprocmask(SIG_SETMASK, &before, NULL);
  return cleaner->folder;
}
