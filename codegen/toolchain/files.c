// Thin layers over the system's calls on files, with results in the arena.
#include "codegen/toolchain/files.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/text.h"

const char *path_join(Context *context, const char *folder, const char *name) {
  return string_format(context, "%s%s%s", folder, string_ends_with(folder, "/") ? "" : "/", name);
}

const char *path_folder(Context *context, const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) {
    return ".";
  }
  return slash == path ? "/" : string_format(context, "%.*s", (int)(slash - path), path);
}

const char *path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_stem(Context *context, const char *path) {
  const char *name = path_name(path);
  const char *dot = strrchr(name, '.');
  return dot && dot != name ? string_format(context, "%.*s", (int)(dot - name), name) : name;
}

const char *path_resolve(Context *context, const char *path) {
  char resolved[PATH_MAX];
  return realpath(path, resolved) ? string_format(context, "%s", resolved) : NULL;
}

void fail_on_file(Context *context, const char *action, const char *path) {
  fail_with(context, errno == ENOMEM ? STATUS_DOES_NOT_FIT : STATUS_BAD_INPUT, "cannot %s '%s': %s",
            action, path, strerror(errno));
}

bool path_is_file(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_make(Context *context, const char *path) {
  if (mkdir(path, 0777) == 0 || is_folder(path)) {
    return true;
  }
  const char *parent = path_folder(context, path);
  return strcmp(parent, path) != 0 && folder_make(context, parent) &&
         (mkdir(path, 0777) == 0 || is_folder(path));
}

static void add_files(Context *context, const char *root, const char *prefix, Strings *files) {
  const char *folder = path_join(context, root, prefix);
  DIR *listing = opendir(folder);
  if (!listing) {
    fail_on_file(context, "list", folder);
  }
  for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
    const char *name = string_format(context, "%s%s", prefix, item->d_name);
    if (!is_folder(path_join(context, root, name))) {
      PUSH(context, *files, name);
    } else if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0) {
      add_files(context, root, string_format(context, "%s/", name), files);
    }
  }
  closedir(listing);
}

Strings folder_files(Context *context, const char *folder) {
  Strings files = {0};
  add_files(context, folder, "", &files);
  return files;
}

static int remove_item(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  (void)remove(path);
  return 0;
}

void folder_remove(const char *path) {
  enum { OPEN_FOLDERS = 8 };
  nftw(path, remove_item, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static bool is_before(struct timespec left, struct timespec right) {
  return left.tv_sec != right.tv_sec ? left.tv_sec < right.tv_sec : left.tv_nsec < right.tv_nsec;
}

// A time in the future comes from another machine's clock, and says nothing.
bool file_is_unchanged(const char *path, struct timespec since) {
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
    return false;
  }
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return is_before(status.st_ctim, since) || is_before(now, status.st_ctim);
}

void file_write(Context *context, const char *path, const void *bytes, size_t length) {
  FILE *file = folder_make(context, path_folder(context, path)) ? fopen(path, "wbe") : NULL;
  if (!file) {
    fail_on_file(context, "write", path);
  }
  bool is_complete = fwrite(bytes, 1, length, file) == length;
  if (fclose(file) != 0 || !is_complete) {
    fail_on_file(context, "write", path);
  }
}

const char *file_read_start(Context *context, const char *path, size_t limit) {
  char *text = NEW_ARRAY(context, char, limit + 1);
  FILE *file = path_is_file(path) ? fopen(path, "rbe") : NULL;
  if (file) {
    text[fread(text, 1, limit, file)] = '\0';
    (void)fclose(file);
  }
  return text;
}
