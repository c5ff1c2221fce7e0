// Writes the training log, and truncates it when a run resumes. Every line begins with the number
// of its step, which tells where to truncate.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/train/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/destination.h"
#include "io/json.h"
#include "io/print.h"

#define STEP_NAME "step\": "

enum { PART_BYTES = 256 };

static bool cannot_write(const SnugLog *log, SnugIoError *error) {
  return snug_io_fail(error, "%s: cannot write: %s", log->path, strerror(errno));
}

// A crash may have cut the last line short, or filled it with zeros.
static bool is_own(const char *line) {
  static const char *const openings[] = {"{\"" STEP_NAME, "{\"epoch_" STEP_NAME,
                                         "{\"valid_" STEP_NAME};
  bool matches = false;
  for (size_t i = 0; i < sizeof openings / sizeof *openings; i++) {
    matches = matches || strncmp(line, openings[i], strnlen(line, strlen(openings[i]))) == 0;
  }
  return matches;
}

static bool is_kept(const char *line, uint64_t step, bool is_validated) {
  const char *name = strstr(line, STEP_NAME);
  uint64_t number = name != NULL ? strtoull(name + strlen(STEP_NAME), NULL, 10) : UINT64_MAX;
  bool is_validation = strncmp(line, "{\"valid_", strlen("{\"valid_")) == 0;
  return number < step || (number == step && (is_validated || !is_validation));
}

// Null if there is nothing to read. Behind /dev/stdout may lie a file that the shell opened, which
// is not this program's to cut.
static FILE *open_earlier(const char *path) {
  SnugDestination destination;
  bool is_file = snug_find_destination(path, &destination) == 0 && !destination.in_place;
  return is_file ? fopen(path, "re") : NULL;
}

bool snug_log_check(const char *path, SnugIoError *error) {
  FILE *stream = open_earlier(path);
  if (stream == NULL) {
    return true;
  }
  char start[PART_BYTES];
  bool is_log = fgets(start, sizeof start, stream) == NULL || (*start == '{' && is_own(start));
  fclose(stream);
  return is_log ||
         snug_io_misuse(error, "%s: this is not a log, so --log does not replace it", path);
}

// Finds how many bytes stay. Returns the number of a line after them that no run wrote, or 0.
static int64_t find_cut(FILE *stream, uint64_t step, bool is_validated, off_t *kept) {
  char part[PART_BYTES];
  int64_t line = 0;
  bool is_cut = false;
  bool is_foreign = false;
  for (bool starts_line = true; fgets(part, sizeof part, stream) != NULL;) {
    if (starts_line) {
      line++;
      is_foreign = !is_own(part) && part[strspn(part, " \r\n")] != '\0';
      is_cut = is_cut || (is_own(part) && !is_kept(part, step, is_validated));
    }
    starts_line = strchr(part, '\n') != NULL;
    if (is_foreign && (is_cut || feof(stream))) {
      return line;
    }
    *kept = starts_line && !is_cut ? ftello(stream) : *kept;
  }
  return 0;
}

static bool shorten(const SnugLog *log, uint64_t step, bool is_validated, SnugIoError *error) {
  FILE *stream = open_earlier(log->path);
  if (stream == NULL) {
    return true;
  }
  off_t kept = 0;
  int64_t foreign = find_cut(stream, step, is_validated, &kept);
  fclose(stream);
  if (foreign > 0) {
    return snug_io_misuse(error,
                          "%s:%" PRId64 ": no run wrote this line, and going on from step %" PRIu64
                          " would remove it; move it, or choose another --log",
                          log->path, foreign, step);
  }
  return truncate(log->path, kept) == 0 || cannot_write(log, error);
}

// Where the shell has sent a standard stream to the log's file, the two must share one position, or
// each would write over the other's lines.
static FILE *open_to_append(const char *path) {
  struct stat file;
  struct stat standard;
  for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
    if (stat(path, &file) == 0 && fstat(descriptor, &standard) == 0 &&
        file.st_dev == standard.st_dev && file.st_ino == standard.st_ino) {
      return fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "a");
    }
  }
  return fopen(path, "ae");
}

