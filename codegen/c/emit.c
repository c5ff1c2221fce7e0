// Puts the emitted code into files: the public header, the model's tables, which run on any CPU,
// its steps, and its kernels.
#include <inttypes.h>

#include "codegen/c/emitter.h"

// The frames and arguments of generated functions are the same whether they are used or not.
static const char quiet_warnings[] =
    "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n";

const char *emitter_summary(const Emitter *emitter, const Step *step) {
  Context *context = emitter->context;
  return c_comment(context, string_format(context, "%s, %s", step_description(context, step),
                                          location_brief(context, step->location)));
}

EmittedKernel *emitter_add_kernel(Emitter *emitter, const Step *step, KernelText text) {
  Context *context = emitter->context;
  EmittedKernel *kernel = NEW(context, EmittedKernel);
  *kernel = (EmittedKernel){.number = emitter->kernels.count, .text = text};
  if (step_launches(step)) {
    kernel->name = string_format(context, "%s_kernel_%d", emitter->options->name, step->site);
    kernel->summary = emitter_summary(emitter, step);
  } else {
    kernel->name = string_format(context, "%s_size_%d", emitter->options->name, kernel->number);
    kernel->summary = "a size that the device holds";
  }
  // A library's call may have several kernels around it.
  if (map_get_string(&emitter->kernel_names, kernel->name)) {
    kernel->name = string_format(context, "%s_%d", kernel->name, kernel->number);
  }
  map_put_string(context, &emitter->kernel_names, kernel->name, kernel);
  PUSH(context, emitter->kernels, kernel);
  return kernel;
}

const EmittedKernel *emitter_kernel(Emitter *emitter, const Step *step, KernelText text) {
  EmittedKernel *kernel = map_get_string(&emitter->known_kernels, text.plain);
  if (!kernel) {
    kernel = emitter_add_kernel(emitter, step, text);
    map_put_string(emitter->context, &emitter->known_kernels, text.plain, kernel);
  }
  if (step_launches(step)) {
    emitter->sites[step->site].kernel = kernel->number;
  }
  return kernel;
}

typedef struct KernelHasher {
  const Emitter *emitter;
  Text text;
} KernelHasher;

static void add_to_fingerprint(void *data, Step *step) {
  KernelHasher *fingerprint = data;
  const Emitter *emitter = fingerprint->emitter;
  if (step_launches(step)) {
    int kernel = step_follows_in_launch(step) ? -1 : emitter->sites[step->site].kernel;
    text_append(&fingerprint->text, type_text(emitter->context, step->value->type));
    text_append(&fingerprint->text, kernel < 0 ? "" : emitter->kernels.items[kernel]->text.plain);
  }
}

const char *emitter_fingerprint(const Emitter *emitter) {
  KernelHasher fingerprint = {emitter, text_new(emitter->context)};
  FOR_EACH (routine, emitter->program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY) {
      steps_walk(routine->steps, add_to_fingerprint, &fingerprint);
    }
  }
  return string_format(emitter->context, "%016" PRIx64,
                       hash_bytes(text_string(&fingerprint.text), fingerprint.text.length));
}

void emitter_add_file(const Emitter *emitter, EmittedFiles *files, const char *ending, Text *text,
                      bool uses_target) {
  const char *name = string_format(emitter->context, "%s%s", emitter->options->name, ending);
  PUSH(emitter->context, *files, (EmittedFile){name, text_string(text), text->length, uses_target});
}

static void start_shared_header(Emitter *emitter) {
  Code *code = &emitter->prototypes;
  code_line(code, "// What the generated files of %s share.", emitter->options->name);
  code_line(code, "#include \"runtime/core/launch.h\"\n#include \"runtime/core/size.h\"");
  emitter->dialect->declare(emitter, code);
  code_line(code, "#define HIDDEN __attribute__((visibility(\"hidden\")))");
  code_line(code,
            "#define ROUTINE(name) HIDDEN void name(SnugWorker *worker, const SnugCall *call)");
  code_line(code, "\n%s", quiet_warnings);
}

static Emitter emit_routines(const Program *program, const EmitOptions *options) {
  Context *context = program->module->context;
  Emitter emitter = {.context = context,
                     .program = program,
                     .options = options,
                     .dialect = program->target.kind == TARGET_CUDA ? &cuda_dialect : &cpu_dialect,
                     .prototypes = code_new(context),
                     .frames = code_new(context),
                     .sites = NEW_ARRAY(context, SiteListing, program->site_count)};
  start_shared_header(&emitter);
  text_format(&emitter.frames.text,
              "// What the steps of %s share.\n#include \"%s_kernels.h\"\n\n#define APART HIDDEN "
              "__attribute__((noinline))\n\n",
              options->name, options->name);
  for (int i = 0; i < program->routines.count; i++) {
    emit_routine(&emitter, i);
  }
  return emitter;
}

CodeListing emit_listing(const Program *program, const EmitOptions *options) {
  Emitter emitter = emit_routines(program, options);
  CodeListing listing = {.sites = emitter.sites, .fingerprint = emitter_fingerprint(&emitter)};
  FOR_EACH (kernel, emitter.kernels) {
    Text text = text_new(emitter.context);
    emitter.dialect->define_kernel(&text, kernel);
    PUSH(emitter.context, listing.kernels, text_string(&text));
  }
  return listing;
}

EmittedFiles emit_c(const Program *program, const EmitOptions *options) {
  Context *context = program->module->context;
  Emitter emitter = emit_routines(program, options);
  Code header = code_new(context);
  Code model = code_new(context);
  text_format(&model.text,
              "// The tables that describe %s to the runtime, and its public functions.\n"
              "#include \"%s.h\"\n\n#include \"%s_kernels.h\"\n\n",
              options->name, options->name, options->name);
  text_append(&model.text,
              options->weights_name ? "#include \"runtime/core/weights_file.h\"\n\n" : "");
  emit_model(&emitter, &model);
  emit_api(&emitter, &header, &model);

  EmittedFiles files = {0};
  emitter_add_file(&emitter, &files, ".h", &header.text, false);
  emitter_add_file(&emitter, &files, "_kernels.h", &emitter.prototypes.text, false);
  emitter_add_file(&emitter, &files, ".c", &model.text, false);
  emitter_add_file(&emitter, &files, "_steps.h", &emitter.frames.text, false);
  FOR_EACH (text, emitter.step_files) {
    const char *ending = text_at == 0 ? "_steps.c" : string_format(context, "_%d_steps.c", text_at);
    emitter_add_file(&emitter, &files, ending, text, true);
  }
  emitter.dialect->add_kernel_files(&emitter, &files);
  return files;
}
