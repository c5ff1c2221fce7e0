// Keeps OpenBLAS from starting threads. Only an executable that uses it links this file.
//
// The library starts a thread for each core as it is loaded, before `main` could ask it not to, and
// each has a stack and buffers that no plan accounts for. So the process is confined to one core
// while libraries are initialised: from the executable's pre-initialiser to its constructor.
#include <sched.h>
#include <stdbool.h>

// The loader passes nothing from one function to the other.
static cpu_set_t all_cores;
static bool is_confined;

static void confine(void) {
  if (sched_getaffinity(0, sizeof all_cores, &all_cores) != 0) {
    return;
  }
  int core = 0;
  while (!CPU_ISSET(core, &all_cores)) {
    core++;
  }
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(core, &one_core);
  is_confined = sched_setaffinity(0, sizeof one_core, &one_core) == 0;
}

__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = confine;

__attribute__((constructor)) static void release(void) {
  if (is_confined) {
    sched_setaffinity(0, sizeof all_cores, &all_cores);
  }
}
