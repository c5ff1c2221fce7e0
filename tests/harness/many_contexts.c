// Uses many contexts of two models, `first` and `second`, whose one entry takes and gives
// f32[ROWS, COLUMNS].
//
//   many_contexts threads     eight threads each make, call and destroy a context, all at once
//   many_contexts leaks N     prints what the process holds before and after N contexts
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/core/snug.h"

enum { ROWS = 64, COLUMNS = 256, THREADS = 8, CALLS = 3, WARM_UP = 64 };

extern const SnugModel first_model;
extern const SnugModel second_model;

typedef struct User {
  int number;
  pthread_barrier_t *start; // Null for one that runs alone.
  float x[ROWS * COLUMNS];
  float y[ROWS * COLUMNS];
} User;

static void require(int condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "%s\n", message);
    exit(1);
  }
}

static const SnugModel *model_for(int number) {
  return number % 2 ? &second_model : &first_model;
}

static SnugContext *create(int number) {
  SnugContext *context = NULL;
  char error[SNUG_ERROR_BYTES];
  SnugOptions options = {.threads = 2, .seed = (uint64_t)number, .offload_folder = "."};
  require(snug_create(model_for(number), &options, &context, error) == SNUG_OK, error);
  return context;
}

static void call(SnugContext *context, User *user) {
  const void *inputs[] = {user->x};
  void *outputs[] = {user->y};
  SnugStatus status = snug_call(context, 0, NULL, inputs, outputs, NULL);
  require(status == SNUG_OK, snug_error(context));
}

static void *use(void *data) {
  User *user = data;
  for (int i = 0; i < ROWS * COLUMNS; i++) {
    user->x[i] = (float)((i + user->number) % 7) / 7;
  }
  if (user->start) {
    pthread_barrier_wait(user->start);
  }
  SnugContext *context = create(user->number);
  for (int i = 0; i < CALLS; i++) {
    call(context, user);
  }
  snug_destroy(context);
  return NULL;
}

// Prints, for each thread, whether it got the bits that it gets alone, and one of its values.
static void use_threads(void) {
  static User users[THREADS];
  static User alone;
  pthread_t threads[THREADS];
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    users[i].number = i;
    users[i].start = &start;
    require(pthread_create(&threads[i], NULL, use, &users[i]) == 0, "cannot start a thread");
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
  }
  for (int i = 0; i < THREADS; i++) {
    alone.number = i;
    use(&alone);
    int differences = 0;
    for (int at = 0; at < ROWS * COLUMNS; at++) {
      differences += alone.y[at] != users[i].y[at];
    }
    printf("%d %.9g\n", differences, alone.y[0]);
  }
  pthread_barrier_destroy(&start);
}

static int count_items(const char *folder) {
  DIR *listing = opendir(folder);
  require(listing != NULL, folder);
  int count = 0;
  while (readdir(listing)) {
    count++;
  }
  closedir(listing);
  return count;
}

// A thread that has been joined stays listed for a moment.
static int count_threads(void) {
  enum { DOTS = 2, TRIES = 1000, PAUSE_MICROSECONDS = 1000 };
  for (int i = 0; i < TRIES && count_items("/proc/self/task") > DOTS + 1; i++) {
    usleep(PAUSE_MICROSECONDS);
  }
  return count_items("/proc/self/task") - DOTS;
}

static void print_holdings(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  require(maps != NULL, "cannot read /proc/self/maps");
  unsigned long mapped = 0;
  char line[4096];
  while (fgets(line, sizeof line, maps)) {
    char *end = NULL;
    unsigned long start = strtoul(line, &end, 16);
    mapped += strstr(line, "[heap]") ? 0 : strtoul(end + 1, NULL, 16) - start;
  }
  fclose(maps);
  int threads = count_threads();
  int descriptors = count_items("/proc/self/fd");
  printf("heap %zu mapped %lu threads %d descriptors %d\n", mallinfo2().uordblks, mapped, threads,
         descriptors);
}

// Few are of the second model, whose file is slow to make. Now and then a context is called, and
// one fails to start after it has taken memory and threads.
static void churn(long count) {
  static User user;
  for (int i = 0; i < count; i++) {
    SnugContext *context = create(i % 50 == 1);
    if (i % 500 < 2) {
      call(context, &user);
      SnugContext *refused = NULL;
      SnugOptions options = {.threads = 2, .offload_folder = "no such folder"};
      require(snug_create(&second_model, &options, &refused, NULL) == SNUG_FILE_ERROR,
              "the second model does not offload");
    }
    snug_destroy(context);
  }
}

int main(int argc, char **argv) {
  if (argc == 3 && strcmp(argv[1], "leaks") == 0) {
    churn(WARM_UP);
    print_holdings(); // The first time, printing itself takes memory.
    print_holdings();
    churn(strtol(argv[2], NULL, 10));
    print_holdings();
  } else {
    use_threads();
  }
  return 0;
}
