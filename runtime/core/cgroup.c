// Reads the limits of Linux's control groups.
//
// /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
// where a part of that hierarchy can be seen. A container often sees only the part that starts at
// its own group. Whatever cannot be read sets no limit.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/cgroup.h"

#include "runtime/core/host.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A controller in one version of control groups.
typedef struct Hierarchy {
  const char *file_system;
  const char *controller; // Empty in version 2, which has one hierarchy for them all.
  int64_t (*read_limit)(const char *folder);
} Hierarchy;

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s/%s", folder, name);
  return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

// The number at a place, counted from 0, after the label that starts one of the file's lines.
// INT64_MAX stands for "max", for -1, and for anything else that is not a count.
SNUG_COLD static int64_t read_after(const char *folder, const char *name, const char *label,
                                    int place) {
  FILE *file = open_in(folder, name);
  if (file == NULL) {
    return INT64_MAX;
  }
  char line[128];
  char *rest = NULL;
  while (rest == NULL && fgets(line, sizeof line, file) != NULL) {
    rest = strncmp(line, label, strlen(label)) == 0 ? line + strlen(label) : NULL;
  }
  fclose(file);
  for (int i = 0; i < place; i++) {
    strsep(&rest, " ");
  }
  rest = rest != NULL ? rest + strspn(rest, " ") : "";
  return *rest >= '0' && *rest <= '9' ? strtoll(rest, NULL, 10) : INT64_MAX;
}

static int64_t read_count(const char *folder, const char *name, int place) {
  return read_after(folder, name, "", place);
}

static int64_t read_amount(const char *folder, const char *name, const char *label) {
  int64_t amount = read_after(folder, name, label, 0);
  return amount == INT64_MAX ? 0 : amount;
}

static int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// A thread for a small fraction of a core would use up the quota early in each period, and stall
// all the others. Without a thread for a large fraction, too much of the quota would go unused.
static int64_t whole_cores(int64_t quota, int64_t period) {
  if (quota == INT64_MAX || period == INT64_MAX || period == 0) {
    return INT64_MAX;
  }
  int64_t cores = quota / period + (quota % period >= period - period / 2);
  return cores > 0 ? cores : 1;
}

SNUG_COLD static int64_t read_cores_v1(const char *folder) {
  return whole_cores(read_count(folder, "cpu.cfs_quota_us", 0),
                     read_count(folder, "cpu.cfs_period_us", 0));
}

SNUG_COLD static int64_t read_cores_v2(const char *folder) {
  return whole_cores(read_count(folder, "cpu.max", 0), read_count(folder, "cpu.max", 1));
}

// A limit covers what the group and its descendants hold already. Part of that is caches, which the
// kernel gives up before it kills. The figures are not of one moment, so they need not add up.
static int64_t room_under(int64_t limit, int64_t used, int64_t cached) {
  return limit - smaller(used - smaller(cached, used), limit);
}

// The hierarchical limit includes ancestors that cannot be seen. This version does not say how much
// of the kernel's own memory is its cache of file names, but in a group that has much, most is.
SNUG_COLD static int64_t read_memory_v1(const char *folder) {
  int64_t limit = smaller(read_count(folder, "memory.limit_in_bytes", 0),
                          read_after(folder, "memory.stat", "hierarchical_memory_limit ", 0));
  if (limit > INT64_MAX / 2) { // No limit is written as the largest number of whole pages.
    return INT64_MAX;
  }
  return room_under(limit, read_amount(folder, "memory.usage_in_bytes", ""),
                    read_amount(folder, "memory.stat", "total_active_file ") +
                        read_amount(folder, "memory.stat", "total_inactive_file ") +
                        read_amount(folder, "memory.kmem.usage_in_bytes", ""));
}

// The figure "file" would include shared memory and tmpfs, which cannot be given up.
SNUG_COLD static int64_t read_memory_v2(const char *folder) {
  int64_t limit = read_count(folder, "memory.max", 0);
  if (limit == INT64_MAX) {
    return INT64_MAX;
  }
  return room_under(limit, read_amount(folder, "memory.current", ""),
                    read_amount(folder, "memory.stat", "active_file ") +
                        read_amount(folder, "memory.stat", "inactive_file ") +
                        read_amount(folder, "memory.stat", "slab_reclaimable "));
}

