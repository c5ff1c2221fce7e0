// Writes the steps of a routine: launches, loops, branches and checks.
//
// Sizes and loop indices live in a frame, which each thread copies for its round of a parallel
// loop. Long runs of steps are split among functions, since C compilers are slow on very long ones.
#include <inttypes.h>

#include "codegen/c/emitter.h"
#include "codegen/c/kernel.h"

enum { STEPS_PER_FUNCTION = 100 };

typedef struct RoutineWriter {
  Emitter *emitter;
  Context *context;
  int number;
  Code functions; // Each stands before its caller.
  int function_count;
  Map fields; // From a symbol to its field in the frame.
  Map taken;
  Code frame;
  int sharing;
  int most_sharing;
} RoutineWriter;

static const char *field_of(RoutineWriter *writer, const Symbol *symbol) {
  const char *field = map_get(&writer->fields, symbol);
  if (!field) {
    const char *name = c_fresh_name(writer->context, &writer->taken, symbol->name);
    code_line(&writer->frame, "int64_t %s;", name);
    field = string_format(writer->context, "frame->%s", name);
    map_put(writer->context, &writer->fields, symbol, field);
  }
  return field;
}

static const char *spell_field(void *data, const Atom *atom) {
  return atom->symbol ? field_of(data, atom->symbol) : NULL;
}

static const char *size_text(RoutineWriter *writer, const Dim *dim) {
  return c_dim(dim, spell_field, writer);
}

static const char *buffer_text(const RoutineWriter *writer, const Buffer *buffer) {
  Context *context = writer->context;
  switch (buffer->space) {
  case SPACE_CONSTANT:
    return string_format(context, "(call->constants + %" PRId64 ")", buffer->offset);
  case SPACE_STATE:
    return string_format(context, "(call->state + %" PRId64 ")", buffer->offset);
  case SPACE_INPUT:
    return string_format(context, "call->inputs[%" PRId64 "]", buffer->offset);
  case SPACE_OUTPUT:
    return string_format(context, "call->outputs[%" PRId64 "]", buffer->offset);
  case SPACE_SEED:
    return "&call->key";
  case SPACE_ARENA:
    return string_format(context, "(call->arena + %" PRId64 ")", buffer->offset);
  case SPACE_THREAD:
    return string_format(context, "(frame->scratch[%d] + %" PRId64 ")", buffer->sharing - 1,
                         buffer->offset);
  }
  return "";
}

static const char *pointer_text(RoutineWriter *writer, Operand operand) {
  const char *base =
      string_format(writer->context, "(snug_%s *)%s", snug_element_name(operand.element),
                    buffer_text(writer, operand.buffer));
  return dim_is(operand.offset, 0)
             ? base
             : string_format(writer->context, "%s + (%s)", base, size_text(writer, operand.offset));
}

static const char *summary_of(const RoutineWriter *writer, const Step *step) {
  Context *context = writer->context;
  return c_comment(context, string_format(context, "%s, %s", step_description(context, step),
                                          location_brief(context, step->location)));
}

static const char *kernel_name(RoutineWriter *writer, const Step *step, KernelText text) {
  Emitter *emitter = writer->emitter;
  Context *context = writer->context;
  const char *name = map_get_string(&emitter->kernel_names, text.plain);
  if (!name) {
    name = string_format(context, "%s_kernel_%d", emitter->options->name, step->site);
    map_put_string(context, &emitter->kernel_names, text.plain, name);
    code_line(&emitter->prototypes, "KERNEL(%s);", name);
    PUSH(context, emitter->kernels,
         string_format(context, "// %s\nKERNEL(%s) {\n%s}\n", summary_of(writer, step), name,
                       text.commented));
  }
  return name;
}

static void write_failure_test(Code *code) {
  code_line(code, "if (snug_failed(worker)) {");
  code_line(code, "return;");
  code_line(code, "}");
}

static void write_kernel(RoutineWriter *writer, Code *code, const Step *step) {
  KernelText text = kernel_text(writer->emitter->program, step);
  const Dim *tasks = dim_constant(writer->emitter->program->module->dims, 1);
  FOR_EACH (axis, step->kernel->tasks) {
    tasks = dim_multiply(tasks, axis.end);
  }
  code_line(code, "snug_launch(worker, %d, %s, (SnugArgument[]){", step->site,
            kernel_name(writer, step, text));
  FOR_EACH (operand, step->operands) {
    const char *name = c_comment(writer->context, operand.buffer->name);
    if (operand.is_scratch) {
      code_line(code, "{.size = %" PRId64 "}, // %s", operand.buffer->offset, name);
    } else {
      code_line(code, "{%s}, // %s", pointer_text(writer, operand), name);
    }
  }
  FOR_EACH (size, text.sizes) {
    code_line(code, "{.size = %s},", size_text(writer, size));
  }
  code_line(code, "}, %s);", size_text(writer, tasks));
  if (step->node && step->node->op == &op_check_index) {
    write_failure_test(code);
  }
}

