// The offload file, through Linux's O_TMPFILE, and the copies that use it.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/spill_file.h"

#include "runtime/core/context.h"
#include "runtime/core/nameless.h"
#include "runtime/core/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

// What statfs calls the file systems that are held in memory.
static const uint32_t tmpfs_type = 0x01021994;
static const uint32_t ramfs_type = 0x858458f6;

static bool is_given(const char *folder) {
  return folder != NULL && *folder != '\0';
}

static bool is_on_disk(const char *folder) {
  struct statfs system;
  return is_given(folder) && access(folder, W_OK) == 0 && statfs(folder, &system) == 0 &&
         (uint32_t)system.f_type != tmpfs_type && (uint32_t)system.f_type != ramfs_type;
}

// A file in memory would save none, so such a folder serves only if it is asked for.
static const char *choose_folder(const char *folder) {
  folder = is_given(folder) ? folder : getenv("SNUG_OFFLOAD_DIR");
  const char *usual[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
  for (size_t i = 0; !is_given(folder) && i < sizeof usual / sizeof *usual; i++) {
    folder = is_on_disk(usual[i]) ? usual[i] : NULL;
  }
  return folder;
}

// Passing the process's limit on files would raise a signal rather than fail.
static int reserve(int file, int64_t bytes) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes) {
    return EFBIG;
  }
  int failure = EINTR;
  while (failure == EINTR) {
    failure = posix_fallocate(file, 0, bytes);
  }
  return failure;
}

SnugStatus snug_spill_open(SnugContext *context, const char *folder, SnugSpillFile *spill) {
  static const char advice[] = "name a folder on a disk with --offload-dir or $SNUG_OFFLOAD_DIR";
  const SnugPlanInfo *plan = &context->model->plan;
  *spill = (SnugSpillFile){.constant_bytes = plan->offloaded_weight_bytes, .file = -1};
  if (spill->constant_bytes > 0) {
    spill->constants = context->constants + plan->weight_bytes;
    spill->can_drop = snug_pages_are_linked(spill->constants, spill->constant_bytes);
  }
  int64_t bytes = plan->offloaded_bytes - plan->offloaded_weight_bytes;
  if (bytes == 0) {
    return SNUG_OK;
  }
  folder = choose_folder(folder);
  if (folder == NULL) {
    return snug_refuse(context, SNUG_FILE_ERROR,
                       "the model offloads %" PRId64 " bytes to a file, but $TMPDIR, /var/tmp and "
                       "/tmp are all in memory or cannot be written; %s",
                       bytes, advice);
  }
  snprintf(spill->folder, sizeof spill->folder, "%s", folder);
  spill->file = snug_open_nameless(folder);
  if (spill->file < 0) {
    return snug_refuse(context, SNUG_FILE_ERROR, "cannot make the offload file in %s: %s; %s",
                       spill->folder, strerror(errno), advice);
  }
  int failure = reserve(spill->file, bytes);
  if (failure != 0) {
    bool is_full = failure == ENOSPC || failure == EDQUOT || failure == EFBIG;
    return snug_refuse(context, is_full ? SNUG_NO_MEMORY : SNUG_FILE_ERROR,
                       "cannot reserve %" PRId64 " bytes for the offload file in %s: %s; %s", bytes,
                       spill->folder, strerror(failure), advice);
  }
  return SNUG_OK;
}

void snug_spill_close(SnugSpillFile *spill) {
  if (spill->file >= 0) {
    close(spill->file);
  }
}

int snug_spill_copy(const SnugSpillFile *spill, SnugCopy copy) {
  if (copy.home < spill->constant_bytes) {
    snug_pages_copy(copy.memory, spill->constants, copy.home, copy.bytes,
                    spill->can_drop ? spill->constant_bytes : 0);
    return 0;
  }
  int64_t start = copy.home - spill->constant_bytes;
  for (int64_t done = 0; done < copy.bytes;) {
    size_t left = (size_t)(copy.bytes - done);
    ssize_t count = copy.is_store ? pwrite(spill->file, copy.memory + done, left, start + done)
                                  : pread(spill->file, copy.memory + done, left, start + done);
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return count == 0 ? EIO : errno;
    }
    done += count > 0 ? count : 0;
  }
  return 0;
}
