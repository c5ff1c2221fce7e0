// Draws a bar for each step, or for the fullest of several steps where there are many.
#include "cli/report/chart.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/occupancy.h"
#include "support/sizes.h"

enum { ROWS = 5, COLUMNS = 64, EIGHTHS = 8 };

static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
static const char *const plain_blocks[EIGHTHS + 1] = {" ", ".", ".", ".", ":", ":", ":", "#", "#"};

static bool locale_is_utf8(void) {
  static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
  for (int i = 0; i < COUNT_OF(variables); i++) {
    const char *locale = getenv(variables[i]);
    if (locale && *locale) {
      return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
  }
  return false;
}

// Sets each column's height, in eighths of a row. Returns the first column that shows the peak.
static int measure_columns(Occupancy occupancy, int heights[COLUMNS]) {
  int64_t steps = occupancy.step_count;
  double most = (double)occupancy.live_bytes[occupancy.peak];
  int peak_column = 0;
  for (int column = COLUMNS - 1; column >= 0; column--) {
    int64_t first = column * steps / COLUMNS + 1;
    int64_t last = size_max(first, (column + 1) * steps / COLUMNS);
    int64_t bytes = 0;
    for (int64_t step = first; step <= last; step++) {
      bytes = size_max(bytes, occupancy.live_bytes[step]);
      peak_column = step == occupancy.peak ? column : peak_column;
    }
    heights[column] = (int)ceil((double)bytes / most * ROWS * EIGHTHS);
  }
  return peak_column;
}

static void print_row(const char *label, const int heights[COLUMNS], int floor) {
  const char *const *cells = locale_is_utf8() ? blocks : plain_blocks;
  int width = COLUMNS;
  while (width > 0 && heights[width - 1] <= floor) {
    width--;
  }
  printf("%12s |", label);
  for (int column = 0; column < width; column++) {
    fputs(cells[size_min(size_max(heights[column] - floor, 0), EIGHTHS)], stdout);
  }
  printf("\n");
}

void print_chart(const Program *program) {
  Occupancy occupancy = occupancy_of_fullest(program, SPACE_ARENA);
  const char *space = "the arena";
  if (occupancy.extent == 0) {
    occupancy = occupancy_of_fullest(program, SPACE_THREAD);
    space = "a thread's scratch";
  }
  if (occupancy.extent == 0) {
    return;
  }
  const Function *function = occupancy.routine->function;
  printf("\nLive in %s over the %d step%s of %s%s\n", space, occupancy.step_count,
         occupancy.step_count == 1 ? "" : "s",
         function->kind == FUNCTION_ENTRY ? "" : "the first value of ", function->name);
  int heights[COLUMNS];
  int peak_column = measure_columns(occupancy, heights);
  const char *most =
      string_of_bytes(program->module->context, occupancy.live_bytes[occupancy.peak]);
  for (int row = ROWS - 1; row >= 0; row--) {
    print_row(row == ROWS - 1 ? most : "", heights, row * EIGHTHS);
  }
  printf("%12s +", "0");
  for (int column = 0; column < COLUMNS; column++) {
    putchar(column == peak_column ? '^' : '-');
  }
  printf("\n%14speak (^) at step %d\n", "", occupancy.peak);
}