bool snug_log_open(SnugLog *log, const char *path, uint64_t step, bool is_validated,
                   SnugIoError *error) {
  log->path = path;
  if (!shorten(log, step, is_validated, error)) {
    return false;
  }
  log->stream = open_to_append(path);
  return log->stream != NULL || cannot_write(log, error);
}

void snug_log_close(SnugLog *log) {
  if (log->stream != NULL) {
    fclose(log->stream);
  }
}

// An output named `step` becomes `step_output`, since the line has a key `step` of its own.
static void print_member(SnugJson *json, const char *prefix, const char *name, SnugElement element,
                         const void *value) {
  SnugShortText key =
      snug_short_text("%s%s%s", prefix, name, strcmp(name, "step") == 0 ? "_output" : "");
  snug_print_values(snug_json_value(json, key.text),
                    &(SnugTensor){.element = element, .data = value}, SNUG_PRINT_JSON);
}

// Likewise, an output named `entry` is renamed in a line that names the entry.
static void print_outputs(SnugJson *json, const char *prefix, const SnugCaller *caller,
                          bool names_entry) {
  if (names_entry) {
    snug_json_string(json, "entry", caller->entry->name);
  }
  for (int i = 0; i < caller->entry->output_count; i++) {
    const SnugTensorInfo *output = &caller->entry->outputs[i];
    bool makes_way = names_entry && strcmp(output->name, "entry") == 0;
    if (output->rank == 0) {
      print_member(json, prefix, makes_way ? "entry_output" : output->name, output->element,
                   caller->outputs[i]);
    }
  }
}

static void print_figures(SnugJson *json, const char *prefix, const SnugFigures *figures) {
  for (int i = 0; i < figures->count; i++) {
    const SnugFigure *figure = &figures->items[i];
    if (snug_figure_exists(figure)) {
      print_member(json, prefix, figure->name, SNUG_F64, &(double){snug_figure_value(figure)});
    }
  }
}

static SnugJson begin_line(const SnugLog *log, const char *key, uint64_t step) {
  SnugJson json = {.stream = log->stream};
  snug_json_open(&json, NULL, "{");
  snug_json_integer(&json, key, (int64_t)step);
  return json;
}

static bool end_line(SnugLog *log, SnugJson *json, SnugIoError *error) {
  snug_json_close(json, "}\n");
  return (fflush(log->stream) == 0 && ferror(log->stream) == 0) || cannot_write(log, error);
}

bool snug_log_step(SnugLog *log, uint64_t step, const SnugCaller *caller, bool names_entry,
                   SnugIoError *error) {
  if (log->stream == NULL) {
    return true;
  }
  SnugJson json = begin_line(log, "step", step);
  print_outputs(&json, "", caller, names_entry);
  return end_line(log, &json, error);
}

bool snug_log_epoch(SnugLog *log, uint64_t step, uint64_t epoch, const SnugFigures *figures,
                    SnugIoError *error) {
  if (log->stream == NULL) {
    return true;
  }
  SnugJson json = begin_line(log, "epoch_step", step);
  snug_json_integer(&json, "epoch", (int64_t)epoch);
  print_figures(&json, "epoch_", figures);
  return end_line(log, &json, error);
}

bool snug_log_validation(SnugLog *log, uint64_t step, const SnugFigures *figures,
                         const SnugCaller *after, SnugIoError *error) {
  if (log->stream == NULL) {
    return true;
  }
  SnugJson json = begin_line(log, "valid_step", step);
  print_figures(&json, "valid_", figures);
  if (after != NULL) {
    print_outputs(&json, "valid_after_", after, false);
  }
  return end_line(log, &json, error);
}

bool snug_log_sync(SnugLog *log, SnugIoError *error) {
  return log->stream == NULL || fsync(fileno(log->stream)) == 0 || errno == EINVAL ||
         cannot_write(log, error);
}
