// The named averages of an epoch or a validation, as the log and `after_valid` know them.
//
// Each name of a scalar output has a figure over all entries that have it. Where there are several
// entries, each also has its own: the `loss` of entry `valid_de_en` is `de_en_loss`.
#ifndef SNUG_RUNNER_TRAIN_FIGURES_H
#define SNUG_RUNNER_TRAIN_FIGURES_H

#include <stdio.h>

#include "runner/train/feeds.h"

typedef struct SnugFigure {
  char *name;
  const char *output;
  const SnugFeed *first; // It covers the feeds from here to `end`.
  const SnugFeed *end;
  bool is_whole; // It is a total of integers.
} SnugFigure;

typedef struct SnugFigures {
  SnugFigure *items;
  int count;
  int overall_count; // Those over all entries come first.
} SnugFigures;

// `stem` is the prefix, such as `valid_`, that is dropped from entries' names. Fails if two figures
// would have one name. The figures are to be freed whether or not this succeeds.
bool snug_figures_init(SnugFigures *figures, const SnugFeeds *feeds, const char *stem,
                       SnugIoError *error);
void snug_figures_free(SnugFigures *figures);

// Or null.
const SnugFigure *snug_figures_find(const SnugFigures *figures, const char *name);

// Whether it covers any batch. An entry need not be drawn in every epoch.
bool snug_figure_exists(const SnugFigure *figure);

// As of the feeds' present sums. That of `count` is its total.
double snug_figure_value(const SnugFigure *figure);

// The overall figure that is named `loss`, or else the first that is an entry's loss, or NaN.
double snug_figures_loss(const SnugFigures *figures);

// For people: the overall figures, as in "  loss 2.31  count 4096".
void snug_figures_print(const SnugFigures *figures, FILE *stream);

// A line for each entry, if there are several.
void snug_figures_print_entries(const SnugFigures *figures, FILE *stream);

#endif