static void write_top_k(RoutineWriter *writer, Code *code, const Step *step) {
  const TopKCall *call = &step->top_k;
  const Attributes *with = step->node->attributes;
  const Operand *operands = step->operands.items;
  code_line(code, "snug_topk(worker, %d, &(SnugTopK){", step->site);
  code_line(code, ".element = %s,", c_element_constant(writer->context, operands[0].element));
  code_line(code, ".largest = %s,", with->largest ? "true" : "false");
  code_line(code, ".rows = %s,", size_text(writer, call->rows));
  code_line(code, ".length = %s,", size_text(writer, call->length));
  code_line(code, ".k = %s,", size_text(writer, call->k));
  code_line(code, ".values = %s,", pointer_text(writer, operands[0]));
  code_line(code, ".indices = %s,", pointer_text(writer, operands[1]));
  code_line(code, ".input = %s,", pointer_text(writer, operands[2]));
  code_line(code, ".input_stride = %s,", size_text(writer, call->input_stride));
  if (call->merge) {
    code_line(code, ".merge = true,");
    code_line(code, ".first_index = %s,", size_text(writer, with->dim));
  }
  if (step->operands.count > 3 && operands[3].is_scratch) {
    code_line(code, ".workspace = %" PRId64 ",", operands[3].buffer->offset);
  } else if (step->operands.count > 3) {
    code_line(code, ".input_indices = %s,", pointer_text(writer, operands[3]));
  }
  code_line(code, "});");
}

static void write_steps(RoutineWriter *writer, Code *code, Steps steps);

static const char *new_function_name(RoutineWriter *writer, const char *kind) {
  return string_format(writer->context, "%s_%d_%d", kind, writer->number, writer->function_count++);
}

static void end_function(RoutineWriter *writer, Code *function) {
  code_line(function, "}");
  text_format(&writer->functions.text, "%s\n", text_string(&function->text));
}

static void write_parallel_loop(RoutineWriter *writer, Code *code, const Step *step) {
  const Attributes *with = step->node->attributes;
  const char *name = new_function_name(writer, "round");
  Code body = code_new(writer->context);
  code_line(&body, "static void %s(SnugWorker *worker, const void *outer, int64_t round) {", name);
  code_line(&body, "Frame%d frame[1] = {*(const Frame%d *)outer};", writer->number, writer->number);
  code_line(&body, "const SnugCall *call = frame->call;");
  code_line(&body, "frame->scratch[%d] = worker->scratch;", writer->sharing++);
  code_line(&body, "%s = round;", field_of(writer, with->symbol));
  writer->most_sharing =
      writer->sharing > writer->most_sharing ? writer->sharing : writer->most_sharing;
  write_steps(writer, &body, step->bodies[0]);
  writer->sharing--;
  end_function(writer, &body);
  code_line(code, "snug_parallel(worker, %s, frame, %s);", name, size_text(writer, with->dim));
}

static void write_loop(RoutineWriter *writer, Code *code, const Step *step) {
  const Attributes *with = step->node->attributes;
  const char *round = field_of(writer, with->symbol);
  const char *condition = with->has_condition
                              ? string_format(writer->context, " && *(%s)",
                                              pointer_text(writer, step->operands.items[0]))
                              : "";
  if (with->reverse) {
    code_line(code, "for (%s = %s; %s >= 0%s; %s--) {", round,
              size_text(writer, dim_offset(with->dim, -1)), round, condition, round);
  } else {
    code_line(code, "for (%s = 0; %s < %s%s; %s++) {", round, round, size_text(writer, with->dim),
              condition, round);
  }
  write_steps(writer, code, step->bodies[0]);
  code_line(code, "}");
}

static void write_branch(RoutineWriter *writer, Code *code, const Step *step) {
  code_line(code, "if (*(%s)) {", pointer_text(writer, step->operands.items[0]));
  write_steps(writer, code, step->bodies[0]);
  code_line(code, "} else {");
  write_steps(writer, code, step->bodies[1]);
  code_line(code, "}");
}

// Ends an `if` that has just been opened on a check's failure.
static void write_failure(const RoutineWriter *writer, Code *code, const Step *step,
                          const char *first, const char *second) {
  code_line(code, "snug_fail(worker, %s, %s, %s);",
            c_string(writer->context, step->node->attributes->message), first, second);
  code_line(code, "return;");
  code_line(code, "}");
}

