// Compiles a package's sources through the cache.
//
// Every C file's object is cached, a generated file's too, so that new weights cost only a link.
// Most of the runtime is the same for every model and CPU, so Snug carries its objects, and uses
// them unless the user names a compiler.
#include "codegen/toolchain/objects.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codegen/toolchain/images.h"
#include "support/text.h"

extern const EmbeddedFile prebuilt_files[]; // See cmake/Prebuilt.cmake.

// An object that the cache lacks, and the place where it is made.
typedef struct Draft {
  const ObjectFile *object;
  const char *path;
} Draft;

// Only kernels and the runtime repay the full optimiser. A model's tables are nearly all data, and
// its steps only pass arguments, which in a deep model's long files gains nothing at all.
static const char *lesser_effort(SourceFile source) {
  enum { LONG_BYTES = 128 << 10 };
  if (source.is_generated && string_ends_with(source.path, "_steps.c")) {
    return source.length > LONG_BYTES ? "-O0" : "-O1";
  }
  return source.is_generated && !source.uses_target ? "-O0" : "";
}

static const char *flags_for(const Objects *objects, SourceFile source) {
  if (string_ends_with(source.path, ".S")) {
    // It needs no preprocessor, whose flags Clang then finds unused.
    return "-x assembler -Wno-unused-command-line-argument -c";
  }
  return string_format(objects->compiler->cache->context, COMPILE_FLAGS " %s %s -pipe -c",
                       lesser_effort(source),
                       source.uses_target ? objects->package->target.cc_flag : "");
}

static bool uses_mpi(SourceFile source) {
  return string_starts_with(source.path, DISTRIBUTED_FOLDER);
}

static const EmbeddedFile *find_prebuilt(const CCompiler *compiler, SourceFile source) {
  if (compiler->is_named || source.uses_target) {
    return NULL;
  }
  const char *path = string_format(compiler->cache->context, "%s.o", source.path);
  const EmbeddedFile *file = prebuilt_files;
  while (file->path && strcmp(file->path, path) != 0) {
    file++;
  }
  return file->path && compiler_is_for_host(compiler) ? file : NULL;
}

static Digest key_of(const Objects *objects, const ObjectFile *object) {
  Digest key = {0};
  if (object->prebuilt) {
    digest_bytes(&key, object->prebuilt->text, object->prebuilt->length);
    return key;
  }
  key = objects->compiler->identity;
  digest_string(&key, flags_for(objects, object->source));
  if (uses_mpi(object->source)) {
    digest_bytes(&key, &objects->mpi.identity, sizeof(Digest));
  }
  digest_bytes(&key, object->source.text, object->source.length);
  FOR_EACH (header, object->headers) {
    digest_bytes(&key, header.text, header.length);
  }
  return key;
}

static ObjectFile plan_object(const Objects *objects, SourceFile source) {
  Cache *cache = objects->compiler->cache;
  ObjectFile object = {source, .prebuilt = find_prebuilt(objects->compiler, source)};
  if (!object.prebuilt) {
    object.headers = source_headers(cache->context, source, objects->sources);
  }
  object.path = cache_path(cache, path_stem(cache->context, source.path), key_of(objects, &object),
                           source_is_header(source) ? ".gch" : ".o");
  return object;
}

static void store_bytes(Cache *cache, const char *path, const void *bytes, size_t length) {
  const char *draft = cache_draft(cache, "bytes");
  file_write(cache->context, draft, bytes, length);
  cache_store(cache, draft, path);
}

// The path holds the block's digest, so the object that includes it can be cached.
static const char *cached_text(Cache *cache, TextBlock text) {
  Digest key = {0};
  digest_bytes(&key, text.bytes, text.length);
  const char *path = cache_path(cache, "text", key, ".bin");
  if (!cache_has(path)) {
    store_bytes(cache, path, text.bytes, text.length);
  }
  return path;
}

Objects objects_plan(const CCompiler *compiler, const Package *package, SourcePart last) {
  Context *context = compiler->cache->context;
  Objects objects = {compiler, package, .sources = package_sources(context, package, last)};
  if (package->target.fewest_ranks > 0) {
    objects.mpi = mpi_flags(compiler->cache);
  }
  if (package->target.kind == TARGET_CUDA) {
    // The images' paths hold their digests, so the object that lists them can be cached too.
    Images images = images_compile(compiler->cache, package, objects.sources);
    PUSH(context, objects.sources, images_source(context, package->name, images));
  }
  if (package->text.bytes) {
    PUSH(context, objects.sources,
         text_source(context, package, cached_text(compiler->cache, package->text)));
  }
  FOR_EACH (source, objects.sources) {
    if (string_ends_with(source.path, ".c") || string_ends_with(source.path, ".S")) {
      PUSH(context, objects.files, plan_object(&objects, source));
    }
  }
  return objects;
}

