// Starts threads and joins them.
#include "support/threads.h"

#include <pthread.h>

typedef struct Helper {
  pthread_t thread;
  void (*work)(void *data, int thread);
  void *data;
  int number;
} Helper;

static void *run_helper(void *data) {
  const Helper *helper = data;
  helper->work(helper->data, helper->number);
  return NULL;
}

void threads_run(int count, void (*work)(void *data, int thread), void *data) {
  Helper helpers[MOST_THREADS];
  int started = 1;
  for (; started < count && started < MOST_THREADS; started++) {
    helpers[started] = (Helper){.work = work, .data = data, .number = started};
    if (pthread_create(&helpers[started].thread, NULL, run_helper, &helpers[started]) != 0) {
      break;
    }
  }
  work(data, 0);
  while (--started > 0) {
    pthread_join(helpers[started].thread, NULL);
  }
}
