// Writes the instructions and the store of a stage, on scalars or on vectors.
#include <string.h>

#include "codegen/c/stage.h"

static bool is_for_gpu(const StageWriter *writer) {
  return writer->kernel->target->kind == TARGET_CUDA;
}

static const Instruction *numbered(const StageWriter *writer, int at) {
  return &writer->stage->instructions.items[at];
}

const char *stage_suffix(const StageWriter *writer, Element element, bool is_vector) {
  element = is_vector && element == SNUG_BOOL && writer->has_byte_flags ? SNUG_U8 : element;
  return string_format(writer->context, "%s%s", is_vector ? "v" : "", snug_element_name(element));
}

const char *stage_argument(const StageWriter *writer, int at, bool as_vector) {
  if (!as_vector || writer->varies[at]) {
    return string_format(writer->context, "v%d", at);
  }
  return string_format(writer->context, "snug_splat_%s(v%d)",
                       stage_suffix(writer, numbered(writer, at)->element, true), at);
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
  const Stage *stage = writer->stage;
  if (is_for_gpu(writer)) { // Its vectors were chosen by their strides.
    const Dim *stride = stage_dim_stride(stage, dim, writer->vector, writer->varies);
    return stride && dim_is(stride, 1);
  }
  return stage_dim_is_contiguous(stage, dim, stage->axes.items[stage->vector_axis],
                                 writer->kernel->step->kernel->lanes, writer->varies);
}

// The stride of an axis that is read in order, unless it is 1 long and stretched. Otherwise null.
static const Dim *stretching_stride(const StageWriter *writer, const Dim *dim) {
  const Dim *stride = stage_dim_stride(writer->stage, dim, writer->vector, writer->varies);
  return !is_for_gpu(writer) && stride && stride->low == 0 && stride->high == 1 ? stride : NULL;
}

static void define(const StageWriter *writer, int at, const char *value) {
  const Instruction *instruction = numbered(writer, at);
  const char *name = instruction->name;
  code_line(writer->code, "const snug_%s v%d = %s;%s%s",
            stage_suffix(writer, instruction->element, writer->varies[at]), at, value,
            name ? " // " : "", name ? c_comment(writer->context, name) : "");
}

// Written out, the lanes of a gather are put together in registers, which is twice as fast.
static bool gathers_whole(const StageWriter *writer, int at) {
  const Dim *position = numbered(writer, at)->address.position;
  return !is_for_gpu(writer) && strcmp(writer->lanes, "SNUG_LANES") == 0 && position &&
         snug_element_bytes(numbered(writer, at)->element) == 4 &&
         dim_mentions_kind(position, SYMBOL_INDIRECT);
}

static void define_by_lanes(const StageWriter *writer, int at, const char *value) {
  const char *type = stage_suffix(writer, numbered(writer, at)->element, true);
  code_line(writer->code, "snug_%s v%d = {0};", type, at);
  code_line(writer->code, "%sSNUG_EACH_LANE(%s) {",
            gathers_whole(writer, at) ? "SNUG_UNROLLED " : "", writer->lanes);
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
  const char *type = stage_suffix(writer, instruction->element, true);
  define(writer, at,
         writer->varies[at] ? string_format(context, "snug_iota_%s(%s)", type, first) : first);
}

static const char *guarded(const StageWriter *writer, int at, const char *load, bool is_vector) {
  const Instruction *instruction = numbered(writer, at);
  return instruction->guard ? string_format(writer->context, "%s > 0 ? %s : snug_%s{}",
                                            kernel_dim(writer->kernel, instruction->guard), load,
                                            stage_suffix(writer, instruction->element, is_vector))
                            : load;
}

static bool write_repeated_load(const StageWriter *writer, int at) {
  const Stage *stage = writer->stage;
  const Instruction *load = numbered(writer, at);
  Repeat repeat = instruction_repeat(load, stage->axes.items[stage->vector_axis], writer->width);
  if (repeat.run > 0) {
    define(writer, at,
           string_format(writer->context, "snug_load_repeated_%s(&p%d[%s], %d, %d, %s)",
                         stage_suffix(writer, load->element, true), load->address.operand,
                         kernel_dim(writer->kernel, load->address.position), repeat.run,
                         repeat.stride, writer->lanes));
  }
  return repeat.run > 0;
}

static void write_load(const StageWriter *writer, int at) {
  if (writer->varies[at] && !is_for_gpu(writer) && write_repeated_load(writer, at)) {
    return;
  }
  Context *context = writer->context;
  const Instruction *instruction = numbered(writer, at);
  Address address = instruction->address;
  const char *field = writer->loads ? stage_load_field(writer, at) : NULL;
  if (field) {
    define(writer, at, field);
    return;
  }
  const Dim *stride = writer->varies[at] ? stretching_stride(writer, address.position) : NULL;
  if (writer->varies[at] && !stride && !is_contiguous(writer, address.position)) {
    const char *lane =
        string_format(context, "p%d[%s]", address.operand, lane_dim(writer, address.position));
    define_by_lanes(writer, at, guarded(writer, at, lane, false));
    return;
  }
  const char *element = string_format(context, "p%d[%s]", address.operand,
                                      kernel_dim(writer->kernel, address.position));
  if (!writer->varies[at]) {
    define(writer, at, guarded(writer, at, element, false));
    return;
  }
  if (is_for_gpu(writer)) {
    Alignment alignment = stage_alignment(writer, address);
    const char *load =
        string_format(context, "snug_load_aligned<SNUG_LANES, %d>(&%s, %s, %s)", alignment.elements,
                      element, writer->lanes, alignment.condition);
    define(writer, at, guarded(writer, at, load, true));
    return;
  }
  const char *type = stage_suffix(writer, instruction->element, true);
  const char *load = string_format(context, "snug_load_%s(&%s, %s)", type, element, writer->lanes);
  define(writer, at,
         stride ? string_format(context, "%s ? %s : snug_splat_%s(%s)",
                                kernel_dim(writer->kernel, stride), load, type, element)
                : load);
}