// The #line keeps the temporary folder out of messages, and out of GCC's assembly, where a quote in
// it would not be escaped.
static void write_source(Context *context, const char *folder, SourceFile source) {
  const char *path = path_join(context, folder, source.path);
  if (path_is_file(path)) {
    return;
  }
  Text text = text_new(context);
  if (!string_ends_with(source.path, ".S")) {
    text_format(&text, "#line 1 \"%s\"\n", source.path);
  }
  text_append_bytes(&text, source.text, source.length);
  file_write(context, path, text.bytes, text.length);
}

// Writes the files that the job reads, too.
static Job compile_job(const Objects *objects, const char *folder, Draft draft) {
  Context *context = objects->compiler->cache->context;
  SourceFile source = draft.object->source;
  write_source(context, folder, source);
  FOR_EACH (header, draft.object->headers) {
    write_source(context, folder, header);
  }
  Job job = compiler_job(objects->compiler, flags_for(objects, source));
  const char *words[] = {"-iquote", folder, path_join(context, folder, source.path), "-o",
                         draft.path};
  words_append(context, &job.words, (Strings){words, COUNT_OF(words), 0});
  words_append(context, &job.words, uses_mpi(source) ? objects->mpi.compile : (Strings){0});
  return job;
}

// Parsing the header takes a third of a small model's kernels' time. GCC reads a precompiled one in
// its place if that lies beside it. Clang would insist on the files that it was made from.
static void precompile_kernel_header(const Objects *objects, const char *folder) {
  Cache *cache = objects->compiler->cache;
  SourceFile source = *sources_find(objects->sources, KERNEL_HEADER);
  source.uses_target = true;
  ObjectFile header = plan_object(objects, source);
  if (!cache_has(header.path)) {
    Draft draft = {&header, cache_draft(cache, "header.gch")};
    Job job = compile_job(objects, folder, draft);
    compiler_run(objects->compiler, &job, 1);
    cache_store(cache, draft.path, header.path);
  }
  // Where there are no links, the header is parsed as usual.
  (void)!symlink(header.path, path_join(cache->context, folder, KERNEL_HEADER ".gch"));
}

// A guess at the time, in bytes of generated kernels. The runtime's kernels are short files that
// unroll into long ones.
static size_t effort_of(SourceFile source) {
  if (*lesser_effort(source)) {
    return source.length / 8;
  }
  return source.uses_target && !source.is_generated ? SIZE_MAX : source.length;
}

static int compare_slowest_first(const void *left, const void *right) {
  size_t a = effort_of(((const Draft *)left)->object->source);
  size_t b = effort_of(((const Draft *)right)->object->source);
  return (a < b) - (a > b);
}

const char *objects_make(const Objects *objects, SourceFile constants) {
  Cache *cache = objects->compiler->cache;
  Context *context = cache->context;
  Draft uncached = {&(ObjectFile){.source = constants}, cache_draft(cache, "constants.o")};
  Vector(Draft) drafts = {0};
  PUSH(context, drafts, uncached);
  FOR_EACH (object, objects->files) {
    if (cache_has(object.path)) {
      continue;
    }
    if (object.prebuilt) {
      store_bytes(cache, object.path, object.prebuilt->text, object.prebuilt->length);
    } else {
      PUSH(context, drafts,
           (Draft){&objects->files.items[object_at], cache_draft(cache, "object.o")});
    }
  }
  qsort(drafts.items, (size_t)drafts.count, sizeof(Draft), compare_slowest_first);
  const char *folder = cache_draft(cache, "sources");
  Vector(Job) jobs = {0};
  bool has_kernels = false;
  FOR_EACH (draft, drafts) {
    PUSH(context, jobs, compile_job(objects, folder, draft));
    has_kernels |= sources_find(draft.object->headers, KERNEL_HEADER) != NULL;
  }
  if (has_kernels && objects->compiler->is_gcc) {
    precompile_kernel_header(objects, folder);
  }
  compiler_run(objects->compiler, jobs.items, jobs.count);
  FOR_EACH (draft, drafts) {
    if (draft.object->path) {
      cache_store(cache, draft.path, draft.object->path);
    }
  }
  return uncached.path;
}
