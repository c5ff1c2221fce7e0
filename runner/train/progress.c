// The progress line: the loss and the speed of the latest steps, and the time left.
#include "runner/train/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "runner/process.h"

#define REDRAW_SECONDS 0.25
#define LINE_SECONDS 10.0
#define LONGEST_WAIT 1e9

void snug_progress_start(SnugProgress *progress, double done) {
  double now = snug_now_seconds();
  *progress = (SnugProgress){
      .is_terminal = isatty(STDERR_FILENO) != 0,
      .started_at = now,
      .started_done = done,
      .shown_at = now,
  };
}

void snug_progress_clear(SnugProgress *progress) {
  if (progress->is_drawn) {
    fputs("\r\033[K", stderr);
  }
  progress->is_drawn = false;
}

void snug_progress_step(SnugProgress *progress, uint64_t epoch, uint64_t step, double done,
                        int64_t items, double loss) {
  progress->steps++;
  progress->items += items;
  progress->loss_sum += loss;
  double now = snug_now_seconds();
  double seconds = now - progress->shown_at;
  bool is_first = progress->shown_at == progress->started_at;
  if (!is_first && seconds < (progress->is_terminal ? REDRAW_SECONDS : LINE_SECONDS)) {
    return;
  }
  double pace = (now - progress->started_at) / (done - progress->started_done);
  int64_t left = (int64_t)fmax(0, fmin(pace * (1 - done), LONGEST_WAIT));
  snug_progress_clear(progress);
  fprintf(stderr, "epoch %" PRIu64 "  step %" PRIu64, epoch, step);
  if (!isnan(loss)) {
    fprintf(stderr, "  loss %.5g", progress->loss_sum / (double)progress->steps);
  }
  fprintf(stderr, "  %.1f examples/s", (double)progress->items / seconds);
  // With several entries, the part that is done stays put until the last of them is drawn.
  if (done > progress->started_done) {
    fprintf(stderr, "  %" PRId64 ":%02d:%02d left", left / 3600, (int)(left / 60 % 60),
            (int)(left % 60));
  }
  fputs(progress->is_terminal ? "" : "\n", stderr);
  progress->is_drawn = progress->is_terminal;
  progress->shown_at = now;
  progress->steps = progress->items = 0;
  progress->loss_sum = 0;
}
