// Dumps a program: its buffers, and its steps with each kernel's loops and instructions.
#include <inttypes.h>

#include "ir/attention_call.h"
#include "ir/program.h"

typedef struct ProgramPrinter {
  Text *text;
  Context *context;
  const Program *program;
  const Step *step;
  int depth;
} ProgramPrinter;

const char *step_description(Context *context, const Step *step) {
  const Value *value = step->value;
  const char *name = value->name ? value->name : (step->node ? step->node->op->name : "copy");
  const char *call =
      step->kind == STEP_EXCHANGE ? exchange_name(step) : (step->attention ? "attention" : "top-k");
  const char *others = step->joined && !step_follows_in_launch(step)
                           ? string_format(context, " and %d more", step->joined->count - 1)
                           : "";
  return string_format(context, "%s %s: %s%s",
                       step->kernel ? kernel_shape_name(step->kernel) : call, name,
                       type_text(context, value->type), others);
}

PRINTF_LIKE(2) static void line(ProgramPrinter *printer, const char *format, ...) {
  text_format(printer->text, "%*s", 2 * printer->depth, "");
  va_list arguments;
  va_start(arguments, format);
  text_format_list(printer->text, format, arguments);
  va_end(arguments);
  text_append(printer->text, "\n");
}

static const char *buffer_name(const ProgramPrinter *printer, const Buffer *buffer) {
  return string_format(printer->context, "%s@%d", buffer->name, buffer->id);
}

static const char *operand_text(const ProgramPrinter *printer, Address address) {
  Operand operand = printer->step->operands.items[address.operand];
  const Dim *position =
      address.position ? dim_add(operand.offset, address.position) : operand.offset;
  return string_format(printer->context, "%s[%s]", buffer_name(printer, operand.buffer),
                       dim_text(position));
}

static void print_buffers(ProgramPrinter *printer, Buffers buffers) {
  static const char *const spaces[] = {"constant", "state",  "input",  "output", "seed",
                                       "arena",    "thread", "shared", "spill"};
  Context *context = printer->context;
  FOR_EACH (buffer, buffers) {
    bool has_offset = printer->program->is_planned && buffer->space != SPACE_INPUT &&
                      buffer->space != SPACE_OUTPUT && buffer->space != SPACE_SEED &&
                      buffer->space != SPACE_SHARED;
    line(printer, "%s%s %s: %s, %s%s  # %s", buffer->is_offloaded ? "offloaded " : "",
         spaces[buffer->space], buffer_name(printer, buffer), type_text(context, buffer->type),
         string_of_bytes(context, buffer->bytes),
         has_offset ? string_format(context, " at %" PRId64, buffer->offset) : "",
         location_brief(context, buffer->location));
  }
}

static const char *instruction_text(const ProgramPrinter *printer, Instruction instruction) {
  Context *context = printer->context;
  Text text = text_new(context);
  for (int i = 0; i < instruction.argument_count; i++) {
    text_format(&text, "%s%%%d", i ? ", " : "", instruction.arguments[i]);
  }
  switch (instruction.kind) {
  case INSTRUCTION_CONSTANT:
    return scalar_text(context, instruction.element, instruction.constant);
  case INSTRUCTION_INDEX:
    return dim_text(instruction.dim);
  case INSTRUCTION_SUM:
    return "the tile's sum";
  case INSTRUCTION_LOAD:
    return instruction.guard
               ? string_format(context, "%s if %s > 0", operand_text(printer, instruction.address),
                               dim_text(instruction.guard))
               : operand_text(printer, instruction.address);
  case INSTRUCTION_APPLY:
    return string_format(context, "%s(%s)", instruction.op->name, text_string(&text));
  case INSTRUCTION_CHECK:
    return string_format(context, "check(%s, %s)", text_string(&text), dim_text(instruction.dim));
  case INSTRUCTION_SKIP:
    return string_format(context, "skip if %s < 0", dim_text(instruction.dim));
  case INSTRUCTION_BIND:
    return string_format(context, "%s as %s", text_string(&text), instruction.symbol->name);
  }
  return "";
}

static void print_axes(ProgramPrinter *printer, Axes axes, const char *word, int vector_axis) {
  FOR_EACH (axis, axes) {
    line(printer, "%s %s in %s..%s", axis_at == vector_axis ? "vector" : word, axis.symbol->name,
         dim_text(axis.start), dim_text(axis.end));
    printer->depth++;
  }
}

