// Finds NVRTC, declares the few of its functions that Snug calls, and checks what they return.
#include "codegen/toolchain/nvrtc.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "support/text.h"

#define ADVICE                                                                                     \
  "Install the CUDA Toolkit, version 12 or 13 (no GPU is needed to compile), and set CUDA_HOME\n"  \
  "if it is not in /usr/local/cuda. SNUG_NVRTC names the library itself."

typedef struct NvrtcProgram NvrtcProgram;

// Each function returns 0 or the number of an error.
struct Nvrtc {
  Context *context;
  const char *path;
  int major;
  int minor;
  int (*version)(int *major, int *minor);
  const char *(*error_string)(int error);
  int (*arch_count)(int *count);
  int (*archs)(int *archs);
  int (*create)(NvrtcProgram **program, const char *text, const char *path, int header_count,
                const char *const *header_texts, const char *const *header_paths);
  int (*compile)(NvrtcProgram *program, int option_count, const char *const *options);
  int (*destroy)(NvrtcProgram **program);
  struct Product {
    int (*size)(NvrtcProgram *program, size_t *size);
    int (*get)(NvrtcProgram *program, char *bytes);
  } log, cubin, ptx;
};

static void *open_in(Context *context, const char *folder) {
  void *handle = NULL;
  for (int major = 13; major >= 12 && !handle; major--) {
    handle = dlopen(string_format(context, "%slibnvrtc.so.%d", folder, major), RTLD_NOW);
  }
  return handle;
}

static void *open_library(Context *context) {
  const char *chosen = getenv("SNUG_NVRTC");
  if (chosen && *chosen) {
    void *handle = dlopen(chosen, RTLD_NOW);
    if (!handle) {
      fail_with(context, STATUS_BAD_INPUT,
                "--target cuda needs NVRTC, and SNUG_NVRTC cannot be loaded: %s\n" ADVICE,
                dlerror());
    }
    return handle;
  }
  void *handle = open_in(context, "");
  const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
  for (int i = 0; i < COUNT_OF(toolkits) && !handle; i++) {
    if (toolkits[i] && *toolkits[i]) {
      handle = open_in(context, path_join(context, toolkits[i], "lib64/"));
      handle = handle ? handle : open_in(context, path_join(context, toolkits[i], "lib/"));
    }
  }
  if (!handle) {
    fail_with(context, STATUS_BAD_INPUT,
              "--target cuda needs NVRTC (libnvrtc.so.13 or .12), which was not found\n" ADVICE);
  }
  return handle;
}

static void *find(Context *context, void *handle, const char *name) {
  void *function = dlsym(handle, name);
  if (!function) {
    fail_with(context, STATUS_BAD_INPUT, "that is not a recent NVRTC: %s\n" ADVICE, dlerror());
  }
  return function;
}

static void check(const Nvrtc *nvrtc, int error) {
  if (error) {
    fail_with(nvrtc->context, STATUS_BAD_INPUT, "'%s' failed: %s", nvrtc->path,
              nvrtc->error_string(error));
  }
}

// NVRTC loads its library of built-ins by bare name, which fails if that is not on the system's
// search path. Loading it here first, by its full path, makes that request succeed.
static void load_builtins(const Nvrtc *nvrtc) {
  Context *context = nvrtc->context;
  dlopen(string_format(context, "%s/libnvrtc-builtins.so.%d.%d", path_folder(context, nvrtc->path),
                       nvrtc->major, nvrtc->minor),
         RTLD_NOW);
}

