// Loads a compiled program with dlopen.
#include "compiler/library.h"

#include <dlfcn.h>
#include <stdlib.h>

static void unload(void *handle) {
  dlclose(handle);
}

static void destroy_context(void *resource) {
  const Library *library = resource;
  library->destroy(library->context);
}

static void *find_symbol(Context *context, void *handle, const char *name) {
  void *symbol = dlsym(handle, name);
  if (!symbol) {
    fail_internal(context, "a compiled library lacks '%s'", name);
  }
  return symbol;
}

Library *library_open(Session *session, const CCompiler *compiler, Package package) {
  Context *context = session->context;
  const char *path = package_cached_library(compiler, &package);
  if (package.target.gemm == GEMM_OPENBLAS) {
    setenv("OPENBLAS_NUM_THREADS", "1", true); // It starts its threads as it is loaded.
  }
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    fail_with(context, STATUS_BAD_INPUT, "cannot load compiled code: %s", dlerror());
  }
  cleanups_add(session->cleanups, unload, handle);

  Library *library = NEW(context, Library);
  library->model = find_symbol(context, handle, string_format(context, "%s_model", package.name));
  library->call = find_symbol(context, handle, "snug_call");
  library->error = find_symbol(context, handle, "snug_error");
  library->read_state = find_symbol(context, handle, "snug_read_state");
  library->write_state = find_symbol(context, handle, "snug_write_state");
  library->reset = find_symbol(context, handle, "snug_reset");
  library->destroy = find_symbol(context, handle, "snug_destroy");
  library->create = find_symbol(context, handle, "snug_create");
  library->is_for_device = package.target.kind == TARGET_CUDA;
  return library;
}

SnugContext *library_context(Session *session, const Library *library, int threads) {
  Context *context = session->context;
  Library *own = COPY_ARRAY(context, Library, library, 1);
  SnugOptions settings = {.threads = threads, .seed = session->options.seed};
  // The session may be for a GPU while this library, which prepares its constants, is not.
  if (library->is_for_device) {
    settings.device = session->options.device;
  }
  char error[SNUG_ERROR_BYTES];
  SnugStatus status = library->create(library->model, &settings, &own->context, error);
  if (status != SNUG_OK) {
    fail_with(context, status == SNUG_NO_MEMORY ? STATUS_DOES_NOT_FIT : STATUS_BAD_INPUT, "%s",
              error);
  }
  cleanups_add(session->cleanups, destroy_context, own);
  return own->context;
}

const Library *library_load(Session *session, const CCompiler *compiler, Package package) {
  Library *library = library_open(session, compiler, package);
  library->context = library_context(session, library, session->options.threads);
  return library;
}
