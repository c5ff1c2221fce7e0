// Links a package's objects into an executable or libraries.
//
// The constants' object is made afresh. Large constants are left out of it, and appended to the
// linked program.
#include "codegen/toolchain/append.h"
#include "codegen/toolchain/identity.h"
#include "codegen/toolchain/objects.h"
#include "support/text.h"

typedef struct LinkPlan {
  Context *context;
  const CCompiler *compiler;
  const Package *package;
  Objects objects;
  const char *constants; // Their object.
  FileRange data;        // Their bytes. The path is null while a placeholder stands for them.
} LinkPlan;

static LinkPlan plan_build(const CCompiler *compiler, const Package *package, SourcePart last) {
  return (LinkPlan){compiler->cache->context, compiler, package,
                    .objects = objects_plan(compiler, package, last)};
}

static void save_constants(LinkPlan *build) {
  build->data.path = cache_draft(build->compiler->cache, "constants.bin");
  build->data.bytes = constants_save(build->package, build->data.path, 0);
}

static void compile_objects(LinkPlan *build) {
  if (!build->data.path && !constants_are_large(build->package)) {
    save_constants(build);
  }
  SourceFile constants = constants_source(build->context, build->package, build->data.path);
  build->constants = objects_make(&build->objects, constants);
}

static void add_objects(const LinkPlan *build, Job *job, SourcePart first, SourcePart last) {
  FOR_EACH (object, build->objects.files) {
    if (object.source.part >= first && object.source.part <= last) {
      PUSH(build->context, job->words, object.path);
    }
  }
}

static Job link_job(const LinkPlan *build, const char *flags, const char *path) {
  Job job = compiler_job(build->compiler, flags);
  PUSH(build->context, job.words, "-o");
  PUSH(build->context, job.words, path);
  return job;
}

static void add_libraries(const LinkPlan *build, Job *job) {
  words_append(build->context, &job->words, build->objects.mpi.link);
  words_split(build->context, &job->words, model_libraries(&build->package->target));
}

// With a linker that cannot give the placeholder room, large constants go the way of small ones.
static void link_program(LinkPlan *build, Job (*job_for)(const LinkPlan *, const char *),
                         const char *path) {
  compile_objects(build);
  Job job = job_for(build, path);
  if (build->data.path) {
    compiler_run(build->compiler, &job, 1);
    return;
  }
  PUSH(build->context, job.words, FAR_CONSTANTS_FLAG);
  if (!jobs_run(build->compiler->cache, &job, 1)) {
    build->data = append_to_program(build->package, path);
  }
  if (!build->data.path) {
    save_constants(build);
    link_program(build, job_for, path);
  }
}

static Job executable_job(const LinkPlan *build, const char *path) {
  Job job = link_job(build, LINK_FLAGS, path);
  add_objects(build, &job, PART_MODEL, PART_RUNNER);
  PUSH(build->context, job.words, build->constants);
  words_split(build->context, &job.words, runner_libraries(build->package->text));
  add_libraries(build, &job);
  return job;
}

void package_executable(const CCompiler *compiler, const Package *package, const char *path) {
  LinkPlan build = plan_build(compiler, package, PART_RUNNER);
  link_program(&build, executable_job, path);
}

static Job shared_job(const LinkPlan *build, const char *path) {
  Job job = link_job(build, SHARED_FLAGS, path);
  PUSH(build->context, job.words, "-Xlinker");
  PUSH(build->context, job.words, string_format(build->context, "-soname=%s", path_name(path)));
  add_objects(build, &job, PART_MODEL, PART_CORE);
  PUSH(build->context, job.words, build->constants);
  words_split(build->context, &job.words, shared_libraries(build->package->text));
  add_libraries(build, &job);
  return job;
}

// The kernels have the same names for every CPU. So that each model in a program keeps its own,
// they are joined with the generated code into one object that shows only the model's names. The
// constants stay out of it, since joining and hiding would each copy them.
static void link_static(const LinkPlan *build, const char *path) {
  Context *context = build->context;
  const char *model = cache_draft(build->compiler->cache, "model.o");
  Job join = link_job(build, "-r -nostdlib", model);
  add_objects(build, &join, PART_MODEL, PART_MODEL);
  compiler_run(build->compiler, &join, 1);

  Job hide = compiler_tool_job(build->compiler, "objcopy", "--wildcard --keep-global-symbol");
  PUSH(context, hide.words, string_format(context, "%s_*", build->package->name));
  PUSH(context, hide.words, model);
  compiler_run(build->compiler, &hide, 1);

  Job archive = compiler_tool_job(build->compiler, "ar", "rcs");
  PUSH(context, archive.words, path);
  PUSH(context, archive.words, model);
  add_objects(build, &archive, PART_CORE, PART_CORE);
  PUSH(context, archive.words, build->constants);
  compiler_run(build->compiler, &archive, 1);
  if (build->data.start > 0) { // They were appended to the shared library.
    append_to_archive(context, build->data, path, build->constants);
  }
}

void package_libraries(const CCompiler *compiler, const Package *package, const char *folder,
                       const char *stem) {
  LinkPlan build = plan_build(compiler, package, PART_CORE);
  Context *context = build.context;
  SourceFile header = build.objects.sources.items[0];
  file_write(context, string_format(context, "%s/%s.h", folder, stem), header.text, header.length);
  append_check_archive(package);
  link_program(&build, shared_job, string_format(context, "%s/lib%s.so", folder, stem));
  link_static(&build, string_format(context, "%s/lib%s.a", folder, stem));
}

void package_shared_library(const CCompiler *compiler, const Package *package, const char *path) {
  LinkPlan build = plan_build(compiler, package, PART_CORE);
  link_program(&build, shared_job, path);
}

const char *package_cached_library(const CCompiler *compiler, const Package *package) {
  LinkPlan build = plan_build(compiler, package, PART_CORE);
  Digest key = identity_of_libraries(compiler, &package->target);
  FOR_EACH (object, build.objects.files) {
    digest_string(&key, object.path);
  }
  save_constants(&build);
  digest_file(build.context, &key, build.data.path);
  const char *path = cache_path(compiler->cache, package->name, key, ".so");
  if (!cache_has(path)) {
    const char *draft = cache_draft(compiler->cache, path_name(path));
    link_program(&build, shared_job, draft);
    cache_store(compiler->cache, draft, path);
  }
  return path;
}
