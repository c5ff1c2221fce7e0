// Writes one stage of a kernel as loops over vectors.
//
// An instruction stands in the outermost loop that it can, and is a vector only if it changes along
// the vector axis. The last, partial vector runs the same code with fewer lanes, so an element's
// bits do not depend on where it lies.
#include "codegen/c/kernel.h"

typedef struct StageWriter {
  KernelWriter *kernel;
  Context *context;
  Code *code;
  const Stage *stage;
  const Symbol *vector; // The vector axis, or null.
  const char *lanes;    // How many lanes are in use, as an expression.
  const bool *varies;   // For each instruction, as is the next.
  int *levels;          // The number of loops around it.
} StageWriter;

static const Instruction *numbered(const StageWriter *writer, int at) {
  return &writer->stage->instructions.items[at];
}

// The suffix of the runtime's types and functions, such as "f32" or "vf32".
static const char *suffix(const StageWriter *writer, Element element, bool is_vector) {
  return string_format(writer->context, "%s%s", is_vector ? "v" : "", snug_element_name(element));
}

static const char *argument_text(const StageWriter *writer, int at, bool as_vector) {
  if (!as_vector || writer->varies[at]) {
    return string_format(writer->context, "v%d", at);
  }
  return string_format(writer->context, "snug_splat_%s(v%d)",
                       suffix(writer, numbered(writer, at)->element, true), at);
}

// A dimension as one lane sees it.
static const char *lane_dim(const StageWriter *writer, const Dim *dim) {
  const char *first = map_get(&writer->kernel->spellings, writer->vector);
  kernel_spell(writer->kernel, writer->vector,
               string_format(writer->context, "(%s + lane)", first));
  const char *text = kernel_dim(writer->kernel, dim);
  kernel_spell(writer->kernel, writer->vector, first);
  return text;
}

static bool is_contiguous(const StageWriter *writer, const Dim *dim) {
  const Dim *stride = stage_dim_stride(writer->stage, dim, writer->vector, writer->varies);
  return stride && dim_is(stride, 1);
}

static void define(const StageWriter *writer, int at, const char *value) {
  const Instruction *instruction = numbered(writer, at);
  const char *name = instruction->name;
  code_line(writer->code, "const snug_%s v%d = %s;%s%s",
            suffix(writer, instruction->element, writer->varies[at]), at, value, name ? " // " : "",
            name ? c_comment(writer->context, name) : "");
}

static void define_by_lanes(const StageWriter *writer, int at, const char *value) {
  const char *type = suffix(writer, numbered(writer, at)->element, true);
  code_line(writer->code, "snug_%s v%d = {0};", type, at);
  code_line(writer->code, "for (int lane = 0; lane < %s; lane++) {", writer->lanes);
  code_line(writer->code, "snug_set_%s(&v%d, lane, %s);", type, at, value);
  code_line(writer->code, "}");
}

static void write_index(const StageWriter *writer, int at) {
  Context *context = writer->context;
  const Instruction *instruction = numbered(writer, at);
  if (writer->varies[at] && !is_contiguous(writer, instruction->dim)) {
    define_by_lanes(writer, at, lane_dim(writer, instruction->dim));
    return;
  }
  const char *first = kernel_dim(writer->kernel, instruction->dim);
  const char *type = suffix(writer, instruction->element, true);
  define(writer, at,
         writer->varies[at] ? string_format(context, "snug_iota_%s(%s)", type, first) : first);
}

static void write_load(const StageWriter *writer, int at) {
  Context *context = writer->context;
  const Instruction *instruction = numbered(writer, at);
  Address address = instruction->address;
  if (writer->varies[at] && !is_contiguous(writer, address.position)) {
    define_by_lanes(
        writer, at,
        string_format(context, "p%d[%s]", address.operand, lane_dim(writer, address.position)));
    return;
  }
  const char *element = string_format(context, "p%d[%s]", address.operand,
                                      kernel_dim(writer->kernel, address.position));
  define(writer, at,
         writer->varies[at]
             ? string_format(context, "snug_load_%s(&%s, %s)",
                             suffix(writer, instruction->element, true), element, writer->lanes)
             : element);
}

