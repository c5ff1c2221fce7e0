// Compiles a CUDA model's kernels through the cache, and lists the results for the linker.
//
// Each architecture is compiled in a child process. They thus run in parallel, and NVRTC's memory,
// which is much more than the compiler's, is released as soon as each is done.
#include "codegen/toolchain/images.h"

#include <string.h>

#include "support/text.h"

typedef struct ImageJob {
  const Nvrtc *nvrtc;
  NvrtcRequest request;
  Image cubin;
  Image ptx; // Without a path, it is not wanted.
  const char *cubin_draft;
  const char *ptx_draft;
} ImageJob;

static NvrtcRequest request_for(Context *context, const Target *target, SourceFiles sources,
                                int arch) {
  NvrtcRequest request = {0};
  FOR_EACH (source, sources) {
    if (string_ends_with(source.path, ".cu")) {
      request.path = source.path;
      request.text = source.text;
      SourceFiles headers = source_headers(context, source, sources);
      FOR_EACH (header, headers) {
        PUSH(context, request.header_paths, header.path);
        PUSH(context, request.header_texts, header.text);
      }
    }
  }
  if (!request.path) {
    fail_internal(context, "a CUDA model has no file of kernels");
  }
  PUSH(context, request.options, string_format(context, "--gpu-architecture=sm_%d", arch));
  words_split(context, &request.options, device_flags(target));
  return request;
}

static ImageJob *plan_compilation(Cache *cache, const Package *package, SourceFiles sources,
                                  int arch) {
  ImageJob *compilation = NEW(cache->context, ImageJob);
  compilation->nvrtc = package->nvrtc;
  compilation->request = request_for(cache->context, &package->target, sources, arch);
  Digest key = nvrtc_identity(package->nvrtc);
  digest_string(&key, compilation->request.text);
  digest_strings(&key, compilation->request.header_texts);
  digest_strings(&key, compilation->request.options);
  const char *label = string_format(cache->context, "sm_%d", arch);
  compilation->cubin = (Image){arch, false, cache_path(cache, label, key, ".cubin")};
  if (arch == package->target.archs[0]) {
    compilation->ptx = (Image){arch, true, cache_path(cache, label, key, ".ptx")};
  }
  return compilation;
}

static void compile(void *data) {
  const ImageJob *compilation = data;
  nvrtc_compile(compilation->nvrtc, &compilation->request, compilation->cubin_draft,
                compilation->ptx_draft);
}

static void run_compilations(Cache *cache, Job *jobs, int count) {
  const Job *failed = jobs_run(cache, jobs, count);
  if (failed) {
    fail_with(cache->context, STATUS_BAD_INPUT, "NVRTC cannot compile the kernels for sm_%d:\n%s",
              ((const ImageJob *)failed->data)->cubin.arch,
              failed->start_error ? strerror(failed->start_error) : failed->output);
  }
  for (int i = 0; i < count; i++) {
    const ImageJob *compilation = jobs[i].data;
    cache_store(cache, compilation->cubin_draft, compilation->cubin.path);
    if (compilation->ptx_draft) {
      cache_store(cache, compilation->ptx_draft, compilation->ptx.path);
    }
  }
}

Images images_compile(Cache *cache, const Package *package, SourceFiles sources) {
  Context *context = cache->context;
  Images images = {0};
  Image ptx = {0};
  Vector(Job) jobs = {0};
  for (int i = 0; i < package->target.arch_count; i++) {
    ImageJob *compilation = plan_compilation(cache, package, sources, package->target.archs[i]);
    bool wants_ptx = compilation->ptx.path != NULL;
    PUSH(context, images, compilation->cubin);
    ptx = wants_ptx ? compilation->ptx : ptx;
    if (!cache_has(compilation->cubin.path) || (wants_ptx && !cache_has(ptx.path))) {
      compilation->cubin_draft = cache_draft(cache, "kernels.cubin");
      compilation->ptx_draft = wants_ptx ? cache_draft(cache, "kernels.ptx") : NULL;
      Job job = {.action = compile, .data = compilation};
      PUSH(context, job.words, "NVRTC");
      PUSH(context, jobs, job);
    }
  }
  run_compilations(cache, jobs.items, jobs.count);
  PUSH(context, images, ptx);
  return images;
}

// The list has the layout of SnugCudaImage in runtime/cuda/launch.h.
SourceFile images_source(Context *context, const char *name, Images images) {
  Text text = text_new(context);
  text_append(&text, "/* The model's kernels, and a list of them as SnugCudaImage. */\n"
                     "  .section .rodata\n");
  for (int i = 0; i < images.count; i++) {
    text_format(&text, "  .balign 64\n.Limage_%d:\n  .incbin %s\n", i,
                assembly_string(context, images.items[i].path));
  }
  text_format(&text,
              "  .section .data.rel.ro, \"aw\"\n"
              "  .balign 8\n"
              "  .globl %s_images\n"
              "  .hidden %s_images\n"
              "%s_images:\n",
              name, name, name);
  for (int i = 0; i < images.count; i++) {
    text_format(&text, "  .long %d\n  .byte %d, 0, 0, 0\n  .quad .Limage_%d\n",
                images.items[i].arch, images.items[i].is_ptx, i);
  }
  text_append(&text, "  .quad 0, 0\n  .section .note.GNU-stack, \"\", %progbits\n");
  return (SourceFile){.path = string_format(context, "%s-images.S", name),
                      .text = text_string(&text),
                      .length = text.length,
                      .part = PART_MODEL};
}
