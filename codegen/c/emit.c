// Puts the emitted C into files: the public header, the model's tables, which run on any CPU,
// its steps, and its kernels, in several files if there are many, so that they compile in parallel.
#include <string.h>

#include "codegen/c/emitter.h"

enum { FILE_BYTES = 24 << 10, MOST_KERNEL_FILES = 64 };

// The frames and arguments of generated functions are the same whether they are used or not.
static const char quiet_warnings[] =
    "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n";

static void add_file(const Emitter *emitter, EmittedFiles *files, const char *ending, Text *text,
                     bool uses_target) {
  const char *name = string_format(emitter->context, "%s%s", emitter->options->name, ending);
  PUSH(emitter->context, *files, (EmittedFile){name, text_string(text), text->length, uses_target});
}

static Text shared_header(Emitter *emitter) {
  Text text = text_new(emitter->context);
  text_format(&text,
              "// The routines of %s, and its kernels, each of which runs one task of a launch.\n"
              "#include \"runtime/core/launch.h\"\n\n%s\n"
              "#define HIDDEN __attribute__((visibility(\"hidden\")))\n"
              "#define ROUTINE(name) HIDDEN void name(SnugWorker *worker, const SnugCall *call)\n"
              "#define KERNEL(name) HIDDEN void name(SnugWorker *worker, const void *arguments, "
              "int64_t task)\n\n%s",
              emitter->options->name, quiet_warnings, text_string(&emitter->prototypes.text));
  return text;
}

static void add_kernel_files(const Emitter *emitter, EmittedFiles *files) {
  size_t total = 0;
  FOR_EACH (kernel, emitter->kernels) {
    total += strlen(kernel);
  }
  size_t count = total / FILE_BYTES + 1;
  size_t share = total / (count < MOST_KERNEL_FILES ? count : MOST_KERNEL_FILES);
  for (int next = 0, number = 0; next < emitter->kernels.count; number++) {
    Text text = text_new(emitter->context);
    text_format(&text,
                "#include \"%s_kernels.h\"\n#include \"runtime/core/kernel.h\"\n\n"
                "_Static_assert(SNUG_LANES == %d, \"compile this file for %s\");\n",
                emitter->options->name, emitter->program->target.lanes,
                emitter->program->target.cpu);
    for (size_t start = text.length; next < emitter->kernels.count && text.length - start <= share;
         next++) {
      text_format(&text, "\n%s", emitter->kernels.items[next]);
    }
    add_file(emitter, files, string_format(emitter->context, "_kernels_%d.c", number), &text, true);
  }
}

EmittedFiles emit_c(const Program *program, const EmitOptions *options) {
  Context *context = program->module->context;
  Emitter emitter = {.context = context,
                     .program = program,
                     .options = options,
                     .prototypes = code_new(context),
                     .routines = code_new(context),
                     .sites = NEW_ARRAY(context, const Step *, program->site_count)};
  text_format(&emitter.routines.text,
              "// The steps of %s.\n"
              "#include \"%s_kernels.h\"\n#include \"runtime/core/kernel.h\"\n\n",
              options->name, options->name);
  for (int i = 0; i < program->routines.count; i++) {
    emit_routine(&emitter, i);
  }
  Code header = code_new(context);
  Code model = code_new(context);
  text_format(&model.text,
              "// The tables that describe %s to the runtime, and its public functions.\n"
              "#include \"%s.h\"\n\n#include \"%s_kernels.h\"\n#include \"runtime/core/gemm.h\"\n"
              "#include \"runtime/core/scalar.h\"\n\n",
              options->name, options->name, options->name);
  emit_model(&emitter, &model);
  emit_api(&emitter, &header, &model);

  EmittedFiles files = {0};
  Text prototypes = shared_header(&emitter);
  add_file(&emitter, &files, ".h", &header.text, false);
  add_file(&emitter, &files, "_kernels.h", &prototypes, false);
  add_file(&emitter, &files, ".c", &model.text, false);
  add_file(&emitter, &files, "_steps.c", &emitter.routines.text, true);
  add_kernel_files(&emitter, &files);
  return files;
}