// `element` is the type of the last argument.
static const char *call_text(const StageWriter *writer, const Op *op, Element element,
                             bool is_vector, const char *const *arguments, int count) {
  Context *context = writer->context;
  if (op->infix && snug_element_is_float(element) && !op->gives_bool) {
    return count == 1 ? string_format(context, "%s%s", op->infix, arguments[0])
                      : string_format(context, "%s %s %s", arguments[0], op->infix, arguments[1]);
  }
  Text text = text_new(context);
  text_format(&text, "snug_%s_%s(", op->name, suffix(writer, element, is_vector));
  for (int i = 0; i < count; i++) {
    text_format(&text, "%s%s", arguments[i], i + 1 < count ? ", " : ")");
  }
  return text_string(&text);
}

static void write_apply(const StageWriter *writer, int at) {
  const Instruction *instruction = numbered(writer, at);
  bool is_vector = writer->varies[at];
  const char *arguments[3] = {"", "", ""};
  Element element = instruction->element;
  for (int i = 0; i < instruction->argument_count; i++) {
    arguments[i] = argument_text(writer, instruction->arguments[i], is_vector);
    element = numbered(writer, instruction->arguments[i])->element;
  }
  define(writer, at,
         instruction->op == &op_cast
             ? string_format(writer->context, "snug_cast_%s_%s(%s)",
                             suffix(writer, element, is_vector),
                             suffix(writer, instruction->element, is_vector), arguments[0])
             : call_text(writer, instruction->op, element, is_vector, arguments,
                         instruction->argument_count));
}

static void write_instruction(const StageWriter *writer, int at) {
  Context *context = writer->context;
  const Instruction *instruction = numbered(writer, at);
  switch (instruction->kind) {
  case INSTRUCTION_CONSTANT:
    define(writer, at, c_scalar(context, instruction->element, instruction->constant));
    break;
  case INSTRUCTION_INDEX:
    write_index(writer, at);
    break;
  case INSTRUCTION_LOAD:
    write_load(writer, at);
    break;
  case INSTRUCTION_APPLY:
    write_apply(writer, at);
    break;
  case INSTRUCTION_CHECK:
    define(writer, at,
           string_format(context, "snug_check_index(worker, v%d, %s)", instruction->arguments[0],
                         kernel_dim(writer->kernel, instruction->dim)));
    break;
  case INSTRUCTION_BIND:
    kernel_spell(writer->kernel, instruction->symbol,
                 string_format(context, writer->varies[at] ? "v%d[lane]" : "v%d",
                               instruction->arguments[0]));
    break;
  }
}

static void write_store(const StageWriter *writer, const char *value, bool is_vector) {
  Address address = writer->stage->destination;
  const char *type = suffix(writer, numbered(writer, writer->stage->result)->element, true);
  if (!is_vector) {
    code_line(writer->code, "p%d[%s] = %s;", address.operand,
              kernel_dim(writer->kernel, address.position), value);
  } else if (is_contiguous(writer, address.position)) {
    code_line(writer->code, "snug_store_%s(&p%d[%s], %s, %s);", type, address.operand,
              kernel_dim(writer->kernel, address.position), value, writer->lanes);
  } else {
    code_line(writer->code, "for (int lane = 0; lane < %s; lane++) {", writer->lanes);
    code_line(writer->code, "p%d[%s] = snug_get_%s(%s, lane);", address.operand,
              lane_dim(writer, address.position), type, value);
    code_line(writer->code, "}");
  }
}

static bool is_whole_vectors(const Dim *dim, const Dim *lanes) {
  const Atom *atom = dim->term_count == 1 ? dim->terms[0].atoms[0] : NULL;
  if (atom && atom->dim == dim && (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)) {
    return is_whole_vectors(atom->left, lanes) && is_whole_vectors(atom->right, lanes);
  }
  return dim_exact_divide(dim, lanes) != NULL;
}

static bool has_tail(const StageWriter *writer) {
  Axis axis = writer->stage->axes.items[writer->stage->vector_axis];
  const Dim *lanes = dim_constant(axis.end->table, writer->kernel->target->lanes);
  return !is_whole_vectors(axis.start, lanes) || !is_whole_vectors(axis.end, lanes);
}

// Whether the lanes hold parts of one total, rather than a total each.
static bool folds_lanes(const StageWriter *writer) {
  return writer->vector && writer->stage->vector_axis >= writer->stage->kept;
}