SNUG_COLD static int64_t read_system_memory(const char *root) {
  int64_t kib = read_after(root, "proc/meminfo", "MemAvailable:", 0);
  return kib == INT64_MAX ? kib : (kib + read_amount(root, "proc/meminfo", "SwapFree:")) * 1024;
}

// Takes apart a list with commas. An empty list has one item, which is empty.
static bool lists(char *list, const char *item) {
  while (list != NULL) {
    if (strcmp(strsep(&list, ","), item) == 0) {
      return true;
    }
  }
  return false;
}

// A line reads "number:controllers:path". The caller frees the result, which may be null.
static char *find_group(const char *root, const Hierarchy *hierarchy) {
  FILE *file = open_in(root, "proc/self/cgroup");
  if (file == NULL) {
    return NULL;
  }
  char *group = NULL;
  char *line = NULL;
  size_t capacity = 0;
  while (group == NULL && getline(&line, &capacity, file) > 0) {
    char *rest = line;
    strsep(&rest, ":");
    if (lists(strsep(&rest, ":"), hierarchy->controller) && rest != NULL) {
      group = strdup(strsep(&rest, "\n"));
    }
  }
  free(line);
  fclose(file);
  return group;
}

// A mount's paths have three octal digits after a backslash for each space, tab or the like.
static const char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; *from != '\0'; from++) {
    if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
      *to++ = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
      from += 3;
    } else {
      *to++ = *from;
    }
  }
  *to = '\0';
  return path;
}

// What follows `top` in the group's path: nothing, or a slash and more. Null if the group is not
// within `top`, as when it lies outside the process's namespace and so starts with "/..".
static const char *path_below(const char *group, const char *top) {
  size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
  if (strncmp(group, top, length) != 0) {
    return NULL;
  }
  const char *rest = strcmp(group + length, "/") == 0 ? "" : group + length;
  bool leaves = strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0;
  return (*rest == '\0' || *rest == '/') && !leaves ? rest : NULL;
}

// A line reads "id parent device top place options... - file_system source options".
static int64_t limit_in_mount(const char *root, const Hierarchy *hierarchy, const char *group,
                              char *line) {
  enum { TOP = 3, PLACE, FIELD_COUNT };
  char *fields[FIELD_COUNT];
  for (int i = 0; i < FIELD_COUNT; i++) {
    fields[i] = strsep(&line, " ");
  }
  char *rest = line != NULL ? strstr(line, " - ") : NULL;
  if (rest == NULL) {
    return INT64_MAX;
  }
  rest += strlen(" - ");
  bool matches = strcmp(strsep(&rest, " "), hierarchy->file_system) == 0;
  strsep(&rest, " ");
  matches &= *hierarchy->controller == '\0' || lists(strsep(&rest, "\n"), hierarchy->controller);
  const char *below = matches ? path_below(group, unescape(fields[TOP])) : NULL;
  char *folder = NULL;
  if (below == NULL || asprintf(&folder, "%s%s%s", root, unescape(fields[PLACE]), below) < 0) {
    return INT64_MAX;
  }
  const char *steps = folder + strlen(folder) - strlen(below);
  int64_t limit = hierarchy->read_limit(folder);
  for (char *slash = strrchr(steps, '/'); slash != NULL; slash = strrchr(steps, '/')) {
    *slash = '\0';
    limit = smaller(limit, hierarchy->read_limit(folder));
  }
  free(folder);
  return limit;
}

SNUG_COLD static int64_t limit_in(const char *root, Hierarchy hierarchy) {
  char *group = find_group(root, &hierarchy);
  FILE *mounts = group != NULL ? open_in(root, "proc/self/mountinfo") : NULL;
  int64_t limit = INT64_MAX;
  if (mounts != NULL) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, mounts) > 0) {
      limit = smaller(limit, limit_in_mount(root, &hierarchy, group, line));
    }
    free(line);
    fclose(mounts);
  }
  free(group);
  return limit;
}

int64_t snug_cgroup_cores(const char *root) {
  return smaller(limit_in(root, (Hierarchy){"cgroup", "cpu", read_cores_v1}),
                 limit_in(root, (Hierarchy){"cgroup2", "", read_cores_v2}));
}

int64_t snug_cgroup_memory(const char *root) {
  int64_t room = smaller(limit_in(root, (Hierarchy){"cgroup", "memory", read_memory_v1}),
                         limit_in(root, (Hierarchy){"cgroup2", "", read_memory_v2}));
  return smaller(room, read_system_memory(root));
}
