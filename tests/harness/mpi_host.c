// Loads a distributed library named `model`, whose entry sums up to four floats, as a program would
// that knows nothing of its needs. The first argument is the library, and the second the scenario.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "runtime/core/snug.h"

#define FUNCTION(name) ((__typeof__(name) *)dlsym(library, #name))

static void *library;
static SnugContext *context;

static void *create(void *place) {
  char error[SNUG_ERROR_BYTES] = "";
  SnugStatus status = FUNCTION(snug_create)(dlsym(library, "model_model"), NULL, place, error);
  puts(status == SNUG_OK ? "created" : error);
  return NULL;
}

static void *call(void *unused) {
  float x[] = {1, 2, 4};
  float y = 0;
  SnugStatus status =
      FUNCTION(snug_call)(context, 0, (int64_t[]){3}, (const void *[]){x}, (void *[]){&y}, NULL);
  puts(status == SNUG_OK && y == 7 ? "summed" : FUNCTION(snug_error)(context));
  return unused;
}

static void on_another_thread(void *(*action)(void *), void *argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, action, argument);
  pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
  library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (library == NULL) {
    return 2;
  }
  int starts_mpi = strcmp(argv[2], "single") == 0;
  if (starts_mpi) {
    ((int (*)(int *, char ***))dlsym(library, "MPI_Init"))(NULL, NULL);
  }
  SnugContext *second = NULL;
  create(&context);
  on_another_thread(create, &second);
  on_another_thread(call, NULL);
  call(NULL);
  FUNCTION(snug_destroy)(second);
  FUNCTION(snug_destroy)(context);
  if (starts_mpi) {
    ((int (*)(void))dlsym(library, "MPI_Finalize"))();
  }
  return dlclose(library);
}