static void write_innermost(const StageWriter *writer) {
  const Stage *stage = writer->stage;
  bool is_vector = writer->vector != NULL;
  const char *result = argument_text(writer, stage->result, is_vector);
  if (stage->combiner == COMBINE_NONE) {
    write_store(writer, result, is_vector);
    return;
  }
  Element element = numbered(writer, stage->result)->element;
  const char *next = call_text(writer, combiner_op(stage->combiner), element, is_vector,
                               (const char *[]){"total", result}, 2);
  if (folds_lanes(writer) && has_tail(writer)) {
    next = string_format(writer->context, "snug_where_%s(snug_first_lanes(lanes), %s, total)",
                         suffix(writer, element, true), next);
  }
  code_line(writer->code, "total = %s;", next);
  if (stage->is_running) {
    write_store(writer, "total", is_vector);
  }
}

static void write_level(const StageWriter *writer, int level);

static void write_loop(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  if (level == stage->axes.count) {
    write_innermost(writer);
    return;
  }
  Axis axis = stage->axes.items[level];
  kernel_open_loop(writer->kernel, axis, level == stage->vector_axis);
  if (level == stage->vector_axis && has_tail(writer)) {
    code_line(writer->code, "const int lanes = (int)snug_size_min(%s - %s, SNUG_LANES);",
              kernel_dim(writer->kernel, axis.end), axis.symbol->name);
  }
  write_level(writer, level + 1);
  code_line(writer->code, "}");
}

static void write_total(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  Element element = numbered(writer, stage->result)->element;
  const char *type = suffix(writer, element, writer->vector != NULL);
  const char *first =
      c_scalar(writer->context, element, combiner_identity(stage->combiner, element));
  if (writer->vector) {
    first = string_format(writer->context, "snug_splat_%s(%s)", type, first);
  }
  code_line(writer->code, "snug_%s total = %s;", type, first);
  write_loop(writer, level);
  if (folds_lanes(writer)) {
    write_store(writer,
                string_format(writer->context, "snug_fold_%s_%s(total)",
                              combiner_op(stage->combiner)->name, type),
                false);
  } else if (!stage->is_running) {
    write_store(writer, "total", writer->vector != NULL);
  }
}

static void write_level(const StageWriter *writer, int level) {
  const Stage *stage = writer->stage;
  for (int at = 0; at < stage->instructions.count; at++) {
    if (writer->levels[at] == level) {
      write_instruction(writer, at);
    }
  }
  (stage->combiner != COMBINE_NONE && level == stage->kept ? write_total : write_loop)(writer,
                                                                                       level);
}

// A load from what the stage writes stays innermost, as the value there may change at every step.
static int *find_levels(Context *context, const Stage *stage) {
  int *levels = NEW_ARRAY(context, int, stage->instructions.count);
  FOR_EACH (axis, stage->axes) {
    const bool *depends = stage_dependence(context, stage, axis.symbol);
    for (int at = 0; at < stage->instructions.count; at++) {
      levels[at] = depends[at] ? axis_at + 1 : levels[at];
    }
  }
  FOR_EACH (instruction, stage->instructions) {
    int *level = &levels[instruction_at];
    if (instruction.kind == INSTRUCTION_LOAD &&
        instruction.address.operand == stage->destination.operand &&
        instruction.address.position == stage->destination.position) {
      *level = stage->axes.count;
    }
    for (int i = 0; i < instruction.argument_count; i++) {
      *level =
          levels[instruction.arguments[i]] > *level ? levels[instruction.arguments[i]] : *level;
    }
  }
  return levels;
}

void kernel_write_stage(KernelWriter *kernel, const Stage *stage) {
  Context *context = kernel->context;
  StageWriter writer = {.kernel = kernel,
                        .context = context,
                        .code = &kernel->code,
                        .stage = stage,
                        .varies = NEW_ARRAY(context, bool, stage->instructions.count),
                        .levels = find_levels(context, stage)};
  if (stage->vector_axis != NO_VECTOR) {
    writer.vector = stage->axes.items[stage->vector_axis].symbol;
    writer.varies = stage_dependence(context, stage, writer.vector);
    writer.lanes = has_tail(&writer) ? "lanes" : "SNUG_LANES";
  }
  write_level(&writer, 0);
}