const Nvrtc *nvrtc_load(Context *context) {
  void *handle = open_library(context);
  Nvrtc *nvrtc = NEW(context, Nvrtc);
  *nvrtc = (Nvrtc){
      .context = context,
      .version = find(context, handle, "nvrtcVersion"),
      .error_string = find(context, handle, "nvrtcGetErrorString"),
      .arch_count = find(context, handle, "nvrtcGetNumSupportedArchs"),
      .archs = find(context, handle, "nvrtcGetSupportedArchs"),
      .create = find(context, handle, "nvrtcCreateProgram"),
      .compile = find(context, handle, "nvrtcCompileProgram"),
      .destroy = find(context, handle, "nvrtcDestroyProgram"),
      .log.size = find(context, handle, "nvrtcGetProgramLogSize"),
      .log.get = find(context, handle, "nvrtcGetProgramLog"),
      .cubin.size = find(context, handle, "nvrtcGetCUBINSize"),
      .cubin.get = find(context, handle, "nvrtcGetCUBIN"),
      .ptx.size = find(context, handle, "nvrtcGetPTXSize"),
      .ptx.get = find(context, handle, "nvrtcGetPTX"),
  };
  Dl_info library;
  if (!dladdr((void *)nvrtc->version, &library)) {
    fail_internal(context, "NVRTC is loaded, but from no file");
  }
  nvrtc->path = library.dli_fname;
  check(nvrtc, nvrtc->version(&nvrtc->major, &nvrtc->minor));
  load_builtins(nvrtc);
  return nvrtc;
}

Digest nvrtc_identity(const Nvrtc *nvrtc) {
  Digest identity = {0};
  digest_string(&identity,
                string_format(nvrtc->context, "%s %d.%d", nvrtc->path, nvrtc->major, nvrtc->minor));
  digest_file(nvrtc->context, &identity, nvrtc->path);
  return identity;
}

void nvrtc_check_target(const Nvrtc *nvrtc, const Target *target) {
  int count = 0;
  check(nvrtc, nvrtc->arch_count(&count));
  int *supported = NEW_ARRAY(nvrtc->context, int, count);
  check(nvrtc, nvrtc->archs(supported));
  for (int wanted = 0; wanted < target->arch_count; wanted++) {
    Text choices = text_new(nvrtc->context);
    bool is_supported = false;
    for (int i = 0; i < count; i++) {
      is_supported |= supported[i] == target->archs[wanted];
      text_format(&choices, "%ssm_%d", i > 0 ? ", " : "", supported[i]);
    }
    if (!is_supported) {
      fail_with(nvrtc->context, STATUS_BAD_USAGE,
                "NVRTC %d.%d makes no code for sm_%d; --arch can be %s", nvrtc->major, nvrtc->minor,
                target->archs[wanted], text_string(&choices));
    }
  }
}

static char *fetch(const Nvrtc *nvrtc, NvrtcProgram *program, struct Product product,
                   size_t *size) {
  check(nvrtc, product.size(program, size));
  char *bytes = NEW_ARRAY(nvrtc->context, char, *size + 1);
  check(nvrtc, product.get(program, bytes));
  return bytes;
}

static void save(const Nvrtc *nvrtc, NvrtcProgram *program, struct Product product,
                 const char *path) {
  size_t size = 0;
  const char *bytes = fetch(nvrtc, program, product, &size);
  file_write(nvrtc->context, path, bytes, size);
}

void nvrtc_compile(const Nvrtc *nvrtc, const NvrtcRequest *request, const char *cubin_path,
                   const char *ptx_path) {
  NvrtcProgram *program = NULL;
  check(nvrtc, nvrtc->create(&program, request->text, request->path, request->header_paths.count,
                             request->header_texts.items, request->header_paths.items));
  int error = nvrtc->compile(program, request->options.count, request->options.items);
  if (error) {
    size_t size = 0;
    const char *log = fetch(nvrtc, program, nvrtc->log, &size);
    nvrtc->destroy(&program);
    fail_with(nvrtc->context, STATUS_BAD_INPUT, "%s\n%s", nvrtc->error_string(error), log);
  }
  save(nvrtc, program, nvrtc->cubin, cubin_path);
  if (ptx_path) {
    save(nvrtc, program, nvrtc->ptx, ptx_path);
  }
  check(nvrtc, nvrtc->destroy(&program));
}
