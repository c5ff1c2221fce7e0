// A stack of things to release, and temporary folders that outlive no process.
//
// A signal handler would need a global list of folders, and could not cover a crash or SIGKILL.
// Instead each folder has a janitor: a child that sleeps on a pipe, and removes the folder when the
// other end closes.
#include "codegen/toolchain/cleanup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/toolchain/files.h"
#include "support/text.h"

typedef struct Janitor {
  const char *folder;
  pid_t process; // Negative if none could be started.
  int lifeline;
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

static _Noreturn void keep_watch(const char *folder, int lifeline) {
  setsid(); // Out of reach of the signals that a terminal sends to the whole group.
  char nothing = 0;
  if (read(lifeline, &nothing, 1) == 0) {
    folder_remove(folder);
  }
  _exit(0);
}

static void hire(Janitor *janitor) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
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
  const Janitor *janitor = resource;
  if (janitor->lifeline >= 0) {
    close(janitor->lifeline);
  }
  if (janitor->process > 0) {
    waitpid(janitor->process, NULL, 0);
  }
  folder_remove(janitor->folder);
}

const char *temporary_folder(Cleanups *cleanups, const char *parent) {
  Context *context = cleanups->context;
  const char *resolved = path_resolve(context, parent);
  const char *folder =
      resolved ? mkdtemp(string_format(context, "%s/" TEMPORARY_PREFIX "XXXXXX", resolved)) : NULL;
  if (folder) {
    Janitor *janitor = NEW(context, Janitor);
    *janitor = (Janitor){.folder = folder, .process = -1, .lifeline = -1};
    hire(janitor);
    cleanups_add(cleanups, dismiss, janitor);
  }
  return folder;
}