static void write_bind(RoutineWriter *writer, Code *code, const Step *step) {
  const Symbol *symbol = step->node->attributes->symbol;
  const char *field = field_of(writer, symbol);
  const char *limit = size_text(
      writer, symbol->limit ? symbol->limit : dim_constant(symbol->dim->table, symbol->high));
  code_line(code, "%s = *(%s);", field, pointer_text(writer, step->operands.items[0]));
  code_line(code, "if (%s < %" PRId64 " || %s > %s) {", field, symbol->low, field, limit);
  write_failure(writer, code, step, field, limit);
}

static void write_require(RoutineWriter *writer, Code *code, const Step *step) {
  const char *small = size_text(writer, step->node->attributes->starts[0]);
  const char *large = size_text(writer, step->node->attributes->starts[1]);
  code_line(code, "if (%s > %s) {", small, large);
  write_failure(writer, code, step, small, large);
}

static void write_step(RoutineWriter *writer, Code *code, const Step *step) {
  switch (step->kind) {
  case STEP_KERNEL:
  case STEP_TOP_K:
    writer->emitter->sites[step->site] = step;
    code_line(code, "// %s", summary_of(writer, step));
    (step->kind == STEP_KERNEL ? write_kernel : write_top_k)(writer, code, step);
    break;
  case STEP_LOOP:
    (step->is_parallel ? write_parallel_loop : write_loop)(writer, code, step);
    break;
  case STEP_BRANCH:
    write_branch(writer, code, step);
    break;
  case STEP_BIND:
    write_bind(writer, code, step);
    break;
  case STEP_REQUIRE:
    write_require(writer, code, step);
    break;
  case STEP_BEGIN_WRITES:
    code_line(code, "snug_begin_writes(worker);");
    break;
  }
}

static void write_steps(RoutineWriter *writer, Code *code, Steps steps) {
  if (steps.count <= STEPS_PER_FUNCTION) {
    FOR_EACH (step, steps) {
      write_step(writer, code, step);
    }
    return;
  }
  for (int first = 0; first < steps.count; first += STEPS_PER_FUNCTION) {
    int count = steps.count - first < STEPS_PER_FUNCTION ? steps.count - first : STEPS_PER_FUNCTION;
    const char *name = new_function_name(writer, "part");
    Code part = code_new(writer->context);
    code_line(&part, "__attribute__((noinline))");
    code_line(&part, "static void %s(SnugWorker *worker, const SnugCall *call, Frame%d *frame) {",
              name, writer->number);
    write_steps(writer, &part, (Steps){steps.items + first, count, count});
    end_function(writer, &part);
    code_line(code, "%s(worker, call, frame);", name);
    write_failure_test(code);
  }
}

static void write_output_shapes(RoutineWriter *writer, Code *code, const Function *function) {
  int count = 0;
  for (int i = 0; i < function->output_names.count; i++) {
    Shape shape = function->body->results.items[i]->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      if (count == 0) {
        code_line(code, "if (call->output_shapes) {");
      }
      code_line(code, "call->output_shapes[%d] = %s;", count++,
                size_text(writer, shape.dims[axis]));
    }
  }
  if (count > 0) {
    code_line(code, "}");
  }
}

void emit_routine(Emitter *emitter, int number) {
  Context *context = emitter->context;
  const Routine *routine = emitter->program->routines.items[number];
  const Function *function = routine->function;
  RoutineWriter writer = {.emitter = emitter,
                          .context = context,
                          .number = number,
                          .functions = code_new(context),
                          .frame = code_new(context)};
  code_line(&writer.frame, "typedef struct {");
  code_line(&writer.frame, "const SnugCall *%s;", c_fresh_name(context, &writer.taken, "call"));
  const char *scratch = c_fresh_name(context, &writer.taken, "scratch");

  Code code = code_new(context);
  code_line(&code, "// %s %s", function->kind == FUNCTION_ENTRY ? "entry" : "first value of",
            c_comment(context, function->name));
  code_line(&code, "ROUTINE(%s_routine_%d) {", emitter->options->name, number);
  code_line(&emitter->prototypes, "ROUTINE(%s_routine_%d);", emitter->options->name, number);
  code_line(&code, "Frame%d frame[1] = {{.call = call}};", number);
  FOR_EACH (size, function->sizes) {
    code_line(&code, "%s = call->sizes[%d];", field_of(&writer, size), size_at);
  }
  write_steps(&writer, &code, routine->steps);
  write_output_shapes(&writer, &code, function);
  end_function(&writer, &code);

  if (writer.most_sharing > 0) {
    code_line(&writer.frame, "char *%s[%d]; // Of the thread that runs each parallel loop's round.",
              scratch, writer.most_sharing);
  }
  code_line(&writer.frame, "} Frame%d;", number);
  text_format(&emitter->routines.text, "%s\n%s", text_string(&writer.frame.text),
              text_string(&writer.functions.text));
}
