// Ranks and prints the costs of launch sites. A kernel that is launched from several places in the
// program has a row for each.
#include "runner/profile.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 40 };

typedef struct ProfileRow {
  const SnugSiteInfo *site;
  double milliseconds; // This and the launches are for one call.
  double launches;
  double percent;
} ProfileRow;

bool snug_profile_init(SnugProfile *profile, const SnugModel *model) {
  *profile = (SnugProfile){
      .model = model,
      .costs = calloc((size_t)model->site_count + 1, sizeof *profile->costs),
      .ranking = calloc((size_t)model->site_count + 1, sizeof *profile->ranking),
  };
  return profile->costs != NULL && profile->ranking != NULL;
}

void snug_profile_free(SnugProfile *profile) {
  free(profile->costs);
  free(profile->ranking);
}

static int compare_costs(const void *left_item, const void *right_item) {
  const SnugSiteCost *left = *(const SnugSiteCost *const *)left_item;
  const SnugSiteCost *right = *(const SnugSiteCost *const *)right_item;
  if (left->nanoseconds != right->nanoseconds) {
    return left->nanoseconds > right->nanoseconds ? -1 : 1;
  }
  return (left > right) - (left < right);
}

void snug_profile_rank(SnugProfile *profile, int64_t calls) {
  profile->calls = calls;
  for (int i = 0; i < profile->model->site_count; i++) {
    if (profile->costs[i].launches > 0) {
      profile->ranking[profile->ranked++] = &profile->costs[i];
      profile->nanoseconds += profile->costs[i].nanoseconds;
    }
  }
  qsort(profile->ranking, (size_t)profile->ranked, sizeof *profile->ranking, compare_costs);
}

static ProfileRow row_at(const SnugProfile *profile, int rank) {
  const SnugSiteCost *cost = profile->ranking[rank];
  double nanoseconds = (double)cost->nanoseconds;
  return (ProfileRow){
      .site = &profile->model->sites[cost - profile->costs],
      .milliseconds = 1e-6 * nanoseconds / (double)profile->calls,
      .launches = (double)cost->launches / (double)profile->calls,
      .percent = nanoseconds > 0 ? 100 * nanoseconds / (double)profile->nanoseconds : 0,
  };
}

static int widen(int width, const char *text) {
  return (int)strlen(text) > width ? (int)strlen(text) : width;
}

void snug_profile_print_table(const SnugProfile *profile, bool full) {
  int shown = full || profile->ranked < MOST_ROWS ? profile->ranked : MOST_ROWS;
  int kernel_width = widen(0, "kernel");
  int place_width = widen(0, "source");
  for (int rank = 0; rank < shown; rank++) {
    kernel_width = widen(kernel_width, row_at(profile, rank).site->kernel);
    place_width = widen(place_width, row_at(profile, rank).site->place);
  }
  printf("\n%11s %6s %9s  %-*s  %-*s  %s\n", "ms per call", "share", "launches", kernel_width,
         "kernel", place_width, "source", "description");
  double rest = 0;
  for (int rank = 0; rank < profile->ranked; rank++) {
    ProfileRow row = row_at(profile, rank);
    if (rank < shown) {
      printf("%11.4f %5.1f%% %9.6g  %-*s  %-*s  %s\n", row.milliseconds, row.percent, row.launches,
             kernel_width, row.site->kernel, place_width, row.site->place, row.site->description);
    } else {
      rest += row.milliseconds;
    }
  }
  if (shown < profile->ranked) {
    printf("%11.4f in %d more, which --full lists\n", rest, profile->ranked - shown);
  }
}

void snug_profile_write_json(const SnugProfile *profile, SnugJson *json) {
  snug_json_open(json, "profile", "[\n");
  for (int rank = 0; rank < profile->ranked; rank++) {
    ProfileRow row = row_at(profile, rank);
    snug_json_open(json, NULL, "{");
    snug_json_string(json, "kernel", row.site->kernel);
    snug_json_real(json, "ms", row.milliseconds);
    snug_json_real(json, "percent", row.percent);
    fprintf(snug_json_value(json, "launches"), "%.9g", row.launches);
    snug_json_string(json, "source", row.site->place);
    snug_json_string(json, "description", row.site->description);
    snug_json_close(json, "}");
  }
  snug_json_close(json, "]");
}
