// Keeps a file's digest under its stamp: its inode, its size and the inode's time of change, which
// no program can set back.
//
// That is sound only if every later write will move the time, so a digest is kept only where that
// is certain. Any other file is read each time, and so is one that is quick to read.
#include "codegen/toolchain/stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { LEAST_BYTES = 64 << 20, ZFS_MAGIC = 0x2FC12FC1 };

// Others have no time of change, take it from another machine's clock, or, if they are in memory,
// miss what is written through a mapping.
static bool keeps_times(int file) {
  static const uint32_t types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                   F2FS_SUPER_MAGIC, ZFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
  struct statfs system;
  bool is_known = false;
  for (int i = 0; i < COUNT_OF(types) && fstatfs(file, &system) == 0; i++) {
    is_known |= (uint32_t)system.f_type == types[i];
  }
  return is_known;
}

// A write within the same tick of the file system's clock would leave the time as it is.
static bool is_settled(struct timespec changed) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double age =
      (double)(now.tv_sec - changed.tv_sec) + 1e-9 * (double)(now.tv_nsec - changed.tv_nsec);
  return age > (changed.tv_nsec != 0 ? 0.05 : 2);
}

// A write that is under way has moved the time already. The system refuses a lease on a file that
// is open for writing. It would announce a writer by a signal, so that is one which does nothing.
static bool has_writer(int file) {
  fcntl(file, F_SETSIG, SIGURG);
  bool is_refused = fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  fcntl(file, F_SETLEASE, F_UNLCK);
  return is_refused;
}

// A write through a mapping moves the time only if its page was clean, so all are made clean.
static bool will_show_writes(const char *path, const struct stat *status) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  bool will =
      keeps_times(file) && is_settled(status->st_ctim) && !has_writer(file) && fdatasync(file) == 0;
  close(file);
  return will;
}

static const char *stamp_path(const Cache *cache, const struct stat *status) {
  int64_t stamp[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                     status->st_mtim.tv_sec,  status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                     status->st_ctim.tv_nsec};
  Digest key = {0};
  digest_bytes(&key, stamp, sizeof stamp);
  return cache_path(cache, "stamp-1", key, ".digest");
}

static const char *content_digest(Cache *cache, const char *path) {
  Context *context = cache->context;
  struct stat status;
  bool is_large = stat(path, &status) == 0 && status.st_size >= LEAST_BYTES;
  const char *entry = is_large ? stamp_path(cache, &status) : NULL;
  const char *text =
      entry && cache_has(entry) ? file_read_start(context, entry, DIGEST_DIGITS) : "";
  if (strlen(text) == DIGEST_DIGITS) {
    return text;
  }
  bool can_keep = entry && will_show_writes(path, &status);
  Digest digest = {0};
  digest_file(context, &digest, path);
  text = digest_text(context, digest);
  if (can_keep && stat(path, &status) == 0 && strcmp(stamp_path(cache, &status), entry) == 0) {
    const char *draft = cache_draft(cache, "digest");
    file_write(context, draft, text, DIGEST_DIGITS);
    cache_store(cache, draft, entry);
  }
  return text;
}

void digest_stamped_file(Cache *cache, Digest *digest, const char *path) {
  digest_string(digest, content_digest(cache, path));
}
