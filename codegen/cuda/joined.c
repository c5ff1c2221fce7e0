// Writes the launches that the pass `join` has made of several kernels.
//
// A joined kernel is a switch over bodies, and a launch says which body each range of blocks runs.
// So launches with any mix of the same bodies share one kernel, and a body is seldom compiled
// twice.
#include <string.h>

#include "codegen/cuda/cuda.h"
#include "runtime/cuda/limits.h"

// The time to compile a kernel grows faster than its length.
enum { MOST_BODIES = SNUG_CUDA_MOST_JOINED };

typedef struct JoinedPart {
  const Step *step;
  KernelLaunch launch;
} JoinedPart;

typedef Vector(JoinedPart) JoinedParts;

struct JoinedKernel {
  EmittedKernel *emitted;
  JoinedParts bodies; // The first use of each.
};

static int body_number(JoinedParts bodies, JoinedPart part) {
  FOR_EACH (body, bodies) {
    if (strcmp(body.launch.text.plain, part.launch.text.plain) == 0) {
      return body_at;
    }
  }
  return -1;
}

static JoinedParts missing_bodies(Context *context, JoinedParts bodies, JoinedParts parts) {
  JoinedParts missing = {0};
  FOR_EACH (part, parts) {
    if (body_number(bodies, part) < 0 && body_number(missing, part) < 0) {
      PUSH(context, missing, part);
    }
  }
  return missing;
}

// The one that lacks the fewest of the bodies and has room for them, or else a new one.
static JoinedKernel *kernel_for(Emitter *emitter, const Step *first, JoinedParts parts) {
  JoinedKernel *best = NULL;
  int fewest = parts.count + 1;
  FOR_EACH (kernel, emitter->joined_kernels) {
    int missing = missing_bodies(emitter->context, kernel->bodies, parts).count;
    if (missing < fewest && kernel->bodies.count + missing <= MOST_BODIES) {
      best = kernel;
      fewest = missing;
    }
  }
  if (!best) {
    best = NEW(emitter->context, JoinedKernel);
    // Its blocks are few, so ptxas has no reason to spill for the sake of more.
    KernelText text = {.threads = BLOCK_THREADS, .takes_all_registers = true};
    best->emitted = emitter_add_kernel(emitter, first, text);
    best->emitted->summary = "Small kernels that share launches";
    PUSH(emitter->context, emitter->joined_kernels, best);
  }
  return best;
}

static const char *switch_text(const Emitter *emitter, JoinedParts bodies, bool is_commented) {
  Text text = text_new(emitter->context);
  text_append(&text, "  switch (const SnugPart part(argument); part.body()) {\n");
  FOR_EACH (body, bodies) {
    text_format(&text, "  case %d: {%s%s\n", body_at, is_commented ? " // " : "",
                is_commented ? emitter_summary(emitter, body.step) : "");
    text_format(&text, "    auto argument = part.arguments<%d>();\n",
                body.launch.text.argument_count);
    for (const char *line = is_commented ? body.launch.text.commented : body.launch.text.plain;
         *line;) {
      int length = (int)strcspn(line, "\n") + 1;
      text_format(&text, "  %.*s", length, line);
      line += length;
    }
    text_append(&text, "    break;\n  }\n");
  }
  text_append(&text, "  }\n");
  return text_string(&text);
}

static void add_bodies(const Emitter *emitter, JoinedKernel *kernel, JoinedParts parts) {
  JoinedParts missing = missing_bodies(emitter->context, kernel->bodies, parts);
  FOR_EACH (part, missing) {
    PUSH(emitter->context, kernel->bodies, part);
  }
  if (missing.count > 0) {
    kernel->emitted->text.plain = switch_text(emitter, kernel->bodies, false);
    kernel->emitted->text.commented = switch_text(emitter, kernel->bodies, true);
  }
}

static void write_parts(RoutineWriter *writer, Code *code, const Step *first, JoinedParts parts,
                        int slots) {
  JoinedKernel *kernel = kernel_for(writer->emitter, first, parts);
  EmittedKernel *emitted = kernel->emitted;
  add_bodies(writer->emitter, kernel, parts);
  if (slots > emitted->text.argument_count) {
    emitted->text.argument_count = slots;
  }
  writer->emitter->sites[first->site].kernel = emitted->number;
  code_line(code, "snug_cuda_launch_joined(worker, %d, %d /* %s */, %d, (SnugCudaPart[]){",
            first->site, emitted->number, emitted->name, emitted->text.threads);
  FOR_EACH (part, parts) {
    code_line(code, "{%d, %s, (SnugArgument[]){", body_number(kernel->bodies, part),
              part.launch.blocks);
    text_append(&code->text, part.launch.arguments);
    code_line(code, "}, %d},", part.launch.text.argument_count);
  }
  code_line(code, "}, %d);", parts.count);
}

// How many sizes a kernel takes is known only now. Parts that do not fit go in another launch.
void cuda_write_joined(RoutineWriter *writer, Code *code, const Step *step) {
  const Program *program = writer->emitter->program;
  SiteListing *sites = writer->emitter->sites;
  int site = step->joined->items[0]->site;
  if (step_follows_in_launch(step)) {
    code_line(code, "// It runs in the launch of kernel_%d.", site);
    sites[step->site].kernel = sites[site].kernel;
    return;
  }
  JoinedParts parts = {0};
  int slots = 0;
  FOR_EACH (member, *step->joined) {
    KernelLaunch launch = cuda_prepare_launch(writer, member, cuda_kernel_text(program, member),
                                              cuda_kernel_blocks(program, member), code->depth + 2);
    if (slots + launch.text.argument_count + 1 > SNUG_CUDA_MOST_ARGUMENTS) {
      write_parts(writer, code, step, parts, slots);
      parts = (JoinedParts){0};
      slots = 0;
    }
    PUSH(writer->context, parts, (JoinedPart){member, launch});
    slots += launch.text.argument_count + 1;
  }
  write_parts(writer, code, step, parts, slots);
}
