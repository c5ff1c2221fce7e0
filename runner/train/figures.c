// Computes the named averages from the feeds' sums. An overall one pools those sums, so each batch
// has the same weight in it as in its own entry's.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runner/train/figures.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"

static bool is_total(const SnugFigure *figure) {
  return strcmp(figure->output, "count") == 0;
}

static bool is_whole(const SnugFigure *figure) {
  bool whole = is_total(figure);
  for (const SnugFeed *feed = figure->first; whole && feed < figure->end; feed++) {
    int output = feed->means.count_output;
    whole = output < 0 || !snug_element_is_float(feed->entry->outputs[output].element);
  }
  return whole;
}

// The label is empty for an overall figure.
static bool add_figure(SnugFigures *figures, SnugFigure figure, const char *label,
                       SnugIoError *error) {
  if (asprintf(&figure.name, "%s%s%s", label, *label != '\0' ? "_" : "", figure.output) < 0) {
    return snug_io_no_memory(error);
  }
  bool is_new = snug_figures_find(figures, figure.name) == NULL;
  figure.is_whole = is_whole(&figure);
  figures->items[figures->count++] = figure;
  return is_new ||
         snug_io_misuse(error,
                        "output '%s' of entry '%s' would be logged as '%s', and so would another; "
                        "rename the output or the entry",
                        figure.output, figure.first->entry->name, figure.name);
}

static bool add_overall(SnugFigures *figures, const SnugFeeds *feeds, const SnugEntryInfo *entry,
                        SnugIoError *error) {
  SnugFigure figure = {.first = feeds->items, .end = feeds->items + feeds->count};
  for (int i = 0; i < entry->output_count; i++) {
    figure.output = entry->outputs[i].name;
    if (entry->outputs[i].rank == 0 && snug_figures_find(figures, figure.output) == NULL &&
        !add_figure(figures, figure, "", error)) {
      return false;
    }
  }
  return true;
}

static bool add_own(SnugFigures *figures, const SnugFeed *feed, const char *stem,
                    SnugIoError *error) {
  const SnugEntryInfo *entry = feed->entry;
  size_t length = strlen(stem);
  bool has_stem = strncmp(entry->name, stem, length) == 0 && entry->name[length] != '\0';
  for (int i = 0; i < entry->output_count; i++) {
    SnugFigure figure = {.output = entry->outputs[i].name, .first = feed, .end = feed + 1};
    if (entry->outputs[i].rank == 0 &&
        !add_figure(figures, figure, entry->name + (has_stem ? length : 0), error)) {
      return false;
    }
  }
  return true;
}

bool snug_figures_init(SnugFigures *figures, const SnugFeeds *feeds, const char *stem,
                       SnugIoError *error) {
  size_t outputs = 0;
  for (int i = 0; i < feeds->count; i++) {
    outputs += (size_t)feeds->items[i].entry->output_count;
  }
  *figures = (SnugFigures){.items = calloc(2 * outputs + 1, sizeof *figures->items)};
  if (figures->items == NULL) {
    return snug_io_no_memory(error);
  }
  bool ok = true;
  for (int i = 0; ok && i < feeds->count; i++) {
    ok = add_overall(figures, feeds, feeds->items[i].entry, error);
  }
  figures->overall_count = figures->count;
  for (int i = 0; ok && feeds->count > 1 && i < feeds->count; i++) {
    ok = add_own(figures, &feeds->items[i], stem, error);
  }
  return ok;
}

void snug_figures_free(SnugFigures *figures) {
  for (int i = 0; i < figures->count; i++) {
    free(figures->items[i].name);
  }
  free(figures->items);
}

const SnugFigure *snug_figures_find(const SnugFigures *figures, const char *name) {
  for (int i = 0; i < figures->count; i++) {
    if (strcmp(figures->items[i].name, name) == 0) {
      return &figures->items[i];
    }
  }
  return NULL;
}

bool snug_figure_exists(const SnugFigure *figure) {
  for (const SnugFeed *feed = figure->first; feed < figure->end; feed++) {
    if (feed->means.items > 0 && snug_find_scalar(feed->entry, figure->output) >= 0) {
      return true;
    }
  }
  return false;
}

double snug_figure_value(const SnugFigure *figure) {
  double sum = 0;
  double weight = 0;
  for (const SnugFeed *feed = figure->first; feed < figure->end; feed++) {
    int output = snug_find_scalar(feed->entry, figure->output);
    if (output >= 0) {
      sum += feed->means.sums[output];
      weight += feed->means.weight;
    }
  }
  return is_total(figure) ? weight : sum / weight;
}

static bool is_a_loss(const SnugFigure *figure) {
  for (const SnugFeed *feed = figure->first; feed < figure->end; feed++) {
    int output = snug_find_scalar(feed->entry, figure->output);
    if (output >= 0 && output == feed->means.loss_output) {
      return true;
    }
  }
  return false;
}

double snug_figures_loss(const SnugFigures *figures) {
  const SnugFigure *loss = snug_figures_find(figures, "loss");
  for (int i = 0; loss == NULL && i < figures->overall_count; i++) {
    loss = is_a_loss(&figures->items[i]) ? &figures->items[i] : NULL;
  }
  return loss != NULL ? snug_figure_value(loss) : NAN;
}

static void print_figure(const SnugFigure *figure, FILE *stream) {
  if (snug_figure_exists(figure)) {
    fprintf(stream, "  %s %.*g", figure->output, is_total(figure) ? 15 : 5,
            snug_figure_value(figure));
  }
}

void snug_figures_print(const SnugFigures *figures, FILE *stream) {
  for (int i = 0; i < figures->overall_count; i++) {
    print_figure(&figures->items[i], stream);
  }
}

void snug_figures_print_entries(const SnugFigures *figures, FILE *stream) {
  const SnugFigure *end = figures->items + figures->count;
  for (const SnugFigure *figure = figures->items + figures->overall_count; figure < end;) {
    const SnugFeed *feed = figure->first;
    fprintf(stream, "  %s:%s", feed->entry->name, feed->means.items > 0 ? "" : "  no steps");
    for (; figure < end && figure->first == feed; figure++) {
      print_figure(figure, stream);
    }
    fputs("\n", stream);
  }
}