static const char *function_call(const StageWriter *writer, const Op *op, Element element,
                                 bool is_vector, const char *const *arguments, int count) {
  Text text = text_new(writer->context);
  text_format(&text, "snug_%s_%s(", op->name, stage_suffix(writer, element, is_vector));
  for (int i = 0; i < count; i++) {
    text_format(&text, "%s%s", arguments[i], i + 1 < count ? ", " : ")");
  }
  return text_string(&text);
}

static const char *conversion(const StageWriter *writer, const Op *op, const char *value,
                              Element from, Element to, bool is_vector) {
  return from == to ? value
                    : string_format(writer->context, "snug_%s_%s_%s(%s)", op->name,
                                    stage_suffix(writer, from, is_vector),
                                    stage_suffix(writer, to, is_vector), value);
}

const char *stage_cast(const StageWriter *writer, const char *value, Element from, Element to,
                       bool is_vector) {
  return conversion(writer, &op_cast, value, from, to, is_vector);
}

const char *stage_call(const StageWriter *writer, const Op *op, Element element, bool is_vector,
                       const char *const *arguments, int count) {
  Context *context = writer->context;
  // A GPU flushes no f64 subnormals by itself; the functions do.
  bool has_operators = element == SNUG_F32 || (element == SNUG_F64 && !is_for_gpu(writer));
  if (op->infix && has_operators && !op->gives_bool) {
    return count == 1 ? string_format(context, "%s%s", op->infix, arguments[0])
                      : string_format(context, "%s %s %s", arguments[0], op->infix, arguments[1]);
  }
  return function_call(writer, op, element, is_vector, arguments, count);
}

// The C compiler may fuse the operator `*` with an addition, but not the runtime's function.
static void write_apply(const StageWriter *writer, int at) {
  const char *idiom = stage_idiom(writer, at);
  if (idiom) {
    define(writer, at, idiom);
    return;
  }
  const Instruction *instruction = numbered(writer, at);
  bool is_vector = writer->varies[at];
  const char *arguments[3] = {"", "", ""};
  Element element = instruction->element;
  for (int i = 0; i < instruction->argument_count; i++) {
    arguments[i] = stage_argument(writer, instruction->arguments[i], is_vector);
    element = numbered(writer, instruction->arguments[i])->element;
  }
  define(writer, at,
         instruction->op == &op_cast || instruction->op == &op_bitcast
             ? conversion(writer, instruction->op, arguments[0], element, instruction->element,
                          is_vector)
             : (instruction->is_rounded ? function_call : stage_call)(writer, instruction->op,
                                                                      element, is_vector, arguments,
                                                                      instruction->argument_count));
}

static void write_check(const StageWriter *writer, int at) {
  const Instruction *check = numbered(writer, at);
  const char *arguments = string_format(
      writer->context, "%s, v%d, %s, %s", is_for_gpu(writer) ? "control, site" : "worker",
      check->arguments[0], kernel_dim(writer->kernel, check->dim), check->wraps ? "true" : "false");
  define(writer, at,
         writer->varies[at] ? string_format(writer->context, "snug_check_index_vi64(%s, %s)",
                                            arguments, writer->lanes)
                            : string_format(writer->context, "snug_check_index(%s)", arguments));
}

void stage_write_instruction(const StageWriter *writer, int at) {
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
    write_check(writer, at);
    break;
  case INSTRUCTION_SUM:
    define(writer, at, writer->varies[at] ? "sums" : "sums[0]");
    break;
  case INSTRUCTION_SKIP:
    code_line(writer->code, "if (%s < 0) continue;", kernel_dim(writer->kernel, instruction->dim));
    break;
  case INSTRUCTION_BIND:
    kernel_spell(writer->kernel, instruction->symbol,
                 string_format(context, writer->varies[at] ? "%sv%d[lane]" : "%sv%d",
                               is_for_gpu(writer) ? "(snug_index)" : "",
                               instruction->arguments[0]));
    break;
  }
}

void stage_write_store(const StageWriter *writer, Address address, const char *value,
                       bool is_vector) {
  Element element = writer->kernel->step->operands.items[address.operand].element;
  const char *type = stage_suffix(writer, element, true);
  if (!is_vector) {
    code_line(writer->code, "%sp%d[%s] = %s;", writer->team > 1 ? "if (member == 0) " : "",
              address.operand, kernel_dim(writer->kernel, address.position), value);
  } else if (is_for_gpu(writer) && is_contiguous(writer, address.position)) {
    Alignment alignment = stage_alignment(writer, address);
    code_line(writer->code, "snug_store_aligned<SNUG_LANES, %d>(&p%d[%s], %s, %s, %s);",
              alignment.elements, address.operand, kernel_dim(writer->kernel, address.position),
              value, writer->lanes, alignment.condition);
  } else if (is_contiguous(writer, address.position)) {
    code_line(writer->code, "snug_store_%s(&p%d[%s], %s, %s);", type, address.operand,
              kernel_dim(writer->kernel, address.position), value, writer->lanes);
  } else {
    code_line(writer->code, "SNUG_EACH_LANE(%s) {", writer->lanes);
    code_line(writer->code, "p%d[%s] = snug_get_%s(%s, lane);", address.operand,
              lane_dim(writer, address.position), type, value);
    code_line(writer->code, "}");
  }
}
