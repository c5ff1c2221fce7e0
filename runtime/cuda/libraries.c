// Finds the driver and cuBLAS when a context is made, so that a model links without them and can
// say what a machine lacks. Neither is ever unloaded: both leave handlers that run at exit.
#include "runtime/cuda/session.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, VERSION_PER_MAJOR = 1000, PATH_BYTES = 4096 };

typedef struct LibrarySymbol {
  const char *name; // Null ends a list.
  size_t field;
} LibrarySymbol;

#define DRIVER_SYMBOL(name, parameters) {#name, offsetof(SnugCuDriver, name)},
#define CUBLAS_SYMBOL(result, name, parameters) {#name, offsetof(SnugCublas, name)},

static const LibrarySymbol driver_symbols[] = {SNUG_CU_FUNCTIONS(DRIVER_SYMBOL){0}};
static const LibrarySymbol cublas_symbols[] = {SNUG_CUBLAS_FUNCTIONS(CUBLAS_SYMBOL){0}};

// Fills in a table of functions, and returns the name of one that is missing, or null.
static const char *bind_symbols(void *library, const LibrarySymbol *symbols, void *table) {
  const char *missing = NULL;
  for (const LibrarySymbol *symbol = symbols; symbol->name != NULL; symbol++) {
    void *address = dlsym(library, symbol->name);
    memcpy((char *)table + symbol->field, &address, sizeof address);
    missing = address == NULL ? symbol->name : missing;
  }
  return missing;
}

static bool lacks_driver(SnugSession *session, const char *reason) {
  return snug_cuda_fail(session, SNUG_WRONG_MACHINE,
                        "no CUDA driver was found (%s); install NVIDIA's, or compile the model "
                        "with --target cpu",
                        reason);
}

// An old driver also lacks functions, so its age is reported first.
bool snug_cuda_load_driver(SnugSession *session) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    return lacks_driver(session, dlerror());
  }
  SnugCuDriver *driver = &session->driver;
  const char *missing = bind_symbols(library, driver_symbols, driver);
  int version = 0;
  SnugCuResult result =
      driver->cuDriverGetVersion != NULL ? driver->cuDriverGetVersion(&version) : SNUG_CUDA_SUCCESS;
  if (result == SNUG_CUDA_ERROR_STUB_LIBRARY) {
    return lacks_driver(session, "libcuda.so.1 is the Toolkit's stub");
  }
  session->driver_major = version / VERSION_PER_MAJOR;
  session->driver_minor = version % VERSION_PER_MAJOR / 10;
  if (version > 0 && session->driver_major < OLDEST_MAJOR) {
    return snug_cuda_fail(session, SNUG_WRONG_MACHINE,
                          "the CUDA driver is too old: it supports CUDA %d.%d, and %d.0 is needed",
                          session->driver_major, session->driver_minor, OLDEST_MAJOR);
  }
  if (missing != NULL) {
    return snug_cuda_fail(session, SNUG_WRONG_MACHINE, "the CUDA driver has no function %s",
                          missing);
  }
  return snug_cuda_succeeded(session, "cuDriverGetVersion", result);
}

static void *open_cublas(int major) {
  const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
  char path[PATH_BYTES];
  snprintf(path, sizeof path, "libcublas.so.%d", major);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  for (size_t i = 0; library == NULL && i < sizeof toolkits / sizeof *toolkits; i++) {
    if (toolkits[i] != NULL && *toolkits[i] != '\0') {
      snprintf(path, sizeof path, "%s/lib64/libcublas.so.%d", toolkits[i], major);
      library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
  }
  return library;
}

// cuBLAS does not start on a driver of an earlier major version than its own.
bool snug_cuda_load_cublas(SnugSession *session) {
  bool takes_newest = session->driver_major >= NEWEST_MAJOR;
  void *library = takes_newest ? open_cublas(NEWEST_MAJOR) : NULL;
  library = library != NULL ? library : open_cublas(OLDEST_MAJOR);
  if (library == NULL) {
    return snug_cuda_fail(session, SNUG_WRONG_MACHINE,
                          "the model needs cuBLAS, but %s was found; install it, or name its "
                          "folder in LD_LIBRARY_PATH or the Toolkit's in CUDA_HOME",
                          takes_newest ? "neither libcublas.so.13 nor libcublas.so.12"
                                       : "no libcublas.so.12, which suits this driver,");
  }
  const char *missing = bind_symbols(library, cublas_symbols, &session->cublas);
  return missing == NULL ||
         snug_cuda_fail(session, SNUG_WRONG_MACHINE, "cuBLAS has no function %s", missing);
}