static void print_instructions(ProgramPrinter *printer, const Stage *stage, int first) {
  for (int at = first; at < stage->instructions.count; at++) {
    Instruction instruction = stage->instructions.items[at];
    line(printer, "%%%d: %s = %s%s%s", at, snug_element_name(instruction.element),
         instruction_text(printer, instruction), instruction.name ? "  # " : "",
         instruction.name ? instruction.name : "");
  }
}

static void print_stage(ProgramPrinter *printer, const Stage *stage) {
  print_axes(printer, stage->axes, "for", stage->vector_axis);
  print_instructions(printer, stage, 0);
  if (stage->filter) {
    line(printer, "only where %s == 0", dim_text(stage->filter));
  }
  FOR_EACH (store, stage->stores) {
    const char *destination = operand_text(printer, store.destination);
    if (store_at < stage->stores.count - stage_total_count(stage)) {
      line(printer, "%s = %%%d", destination, store.result);
    } else {
      line(printer, "%s = %s%s of %%%d", destination, stage->is_running ? "running " : "",
           combiner_name(stage->combiner), store.result);
    }
  }
  printer->depth -= stage->axes.count;
}

static void print_epilogue(ProgramPrinter *printer, const Product *product) {
  if (product->factor != 0) {
    line(printer, "  # times %g", product->factor);
  }
  if (product->addend.position && !product_accumulates(product)) {
    line(printer, "  # plus %s", operand_text(printer, product->addend));
  }
  if (product->bias.position) {
    line(printer, "  # plus the bias %s", operand_text(printer, product->bias));
  }
  if (product->has_relu) {
    line(printer, "  # then relu");
  }
}

static void print_kernel(ProgramPrinter *printer, const Kernel *kernel) {
  int depth = printer->depth++;
  if (printer->program->target.kind == TARGET_CUDA && !kernel->product) {
    line(printer, "# teams of %d, vectors of %d", kernel->team, kernel->lanes);
  }
  print_axes(printer, kernel->tasks, "task", NO_VECTOR);
  print_axes(printer, kernel->rows, "for", NO_VECTOR);
  if (kernel->fast_path) {
    line(printer, "# if %s, the first stage alone; else all but that",
         operand_text(printer, *kernel->fast_path));
  }
  if (kernel->implicit) {
    line(printer, "# an implicit product in tiles of %d x %d: left, right and epilogue",
         kernel->implicit->tile_rows, kernel->implicit->tile_columns);
  }
  const Product *product = kernel->product;
  if (product) {
    line(printer, "%s %s %s @ %s", operand_text(printer, product->c),
         product_accumulates(product) ? "+=" : "=", operand_text(printer, product->a),
         operand_text(printer, product->b));
    line(printer, "  # %s rows, %s columns, depth %s", dim_text(product->rows),
         dim_text(product->columns), dim_text(product->depth));
    print_epilogue(printer, product);
    if (product->a_rows.offset) {
      line(printer, "  # row %s at %s; run %s, of %s, at %s", product->a_rows.axis.symbol->name,
           dim_text(product->a_rows.offset), product->a_runs.axis.symbol->name,
           dim_text(product->run_length), dim_text(product->a_runs.offset));
    }
  }
  FOR_EACH (stage, kernel->stages) {
    print_stage(printer, stage);
  }
  printer->depth = depth;
}

static void print_attention(ProgramPrinter *printer, const AttentionCall *call) {
  printer->depth++;
  line(printer, "# %s: %d warps of %d rows, steps of %d, keys in %d parts",
       call->merges ? "merging" : printer->step->node->op->name, call->tiling.warps,
       call->tiling.warp_rows, call->tiling.step, call->tiling.parts);
  Text operands = text_new(printer->context);
  for (int i = 0; i < attention_tensor_count(printer->step->node); i++) {
    text_format(&operands, " %s", operand_text(printer, call->tensors[i].start));
  }
  line(printer, "from%s", text_string(&operands));
  for (int i = 0; i < 2; i++) {
    if (call->results[i].start.position) {
      line(printer, "to %s", operand_text(printer, call->results[i].start));
    }
  }
  for (FormulaPart part = PART_SCORE; part < PART_COUNT && !call->merges; part++) {
    if (call->parts[part].stage) {
      line(printer, "%s = %%%d, where %%0 is the product and %%1 the score's gradient",
           formula_part_name(part), call->parts[part].result);
      printer->depth++;
      print_instructions(printer, call->parts[part].stage, FIRST_OWN_LINE);
      printer->depth--;
    }
  }
  printer->depth--;
}

static void print_steps(ProgramPrinter *printer, Steps steps);

