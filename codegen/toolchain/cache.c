// Finds the cache's folder, and evicts the least recently used entries. An entry's modification
// time records its last use.
#include "codegen/toolchain/cache.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "codegen/toolchain/staging.h"
#include "support/text.h"

#define DEFAULT_CACHE_BYTES ((int64_t)4 << 30)

enum {
  GRACE_SECONDS = 10, // A compiler removes its staging folder just before it runs an entry.
  TRIM_SECONDS = 120,
  TRIM_SHARE =
      1024, // A compiler that has stored this part of the limit does not wait for its turn.
};

typedef struct CacheEntry {
  const char *path;
  int64_t bytes;
  time_t used;
} CacheEntry;

typedef Vector(CacheEntry) CacheEntries;

static const char *folder_from(Context *context, const char *variable, const char *suffix) {
  const char *value = getenv(variable);
  return value && *value ? string_format(context, "%s%s", value, suffix) : NULL;
}

// What is in the cache gets run, so in a shared place it must belong to this user alone.
static const char *private_folder(Context *context) {
  const char *shared = folder_from(context, "TMPDIR", "");
  const char *folder =
      string_format(context, "%s/snug-cache-%u", shared ? shared : "/tmp", (unsigned)geteuid());
  mkdir(folder, 0700);
  struct stat status;
  bool is_private = lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
                    status.st_uid == geteuid() && (status.st_mode & 077) == 0;
  return is_private ? folder : NULL;
}

static bool try_folder(Cache *cache, Cleanups *cleanups, const char *folder) {
  if (!folder || !folder_make(cache->context, folder)) {
    return false;
  }
  cache->folder = path_resolve(cache->context, folder);
  cache->staging = staging_open(cleanups, folder);
  return cache->staging != NULL;
}

static int64_t limit_in_bytes(Context *context) {
  const char *setting = getenv("SNUG_CACHE_BYTES");
  if (!setting || !*setting) {
    return DEFAULT_CACHE_BYTES;
  }
  char *end = NULL;
  int64_t limit = strtoll(setting, &end, 10);
  if (!isdigit((unsigned char)*setting) || *end) {
    fail_with(context, STATUS_BAD_USAGE, "SNUG_CACHE_BYTES must be a number of bytes, not '%s'",
              setting);
  }
  return limit;
}

Cache *cache_open(Cleanups *cleanups) {
  Context *context = cleanups->context;
  Cache *cache = NEW(context, Cache);
  cache->context = context;
  cache->limit_bytes = limit_in_bytes(context);
  if (try_folder(cache, cleanups, folder_from(context, "SNUG_CACHE", "")) ||
      try_folder(cache, cleanups, folder_from(context, "XDG_CACHE_HOME", "/snug")) ||
      try_folder(cache, cleanups, folder_from(context, "HOME", "/.cache/snug")) ||
      try_folder(cache, cleanups, private_folder(context))) {
    staging_sweep(context, cache->folder); // Now, since this compiler may not reach its end.
    return cache;
  }
  fail_with(context, STATUS_BAD_INPUT,
            "there is no folder to build in; set SNUG_CACHE to one that can be written");
}

const char *cache_path(const Cache *cache, const char *label, Digest key, const char *extension) {
  return string_format(cache->context, "%s/%.40s-%s%s", cache->folder, label,
                       digest_text(cache->context, key), extension);
}

bool cache_has(const char *path) {
  // An empty file is no entry: a power cut just after a rename can leave one.
  struct stat status;
  if (stat(path, &status) != 0 || status.st_size == 0) {
    return false;
  }
  utimensat(AT_FDCWD, path, NULL, 0);
  return true;
}

const char *cache_draft(Cache *cache, const char *name) {
  return string_format(cache->context, "%s/%d-%s", cache->staging, cache->draft_count++, name);
}

void cache_store(Cache *cache, const char *draft, const char *path) {
  struct stat status;
  if (stat(draft, &status) != 0 || rename(draft, path) != 0) {
    fail_on_file(cache->context, "write", path);
  }
  cache->stored_bytes += status.st_size;
}

// The folder may hold other people's files too, which must be left alone.
static bool is_entry_name(const char *name) {
  const char *dash = strrchr(name, '-');
  if (!dash || strspn(dash + 1, "0123456789abcdef") != DIGEST_DIGITS) {
    return false;
  }
  static const char *const extensions[] = {"",     ".o",      ".so",      ".cubin",
                                           ".ptx", ".digest", ".weights", ".so.weights",
                                           ".bin", ".notes",  ".json",    ".gch"};
  return string_is_among(dash + 1 + DIGEST_DIGITS, extensions, COUNT_OF(extensions));
}

static CacheEntries list_entries(const Cache *cache) {
  CacheEntries entries = {0};
  DIR *listing = opendir(cache->folder);
  if (!listing) {
    return entries;
  }
  for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
    const char *path = path_join(cache->context, cache->folder, item->d_name);
    struct stat status;
    if (is_entry_name(item->d_name) && lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
      PUSH(cache->context, entries, (CacheEntry){path, status.st_size, status.st_mtime});
    }
  }
  closedir(listing);
  return entries;
}

static int compare_latest_first(const void *left, const void *right) {
  time_t a = ((const CacheEntry *)left)->used;
  time_t b = ((const CacheEntry *)right)->used;
  return (a < b) - (a > b);
}

// Listing a full cache takes longer than a small compilation, so trimming is rate-limited by the
// time of a stamp file. Returns whether a trim is due, and if so renews the stamp.
static bool is_trim_due(const Cache *cache) {
  const char *path = path_join(cache->context, cache->folder, "snug-last-trim");
  struct stat status;
  time_t now = time(NULL);
  if (stat(path, &status) == 0 && llabs(now - status.st_mtime) < TRIM_SECONDS) {
    return false;
  }
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (file >= 0) {
    futimens(file, NULL);
    close(file);
  }
  return true;
}

void cache_trim(const Cache *cache) {
  if (cache->limit_bytes == DEFAULT_CACHE_BYTES &&
      cache->stored_bytes < cache->limit_bytes / TRIM_SHARE && !is_trim_due(cache)) {
    return;
  }
  CacheEntries entries = list_entries(cache);
  if (entries.count == 0) {
    return;
  }
  qsort(entries.items, (size_t)entries.count, sizeof(CacheEntry), compare_latest_first);
  // A running compiler may still link any entry that has been used since it started, so those stay.
  time_t needed_since = staging_sweep(cache->context, cache->folder) - GRACE_SECONDS;
  int64_t total = 0;
  FOR_EACH (entry, entries) {
    total += entry.bytes;
    if (total > cache->limit_bytes && entry.used < needed_since) {
      unlink(entry.path);
    }
  }
}
