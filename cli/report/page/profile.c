// Reads a profile, and makes sure that its kernels are those of the plan.
#include "cli/report/page/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/toolchain/files.h"

typedef struct KernelTime {
  int site;
  const char *description;
  double milliseconds;
  double launches;
} KernelTime;

static void release_json(void *json) {
  json_decref(json);
}

static _Noreturn void refuse_file(Context *context, const char *path, const char *reason) {
  fail_with(context, STATUS_BAD_INPUT,
            "'%s' is not a profile: %s\nA profile is what 'snug bench --profile --json' prints.",
            path, reason);
}

static json_t *load_json(Cleanups *cleanups, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    fail_on_file(cleanups->context, "read", path);
  }
  json_error_t error;
  json_t *json = json_loadf(file, 0, &error);
  int failure = ferror(file) ? errno : 0;
  fclose(file);
  cleanups_add(cleanups, release_json, json);
  if (failure != 0) {
    errno = failure;
    fail_on_file(cleanups->context, "read", path);
  }
  if (!json) {
    refuse_file(cleanups->context, path,
                string_format(cleanups->context, "line %d: %s", error.line, error.text));
  }
  return json;
}

static const json_t *rows_of(Profile profile) {
  return json_object_get(profile.json, "profile");
}

// Its site is -1 if the row is not well formed.
static KernelTime row_at(Profile profile, size_t at) {
  static const char prefix[] = "kernel_";
  KernelTime row = {.site = -1};
  const char *kernel = NULL;
  if (json_unpack(json_array_get(rows_of(profile), at), "{ss ss sF sF}", "kernel", &kernel,
                  "description", &row.description, "ms", &row.milliseconds, "launches",
                  &row.launches) == 0 &&
      string_starts_with(kernel, prefix) && row.milliseconds >= 0 && row.launches >= 0) {
    const char *digits = kernel + strlen(prefix);
    char *end = NULL;
    long site = strtol(digits, &end, 10);
    row.site = end > digits && !*end && site >= 0 && site <= INT32_MAX ? (int)site : -1;
  }
  return row;
}

void profiles_read(Cleanups *cleanups, Profiles *profiles, const char *path) {
  Context *context = cleanups->context;
  Profile profile = {.path = path, .json = load_json(cleanups, path)};
  json_error_t error;
  json_int_t integer = 0;
  double median = 0;
  if (json_unpack_ex(profile.json, &error, 0, "{ss sI sI sF s{}}", "entry", &profile.entry,
                     "planned_bytes", &integer, "threads", &integer, "median_ms", &median,
                     "dims") != 0) {
    refuse_file(context, path, error.text);
  }
  if (!json_is_array(rows_of(profile))) {
    refuse_file(context, path, "it has no times of kernels");
  }
  for (size_t at = 0; at < json_array_size(rows_of(profile)); at++) {
    if (row_at(profile, at).site < 0) {
      refuse_file(context, path,
                  string_format(context, "row %zu is not a kernel with its time", at + 1));
    }
  }
  FOR_EACH (other, *profiles) {
    if (strcmp(other.entry, profile.entry) == 0) {
      fail_with(context, STATUS_BAD_USAGE, "'%s' and '%s' are both profiles of the entry '%s'",
                other.path, path, profile.entry);
    }
  }
  PUSH(context, *profiles, profile);
}

static void mark_site(void *is_own, Step *step) {
  if (step_launches(step)) {
    ((bool *)is_own)[step->site] = true;
  }
}

// Whether each site is in the entry, or null if there is no such entry.
static const bool *sites_of_entry(const Program *program, const char *entry) {
  FOR_EACH (routine, program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY && strcmp(routine->function->name, entry) == 0) {
      bool *is_own = NEW_ARRAY(program->module->context, bool, program->site_count);
      steps_walk(routine->steps, mark_site, is_own);
      return is_own;
    }
  }
  return NULL;
}

// The first sign that the profile is of another program, or null.
static const char *first_difference(Profile profile, const Program *program,
                                    const CodeListing *listing) {
  Context *context = program->module->context;
  const bool *is_own = sites_of_entry(program, profile.entry);
  if (!is_own) {
    return string_format(context, "this one has no entry '%s'", profile.entry);
  }
  int64_t bytes = json_integer_value(json_object_get(profile.json, "planned_bytes"));
  if (bytes != program->plan.total_bytes) {
    return string_format(context, "that one planned %" PRId64 " bytes, and this one %" PRId64,
                         bytes, program->plan.total_bytes);
  }
  for (size_t at = 0; at < json_array_size(rows_of(profile)); at++) {
    KernelTime row = row_at(profile, at);
    if (row.site >= program->site_count || !is_own[row.site]) {
      return string_format(context, "this one has no kernel_%d in '%s'", row.site, profile.entry);
    }
    const char *own = step_description(context, listing->sites[row.site].step);
    if (strcmp(own, row.description) != 0) {
      return string_format(context, "its kernel_%d is '%s', and this one's is '%s'", row.site,
                           row.description, own);
    }
  }
  const char *fingerprint = json_string_value(json_object_get(profile.json, "fingerprint"));
  return fingerprint && strcmp(fingerprint, listing->fingerprint) != 0
             ? "their kernels have different code"
             : NULL;
}

void profiles_check(Profiles profiles, const Program *program, const CodeListing *listing) {
  FOR_EACH (profile, profiles) {
    const char *difference = first_difference(profile, program, listing);
    if (difference) {
      fail_with(program->module->context, STATUS_BAD_INPUT,
                "'%s' is the profile of another program: %s\n"
                "Give 'snug plan' the model and the options that it was compiled with, --entry "
                "and --dim too.",
                profile.path, difference);
    }
  }
}

static void write_profile(SnugJson *json, Profile profile) {
  snug_json_open(json, NULL, "{");
  snug_json_string(json, "entry", profile.entry);
  snug_json_integer(json, "threads", json_integer_value(json_object_get(profile.json, "threads")));
  snug_json_real(json, "median_ms", json_number_value(json_object_get(profile.json, "median_ms")));
  json_dumpf(json_object_get(profile.json, "dims"), snug_json_value(json, "dims"), 0);
  snug_json_open(json, "sites", "[");
  for (size_t at = 0; at < json_array_size(rows_of(profile)); at++) {
    KernelTime row = row_at(profile, at);
    fprintf(snug_json_value(json, NULL), "[%d, %g, %g]", row.site, row.milliseconds, row.launches);
  }
  snug_json_close(json, "]");
  snug_json_close(json, "}");
}

void write_profiles(SnugJson *json, Profiles profiles) {
  snug_json_open(json, "profiles", "[");
  FOR_EACH (profile, profiles) {
    write_profile(json, profile);
  }
  snug_json_close(json, "]");
}