static void print_launch(ProgramPrinter *printer, const Step *step) {
  line(printer, "kernel_%d: %s  # %s", step->site, step_description(printer->context, step),
       location_brief(printer->context, step->location));
  if (step_follows_in_launch(step)) {
    line(printer, "  # in the launch of kernel_%d", step->joined->items[0]->site);
  }
  if (step->kernel) {
    print_kernel(printer, step->kernel);
    return;
  }
  if (step->attention) {
    print_attention(printer, step->attention);
    return;
  }
  if (step->kind == STEP_EXCHANGE) {
    line(printer, "  start %s = %s %s",
         operand_text(printer, (Address){step->operands.count - 1, NULL}), step->node->op->name,
         operand_text(printer, (Address){0, NULL}));
    return;
  }
  line(printer, "  %s, %s = %s %s of each %s in %s", operand_text(printer, (Address){0, NULL}),
       operand_text(printer, (Address){1, NULL}), step->top_k.merge ? "merge the best" : "the best",
       dim_text(step->top_k.k), dim_text(step->top_k.length),
       operand_text(printer, (Address){2, NULL}));
  if (step->top_k.first_rank) {
    line(printer, "    # %s, for the ranks %s..%s", step->top_k.function,
         dim_text(step->top_k.first_rank), dim_text(step->top_k.end_rank));
  }
  if (!dim_is(step->top_k.parts, 1)) {
    line(printer, "    # %s parts of %s",
         step->top_k.team == 1 ? "merges the lists of" : "a list for each of the",
         dim_text(step->top_k.part_length));
  }
}

static void print_loop(ProgramPrinter *printer, const Step *step, const char *condition) {
  const Attributes *with = step->node->attributes;
  line(printer, "%sloop %s in 0..%s%s%s%s", step->is_parallel ? "parallel " : "",
       with->symbol->name, dim_text(with->dim), with->reverse ? " backward" : "",
       *condition ? " while " : "", condition);
  const char *length = symbol_tile_text(with->symbol, NULL, NULL);
  if (length) {
    line(printer, "  %s_length = %s", with->symbol->name, length);
  }
  print_steps(printer, step->bodies[0]);
}

static void print_step(ProgramPrinter *printer, const Step *step) {
  printer->step = step;
  const char *first = step->operands.count ? operand_text(printer, (Address){0, NULL}) : "";
  switch (step->kind) {
  case STEP_KERNEL:
  case STEP_TOP_K:
  case STEP_ATTENTION:
  case STEP_EXCHANGE:
    print_launch(printer, step);
    break;
  case STEP_LOOP:
    print_loop(printer, step, first);
    break;
  case STEP_BRANCH:
    line(printer, "if %s", first);
    print_steps(printer, step->bodies[0]);
    line(printer, "else");
    print_steps(printer, step->bodies[1]);
    break;
  case STEP_BIND:
    line(printer, "bind %s = %s", step->node->attributes->symbol->name, first);
    break;
  case STEP_REQUIRE:
    line(printer, "require %s <= %s", dim_text(step->node->attributes->starts[0]),
         dim_text(step->node->attributes->starts[1]));
    break;
  case STEP_BEGIN_WRITES:
    line(printer, "begin writes");
    break;
  case STEP_COPY:
    line(printer, "copy %d: %s %s %s, %s bytes", step->ticket, first,
         step->operands.items[0].is_written ? "from" : "to",
         operand_text(printer, (Address){1, NULL}), dim_text(step->copy_bytes));
    break;
  case STEP_AWAIT_EXCHANGE:
    line(printer, "wait for kernel_%d", step->site);
    break;
  case STEP_WAIT:
    line(printer, "wait %d: %s", step->ticket, first);
    break;
  }
}

static void print_steps(ProgramPrinter *printer, Steps steps) {
  printer->depth++;
  FOR_EACH (step, steps) {
    print_step(printer, step);
  }
  printer->depth--;
}

void print_program(Text *text, const Program *program) {
  ProgramPrinter printer = {.text = text, .context = program->module->context, .program = program};
  print_buffers(&printer, program->constants);
  print_buffers(&printer, program->states);
  FOR_EACH (routine, program->routines) {
    const Function *function = routine->function;
    line(&printer, "\n%s %s", function->kind == FUNCTION_ENTRY ? "entry" : "initializer",
         function->name);
    printer.depth++;
    print_buffers(&printer, routine->buffers);
    printer.depth--;
    print_steps(&printer, routine->steps);
  }
}
