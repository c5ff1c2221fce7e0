// The dialect of the CPU: kernels are C functions that the runtime's threads call for each task.
#include <inttypes.h>
#include <string.h>

#include "codegen/c/steps.h"

enum { FILE_BYTES = 24 << 10, MOST_KERNEL_FILES = 64 };

static void write_kernel(RoutineWriter *writer, Code *code, const Step *step) {
  Emitter *emitter = writer->emitter;
  KernelText text = kernel_text(emitter->program, step);
  int known = emitter->kernels.count;
  const EmittedKernel *kernel = emitter_kernel(emitter, step, text);
  if (kernel->number == known) {
    code_line(&emitter->prototypes, "KERNEL(%s);", kernel->name);
  }
  code_line(code, "snug_launch%s(worker, %d, %s, (SnugArgument[]){",
            step_checked_extent(step) ? "_check" : "", step->site, kernel->name);
  FOR_EACH (operand, step->operands) {
    if (operand.is_scratch) {
      code_line(code, "{.size = %" PRId64 "}, // %s", operand.buffer->offset,
                c_comment(writer->context, operand.buffer->name));
    } else {
      routine_write_pointer(writer, code, operand);
    }
  }
  routine_write_sizes(writer, code, text.sizes);
  code_line(code, "}, %s);",
            routine_size(writer, axes_count(emitter->program->module->dims, step->kernel->tasks)));
  if (step_checked_extent(step)) {
    routine_write_failure_test(code);
  }
}

static void write_top_k(RoutineWriter *writer, Code *code, const Step *step) {
  const TopKCall *call = &step->top_k;
  const Operand *operands = step->operands.items;
  code_line(code, "%s(worker, %d, &(SnugTopK){", call->function, step->site);
  code_line(code, ".element = %s,", c_element_constant(writer->context, operands[0].element));
  code_line(code, ".largest = %s,", step->node->attributes->largest ? "true" : "false");
  code_line(code, ".rows = %s,", routine_size(writer, call->rows));
  code_line(code, ".length = %s,", routine_size(writer, call->length));
  code_line(code, ".k = %s,", routine_size(writer, call->k));
  if (!call->skips_values) {
    code_line(code, ".values = %s,", routine_pointer(writer, operands[0]));
  }
  if (!call->skips_indices) {
    code_line(code, ".indices = %s,", routine_pointer(writer, operands[1]));
  }
  code_line(code, ".input = %s,", routine_pointer(writer, operands[2]));
  code_line(code, ".input_stride = %s,", routine_size(writer, call->input_stride));
  if (call->first_rank) {
    code_line(code, ".first_rank = %s,", routine_size(writer, call->first_rank));
    code_line(code, ".end_rank = %s,", routine_size(writer, call->end_rank));
  }
  if (call->is_in_place) {
    code_line(code, ".is_in_place = true,");
  }
  if (call->merge) {
    code_line(code, ".merge = true,");
    code_line(code, ".first_index = %s,", routine_size(writer, call->first_index));
  }
  if (step->operands.count > 3 && operands[3].is_scratch) {
    code_line(code, ".workspace = %" PRId64 ",", operands[3].buffer->offset);
  } else if (step->operands.count > 3) {
    code_line(code, ".input_indices = %s,", routine_pointer(writer, operands[3]));
  }
  code_line(code, "});");
}

static void write_launch(RoutineWriter *writer, Code *code, const Step *step) {
  (step->kind == STEP_KERNEL ? write_kernel : write_top_k)(writer, code, step);
}

static const char *read_text(RoutineWriter *writer, Operand operand) {
  return string_format(writer->context, "*(%s)", routine_pointer(writer, operand));
}

static void write_model_fields(const Emitter *emitter, Code *code) {
  bool uses_blas = emitter->program->target.gemm == GEMM_OPENBLAS;
  code_line(code, ".gemm = \"%s\",", uses_blas ? "openblas" : "builtin");
}

static void define_kernel(Text *text, const EmittedKernel *kernel) {
  text_format(text, "// %s\nKERNEL(%s) {\n%s}\n", kernel->summary, kernel->name,
              kernel->text.commented);
}

// Many kernels go into several files, which compile in parallel.
static void add_kernel_files(const Emitter *emitter, EmittedFiles *files) {
  size_t total = 0;
  FOR_EACH (kernel, emitter->kernels) {
    total += strlen(kernel->text.commented) + strlen(kernel->summary);
  }
  size_t count = total / FILE_BYTES + 1;
  size_t share = total / (count < MOST_KERNEL_FILES ? count : MOST_KERNEL_FILES);
  for (int next = 0, number = 0; next < emitter->kernels.count; number++) {
    Text text = text_new(emitter->context);
    text_format(&text,
                "#include \"" KERNEL_HEADER "\"\n\n#include \"%s_kernels.h\"\n\n"
                "_Static_assert(SNUG_LANES == %d, \"compile this file for %s\");\n",
                emitter->options->name, emitter->program->target.lanes,
                emitter->program->target.cpu);
    for (size_t bytes = 0; next < emitter->kernels.count && bytes <= share; next++) {
      const EmittedKernel *kernel = emitter->kernels.items[next];
      text_append(&text, "\n");
      define_kernel(&text, kernel);
      bytes += strlen(kernel->text.commented) + strlen(kernel->summary);
    }
    const char *ending = string_format(emitter->context, "_kernels_%d.c", number);
    emitter_add_file(emitter, files, ending, &text, true);
  }
}

static void declare(const Emitter *emitter, Code *code) {
  (void)emitter;
  code_line(code, "#include \"runtime/core/block_gemm.h\"\n#include \"runtime/core/topk.h\"\n");
  code_line(code, "#define KERNEL(name) HIDDEN void name(SnugWorker *worker, const void "
                  "*arguments, int64_t task)");
}

const Dialect cpu_dialect = {
    .key = "&call->key",
    .declare = declare,
    .write_launch = write_launch,
    .read_text = read_text,
    .write_block = routine_write_steps,
    .write_model_fields = write_model_fields,
    .define_kernel = define_kernel,
    .add_kernel_files = add_kernel_files,
};
